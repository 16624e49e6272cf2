"""Files that the library writes: never over another unasked, and whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from metamob_bayes.errors import InputError


def require_free(path: Path, overwrite: bool) -> None:
    if os.path.isdir(path):  # noqa: PTH112  Path's own test can raise.
        raise InputError(f"{path} is a folder, where a file is to go. Move it, or write elsewhere.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} already exists. Write elsewhere, or pass overwrite=True to replace it.")


@contextlib.contextmanager
def writing(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """Under another name until it is whole. A link is followed."""
    require_free(path, overwrite)
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced by a file.
            with path.open("wb") as stream:
                yield stream
            return
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        require_free(path, overwrite)  # Another run may have finished meanwhile.
        partial.replace(target)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Check the folder, or choose another."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
