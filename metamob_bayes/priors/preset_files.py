"""Priors read from TOML: the presets that ship with the library, and a user's own files."""

import dataclasses
import difflib
import os
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from metamob_bayes.errors import InputError
from metamob_bayes.priors.base import Prior
from metamob_bayes.priors.covariance import InverseWishart, Separate, Wishart
from metamob_bayes.priors.source import ANY_SCALE, SCALE_WORDS, STANDARDIZED, Source
from metamob_bayes.priors.spread import Gamma, HalfCauchy, HalfNormal, InverseGamma, LogNormal, LogStudentT

_ON_ONE_TAU = (Gamma, HalfCauchy, HalfNormal, InverseGamma, LogNormal, LogStudentT)
_DISTRIBUTIONS: dict[str, Any] = {
    kind.__name__: kind for kind in (*_ON_ONE_TAU, InverseWishart, Separate, Wishart)
}


def presets() -> list[str]:
    """The names that `load` knows."""
    return [
        name
        for stem, path in _shipped().items()
        for name in (stem, *(f"{stem}/{row}" for row in _read(path).get("table", {})))
    ]


def load(name_or_path: str | os.PathLike[str]) -> Prior:
    """A preset by its name, or the prior in a TOML file. Its `source` holds the name, citation and scale.

    A row of a file's table follows a slash: "turner-2015/pain/drug-vs-control", or "ours.toml/pain".
    """
    if not isinstance(name_or_path, str | os.PathLike):
        raise InputError(
            f"load({name_or_path!r}) needs a name from priors.presets(), or a .toml file's path."
        )
    given = os.fspath(name_or_path)
    names = presets()
    if given in names:
        stem, _, row = given.partition("/")
        path, name = _shipped()[stem], given
    elif Path(given).is_file() or ".toml" in given:
        file, slash, row = given.partition(".toml/")
        path = Path(file + slash.removesuffix("/")).expanduser()
        name = f"{path.name}/{row}" if row else path.name
    else:
        raise InputError(
            f"There is no preset {given!r}.{_suggestion(given, names)} priors.presets() lists the names, and "
            "a file of your own is loaded by its path."
        )
    document = _read(path)
    try:
        return _from_document(document, name, row)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None


def as_prior(given: Prior | str | None) -> Prior | None:
    """Text is loaded. Fits keep the result, so that a refit needs no file."""
    return load(given) if isinstance(given, str) else given


def _shipped() -> dict[str, Path]:
    # A wheel carries the files inside the package. A checkout, installed or not, has them at its top level.
    here = Path(__file__).resolve().parent
    folder = here / "toml" if (here / "toml").is_dir() else here.parents[1] / "priors"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path, or use a name from priors.presets()."
        ) from None
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML in UTF-8: {error}. Correct it, and load it again."
        ) from None


def _from_document(document: dict[str, Any], name: str, row: str) -> Prior:
    _check_keys(document, "", ("effect_scale", "prior"), ("citation", "table"))
    scale, citation = document["effect_scale"], document.get("citation", "")
    _check_choice("effect_scale", scale, (ANY_SCALE, *SCALE_WORDS))
    if not isinstance(citation, str):
        raise InputError(f"citation = {citation!r} must be text. Put it in quotes.")
    settings = _section("prior", document["prior"])
    if row:
        table = _section("table", document.get("table", {}))
        if row not in table:
            raise InputError(f"[table] has no row {row!r}.{_suggestion(row, table)} Its keys name the rows.")
        settings = settings | _section(f"table.{row}", table[row])
    prior = _build("prior", settings)
    if scale == STANDARDIZED and not prior.relative:
        raise InputError(f"effect_scale = {scale!r} is in residual SDs. Remove relative = false.")
    object.__setattr__(prior, "source", Source(name, citation, scale))
    return prior


def _build(key: str, settings: dict[str, Any]) -> Prior:
    _check_choice(f"{key}.distribution", settings.get("distribution"), tuple(_DISTRIBUTIONS))
    kind = _DISTRIBUTIONS[settings["distribution"]]
    fields = dataclasses.fields(kind)
    required = [
        field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING
    ]
    optional = [field.name for field in fields if field.name not in required]
    on_log_scale = kind in (LogNormal, LogStudentT)
    # Published tables are for either tau or its square, and a silent default would be wrong by a factor of two.
    _check_keys(settings, f"{key}.", ["distribution", *required, *["of"] * on_log_scale], optional)
    values = {field.name: settings[field.name] for field in fields if field.name in settings}
    if not isinstance(values.get("relative", True), bool):
        raise InputError(f"{key}.relative = {values['relative']!r} must be true or false, with no quotes.")
    for part in values.keys() & {"baseline", "effect"}:
        values[part] = _build(f"{key}.{part}", _section(f"{key}.{part}", values[part]))
    prior = kind(**values)
    if on_log_scale:
        _check_choice(f"{key}.of", settings["of"], ("tau", "tau^2"))
        if settings["of"] == "tau^2":
            return dataclasses.replace(prior, location=prior.location / 2, scale=prior.scale / 2)
    return prior


def _section(key: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{key} = {value!r} must be a section. Write [{key}], with its keys below it.")
    return value


def _check_keys(
    found: Collection[str], prefix: str, required: Collection[str], optional: Collection[str]
) -> None:
    known = [*required, *optional]
    for key in found:
        if key not in known:
            raise InputError(
                f"{prefix}{key} is not a known key.{_suggestion(key, known)} The keys are {', '.join(known)}."
            )
    for key in required:
        if key not in found:
            raise InputError(f"{prefix}{key} is missing. Add it: this section needs {', '.join(required)}.")


def _check_choice(key: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        fault = "is missing" if value is None else f"cannot be {value!r}"
        raise InputError(f"{key} {fault}. Set it to one of {', '.join(map(repr, choices))}.")


def _suggestion(given: str, names: Collection[str]) -> str:
    containing = [name for name in names if given.lower() in name]
    near = containing[:5] or difflib.get_close_matches(given.lower(), list(names))
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
