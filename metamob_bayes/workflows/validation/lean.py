"""The lean path: a resample as new weights in the arrays of the fit, run by the program that made the fit.

It spares the reading, checking and sorting. It declines whenever a plain refit would set the model up
differently, so that both give the same numbers.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.estimates import Estimates
from metamob_bayes.engine.rows import Rows
from metamob_bayes.engine.trees.alternation import fit_tree
from metamob_bayes.engine.validation.outcomes import Forecast, Indices
from metamob_bayes.errors import FitError
from metamob_bayes.models.arrays import engine_rows
from metamob_bayes.models.design import Design
from metamob_bayes.models.effect import effect_model
from metamob_bayes.models.fitting import fit_rows, fit_sample, require_usable
from metamob_bayes.models.likelihood_choice import choose_nodes
from metamob_bayes.models.metamob import metamob
from metamob_bayes.models.mixed import mixed_model
from metamob_bayes.models.predictor import Cases, Predictor, predictor_of
from metamob_bayes.models.risk import risk_model
from metamob_bayes.models.selection import BY_TRIALS
from metamob_bayes.models.specification import Specification, rows_of
from metamob_bayes.models.tree_inputs import FEW_VALUES, tree_inputs
from metamob_bayes.numerics.buckets import padded
from metamob_bayes.numerics.compilation import placed, run
from metamob_bayes.numerics.devices import find_device
from metamob_bayes.numerics.status import Status
from metamob_bayes.workflows.validation.people import Fitted, People
from metamob_bayes.workflows.validation.refitting import NOT_CONVERGED

Shortcut = Callable[[Floats], Forecast | None]
_Refit = Callable[[Floats], tuple[Predictor, Indices] | None]
_MANY_VALUES = 64
"""A resample of this many different values keeps more than `FEW_VALUES` of them, all but surely."""


def shortcut(fit: Fitted, people: People, share: float, changes: Mapping[str, Any]) -> Shortcut:
    """From a resample's weights to its model's forecast for all `people`, or None for the general path.

    The weights of each trial's arm must add up to `share` of the original ones.
    """
    options, build = fit.options | dict(changes), _BUILDERS.get(getattr(fit, "_fit_again", None))
    # Knots, trial means and the folds of trials follow the resample.
    if (
        build is None
        or options.get("splines")
        or options.get("within_trial")
        or options["tuning"] == BY_TRIALS
    ):
        return lambda _: None
    # These steps follow the engine's search.
    if options.get("prune") or options.get("heterogeneity", "shared") != "shared":
        return lambda _: None
    stages = [stage._specification for stage in (fit, getattr(fit, "first_stage", None)) if stage is not None]
    if any(stage.barred for stage in stages):
        return lambda _: None
    sample = dataclasses.replace(fit._sample, weight=fit._sample.weight * share)
    refit, needed = build(fit, sample, options), _needed_variety(sample, build is _tree)
    outcomes, live = people.outcomes, fit._specification.live_periods
    periods = int(np.searchsorted(live, outcomes.horizon)) if live else 1
    offset = sample.offset - np.log(outcomes.exposure)

    def forecast(weight: Floats) -> Forecast | None:
        if any(np.count_nonzero(np.bincount(codes, weight)[1:]) < least for codes, least in needed):
            return None
        if not all(_same_quadrature(stage, sample, weight, options) for stage in stages):
            return None
        if not periods or (found := refit(weight)) is None:
            return None
        predictor, cases = found[0], Cases(found[1], sample.values, offset, None)
        level, effect = predictor.control(cases)[:, :periods], predictor.effect(cases)
        control = predictor.outcome(level)[:, -1]
        if predictor.family.mean is None:
            return Forecast(control, effect, effect)
        return Forecast(control, predictor.outcome(level + effect[:, None])[:, -1] - control, effect)

    return forecast


def _needed_variety(sample: Sample, splits: bool) -> list[tuple[Indices, int]]:
    """Codes by person, from 1, and how many of them a resample must keep: labels, periods, a moderator's values."""
    needed = []
    for name, coding in sample.codings.items():
        values = sample.values[name]
        if coding.levels or splits:
            distinct = np.unique(values[~np.isnan(values)])
            if coding.levels or FEW_VALUES < len(distinct) < _MANY_VALUES:
                codes = np.where(np.isnan(values), 0, np.searchsorted(distinct, values) + 1)
                needed.append((codes, len(coding.levels) or FEW_VALUES + 1))
    if sample.event is not None:
        codes = (sample.outcome * sample.event).astype(np.intp)
        needed.append((codes, int(np.count_nonzero(np.unique(codes)))))
    elif len(distinct := np.unique(sample.outcome)) < _MANY_VALUES:
        needed.append((np.searchsorted(distinct, sample.outcome) + 1, 2))
    return needed


