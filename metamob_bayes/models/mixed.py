"""One-stage meta-analysis: a mixed model over the participants of all trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Imputations, Sample
from metamob_bayes.data.columns import as_names
from metamob_bayes.errors import InputError
from metamob_bayes.families import NodeModel
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.models.completed import Data, first_sample, observed_part
from metamob_bayes.models.design import Design, Score
from metamob_bayes.models.fitting import fit_sample
from metamob_bayes.models.pooled_fits import fit_imputations
from metamob_bayes.models.result import Model, as_count
from metamob_bayes.models.specification import Baseline, specify
from metamob_bayes.models.terms import Column, Term, spline_of
from metamob_bayes.models.wald import rows_of_terms, wald_test
from metamob_bayes.numerics.buckets import bucket
from metamob_bayes.priors import Prior

Kind = TypeVar("Kind", bound="MixedModel")


@dataclass(frozen=True, repr=False, eq=False)
class MixedModel(Model):
    """The result of `mixed_model`."""

    @property
    def coefficients(self) -> pd.DataFrame:
        """Estimates, standard errors given tau, and 95% intervals that allow for tau being estimated.

        With stratified baselines, "intercept" is their average over people. Survival has none: see
        `predict_survival`. "treatment" is the effect where all moderators are zero.
        """
        return self._coefficient_table(self._leading_terms)

    @property
    def pooling(self) -> pd.DataFrame:
        return self._pooling_table(self._leading_terms)

    @property
    def average_effect(self) -> "pd.Series[float]":
        """The effect at the average of the moderators, with the entries of a row of `Tree.subgroups`."""
        columns = self._effect_columns(np.array([-1]), np.array([0]))
        return pd.Series({name: values[0] for name, values in columns.items()})

    @property
    def _leading_terms(self) -> list[str]:
        return ["treatment"] if self.ipd.family == "survival" else ["intercept", "treatment"]

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the coefficients, given tau."""
        if self._specification.structure.selection:
            raise InputError(
                f"After method={self.method!r} the usual covariance does not hold. Use method='mpl' for one."
            )
        kept, names = self._term_positions(self._leading_terms)
        return pd.DataFrame(np.asarray(self._estimates.covariance)[np.ix_(kept, kept)], names, names)

    @property
    def trials(self) -> pd.DataFrame:
        """Each trial's arm sizes, fitted baseline and effect (at covariates of zero), and residual SD."""
        trials, predictor = self._specification.trials, self._predictor
        count = len(trials.levels)
        people = as_count(self._estimates.people[0, :count])
        columns = {"n_control": people[:, 0], "n_treated": people[:, 1]}
        if self.ipd.family != "survival":
            columns["baseline"] = predictor.trial_baselines[0, :count, 0]
        columns["effect"] = predictor.effects[0] + predictor.trial_effects[0, :count]
        if self._specification.structure.linear:
            columns["sigma"] = self._estimates.sigma * np.sqrt(self._estimates.trial_scale[:count])
        return pd.DataFrame(columns, pd.Index(trials.levels, name=trials.name))

    def wald_test(self, terms: Sequence[str] | None = None) -> "pd.Series[float]":
        """Test that some coefficients are all zero. Over imputations, this is the D1 test.

        Args:
            terms: Rows of `coefficients`. "region" or "treatment:region" stands for all of a column's levels
                or spline terms. By default, all but the intercept.
        """
        if self._specification.structure.selection:
            raise InputError(
                f"After method={self.method!r} the usual tests do not hold. Use method='mpl' for one."
            )
        positions, rows = self._term_positions(self._leading_terms)
        names = [name for name in rows if name != "intercept"] if terms is None else as_names(terms)
        tested = positions[rows_of_terms(names, list(rows), self._specification.design)]
        return pd.Series(wald_test(self._members, tested), dtype=float)

    @property
    def r_squared(self) -> "pd.Series[float]":
        """The apparent R², and the test that all slopes are zero, which selection or a fitted score voids."""
        specification = self._specification
        if specification.structure.selection or any(
            isinstance(term, Score) for term in specification.design.moderators
        ):
            return super().r_squared
        return pd.concat([super().r_squared, self.wald_test()])


