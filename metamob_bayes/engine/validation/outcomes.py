"""What was observed, what was predicted, and each person's evidence on their treatment effect.

Rows are on the last axis. Weights and forecasts may have others before it, such as one of resamples.
"""

import math
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Outcomes(NamedTuple):
    """By row. A survival outcome is binary: whether the event came by the horizon."""

    kind: Literal["real", "binary", "count"]
    trials: int
    trial: Indices
    arm: Indices
    value: Floats
    exposure: Floats  # one, unless the outcome is a count with a time at risk
    # For survival:
    horizon: int = 0  # in periods
    last_period: Indices | None = None  # counted from zero; `horizon` for those who outlasted it
    last_share: Floats | None = None  # of that period, spent at risk

    def at(self, rows: NDArray[Any]) -> "Outcomes":
        return Outcomes._make(field[rows] if isinstance(field, np.ndarray) else field for field in self)


class Forecast(NamedTuple):
    """By row, for the population. Counts are for a unit of exposure, and risks are by the horizon."""

    control: Floats  # the expected outcome without treatment
    difference: Floats  # what the treatment adds to it
    link: Floats  # the effect on the scale of the coefficients

    def at(self, rows: NDArray[Any]) -> "Forecast":
        return Forecast._make(field[rows] for field in self)

    def in_arm(self, arm: Indices) -> Floats:
        return self.control + arm * self.difference


def total_by(group: Indices, values: Any, groups: int = 0) -> Floats:
    return cast("Floats", np.bincount(group, values, groups))


def totals_by(group: Indices, values: Floats, groups: int) -> Floats:
    """`total_by` along the last axis."""
    stack = values.shape[:-1]
    flat = group + groups * np.arange(math.prod(stack)).reshape(*stack, 1)
    return total_by(flat.ravel(), values.ravel(), groups * math.prod(stack)).reshape(*stack, groups)


def quotient(numerator: Any, denominator: Floats) -> Floats:
    """Zero for an empty cell."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def censoring_factor(outcomes: Outcomes, weight: Floats) -> Floats | float:
    """The inverse chance of being followed long enough; zero for those who were not.

    It comes from the life table of each trial's arm, so that its weighted mean outcome is the table's
    risk. An arm whose follow-up ends before the horizon gets zeros.
    """
    if outcomes.last_period is None or outcomes.last_share is None:
        return 1.0
    slots, cell = outcomes.horizon + 1, 2 * outcomes.trial + outcomes.arm
    place = cell * slots + outcomes.last_period
    leaving, events, partly = (
        totals_by(place, weight * part, 2 * outcomes.trials * slots).reshape(*weight.shape[:-1], -1, slots)
        for part in (1.0, outcomes.value, outcomes.last_share)
    )
    entering = np.cumsum(leaving[..., ::-1], axis=-1)[..., ::-1]
    at_risk = entering - leaving + partly
    surviving = np.cumprod(1 - quotient(events, at_risk), axis=-1)
    before = np.concatenate([np.ones_like(surviving[..., :1]), surviving[..., :-1]], axis=-1)
    followed = (leaving[..., -1:] > 0) | (surviving[..., -1:] < 1e-12)
    factor = quotient(entering[..., :1] * before * followed, at_risk).reshape(*weight.shape[:-1], -1)
    return factor.take(place, -1) * ((outcomes.value > 0) | (outcomes.last_period == outcomes.horizon))


def effect_scores(
    outcomes: Outcomes, forecast: Forecast, weight: Floats, factor: Floats | float
) -> tuple[Floats, Floats]:
    """Doubly robust scores, and their weights: zero in a trial that cannot compare the arms.

    A score is the predicted effect plus the person's residual, over the share of their trial in their arm.
    By randomization its mean in any group is the group's effect, whether or not the model is right.
    """
    trial, cell, cells = outcomes.trial, 2 * outcomes.trial + outcomes.arm, 2 * outcomes.trials
    informing = factor * outcomes.exposure
    residual = factor * outcomes.value - informing * forecast.in_arm(outcomes.arm)
    mass = totals_by(cell, weight * informing, cells)
    mean = quotient(totals_by(cell, weight * residual, cells), mass)
    people = totals_by(trial, weight, outcomes.trials)
    leverage = quotient((people[..., None] * (-1.0, 1.0)).reshape(mass.shape), mass)
    score = (
        forecast.difference
        + (mean[..., 1::2] - mean[..., ::2]).take(trial, -1)
        + leverage.take(cell, -1) * (residual - informing * mean.take(cell, -1))
    )
    return score, weight * ((mass[..., ::2] > 0) & (mass[..., 1::2] > 0)).take(trial, -1)


def centred(values: Floats, weight: Floats, group: Indices) -> Floats:
    """Less the mean of each one's group."""
    total, mass = (totals_by(group, part, group.max() + 1) for part in (weight * values, weight))
    return values - quotient(total, mass).take(group, -1)
