"""The steps of an analysis. Those that do not need each other run side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes import priors
from metamob_bayes.data import IPD, Imputations
from metamob_bayes.data.columns import as_names
from metamob_bayes.models.arguments import direction_options
from metamob_bayes.models.effect import effect_model
from metamob_bayes.models.imputation.impute import impute
from metamob_bayes.models.metamob import metamob
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.mixed_model import mixed_model
from metamob_bayes.models.posterior.result import Posterior
from metamob_bayes.models.posterior.sampling import posterior
from metamob_bayes.models.risk import risk_model
from metamob_bayes.models.tree import Tree
from metamob_bayes.numerics.batches import concurrently
from metamob_bayes.priors.preset_files import as_prior
from metamob_bayes.workflows.analysis.log import Log, in_order
from metamob_bayes.workflows.analysis.result import Analysis
from metamob_bayes.workflows.analysis.settings import Plan, Settings, make_plan
from metamob_bayes.workflows.few_trials.trial_effects import trial_effects
from metamob_bayes.workflows.screening.chain import Screening, screen
from metamob_bayes.workflows.screening.interactions import moderators
from metamob_bayes.workflows.screening.stability import stability
from metamob_bayes.workflows.validation.optimism import bootstrap
from metamob_bayes.workflows.validation.rules import treatment_rule
from metamob_bayes.workflows.validation.transport import leave_one_trial_out

FEW_IMPUTATIONS = 5
"""For the steps that repeat much work in each, and need no pooled variance."""
MANY_TRIALS = 10
_ONE_TRIAL = "Only one trial has outcomes in both arms."
_BANDS = {"below 5%": 0.05, "5% to 50%": 0.5, "50% to 80%": 0.8, "80% to 95%": 0.95, "above 95%": np.inf}


def analyze(
    ipd: IPD,
    covariates: Sequence[str],
    *,
    better: str | None = None,
    threshold: float | None = None,
    adjust: Sequence[str] | None = None,
    imputations: int | None = None,
    replicates: int | None = None,
    method: str | None = None,
    prior: priors.Prior | str | None = None,
    split_on: str = "effect",
    alpha: float = 0.05,
    min_size: float = 20,
    max_depth: int | None = None,
    link: str | None = None,
    residual: str = "common",
    seed: int = 0,
    skip: Sequence[str] = (),
    progress: bool = True,
) -> Analysis:
    """Audit, impute, estimate the average effect, look for who benefits, and validate. `write` makes the report.

    Args:
        ipd: The data. Missing values are imputed.
        covariates: Columns measured before randomization, which may predict the outcome or change the effect.
        better: "lower" or "higher" outcomes; for survival, a "later" or "sooner" event. It is never guessed:
            without it there is no rule, and there are no probabilities of benefit.
        threshold: The least effect worth treating for, treated less control, with its sign: in the outcome's
            units, or a difference in risk or rate. By default, any benefit.
        adjust: The covariates of the average effect and the tree. By default all of them, if
            there are 10 people or events for each term, and otherwise none.
        imputations: By default the percentage of incomplete rows, from 10 (5 in large data) to 20.
        replicates: Bootstrap resamples, shared among the imputations. By default 100, or 25 in large data.
        method: Of the effect model, as in `effect_model`. By default the LASSO, or MPL in large data.
        prior: On the variation of the effect between trials: one from `priors`, or a preset's name or file.
        split_on: Of the tree, as in `metamob`. So are `alpha`, `min_size`, `max_depth`, `link` and `residual`.
        seed: The same seed gives the same analysis.
        skip: Any of "screen", "tree", "models", "posterior", "validation" and "rule".
        progress: Whether to name each step on standard error, as it ends.
    """
    given = {name: value for name, value in locals().items() if name not in ("ipd", "progress")}
    given |= {name: tuple(as_names(given[name])) for name in ("covariates", "skip")}
    given["adjust"] = None if adjust is None else tuple(as_names(adjust))
    given["prior"] = as_prior(prior)
    plan, log = make_plan(ipd, Settings(**given)), Log(progress)
    settings = plan.settings

    columns = as_names([*settings.covariates, *(settings.adjust or ())])
    log.step("audit", lambda: ipd.audit(columns))
    imputed = log.step(
        "imputations",
        lambda: impute(ipd, [c for c in columns if c not in plan.set_aside], settings.imputations or 0, seed),
        unless=None if plan.holes else "Nothing is missing that can be imputed.",
    )
    run = _Run(ipd, imputed or ipd, plan, log)
    import scipy.optimize  # noqa: F401  It loads SciPy's copy of BLAS, which must be there to be limited.

    concurrently(run.subgroups, run.mixed_models)
    not_run = in_order(log.not_run)
    failed = tuple(name for name in not_run if name in log.failed)
    return Analysis(ipd, plan, not_run, failed, in_order(log.warnings), **log.results)


@dataclass(frozen=True)
class _Run:
    ipd: IPD
    data: IPD | Imputations
    plan: Plan
    log: Log
    _fewer: dict[int, Imputations] = field(default_factory=dict)
    _refits: dict[int, MixedModel] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    @property
    def one_trial(self) -> str | None:
        return _ONE_TRIAL if self.plan.trials < 2 else None

    @property
    def undirected(self) -> str | None:
        ways = direction_options(self.ipd.family)
        reason = f"Which way is better was not stated. Add {ways} (--better in a command)."
        return None if self.settings.better else reason

    @property
    def shared(self) -> dict[str, Any]:
        """The options of every fit."""
        settings = self.settings
        prior = None if self.one_trial else settings.prior
        return {"prior": prior, "link": settings.link, "residual": settings.residual}

    @property
    def mixed(self) -> dict[str, Any]:
        # Stratified baselines keep what differs between trials out of the effect, and all fits share programs.
        return self.shared | {"baseline": "stratified", "effect": "common" if self.one_trial else "random"}

    @property
    def replicates(self) -> int:
        return int(self.settings.replicates or 0)

    @property
    def resamples(self) -> int:
        """Of each imputation."""
        return math.ceil(self.replicates / (len(self.data) if isinstance(self.data, Imputations) else 1))

    def skipped(self, group: str) -> str | None:
        return "It was left out on request." if group in self.settings.skip else None

    def fewer(self, count: int) -> IPD | Imputations:
        """The first few imputations."""
        if not isinstance(self.data, Imputations) or count >= len(self.data):
            return self.data
        if count not in self._fewer:
            self._fewer[count] = self.data.redo(self.ipd, m=count)
        return self._fewer[count]

    def on_fewer(self, effect_fit: MixedModel, count: int) -> MixedModel:
        if count not in self._refits:
            data = self.fewer(count)
            self._refits[count] = effect_fit if data is self.data else effect_fit.refit(data)
        return self._refits[count]

    def mixed_models(self) -> None:
        self.average()
        self.interactions()
        self.models()
        concurrently(self.posteriors, self.validation)

    def average(self) -> None:
        step = self.log.step
        step("average", lambda: mixed_model(self.data, self.settings.adjust or (), **self.mixed))
        step(
            "average_reml", lambda fit: fit.refit(method="reml", prior=None), "average", unless=self.one_trial
        )
        step(
            "average_common",
            lambda fit: fit.refit(effect="common", prior=None),
            "average",
            unless=self.one_trial,
        )
        step("trial_effects", trial_effects, "average", unless=self.one_trial)

    @property
    def tests(self) -> dict[str, Any]:
        # For events, adjusting each of these many fits costs much time and gains little power.
        adjust = self.settings.adjust if self.ipd.family == "gaussian" else ()
        return {"adjust": adjust, "link": self.settings.link}

    def interactions(self) -> None:
        names, unless = self.plan.covariates, self.skipped("screen")
        self.log.step("interactions", lambda: moderators(self.data, names, **self.tests), unless=unless)

    def subgroups(self) -> None:
        step, settings, names, tests = self.log.step, self.settings, self.plan.covariates, self.tests
        importance = "effect" if settings.split_on == "effect" else "outcome"
        # Importances are steady in large data, where each tree is dear.
        count, trees = (2, 80) if self.plan.large else (FEW_IMPUTATIONS, 200)
        screening = step(
            "screening",
            lambda: screen(
                self.fewer(count), names, importance=importance, trees=trees, seed=settings.seed, **tests
            ),
            unless=self.skipped("screen") or ("There is only one covariate." if len(names) == 1 else None),
        )
        tree = step("tree", lambda: self.tree(screening), unless=self.skipped("tree"))
        step(
            "stability",
            lambda tree: stability(tree, math.ceil(self.replicates / 2), settings.seed),
            "tree",
            unless=self.skipped("validation")
            or ("The tree has no split." if tree and not tree.root.split else None),
        )

    def tree(self, screening: Screening | None) -> Tree:
        """The tests count the candidates that the screen set aside, so screening cannot make a false split."""
        settings, names = self.settings, self.plan.covariates
        kept = screening.kept if screening and screening.kept else names
        single = "mob" if len(self.ipd._coded.trial.levels) == 1 else "mob-ri"
        return metamob(
            self.data,
            kept,
            screened_out=len(names) - len(kept),
            model=single if self.one_trial else "metamob-si",
            test="within-trial",
            adjust=settings.adjust or (),
            **{name: getattr(settings, name) for name in ("split_on", "alpha", "min_size", "max_depth")},
            **self.shared,
        )

    def models(self) -> None:
        step, names, method = self.log.step, self.plan.covariates, str(self.settings.method)
        options: dict[str, Any] = self.mixed | {"within_trial": True}
        unless = self.skipped("models")
        step("effect_model", lambda: effect_model(self.data, names, method, **options), unless=unless)
        # Selection from few events may leave no score at all, which would end the step.
        step("risk_model", lambda: risk_model(self.data, names, **options), unless=unless)
        step("risk_strata", lambda fit: fit.strata(), "risk_model", unless=unless)

    def posteriors(self) -> None:
        step, unless = self.log.step, self.skipped("posterior")
        step("posterior", self.sample, "average", unless=unless)
        unless = unless or self.undirected
        step(
            "effect_posterior",
            lambda fit: self.sample(self.on_fewer(fit, FEW_IMPUTATIONS), "laplace"),
            "effect_model",
            unless=unless,
        )
        step("benefit", self.benefit, "effect_posterior", unless=unless)

    def sample(self, fit: MixedModel, interactions: str | None = None) -> Posterior:
        # For events, every step of NUTS passes over the rows.
        method = "variational" if self.plan.large and self.ipd.family != "gaussian" else "nuts"
        return posterior(fit, seed=self.settings.seed, interactions=interactions, method=method)

    def benefit(self, post: Posterior) -> pd.DataFrame:
        settings, threshold = self.settings, self.settings.threshold
        scale = "difference" if threshold else "link"
        chance = post.prob_benefit(None, threshold, better=settings.better or "", scale=scale)
        weight = post.fit._sample.weight
        shares = (
            np.bincount(np.searchsorted(list(_BANDS.values()), chance), weight, len(_BANDS)) / weight.sum()
        )
        return pd.DataFrame({"share_of_people": shares}, pd.Index(list(_BANDS), name="probability"))

    def validation(self) -> None:
        step, unless = self.log.step, self.skipped("validation")
        for kind in ("effect", "risk"):
            step(
                f"{kind}_bootstrap",
                lambda fit: bootstrap(fit, self.resamples, self.settings.seed),
                f"{kind}_model",
                unless=unless,
            )
        # Every fold is imputed afresh. Many folds average the imputations' noise out by themselves.
        count = 2 if self.plan.trials > MANY_TRIALS else FEW_IMPUTATIONS
        step(
            "held_out",
            lambda fit: leave_one_trial_out(self.on_fewer(fit, count)),
            "effect_model",
            unless=unless or self.one_trial,
        )
        self.rule()

    def rule(self) -> None:
        settings = self.settings
        folds = {
            "folds": 5 if self.plan.large else 10,
            "repeats": 1 if self.plan.large or self.plan.holes else 2,
        }
        options: dict[str, Any] = {"replicates": max(self.resamples // 2, 2), "seed": settings.seed, **folds}
        self.log.step(
            "rule",
            lambda fit: treatment_rule(fit, settings.threshold or 0.0, settings.better or "", **options),
            "effect_model",
            unless=self.skipped("rule") or self.undirected,
        )
