"""A checked model, and the choices that it can hold."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from metamob_bayes.data import Coding
from metamob_bayes.engine.rows import Structure
from metamob_bayes.models.design import Design
from metamob_bayes.models.selection import SELECTING
from metamob_bayes.priors.covariance import CovariancePrior

METHODS = ("mpl", "reml", "ml", "pql", *SELECTING)
Baseline = Literal["stratified", "random", "common"]


@dataclass(frozen=True)
class Specification:
    """A checked model. It holds no participant rows."""

    structure: Structure
    method: str
    prior: CovariancePrior | None
    design: Design
    trials: Coding
    live_periods: tuple[int, ...]  # the survival periods with events, counted from zero
    horizon: int  # the period, counted from one, at whose end risks are given
    trials_informing: dict[int, int]  # for each random term
    between_trial_terms: dict[int, list[int]]  # the design's columns that only that term's trials inform
    held_out_deviance: tuple[float, ...] = ()  # along the path, if trials were left out to choose its point
    barred: tuple[
        int, ...
    ] = ()  # the design's columns that are left out, since some imputation must drop them
    pooled: bool = False  # over imputations; the estimates then carry their intervals

    @property
    def periods_to_horizon(self) -> int:
        """How many of the live periods a risk covers. Other outcomes have one."""
        return max(int(np.searchsorted(self.live_periods, self.horizon)), 1)

    @property
    def integrates(self) -> bool:
        """Whether intervals come from the posterior, which an improper prior needs enough trials to have."""
        prior, correlated = self.prior, self.structure.correlated
        return prior is not None and all(
            prior.tails(term, correlated).density_slope < trials - 1
            for term, trials in self.trials_informing.items()
        )
