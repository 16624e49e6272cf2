"""Rubin's rules for single estimates, and the pooled Wald test (D1) of several."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats


class Combined(NamedTuple):
    estimate: Floats
    within: Floats
    between: Floats  # times 1 + 1/m
    df: Floats

    @property
    def se(self) -> Floats:
        return np.sqrt(self.within + self.between)

    @property
    def riv(self) -> Floats:
        """The relative increase in variance that the missing values cause."""
        return self.between / np.where(self.within > 0, self.within, np.inf)

    @property
    def fmi(self) -> Floats:
        """The fraction of missing information."""
        return np.where(self.riv > 0, (self.riv + 2 / (self.df + 3)) / (self.riv + 1), 0.0)


def average(values: Sequence[Any]) -> Floats:
    """The mean over imputations, which is exact where they agree."""
    first = np.asarray(values[0], float)
    with np.errstate(invalid="ignore"):
        return np.asarray(
            first + sum(np.where(value == first, 0.0, value - first) for value in values) / len(values)
        )


def combine(estimates: Sequence[Floats], variances: Sequence[Floats], complete_df: float) -> Combined:
    """With Barnard and Rubin's df. Where the imputations agree, the df are those of complete data."""
    count, estimate, within = len(estimates), average(estimates), average(variances)
    between = (1 + 1 / count) * ((np.array(estimates) - estimate) ** 2).sum(0) / (count - 1)
    share = between / np.where(between > 0, within + between, 1.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = (1 - 2 / (complete_df + 3)) * complete_df * (1 - share)
        df = 1 / (share**2 / (count - 1) + 1 / observed)
    return Combined(estimate, within, between, np.where(share > 1e-12, df, complete_df))


def d1_df(terms: int, count: int, riv: float, complete_df: float) -> float:
    """The denominator df of D1: Li et al. (1991), or Reiter (2007) where complete data have finite df."""
    if riv < 1e-12:
        return complete_df
    t = terms * (count - 1)
    if t <= 4:
        return min(t * (1 + 1 / terms) * (1 + 1 / riv) ** 2 / 2, complete_df)
    large_sample = 4 + (t - 4) * (1 + (1 - 2 / t) / riv) ** 2
    a, df = riv * t / (t - 2), (1 - 2 / (complete_df + 3)) * complete_df
    two, four = df - 2 * (1 + a), df - 4 * (1 + a)
    if math.isinf(complete_df) or four <= 0:
        return min(large_sample, complete_df)
    parts = (
        two / ((1 + a) ** 2 * four)
        + 8 * two / ((1 + a) * four**2)
        + 4 / ((1 + a) * four)
        + 4 / (four * two)
        + 16 * two / four**3
        + 8 / four**2
    )
    return 4 + 1 / (1 / four + a**2 * parts / (t - 4))


def mean_riv(departures: Floats, within: Floats) -> float:
    """D1's relative increase in variance, from the [imputations, terms] departures from the mean estimate."""
    count, terms = departures.shape
    spread = (np.linalg.solve(within, departures.T) * departures.T).sum()
    return float((1 + 1 / count) * spread / (terms * max(count - 1, 1)))
