"""What every fitted model offers: its variance components, and its effects with their intervals."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Imputations, LeftOut
from metamob_bayes.data.columns import Floats
from metamob_bayes.display import Displayed, equation_of
from metamob_bayes.errors import InputError
from metamob_bayes.models.explained import explained_share, pooled_r_squared
from metamob_bayes.models.fitting import require_usable
from metamob_bayes.models.path_table import path_table
from metamob_bayes.models.selection import DEFAULTS
from metamob_bayes.models.tabulating import Tabulating
from metamob_bayes.notices import warn
from metamob_bayes.numerics.status import Status
from metamob_bayes.priors.covariance import BASELINE, EFFECT, CovariancePrior

ZERO_TAU = 1e-6
"""REML and ML approach tau = 0 without reaching it. Below this, in residual SDs, it is zero."""


@dataclass(frozen=True, repr=False, eq=False)
class Model(Tabulating, Displayed):
    """A fitted model. Tables are built anew on each access, so changing one changes nothing else."""

    def __post_init__(self) -> None:
        outcome = self.ipd.roles.outcome
        require_usable(self._specification, self._estimates, self._sample, outcome)
        if not self.converged:
            warn(
                f"The model of {outcome!r} did not converge{self._where_unconverged}. Do not rely on its estimates."
                + " A node model of events needs a penalty, if an arm or a trial has none."
                * (self._family is None),
                stacklevel=4,
            )

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that it was fitted with."""
        return dict(self._options)

    def refit(self, ipd: IPD | Imputations | None = None, **changes: Any) -> Self:
        """The same analysis of other data, or with some arguments changed."""
        options = self.options
        if changes.get("method", options["method"]) != options["method"]:
            # A lambda is no number of steps, and other methods have neither.
            options = {name: value for name, value in options.items() if name not in DEFAULTS}
        result: Self = self._fit_again(
            (self.imputations or self.ipd) if ipd is None else ipd, **(options | changes)
        )
        return result

    def per_imputation(self, index: int) -> Self:
        """The plain fit of one imputation, with the terms, knots, score or subgroups of the pooled one."""
        return self._in_imputation(index, self._require_pool().own)

    @property
    def left_out(self) -> LeftOut:
        """The rows that were not used, by trial and by the column that ruled them out."""
        return self._sample.left_out

    @property
    def method(self) -> str:
        return self._specification.method

    @property
    def prior(self) -> CovariancePrior | None:
        """The prior that penalized the fit, if any did."""
        return self._specification.prior

    @property
    def n(self) -> int | float:
        """The number of people used: with weights, their sum."""
        return as_count(np.asarray(self._estimates.people).sum()).item()

    @property
    def converged(self) -> bool:
        return int(self._estimates.status) == Status.OK

    @property
    def loglik(self) -> float:
        """The log-likelihood, without the penalty: restricted, except under ML and on a selection path."""
        return float(self._estimates.log_likelihood)

    @property
    def sigma(self) -> float | None:
        """The residual SD (by trial: the geometric mean), or the root of an estimated dispersion."""
        structure, dispersion = self._specification.structure, float(self._estimates.dispersion)
        if structure.linear or structure.quasi:
            return float(self._estimates.sigma)
        return math.sqrt(dispersion) if dispersion > 1 else None

    @property
    def parameters(self) -> dict[str, float]:
        """The estimates of a node model's own parameters."""
        return dict(
            zip(self._specification.structure.family.parameters, self._estimates.extras.tolist(), strict=True)
        )

    @property
    def separated(self) -> bool:
        """Whether some estimate would have been infinite, so that Firth's penalty was applied."""
        return bool(self._estimates.separated)

    @property
    def tau0(self) -> float | None:
        """The SD of the baseline between trials, or None if the baseline is not random."""
        return self._tau(BASELINE)

    @property
    def tau1(self) -> float | None:
        """The SD of the treatment effect between trials, or None if the effect is common."""
        return self._tau(EFFECT)

    @property
    def rho(self) -> float | None:
        """The correlation of baseline and effect, or None if it is not estimated or a tau is zero."""
        if not (self._specification.structure.correlated and self.tau0 and self.tau1):
            return None
        return min(max(float(self._estimates.random_covariance[0, 1]) / (self.tau0 * self.tau1), -1.0), 1.0)

    @property
    def dropped(self) -> tuple[str, ...]:
        """The terms left out because they are constant, or follow from the terms before them."""
        names = self._specification.design.names
        return tuple(name for name, kept in zip(names, self._estimates.kept, strict=False) if not kept)

    @property
    def path(self) -> pd.DataFrame:
        """For the LASSO and boosting, a row for each point of the path. `chosen` marks this model's."""
        return path_table(self._specification, self._estimates, self._options)

    @property
    def pooling(self) -> pd.DataFrame:
        """For each coefficient of a pooled fit: df, relative increase in variance, and missing information.

        After the LASSO or boosting, `selected` is the share of the imputations that chose the term.
        """
        return self._pooling_table([])

    @property
    def r_squared(self) -> "pd.Series[float]":
        """`r2` is the apparent share of the outcome's variance that predictions for the population explain."""
        if self.ipd.family == "survival":
            raise InputError(
                f"{self.ipd.roles.outcome!r} is censored, so it has no R squared. Use wald_test or bootstrap."
            )
        values = [explained_share(fit._sample, fit.predict()) for fit, _ in self._versions(None)]
        return pd.Series({"r2": pooled_r_squared(np.array(values))})

    def equation(self, *, digits: int = 3, latex: bool = False) -> str:
        """The whole model as a formula, as text or for LaTeX, with coefficients to `digits` significant digits."""
        return equation_of(self, digits, latex)

    @property
    def _where_unconverged(self) -> str:
        pool = self._pool
        return (
            f" in {pool.unconverged} of {len(pool.members)} imputations" if pool and pool.unconverged else ""
        )

    def _in_words(self, prior: CovariancePrior, *, mode: bool = True) -> str:
        """What a prior puts on this model. A posterior takes no `mode`, so the scale of one is then left out."""
        structure = self._specification.structure
        unit = "in residual SDs" if structure.linear else "on the link scale"
        unit = f"in units of {float(self._estimates.sigma):.3g}" if structure.family.parameters else unit
        text = prior.describe(structure.random_terms[::-1], structure.correlated, unit)
        return text if mode else re.sub(r" \(mode of [^)]*\)", "", text)

    def _tau(self, term: int) -> float | None:
        terms = self._specification.structure.random_terms
        if term not in terms:
            return None
        tau = math.sqrt(self._estimates.random_covariance[terms.index(term), terms.index(term)])
        return float(snapped_tau(tau, self._estimates.sigma, self.prior))


def snapped_tau(tau: Any, sigma: Any, prior: CovariancePrior | None) -> Floats:
    """Zero where it is below `ZERO_TAU`, unless a prior keeps it away."""
    return np.where((prior is None) & (tau < ZERO_TAU * np.asarray(sigma)), 0.0, tau)


def as_count(people: Any) -> Any:
    """Sums of weights, as integers if they all are."""
    whole = np.rint(people)
    return whole.astype(np.int64) if np.abs(whole - people).max(initial=0) < 1e-6 else people
