"""The trials one by one, a two-stage cross-check, and the effect in a new trial."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.trials.effects import Effects, Targets, one_stage, two_stage
from metamob_bayes.families import GAUSSIAN
from metamob_bayes.models.clinical_scales import ratio_columns
from metamob_bayes.models.fit_check import require_fit
from metamob_bayes.models.inference import between_trial_df, residual_df, t_quantiles
from metamob_bayes.models.result import Model, as_count, snapped_tau
from metamob_bayes.models.rubin import combine
from metamob_bayes.models.tree import Tree
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.numerics.buckets import bucket, padded
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.devices import find_device
from metamob_bayes.numerics.status import Status
from metamob_bayes.priors.covariance import EFFECT
from metamob_bayes.workflows.few_trials.own_effects import own_effects
from metamob_bayes.workflows.few_trials.settled import places, settle
from metamob_bayes.workflows.fits import plain_model, plain_models
from metamob_bayes.workflows.tabled import Tabled

_COLUMNS = ["effect", "se", "lower", "upper"]


@dataclass(frozen=True, repr=False, eq=False)
class TrialEffects(Tabled):
    """The result of `trial_effects`. `table` has a row for each trial."""

    fit: Model
    _pooled: pd.DataFrame
    _predictions: pd.DataFrame | None
    converged: bool
    _in_two_stage: int  # trials

    @property
    def pooled(self) -> pd.DataFrame:
        """The average effect and tau1, "one-stage" and "two-stage", each with its prediction interval."""
        return self._pooled.copy()

    @property
    def prediction(self) -> "pd.Series[float] | None":
        """The true effect in a new trial of people like these, with its 95% interval. None if it is common."""
        return None if self._predictions is None else self._predictions.iloc[0].copy()

    @property
    def subgroup_predictions(self) -> pd.DataFrame | None:
        """For a tree, the same for each subgroup."""
        if self._predictions is None or not isinstance(self.fit, Tree):
            return None
        return self._predictions.iloc[1:].copy()


class _Found(NamedTuple):
    # With `_COLUMNS`: own and shrunk effects, the average, and a new trial's for everyone and each subgroup.
    tables: tuple[Floats, Floats, Floats, Floats]
    case_mix: Floats
    tau1: float
    notes: list[str]
    converged: bool


def trial_effects(fit: Model) -> TrialEffects:
    """Each trial's own and shrunk effect, a two-stage meta-analysis, and a prediction interval for a new trial."""
    require_fit("trial_effects", fit)
    each = run_replicates(lambda index: _examine(plain_model(fit, index)), plain_models(fit), "Trial effects")
    own, shrunk, average, new = (_combined([found.tables[part] for found in each]) for part in range(4))
    case_mix = np.mean([found.case_mix for found in each], axis=0)
    trials, random = fit._specification.trials, fit._specification.structure.random_effect
    people = as_count(np.asarray(fit._estimates.people).sum(0)[: len(own)])
    table = pd.DataFrame(
        {"n_control": people[:, 0], "n_treated": people[:, 1]}
        | dict(zip(_COLUMNS, own.T, strict=True))
        | dict(zip(["shrunk", "shrunk_se", "shrunk_lower", "shrunk_upper"], shrunk.T, strict=True))
        | {"case_mix": case_mix},
        pd.Index(trials.levels, name=trials.name),
    )
    table = _with_ratios(table, fit.ratio_name)
    # The note that explains a missing estimate comes before any other.
    table["note"] = [
        max((not np.isfinite(found.tables[0][row, 0]), found.notes[row]) for found in each)[1]
        for row in range(len(own))
    ]
    usable = np.isfinite(own[:, 0])
    pooled = {"one-stage": [*average[0], np.mean([found.tau1 for found in each]), *new[0, 2:]]}
    second, settled = _two_stage(fit, (own[:, 0] - case_mix)[usable], own[usable, 1])
    pooled |= {"two-stage": second} if second else {}
    summary = pd.DataFrame.from_dict(
        pooled, orient="index", columns=[*_COLUMNS, "tau1", "prediction_lower", "prediction_upper"]
    )
    rules = ["everyone", *(fit.subgroups["rule"] if isinstance(fit, Tree) else ())]
    predictions = pd.DataFrame(new, pd.Index(rules, name="subgroup"), _COLUMNS)
    return TrialEffects(
        table,
        fit,
        _with_ratios(summary if random else summary[_COLUMNS], fit.ratio_name),
        _with_ratios(predictions, fit.ratio_name) if random else None,
        settled and all(found.converged for found in each),
        int(usable.sum()),
    )


