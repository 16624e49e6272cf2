"""The container: a ZIP of one JSON manifest and the .npy arrays that it names."""

import contextlib
import io
import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from metamob_bayes.errors import InputError
from metamob_bayes.workflows.outputs import writing
from metamob_bayes.workflows.versions import version_of

FORMAT, VERSION = "metamob-bayes model", 1
MANIFEST = "manifest.json"
MAX_BYTES = 2**32
"""Of everything in a file, unpacked."""
Content = dict[str, Any]
"""What JSON holds, with NumPy arrays and any float. Where a key is a user's text, its value is no string."""


def manifest_of(model: Content) -> Content:
    version = version_of()
    return {"format": FORMAT, "format_version": VERSION, "library_version": version, "model": model}


def write_archive(manifest: Content, path: Path, overwrite: bool) -> None:
    arrays: dict[str, bytes] = {}
    text = json.dumps(_as_json(manifest, "", arrays), indent=1, allow_nan=False)
    if len(text) + sum(map(len, arrays.values())) > MAX_BYTES:
        raise InputError(f"The model is past the limit of {MAX_BYTES:,} bytes. Use fewer draws or trees.")
    with writing(path, overwrite) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in {MANIFEST: text.encode(), **arrays}.items():
            # A ZipInfo has a fixed date, so the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def read_archive(path: Path) -> Content:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be read: {error.strerror}. Check the path.") from error
    foreign = InputError(f"{str(path)!r} is not a saved model, or is damaged. Give a file that save() wrote.")
    with file, reporting_damage(path):
        if file.read(2) != b"PK":
            raise foreign
        with zipfile.ZipFile(file) as archive:
            if MANIFEST not in archive.namelist():
                raise foreign
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError("it is larger than any saved model")
            text = archive.read(MANIFEST)
            header = json.loads(text)
            if not isinstance(header, dict) or header.get("format") != FORMAT:
                raise foreign
            if header["format_version"] > VERSION:
                raise newer(path, header, f"has format version {header['format_version']}")
            manifest: Content = json.loads(text, object_hook=lambda entry: _from_json(entry, archive))
            return manifest


def newer(path: Path, manifest: Content, what: str) -> InputError:
    return InputError(
        f"{str(path)!r} was saved by a newer metamob-bayes ({manifest.get('library_version')}) and {what}, "
        "which this release cannot read. Upgrade metamob-bayes."
    )


@contextlib.contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """A wrong byte can surface as nearly any error of zipfile, zlib, json or NumPy."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(
            f"{str(path)!r} is damaged or incomplete ({cause}). Get another copy, or save the model again."
        ) from error


def _as_json(value: Any, name: str, arrays: dict[str, bytes]) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(entry, f"{name}/{key}", arrays) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(entry, f"{name}/{index}", arrays) for index, entry in enumerate(value)]
    if isinstance(value, np.ndarray):
        buffer, member = io.BytesIO(), f"{name[1:]}.npy"
        np.save(buffer, value, allow_pickle=False)
        arrays[member] = buffer.getvalue()
        return {"array": member}
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _from_json(entry: Content, archive: zipfile.ZipFile) -> Any:
    if not all(isinstance(value, str) for value in entry.values()):
        return entry
    if entry.keys() == {"array"}:
        # Read whole, since the CRC is only checked at the end.
        return np.lib.format.read_array(io.BytesIO(archive.read(entry["array"])), allow_pickle=False)
    return float(entry["float"]) if entry.keys() == {"float"} else entry
