"""What an analysis was asked for, and the defaults that follow from its data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from metamob_bayes import priors
from metamob_bayes.data import IPD
from metamob_bayes.data.coding import learn_coding, without_unused_levels
from metamob_bayes.data.columns import as_names, column_of
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import (
    benefit_sign,
    direction_options,
    harm_message,
    require_choice,
    require_number,
    require_threshold,
)
from metamob_bayes.models.eligibility import randomized, scorable, trials_with_both_arms
from metamob_bayes.models.likelihood_choice import check_residual, choose_family
from metamob_bayes.models.metamob import check_growth_options
from metamob_bayes.models.selection import SELECTING
from metamob_bayes.models.specification import METHODS

OPTIONAL_STEPS = ("screen", "tree", "models", "posterior", "validation", "rule")
LARGE = 10_000
"""Rows, from which fewer imputations and folds give the same precision."""
PEOPLE_A_TERM = 10
"""Or events. With fewer, unpenalized slopes add more noise and bias than they take away."""


@dataclass(frozen=True)
class Settings:
    """The arguments of `analyze`. In a result, those left to the data hold what was chosen."""

    covariates: tuple[str, ...]
    better: str | None
    threshold: float | None
    adjust: tuple[str, ...] | None
    imputations: int | None
    replicates: int | None
    method: str | None
    prior: priors.Prior | None
    split_on: str
    alpha: float
    min_size: float
    max_depth: int | None
    link: str | None
    residual: str
    seed: int
    skip: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.covariates:
            raise InputError("No covariate was named. Give the baseline columns with covariates=.")
        if self.imputations is not None:
            require_number("imputations", self.imputations, 2, 1000, whole=True)
        if self.replicates is not None:
            require_number("replicates", self.replicates, 2, 10_000, whole=True)
        if self.method is not None:
            require_choice("method", self.method, METHODS)
        check_growth_options(vars(self))
        require_number("seed", self.seed, 0, whole=True)
        for step in self.skip:
            require_choice("skip", step, OPTIONAL_STEPS)
        if not isinstance(self.prior, priors.Prior | None):
            raise InputError(f"prior={self.prior!r} is no prior. Name a preset, or pass one from mb.priors.")


def check_direction(better: str | None, threshold: float | None, family: str) -> None:
    if better is not None:
        benefit_sign(better, family)
    if threshold is None:
        return
    require_number("threshold", threshold, -1e300, 1e300)
    if better is None:
        raise InputError(f"A threshold needs to know which way is good. Add {direction_options(family)}.")
    if slip := harm_message(threshold, better):
        raise InputError(slip)


@dataclass(frozen=True)
class Plan:
    """What the data allow."""

    settings: Settings
    set_aside: dict[str, str]
    """The covariates that can say nothing, each with the reason."""
    trials: int  # with outcomes in both arms
    holes: dict[str, int]  # that imputation can fill, by column
    information: float  # the people with an outcome or, for events, the rarer of events and non-events
    terms: int
    large: bool

    @property
    def covariates(self) -> list[str]:
        return [name for name in self.settings.covariates if name not in self.set_aside]

    @property
    def supports_all_terms(self) -> bool:
        return self.information >= PEOPLE_A_TERM * self.terms


def make_plan(ipd: IPD, settings: Settings) -> Plan:
    """Every mistake that can be found without a fit is refused here, before the work starts."""
    if not isinstance(ipd, IPD):
        raise InputError(
            f"analyze takes an IPD, not a value of type {type(ipd).__name__}. Use read_ipd, or IPD(frame, ...)."
        )
    _check_against_outcome(ipd, settings)
    table = ipd._coded
    usable, observed = randomized(table), scorable(table)
    missing = {} if ipd.family == "survival" else {ipd.roles.outcome: usable & ~observed}
    set_aside, terms = {}, 0
    table.require_no_codes({ipd.roles.outcome: table.outcome.values[usable]})
    for name in dict.fromkeys([*settings.covariates, *(settings.adjust or ())]):
        if role := ipd.roles.by_column().get(name):
            raise InputError(f"Column {name!r} is the {role}, so it cannot be a covariate too. Take it out.")
        coding, values = learn_coding(name, column_of(table.frame, name))
        coding, known = without_unused_levels(coding, values[usable & ~np.isnan(values)])
        if not known.size or known.min() == known.max():
            set_aside[name] = "it is constant" if known.size else "it has no values"
            continue
        table.require_no_codes({name: known})
        missing[name] = usable & np.isnan(values)
        terms += max(len(coding.levels) - 1, 1) * (name in settings.covariates)

    holes = {name: int(rows.sum()) for name, rows in missing.items() if rows.any()}
    plan = Plan(
        settings,
        set_aside,
        trials_with_both_arms(table, observed),
        holes,
        _information(ipd),
        terms,
        usable.sum() > LARGE,
    )
    adjust: Sequence[str] = plan.covariates if plan.supports_all_terms else ()
    adjust = adjust if settings.adjust is None else settings.adjust
    imputations = None
    if holes:
        # White, Royston and Wood's rule, within bounds that keep the whole analysis to minutes.
        incomplete = 100 * np.any(list(missing.values()), axis=0).sum() / usable.sum()
        imputations = int(
            settings.imputations or min(max(math.ceil(incomplete), 5 if plan.large else 10), 20)
        )
    # In large data there is little to shrink and little optimism, and each path takes seconds.
    unpenalized = (plan.large and plan.supports_all_terms) or settings.residual == "by-trial"
    settled = replace(
        settings,
        method=settings.method or ("mpl" if unpenalized else "lasso"),
        replicates=settings.replicates or (25 if plan.large else 100),
        adjust=tuple(name for name in as_names(adjust) if name not in set_aside),
        imputations=imputations,
        threshold=settings.threshold or (None if settings.better is None else 0.0),
    )
    return replace(plan, settings=settled)


def _check_against_outcome(ipd: IPD, settings: Settings) -> None:
    check_residual(settings.residual, choose_family(ipd, settings.link, None), ipd.roles.outcome)
    check_direction(settings.better, settings.threshold, ipd.family)
    is_risk = ipd.family in ("binomial", "survival")
    require_threshold(settings.threshold or 0, "difference", is_risk=is_risk, fixed_scale=True)
    if settings.residual == "by-trial" and settings.method in SELECTING:
        raise InputError(
            f"residual='by-trial' does not go with method={settings.method!r}. Add method='mpl'."
        )


def _information(ipd: IPD) -> float:
    outcome, observed = ipd._coded.outcome, scorable(ipd._coded)
    weight = ipd._coded.weight[observed]
    people = float(weight.sum())
    if ipd.family == "gaussian":
        return people
    events = float(weight @ (outcome.values if outcome.event is None else outcome.event)[observed])
    return min(events, people - events if ipd.family == "binomial" else people)