def _examine(fit: Model) -> _Found:
    specification, count = fit._specification, len(fit._specification.trials.levels)
    structure, rows, subgroup, device = settle(fit)
    targets, used = _targets(fit, rows.covariates.shape[1])
    found = run(one_stage, structure, specification.prior, rows, subgroup, targets, device=device)
    within = residual_df(specification, fit._estimates)
    between = between_trial_df(specification, fit._estimates, EFFECT) if structure.random_effect else within
    df = np.where(np.arange(len(found.se)) < count, within, between)
    table = _limits(found, specification.integrates, df)[:used]
    own, case_mix = own_effects(fit)
    effect, se, own_df = np.array([trial[:3] for trial in own]).T
    return _Found(
        (_with_t_limits(effect, se, own_df), table[:count], table[count : count + 1], table[count + 1 :]),
        case_mix,
        float(found.tau1) if fit.tau1 else 0.0,
        [trial.note for trial in own],
        bool(found.status == Status.OK),
    )


def _targets(fit: Model, width: int) -> tuple[Targets, int]:
    """Each trial's people in it, everyone in the average trial and a new one, and each subgroup in a new one."""
    sample, structure, design = fit._sample, fit._specification.structure, fit._specification.design
    count, leaves = len(sample.trials.levels), list(fit.root.places) if isinstance(fit, Tree) else []
    cell = sample.trial * structure.subgroups + places(fit)
    people = np.bincount(cell, sample.weight, count * structure.subgroups).reshape(count, -1)
    sums = np.zeros((count, width))
    for position, column in enumerate(design.moderator_columns(sample.values, sample.trial)):
        sums[:, len(design.main_names) + position] = np.bincount(sample.trial, sample.weight * column)
    people, sums = (np.vstack([values, values.sum(0), values.sum(0)]) for values in (people, sums))
    total = people.sum(1, keepdims=True)
    shares = np.vstack([people / total, np.equal.outer(leaves, np.arange(structure.subgroups))])
    trial = np.array([*range(count), -1, *[structure.trials] * (1 + len(leaves))], np.int32)
    capacity = structure.trials + 2 + (bucket(len(leaves), 8) if leaves else 0)
    arrays: Any = (
        padded(shares, capacity, structure.subgroups),
        padded(sums / total, capacity, width),
        padded(trial, capacity),
    )
    return Targets(*arrays), len(trial)


def _two_stage(fit: Model, effect: Floats, se: Floats) -> tuple[list[float], bool]:
    """A row of `pooled`, which is empty if too few trials have an estimate, and whether it converged."""
    whole, count = fit._specification.structure, len(effect)
    prior = fit.prior if whole.random_effect else None
    tails = None if prior is None else prior.tails(EFFECT, False)
    if count < 1 + whole.random_effect or (tails is not None and tails.penalty_slope >= count - 1):
        return [], True
    capacity = bucket(count, 8)
    structure = dataclasses.replace(
        whole,
        family=GAUSSIAN,
        baseline="stratified",
        correlated=False,
        quasi=False,
        residual_by_trial=False,
        nodes=1,
        trials=capacity,
        subgroups=1,
        periods=1,
        selection=None,
        path_points=0,
    )
    sigma = np.float64(1.0 if whole.counts_events else fit._estimates.sigma)
    arrays = padded(effect, capacity), padded(se**-2, capacity), sigma
    found = run(two_stage, structure, prior, *arrays, device=find_device(fit.options["device"]))
    integrates = tails is not None and tails.density_slope < count - 1
    average, new = _limits(found, integrates, count - 1 if whole.random_effect else math.inf)
    tau1 = float(snapped_tau(found.tau1, sigma, prior))
    return [*average, tau1, *new[2:]], bool(found.status == Status.OK)


def _limits(found: Effects, integrates: bool, df: Any) -> Floats:
    if integrates and found.interval is not None:
        return np.column_stack([found.estimate, found.se, *found.interval])
    return _with_t_limits(np.asarray(found.estimate), np.asarray(found.se), df)


def _with_t_limits(effect: Floats, se: Floats, df: Any) -> Floats:
    margin = se * t_quantiles(np.broadcast_to(df, se.shape))
    return np.column_stack([effect, se, effect - margin, effect + margin])


def _combined(tables: list[Floats]) -> Floats:
    """Over imputations, by Rubin's rules. Each side of an interval is pooled on the variance that it implies."""
    if len(tables) == 1:
        return tables[0]
    effects, se, lower, upper = np.moveaxis(np.array(tables), 2, 0)
    normal = t_quantiles(np.array([math.inf]))
    whole, below, above = (
        combine(list(effects), list(spread**2), math.inf)
        for spread in (se, (effects - lower) / normal, (upper - effects) / normal)
    )
    margins = [t_quantiles(side.df) * side.se for side in (below, above)]
    return np.column_stack(
        [whole.estimate, whole.se, whole.estimate - margins[0], whole.estimate + margins[1]]
    )


def _with_ratios(table: pd.DataFrame, ratio_name: str | None) -> pd.DataFrame:
    return table if ratio_name is None else table.assign(**ratio_columns(table))
