"""One-stage meta-analysis: a mixed model over the participants of all trials."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from metamob_bayes.data import IPD, Imputations, Sample
from metamob_bayes.data.columns import as_names
from metamob_bayes.families import NodeModel
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.models.completed import Data, first_sample, observed_part
from metamob_bayes.models.design import Design
from metamob_bayes.models.fitting import fit_sample
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.pooled_fits import fit_imputations
from metamob_bayes.models.specification import Baseline
from metamob_bayes.models.specifying import specify
from metamob_bayes.models.terms import Column, Term, spline_of
from metamob_bayes.numerics.buckets import bucket
from metamob_bayes.priors import Prior
from metamob_bayes.priors.preset_files import as_prior

Kind = TypeVar("Kind", bound=MixedModel)


def mixed_model(
    ipd: IPD | Imputations,
    covariates: Sequence[str] = (),
    moderators: Sequence[str] = (),
    *,
    baseline: Baseline = "stratified",
    effect: str = "random",
    correlated: bool = True,
    method: str = "mpl",
    prior: Prior | str | None = None,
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
        prior: From `metamob_bayes.priors`, or a preset's name or file. One on a single tau is for the
            effect's, if that is random.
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
    prior = as_prior(prior)
    options = {name: value for name, value in locals().items() if name != "ipd"}
    sample, design = select_design(ipd, covariates, moderators, options)
    return fit_design(MixedModel, ipd, sample, design, mixed_model, options)


def mixed_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """All the keyword arguments of `mixed_model`, for the models that pass theirs on."""
    defaults = mixed_model.__kwdefaults__ or {}
    for name in given:
        require_choice("option", name, defaults)
    return defaults | dict(given) | {"prior": as_prior(given.get("prior"))}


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