def _same_quadrature(
    specification: Specification, sample: Sample, weight: Floats, options: Mapping[str, Any]
) -> bool:
    structure = specification.structure
    if structure.linear:
        return True
    resample, terms = dataclasses.replace(sample, weight=weight), len(structure.random_terms)
    return structure.nodes == choose_nodes(
        structure.family, resample, terms, specification.method, options["quadrature"]
    )


def _with_weights(rows: Rows, weight: Floats) -> Rows:
    """A survival outcome's rows follow their person."""
    by_person: Any = padded(weight, len(rows.people.weight))
    if rows.periods is None:
        return rows._replace(weight=by_person)
    before, periods = np.asarray(rows.people.weight), rows.periods
    factor = (by_person / np.where(before > 0, before, 1.0))[periods.person]
    return rows._replace(
        weight=rows.weight * factor,
        periods=periods._replace(people=periods.people._replace(weight=by_person)),
    )


def _predictor(fit: Fitted, sample: Sample, specification: Specification, found: Estimates) -> Predictor:
    require_usable(specification, found, sample, fit.ipd.roles.outcome)
    if found.status != Status.OK:
        raise FitError(NOT_CONVERGED)
    return predictor_of(specification, found)


def _mixed(
    fit: Fitted, sample: Sample, options: Mapping[str, Any]
) -> Callable[[Floats], tuple[Predictor, Indices]]:
    rows, place = rows_of(fit._specification, sample, options), np.zeros(len(sample.trial), np.intp)

    def refit(weight: Floats) -> tuple[Predictor, Indices]:
        fitted = fit_sample(fit._specification, _with_weights(rows, weight), sample, options)
        return _predictor(fit, sample, *fitted), place

    return refit


def _risk(fit: Fitted, sample: Sample, options: Mapping[str, Any]) -> _Refit:
    blind, (earlier,) = (
        dataclasses.replace(sample, treated=0 * sample.treated),
        fit._specification.design.moderators,
    )
    first_stage = _mixed(fit.first_stage, blind, fit.first_stage.options)

    def refit(weight: Floats) -> tuple[Predictor, Indices]:
        prognosis, place = first_stage(weight)
        score = dataclasses.replace(earlier, intercept=prognosis.baselines[0].mean(), slopes=prognosis.slopes)
        design = Design((score,) * bool(options["main_effect"]), (score,))
        second = dataclasses.replace(fit._specification, design=design)
        rows = _with_weights(engine_rows(second.structure, sample, design), weight)
        return _predictor(fit, sample, second, fit_rows(second, rows, options)), place

    return refit


def _tree(fit: Fitted, sample: Sample, options: Mapping[str, Any]) -> _Refit:
    specification, device = fit._specification, find_device(options["device"])
    search, rows, moderators, limits = tree_inputs(
        specification.structure, rows_of(specification, sample, options), sample, fit.test, options
    )

    prior, fixed, moderators, limits = placed((specification.prior, rows, moderators, limits), device)

    def refit(weight: Floats) -> tuple[Predictor, Indices] | None:
        weighted = _with_weights(rows, weight)
        resample = fixed._replace(weight=weighted.weight, periods=weighted.periods)
        found = run(fit_tree, search, prior, resample, moderators, limits, device=device)
        if found.estimates.status == Status.TABLE_FULL:
            return None
        place = np.asarray(found.leaf, np.intp)[: len(weight)]
        return _predictor(fit, sample, specification, found.estimates), place

    return refit


_BUILDERS: dict[Any, Callable[[Fitted, Sample, Mapping[str, Any]], _Refit]] = {
    mixed_model: _mixed,
    effect_model: _mixed,
    risk_model: _risk,
    metamob: _tree,
}
"""By the function that made the fit, so that an analysis with further steps is never taken for its last one."""
