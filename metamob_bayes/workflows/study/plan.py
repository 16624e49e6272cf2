"""The settings and methods of a study, checked and spelled out."""

import hashlib
import inspect
import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import as_names
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.models.metamob import MODELS, metamob
from metamob_bayes.priors.preset_files import as_prior
from metamob_bayes.workflows.simulation import Scenario, simulate

Arguments = dict[str, Any]
MAX_SETTINGS = 100_000
METHODS: dict[str, Arguments] = {"default": {}} | {
    model: {"model": model, "test": "classic", "method": "reml"} for model in reversed(MODELS)
}
"""The library's default, and the metaMOB paper's four."""
_SEQUENCES = ("sizes", "intercepts", "effects")


def _defaults(function: Callable[..., Any], *others: str) -> Arguments:
    parameters = inspect.signature(function).parameters
    return {name: parameter.default for name, parameter in parameters.items() if name not in others}


SETTING_DEFAULTS, _TREE_DEFAULTS = _defaults(simulate, "seed"), _defaults(metamob, "ipd")


def _plain(value: Any) -> Any:
    """So that 5, 5.0 and NumPy's 5 are one setting."""
    if pd.api.types.is_list_like(value):
        return tuple(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    if value == "none":  # TOML has no None.
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _require_known(name: str, known: Arguments, where: str) -> None:
    try:
        require_choice("name", name, known)
    except InputError as error:
        raise InputError(f"{where} an unknown argument: {str(error).removeprefix('name=')}") from None


def _choices(name: str, given: Any) -> tuple[Any, ...]:
    if name in ("runs", "seed", "methods"):
        raise InputError(
            f"{name!r} belongs to the whole study. Take it out of the settings, and give it before them."
        )
    _require_known(name, SETTING_DEFAULTS, "The settings have")
    values = _plain(given)
    if values == ():
        raise InputError(f"The settings give {name!r} no value. List at least one, or leave it out.")
    several = isinstance(values, tuple) and (name not in _SEQUENCES or isinstance(values[0], tuple))
    return values if several else (values,)


def settings_of(grids: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> list[Arguments]:
    """Every combination of each grid, once, with the defaults of `simulate` filled in."""
    listed: list[Any] = list(grids) if isinstance(grids, list | tuple) else [grids]
    if not listed or not all(isinstance(grid, Mapping) for grid in listed):
        raise InputError(
            "settings must be a dict of simulate's arguments, such as {'trials': [2, 3]}, or a list of such dicts."
        )
    axes = [{name: _choices(name, given) for name, given in grid.items()} for grid in listed]
    if (count := sum(math.prod(map(len, grid.values())) for grid in axes)) > MAX_SETTINGS:
        raise InputError(
            f"There are {count:,} settings, and the limit is {MAX_SETTINGS:,}. List fewer values."
        )
    found = {}
    for grid in axes:
        idle = {name for name, values in grid.items() if values != (_plain(SETTING_DEFAULTS[name]),)}
        for values in itertools.product(*grid.values()):
            setting = {name: _plain(value) for name, value in SETTING_DEFAULTS.items()}
            setting |= zip(grid, values, strict=True)
            reasons = Scenario(**setting).idle_arguments
            idle &= set(reasons)
            found[key_of(setting)] = setting
        for name in sorted(idle):
            raise InputError(
                f"The settings give {name!r}, which has no effect {reasons[name]}. Leave it out, or change that."
            )
    return list(found.values())


def methods_of(methods: str | Sequence[str] | Mapping[str, Mapping[str, Any]]) -> dict[str, Arguments]:
    if not isinstance(methods, Mapping):
        names = list(methods) if pd.api.types.is_list_like(methods) else [methods]
        for name in names:
            require_choice("methods", name, METHODS)
        methods = {str(name): METHODS[str(name)] for name in names}
    if not methods or not all(isinstance(options, Mapping) for options in methods.values()):
        raise InputError(
            "methods must be a list of names, or a dict of metamob's arguments by name, such as "
            "{'REML': {'method': 'reml'}}."
        )
    found = {}
    for name, options in methods.items():
        for option in options:
            _require_known(option, _TREE_DEFAULTS, f"The method {name!r} has")
        own = {
            option: None if isinstance(value, str) and value == "none" else value
            for option, value in options.items()
        }
        if isinstance(own.get("prior"), Mapping):
            raise InputError(
                f"The method {name!r} has a table as its prior. Name a preset, or a file of priors."
            )
        found[str(name)] = own | ({"prior": as_prior(own["prior"])} if "prior" in own else {})
    return found


def tree_options(scenario: Scenario, method: Arguments) -> Arguments:
    """All the arguments of `metamob` but the data."""
    options = _TREE_DEFAULTS | {"moderators": scenario.names} | method
    return options | {name: as_names(options[name]) for name in ("moderators", "adjust")}


def key_of(arguments: Arguments) -> str:
    return json.dumps(arguments, sort_keys=True, default=repr)


def first_seed(setting: Arguments, seed: int) -> int:
    """It follows from the setting itself, so adding or reordering settings changes no data set."""
    # Defaults are left out, so that a new argument of `simulate` will not change the seeds either.
    own = {name: value for name, value in setting.items() if value != _plain(SETTING_DEFAULTS[name])}
    return int.from_bytes(hashlib.sha256(f"{seed} {key_of(own)}".encode()).digest()[:6])
