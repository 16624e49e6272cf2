"""A full posterior, as users see it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.display import Displayed
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_number
from metamob_bayes.models.posterior.chains import Settings
from metamob_bayes.models.posterior.diagnostics import all_faults
from metamob_bayes.models.posterior.for_arviz import least_thinning, thinned_data
from metamob_bayes.models.posterior.groups import group_means
from metamob_bayes.models.posterior.predicting import PredictingByDraw
from metamob_bayes.models.posterior.run import Parameters, label_of
from metamob_bayes.models.posterior.tables import effect_table, summary_table, with_absolute
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.risk import RiskModel
from metamob_bayes.models.tree import Tree
from metamob_bayes.notices import warn
from metamob_bayes.priors.covariance import CovariancePrior
from metamob_bayes.priors.shrinkage import Shrinkage

_VARIATION = ("tau0", "tau1", "rho", "sigma")


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(PredictingByDraw, Displayed):
    """The result of `posterior`. Estimates are means, but medians for `heterogeneity`. Intervals are central 95%.

    Its plot is the posterior of the average effect, or of each subgroup's.
    """

    prior: CovariancePrior | None
    interactions: Shrinkage | None
    _settings: Settings
    _parameters: Parameters
    _statistics: dict[str, Floats]
    _diagnostics: pd.DataFrame | None
    _checks: tuple[dict[str, float], ...]

    def __post_init__(self) -> None:
        if not self.converged:
            advice = "Raise draws= and warmup=" if self.method == "posterior" else "Use method='nuts'"
            warn(
                f"The posterior of {self.ipd.roles.outcome!r} is not reliable: {'; '.join(self._faults)}. {advice}.",
                stacklevel=4,
            )

    @property
    def ipd(self) -> IPD:
        return self.fit.ipd

    @property
    def n(self) -> int | float:
        return self.fit.n

    @property
    def ratio_name(self) -> str | None:
        return self.fit.ratio_name

    @property
    def method(self) -> str:
        return "posterior" if self._settings.method == "nuts" else "variational"

    @property
    def coefficients(self) -> pd.DataFrame:
        """The rows of the fit's table. `se` is the posterior SD."""
        return summary_table(self._labelled("coefficient"))

    @property
    def first_stage(self) -> pd.DataFrame:
        """For a risk model, the coefficients of its score."""
        if not (draws := self._labelled("first_stage")):
            raise InputError("Only the posterior of a risk model has a first stage. Use coefficients.")
        return summary_table(draws)

    @property
    def average_effect(self) -> "pd.Series[float]":
        """The effect at the average of the moderators, or over the people in a tree's subgroups."""
        table = effect_table(self.fit, {0: self._average_draws})
        return (
            with_absolute(self.fit, self._draws, table, lambda sample: np.zeros(len(sample.trial), np.intp))
            .iloc[0]
            .rename(None)
        )

    @property
    def subgroups(self) -> pd.DataFrame:
        """For a tree, a row per leaf, left to right. The posterior takes the tree as given."""
        if not isinstance(tree := self.fit, Tree):
            raise InputError(
                "Only the posterior of a tree has subgroups. Use average_effect or effect_intervals."
            )
        position = np.argsort(tree.root.places)
        effects = with_absolute(
            self.fit,
            self._draws,
            effect_table(self.fit, self._labelled("effect")),
            lambda sample: position[tree._places(sample.values, len(sample.trial))],
        )
        counts, baselines = tree.subgroups, summary_table(self._labelled("baseline"))["estimate"]
        table = pd.concat(
            [counts[["rule", "n"]], effects.set_axis(counts.index), counts[["n_control", "n_treated"]]],
            axis=1,
        )
        return table.assign(baseline=baselines.to_numpy()) if len(baselines) else table

    def strata(self, count: int = 4) -> pd.DataFrame:
        """For a risk model, the effect in the fit's strata, from the lowest scores to the highest."""
        if not isinstance(fit := self.fit, RiskModel):
            raise InputError(
                "Only the posterior of a risk model has strata. Use average_effect or effect_intervals."
            )
        extent, (score,) = (
            fit.strata(count)[["score_from", "score_to", "n"]],
            fit._specification.design.moderators,
        )

        def stratum_of(sample: Sample) -> Indices:
            return np.searchsorted(extent["score_to"].to_numpy()[:-1], score.columns(sample.values)[0])

        effects = group_means(fit, self._design, self._draws, stratum_of, len(extent))[0]
        table = effect_table(
            self.fit, {number: draws[~np.isnan(draws)] for number, draws in enumerate(effects)}
        )
        return pd.concat(
            [extent, with_absolute(self.fit, self._draws, table, stratum_of).set_axis(extent.index)], axis=1
        )

    @property
    def trials(self) -> pd.DataFrame:
        """Each trial's average effect, shrunk towards the others', at the moderators' overall means."""
        trials, draws, shares = self.fit._specification.trials, self._draws, self._subgroup_shares
        by_trial = (
            self._average_draws + (shares @ draws.trial_effects[:, draws.set_of(np.arange(len(shares)))]).T
        )
        table = effect_table(self.fit, dict(zip(trials.levels, by_trial, strict=True)))
        return table.rename_axis(trials.name).rename(columns={"effect": "average_effect"})

    @property
    def heterogeneity(self) -> pd.DataFrame:
        """The model's tau0, tau1 and rho, by subgroup if they differ; sigma; and a node model's own parameters."""
        draws = {label_of(key): values for key, values in self._parameters.items() if key[0] in _VARIATION}
        draws |= self._labelled("parameter")
        return summary_table(draws).assign(estimate=[np.median(values) for values in draws.values()])

    @property
    def tau0(self) -> float | None:
        return self._median("tau0")

    @property
    def tau1(self) -> float | None:
        return self._median("tau1")

    @property
    def rho(self) -> float | None:
        return self._median("rho")

    @property
    def sigma(self) -> float | None:
        return self._median("sigma")

    @property
    def draws(self) -> pd.DataFrame:
        """A row for each chain and draw, and a column for each parameter, named as ArviZ names it."""
        index = pd.MultiIndex.from_product(
            [range(self._settings.chains), range(self._settings.draws)], names=["chain", "draw"]
        )
        return pd.DataFrame({label_of(key): values for key, values in self._parameters.items()}, index)

    @property
    def diagnostics(self) -> pd.DataFrame:
        """Each parameter's `r_hat`, `ess_bulk` and `ess_tail`. Over imputations, the worst of each."""
        if self._diagnostics is None:
            raise InputError("A variational fit has no chains to diagnose. Its Pareto k is in checks.")
        return self._diagnostics.copy()

    @property
    def checks(self) -> pd.DataFrame:
        """The worst diagnostics and the divergences: one row, or one for each imputation."""
        return pd.DataFrame(self._checks).rename_axis("imputation" if len(self._checks) > 1 else None)

    @property
    def divergences(self) -> int:
        return int(sum(checks.get("divergences", 0) for checks in self._checks))

    @property
    def converged(self) -> bool:
        """Whether every check passed. If not, `posterior` also warns."""
        return not self._faults

    @functools.cached_property
    def idata(self) -> Any:
        """For ArviZ. Past the limit of `to_arviz` it lacks the groups by row, with a warning."""
        if (thin := least_thinning(self.fit, self._draws)) == 1:
            return self.to_arviz()
        warn(
            f"There are too many rows for idata to hold LOO's and the predictive checks' groups. "
            f"For those, use to_arviz(thin={thin}).",
            stacklevel=3,
        )
        return self.to_arviz(by_row=False)

    def to_arviz(self, *, thin: int = 1, by_row: bool = True) -> Any:
        """One draw in `thin`. With `by_row`, it holds the participants' outcomes, for LOO and predictive checks."""
        require_number("thin", thin, 1, self._settings.draws, whole=True)
        named = self._parameters, self._statistics
        return thinned_data(self.fit, self._draws, *named, self._settings, int(thin), by_row=by_row)

    @property
    def _faults(self) -> list[str]:
        return all_faults(self._checks)

    @property
    def _subgroup_shares(self) -> Floats:
        people = np.asarray(self.fit._estimates.people).sum((1, 2))[: self._draws.effects.shape[1]]
        return people / people.sum()

    @property
    def _average_draws(self) -> Floats:
        return self._draws.average_effects @ self._subgroup_shares

    @property
    def _effect_draws(self) -> dict[int, Floats]:
        """Of each subgroup's effect, or else of the average one."""
        return self._labelled("effect") or {0: self._average_draws}

    def _labelled(self, variable: str) -> dict[Any, Floats]:
        return {label: values for (name, label), values in self._parameters.items() if name == variable}

    def _median(self, name: str) -> float | None:
        values = self._parameters.get((name, None))
        return None if values is None else float(np.median(values))
