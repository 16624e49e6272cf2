"""The outcome's family, and the checks that each family needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, column_of, listing, refuse_cells
from metamob_bayes.data.labels import MAX_LEVELS, cells_of, label_of, labels_of, positions
from metamob_bayes.data.numeric import numbers_of
from metamob_bayes.data.periods import in_periods
from metamob_bayes.data.roles import Roles
from metamob_bayes.errors import InputError

FAMILIES = ("gaussian", "binomial", "poisson", "survival")
_CLEAR_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))
CLEAR_OPPOSITES = {event: none for none, event in _CLEAR_PAIRS}


@dataclass(frozen=True, eq=False)
class Outcome:
    """The outcome of every row, NaN where there is none to use."""

    family: str
    values: Floats
    event: Floats | None = None
    event_label: str | None = None
    period_ends: tuple[float, ...] = ()
    last_share: Floats | None = None  # of the last period, spent at risk


def learn_outcome(
    frame: pd.DataFrame,
    roles: Roles,
    family: str | None,
    event_value: object,
    periods: Sequence[float] | None,
) -> Outcome:
    column = column_of(frame, roles.outcome)
    if family is None:
        family = _implied_family(column, roles, event_value, periods)
    _check_options(family, roles, event_value, periods)
    if family == "survival":
        if roles.event is None:
            raise InputError(
                'family="survival" needs event=, the column that is 1 for an event and 0 if censored.'
            )
        label, event = _events(column_of(frame, roles.event), event_value, "")
        period, event, share, ends = in_periods(column, event, periods)
        outcome = Outcome(family, period, event, label, ends, share)
    elif family == "binomial":
        label, values = _events(column, event_value, ' If it is a measurement, pass family="gaussian".')
        outcome = Outcome(family, values, event_label=label)
    else:
        outcome = Outcome(family, _counts(column) if family == "poisson" else numbers_of(column))
    refuse_constant(roles, outcome.values, outcome.event, "")
    return outcome


def refuse_constant(roles: Roles, values: Floats, event: Floats | None, where: str) -> None:
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isnan(lowest):
        raise InputError(f"The outcome {roles.outcome!r} has no usable values{where}. Choose another column.")
    if event is not None and not np.any(event == 1):
        raise InputError(
            f"Column {roles.event!r} records no event{where}. Check event_value=, "
            "and that periods= reaches far enough."
        )
    if lowest == highest and (event is None or not np.any(event == 0)):
        raise InputError(
            f"The outcome {roles.outcome!r} is constant{where}: it is always {lowest:g}, "
            "so there is nothing to "
            "explain. Choose another column."
        )


def _implied_family(
    column: pd.Series, roles: Roles, event_value: object, periods: Sequence[float] | None
) -> str:
    if roles.event is not None or periods is not None:
        return "survival"
    if roles.exposure is not None:
        return "poisson"
    return "binomial" if event_value is not None or _is_binary(column) else "gaussian"


def _is_binary(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        numbers = numbers_of(column)
        lowest, highest = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
        return bool(lowest < highest and not np.any((numbers > lowest) & (numbers < highest)))
    keys = {label_of(value).casefold() for value in cells_of(column).values[:MAX_LEVELS]}
    return len(keys - {""}) == 2


def _check_options(family: str, roles: Roles, event_value: object, periods: Sequence[float] | None) -> None:
    if family not in FAMILIES:
        raise InputError(f"family={family!r} is not known. Choose one of {listing(FAMILIES)}.")
    for option, value, families in (
        ("event", roles.event, ("survival",)),
        ("periods", periods, ("survival",)),
        ("exposure", roles.exposure, ("poisson",)),
        ("event_value", event_value, ("binomial", "survival")),
    ):
        if value is not None and family not in families:
            raise InputError(
                f"{option}= is for the {' or '.join(families)} family, but the family is {family!r}. "
                "Leave it out, or change family=."
            )


def _events(column: pd.Series, event_value: object, otherwise: str) -> tuple[str, Floats]:
    """The label that counts as an event, and each row as 0, 1 or NaN."""
    advice = f"It must have two: one for an event and one for none. Recode it.{otherwise}"
    labels = labels_of(cells_of(column), MAX_LEVELS, advice)
    levels = labels.levels
    if not levels:
        raise InputError(f"Column {column.name!r} has only missing values. Choose another column.")
    if len(levels) > 2:
        raise InputError(f"Column {column.name!r} has {len(levels)} values: {listing(levels)}. {advice}")
    if event_value is not None:
        (position,) = positions([event_value], levels)
        if position is None:
            raise InputError(
                f"event_value={label_of(event_value)!r} does not occur in column {column.name!r}. "
                f"Choose one of {listing(levels)}."
            )
        return levels[position], labels.spread([float(level == levels[position]) for level in levels])
    keys = [level.casefold() for level in levels]
    for none, event in _CLEAR_PAIRS:
        if set(keys) <= {none, event}:
            label = levels[keys.index(event)] if event in keys else event
            return label, labels.spread([float(key == event) for key in keys])
    raise InputError(
        f"Column {column.name!r} has the values {listing(levels)}. Say which is the event: "
        f"{' or '.join(f'event_value={level!r}' for level in levels)}.{otherwise}"
    )


def _counts(column: pd.Series) -> Floats:
    counts = numbers_of(column)
    refuse_cells(
        column,
        (counts < 0) | (counts > np.floor(counts)),
        "A Poisson outcome is a count: 0, 1, 2, ... For a rate, "
        "give the count as the outcome and the time as "
        'exposure=; for a measurement, pass family="gaussian".',
    )
    return counts
