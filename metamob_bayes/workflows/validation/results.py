"""What the results of validation share: intervals, the reasons for missing values, printing and plots."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from metamob_bayes.data.columns import Floats, listing
from metamob_bayes.display import Displayed
from metamob_bayes.engine.validation.combining import over_imputations
from metamob_bayes.engine.validation.outcomes import censoring_factor
from metamob_bayes.models.explained import pooled_r_squared
from metamob_bayes.models.inference import t_quantiles
from metamob_bayes.workflows.fits import AnyFit
from metamob_bayes.workflows.validation.people import People, Target

_EDGE = 1e-12
WHY_UNDEFINED = {
    "r2": "the outcome does not vary",
    "c_statistic": "it needs people with and without the event",
    "calibration_slope": "the predictions or outcomes do not vary, or the predictions separate the outcomes",
    "calibration_intercept": "there are no events, or nothing but events",
    "benefit_slope": "the predicted effect is the same for everyone in a trial, or no trial has both arms",
    "benefit_intercept": "it needs both arms",
    "benefit_qini": "it needs both arms",
} | dict.fromkeys(("rmse", "brier", "deviance"), "nobody was followed to the horizon")


@dataclass(frozen=True, repr=False, eq=False)
class Result(Displayed):
    """Tables are copied on each access, so changing one changes nothing else."""

    fit: AnyFit
    _target: Target
    notes: tuple[str, ...]
    """What is missing from the tables and why, and what else a reader should know."""

    @property
    def horizon(self) -> float | None:
        """For survival, the time by which events are counted."""
        return self._target.time


def scale_of(name: str) -> str:
    """The scale on which a measure's intervals are symmetric and its trials are pooled."""
    scales = {"r2": "log(1 - r2)", "c_statistic": "logit"}
    return "log" if name in ("rmse", "brier", "deviance") else scales.get(name, "own")


def to_scale(name: str, value: Any, se: Any, edge: Any = _EDGE) -> tuple[Floats, Floats]:
    """A C-statistic is kept `edge` away from 0 and 1."""
    scale = scale_of(name)
    if scale == "own":
        return value, se
    if scale == "logit":
        value = np.clip(value, edge, 1 - edge)
        return np.log(value / (1 - value)), se / (value * (1 - value))
    size = np.maximum(value if scale == "log" else 1 - value, 1e-300)
    return np.log(size) * (1 if scale == "log" else -1), se / size


def from_scale(name: str, value: Any) -> Floats:
    scale = scale_of(name)
    with np.errstate(over="ignore"):
        if scale == "logit":
            return 1 / (1 + np.exp(-value))
        return value if scale == "own" else np.exp(value) if scale == "log" else -np.expm1(-value)


def interval(name: str, value: Any, se: Any, df: Any = np.inf) -> tuple[Floats, Floats]:
    """At 95%."""
    centre, spread = to_scale(name, value, se)
    margin = spread * t_quantiles(np.fmin(df, np.inf))  # An unknown df counts as infinite.
    return from_scale(name, centre - margin), from_scale(name, centre + margin)


def pool_measures(found: Floats) -> tuple[Floats, Floats, Floats]:
    """`over_imputations`, with R squared, which comes first, pooled as the models pool theirs."""
    value, se, df = over_imputations(found)
    if np.isfinite(found[:, 0, 0]).all():
        value[0] = pooled_r_squared(found[:, 0, 0])
    return value, se, df


def undefined_notes(names: Iterable[str], values: Iterable[float]) -> list[str]:
    pairs = zip(names, values, strict=True)
    return [f"{name} has no value: {WHY_UNDEFINED[name]}." for name, value in pairs if np.isnan(value)]


def people_notes(people: People) -> list[str]:
    """The trials that some measures leave out."""
    outcomes, weight, notes = people.outcomes, people.weight, []
    present, followed = (
        np.bincount(2 * outcomes.trial + outcomes.arm, part, 2 * outcomes.trials).reshape(-1, 2) > 0
        for part in (weight, weight * censoring_factor(outcomes, weight))
    )
    levels = np.array(people.table.trial.levels, object)
    if not people.target.causal:
        notes.append(
            "An update model's contrasts of the arms are not causal effects, so benefit is not measured."
        )
    elif one_arm := levels[present.sum(1) == 1].tolist():
        notes.append(f"Left out of what concerns benefit, for having one arm: {listing(one_arm)}.")
    if short := levels[(present & ~followed).any(1)].tolist():
        notes.append(
            f"An arm was not followed to time {people.target.time:g}, and is left out, in: {listing(short)}. "
            "An earlier time= keeps it."
        )
    return notes