def mixed_model(
    ipd: IPD | Imputations,
    covariates: Sequence[str] = (),
    moderators: Sequence[str] = (),
    *,
    baseline: Baseline = "stratified",
    effect: str = "random",
    correlated: bool = True,
    method: str = "mpl",
    prior: Prior | None = None,
    residual: str = "common",
    within_trial: bool = False,
    splines: Sequence[str] | Mapping[str, int] = (),
    tuning: str | float = "bic",
    steps: int | None = None,
    step_length: float = 0.1,
    refit_selected: bool = False,
    link: str | None = None,
    node_model: NodeModel | None = None,
    quadrature: int | None = None,
    device: str | None = None,
) -> MixedModel:
    """Estimate the treatment effect across trials.

    Args:
        ipd: The data, or imputations of them, whose fits are pooled.
        covariates: Columns that predict the outcome.
        moderators: Columns that may change the treatment effect. Each gets its main effect too.
        baseline: "stratified" gives each trial its own intercept, "random" draws them from a normal
            distribution, and "common" ignores that trials differ.
        effect: "random" lets the treatment effect vary between trials, and "common" does not.
        correlated: Whether to estimate a correlation, when baseline and effect are both random.
        method: "mpl" (REML plus the log of a prior), "reml", "ml" or "pql"; or "lasso" or "boosting", which
            select among the covariates and interactions.
        prior: From `metamob_bayes.priors`. One on a single tau is for the effect's, if that is random.
        residual: "common", or "by-trial" for a residual variance in each trial.
        within_trial: Whether to centre each column in its trial, so that differences between trials inform
            no coefficient.
        splines: Numeric columns that get a restricted cubic spline with 4 knots, or with the number given.
        tuning: Where a path stops: "bic", "aic", "leave-trials-out", or the LASSO's lambda or boosting's step.
        steps: The path's length. By default 100 lambdas, or 500 steps of boosting.
        step_length: Of boosting.
        refit_selected: Whether to refit the selected terms with no penalty.
        link: For binary and survival outcomes, "logit" (the default) or "cloglog".
        node_model: A likelihood of your own, in place of the family's.
        quadrature: Nodes for each random effect, where the outcome is not Gaussian; 1 is Laplace's
            approximation. By default, more are used when the median trial has fewer than 10 events.
        device: "cpu" (the default) or "gpu".
    """
    covariates, moderators = as_names(covariates), as_names(moderators)
    options = {name: value for name, value in locals().items() if name != "ipd"}
    sample, design = select_design(ipd, covariates, moderators, options)
    return fit_design(MixedModel, ipd, sample, design, mixed_model, options)


def mixed_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """All the keyword arguments of `mixed_model`, for the models that pass theirs on."""
    defaults = mixed_model.__kwdefaults__ or {}
    for name in given:
        require_choice("option", name, defaults)
    return defaults | dict(given)


def select_design(
    ipd: Data, covariates: list[str], moderators: list[str], options: Mapping[str, Any]
) -> tuple[Sample, Design]:
    sample, splines = first_sample(ipd, [*covariates, *moderators]), options["splines"]
    terms: dict[str, Term] = {name: Column(coding) for name, coding in sample.codings.items()}
    for name, knots in (
        splines if isinstance(splines, Mapping) else dict.fromkeys(as_names(splines), 4)
    ).items():
        require_choice("splines", name, terms)
        terms[name] = spline_of(observed_part(ipd, sample, name), name, knots)
    design = Design(tuple(terms.values()), tuple(terms[name] for name in dict.fromkeys(moderators)))
    return sample, design.within_trials(sample) if options["within_trial"] else design


def fit_design(
    kind: type[Kind],
    ipd: Data,
    sample: Sample,
    design: Design,
    fit_again: Callable[..., Any],
    options: Mapping[str, Any],
) -> Kind:
    require_choice("baseline", options["baseline"], ("stratified", "random", "common"))
    require_choice("effect", options["effect"], ("random", "common"))
    specification, rows = specify(
        ipd,
        sample,
        design,
        options,
        baseline=options["baseline"],
        random_effect=options["effect"] == "random",
        trials=bucket(len(sample.trials.levels), 8),
        subgroups=1,
        without_random_terms="baseline='stratified' and effect='common'",
    )
    if isinstance(ipd, Imputations):
        pool = fit_imputations(ipd, sample, specification, options)
        specification, found = pool.pooled()
        return kind(ipd.incomplete, specification, sample, fit_again, options, found, _pool=pool)
    specification, found = fit_sample(specification, rows, sample, options)
    return kind(ipd, specification, sample, fit_again, options, found)
