"""Measures combined over replicates, over imputations and over trials."""

from typing import NamedTuple

import numpy as np

from metamob_bayes.engine.validation.outcomes import Floats

TAU_SCALE = 0.25
"""Of the half-Cauchy prior on a measure's SD between trials, in units of its SE for one person."""
_BORROWED = 10.0
"""The variance typical of all trials counts for this many observations in each trial's own."""
_GRID = 400


def weighted_mean(values: Floats, say: Floats) -> Floats:
    """Along the first axis, over the entries that have a say; NaN if none has."""
    total = say.sum(0)
    return np.where(say > 0, say * values, 0.0).sum(0) / np.where(total > 0, total, np.nan)


def over_imputations(found: Floats) -> tuple[Floats, Floats, Floats]:
    """Rubin's rules for [imputations, ..., (value, SE)]: the value, its SE and their degrees of freedom."""
    values, defined = found[..., 0], np.isfinite(found[..., 0]).astype(float)
    count, mean = defined.sum(0), weighted_mean(values, defined)
    between = weighted_mean((values - mean) ** 2, defined) * (count + 1) / np.maximum(count - 1, 1)
    total = weighted_mean(found[..., 1] ** 2, defined) + between
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return mean, np.sqrt(total), np.where(between > 0, (count - 1) * (total / between) ** 2, np.inf)


def steadied(se: Floats, size: Floats) -> Floats:
    """Each trial's SE, pulled towards that of a typical trial of its size. A small trial's own is erratic."""
    own = size * se**2
    positive = own > 0
    if not positive.any():
        return se
    typical = np.quantile(own[positive], 0.5, weights=size[positive], method="inverted_cdf")
    return np.sqrt((size * own + _BORROWED * typical) / (size + _BORROWED) / size)


class Pooled(NamedTuple):
    estimate: float
    lower: float
    upper: float
    new_lower: float  # the true value in a new trial
    new_upper: float
    tau: float
    i2: float


def over_trials(values: Floats, se: Floats, people: Floats) -> Pooled:
    """A random-effects meta-analysis of two or more trials: posterior medians and 95% intervals."""
    from scipy.optimize import brentq  # Slow to import.
    from scipy.special import ndtr

    if not se.all():
        return Pooled(values.mean(), *(values.min(), values.max()) * 2, values.std(), float(values.std() > 0))
    precision = se**-2
    # The grid is of the prior's quantiles, squared so that it is fine near zero.
    scale = TAU_SCALE * np.sqrt(people.sum() / precision.sum())
    angle = (np.arange(_GRID) + 0.5) / _GRID
    tau = scale * np.tan(np.pi / 2 * angle**2)
    weights = 1 / (se**2 + tau[:, None] ** 2)
    variance = 1 / weights.sum(1)
    mean = weights @ values * variance
    fit = (np.log(weights) - weights * (values - mean[:, None]) ** 2).sum(1) + np.log(variance)
    mass = angle * np.exp((fit - fit.max()) / 2)
    mass /= mass.sum()

    def quantile(level: float, sd: Floats) -> float:
        ends = (mean - 3 * sd).min(), (mean + 3 * sd).max()
        return brentq(lambda at: mass @ ndtr((at - mean) / sd) - level, *ends, xtol=1e-9 * se.min())

    median = float(np.interp(0.5, np.cumsum(mass) - mass / 2, tau))
    typical = (len(values) - 1) * precision.sum() / (precision.sum() ** 2 - (precision**2).sum())
    average = [quantile(level, np.sqrt(variance)) for level in (0.5, 0.025, 0.975)]
    new = [quantile(level, np.sqrt(variance + tau**2)) for level in (0.025, 0.975)]
    return Pooled._make([*average, *new, median, median**2 / (median**2 + typical)])
