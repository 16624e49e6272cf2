"""Settings from a TOML file."""

import difflib
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metamob_bayes import InputError
from metamob_bayes.cli.options import LISTS, items

_NUMBERS = ("threshold", "imputations", "replicates", "alpha", "min_size", "max_depth", "seed")
_LABELS = ("control", "event_value")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the settings in {path}: {error.strerror}. Check the path.") from error
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text goes in quotation marks, and in single ones if it has "
            "backslashes, as a Windows path does."
        ) from error


def read_settings(path: Path, keys: Sequence[str]) -> dict[str, Any]:
    """Paths in the file start from its own folder."""
    path, settings = path.expanduser(), {}
    for written, value in read_toml(path).items():
        key = written.replace("-", "_")
        if key not in keys:
            near = difflib.get_close_matches(key.lower(), keys, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"The settings are: {', '.join(keys)}."
            raise InputError(f"{path} has the unknown setting {written!r}. {hint}")
        try:
            settings[key] = _checked(key, value, path.parent)
        except TypeError as wanted:
            raise InputError(f"In {path}, {written} must be {wanted}, not {value!r}.") from None
    return settings


def _checked(key: str, value: Any, folder: Path) -> Any:
    if key in _NUMBERS:
        return _one(value, (int, float), "a number")
    if key in _LABELS:
        return _one(value, (str, int, float, bool), "one label")
    if key == "periods":
        return [_one(time, (int, float), "a list of numbers") for time in _list(value, "a list of numbers")]
    if key == "ordered":
        wanted = 'a table of lists, such as { stage = ["I", "II"] }'
        return {name: _texts(levels, wanted) for name, levels in _one(value, (dict,), wanted).items()}
    if key == "recode":
        wanted = 'a table of tables, such as { sex = { M = "male" } }'
        return {
            name: {
                old: _one(new, (str, int, float), wanted)
                for old, new in _one(changes, (dict,), wanted).items()
            }
            for name, changes in _one(value, (dict,), wanted).items()
        }
    if key in (*LISTS, "sheet", "files"):
        if isinstance(value, str):
            value = items(value) if key in LISTS else [value]
        names = _texts(value, "a list of names")
        return [folder / Path(name).expanduser() for name in names] if key == "files" else names
    text = _one(value, (str,), "text in quotation marks")
    if key == "prior" and ".toml" in text:
        return str(folder / Path(text).expanduser())
    return folder / Path(text).expanduser() if key in ("out", "catalog") else text


def _one(value: Any, kinds: tuple[type, ...], wanted: str) -> Any:
    if type(value) not in kinds:
        raise TypeError(wanted)
    return value


def _list(value: Any, wanted: str) -> list[Any]:
    return _one(value, (list,), wanted)


def _texts(value: Any, wanted: str) -> list[str]:
    return [str(_one(item, (str, int, float), wanted)) for item in _list(value, wanted)]
