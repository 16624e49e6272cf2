"""The lean path: resamples as new weights in the arrays of the fit, run by the program that made the fit.

It spares the reading, checking and sorting. It declines whenever a plain refit would set the model up
differently, so that both give the same numbers.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.engine.estimates import fit_model
from metamob_bayes.engine.rows import Rows
from metamob_bayes.engine.trees.alternation import TreeEstimates, fit_tree
from metamob_bayes.engine.validation.outcomes import Forecast, Indices, totals_by
from metamob_bayes.models.arrays import engine_rows
from metamob_bayes.models.design import Design
from metamob_bayes.models.design_rows import rows_of
from metamob_bayes.models.effect import effect_model
from metamob_bayes.models.fitting import fit_sample
from metamob_bayes.models.likelihood_choice import choose_nodes
from metamob_bayes.models.metamob import metamob
from metamob_bayes.models.mixed_model import mixed_model
from metamob_bayes.models.predictor import Cases, Equation, Predictor
from metamob_bayes.models.risk import risk_model
from metamob_bayes.models.selection import BY_TRIALS
from metamob_bayes.models.specification import Specification
from metamob_bayes.models.tree_inputs import FEW_VALUES, tree_inputs
from metamob_bayes.numerics.buckets import padded
from metamob_bayes.numerics.devices import find_device
from metamob_bayes.numerics.gathering import run_block, stacked
from metamob_bayes.numerics.stacks import Each
from metamob_bayes.numerics.status import Status
from metamob_bayes.workflows.fits import AnyFit
from metamob_bayes.workflows.validation.people import People

_MANY_VALUES = 64
"""A resample of this many different values keeps more than `FEW_VALUES` of them, all but surely."""


class _Refits(NamedTuple):
    """By resample. A design may hold a score whose coefficients differ between them."""

    specification: Specification
    equation: Equation
    ended_well: Mask
    place: Indices | int = 0  # [resamples, people]: each one's subgroup


_Refit = Callable[[Floats], _Refits]


class Shortcut:
    """From a block of resamples' weights to their models' forecasts for all `people`.

    The weights of each trial's arm must add up to `share` of the original ones.
    """

    def __init__(self, fit: AnyFit, people: People, share: float, changes: Mapping[str, Any]) -> None:
        self._fit, self._options = fit, fit.options | dict(changes)
        self._sample = dataclasses.replace(fit._sample, weight=fit._sample.weight * share)
        build, self._periods = _BUILDERS[fit._fit_again], _periods(fit, people)
        self._refit = build(fit, self._sample, self._options)
        self._needed = _needed_variety(self._sample, build is _tree)
        self._offset = self._sample.offset - np.log(people.outcomes.exposure)

    @staticmethod
    def exists(fit: AnyFit, people: People) -> bool:
        options = fit.options
        return (
            fit._fit_again in _BUILDERS
            # Knots, trial means and the folds of trials follow the resample.
            and not (options.get("splines") or options.get("within_trial") or options["tuning"] == BY_TRIALS)
            # These steps follow the engine's search.
            and not options.get("prune")
            and options.get("heterogeneity", "shared") == "shared"
            and not any(stage.barred for stage in _stages(fit))
            and _periods(fit, people) > 0
        )

    def forecasts(self, weights: Floats) -> tuple[Forecast, Mask]:
        """With a mask of the resamples that were not declined. The others' forecasts mean nothing."""
        specification, equation, usable, place = self._refit(weights)
        for codes, least in self._needed:
            usable = usable & (
                np.count_nonzero(totals_by(codes, weights, codes.max() + 1)[:, 1:], 1) >= least
            )
        for stage in _stages(self._fit):
            usable = usable & [_same_quadrature(stage, self._sample, one, self._options) for one in weights]
        with np.errstate(all="ignore"):
            slopes, baselines, effects = equation.parts(specification)
            # To the predictor, the subgroups of all the resamples are those of one model.
            predictor = dataclasses.replace(
                self._fit._predictor,
                design=specification.design,
                slopes=slopes.T[..., None],
                baselines=np.concatenate(baselines),
                effects=effects.ravel(),
            )
            first = np.arange(0, effects.size, effects.shape[1])[:, None]
            place = np.broadcast_to(first + place, weights.shape)
            return self._forecast(predictor, place, self._sample.values), usable

    def apparent(self, values: Mapping[str, Floats]) -> Forecast:
        """Of the original fit, for the same people with the values of some imputation."""
        return self._forecast(self._fit._predictor, self._fit._places(values, len(self._offset)), values)

    def _forecast(self, predictor: Predictor, place: Indices, values: Mapping[str, Floats]) -> Forecast:
        cases = Cases(place, values, self._offset, None)
        level, effect = predictor.control(cases)[..., : self._periods], predictor.effect(cases)
        control = predictor.outcome(level)[..., -1]
        if predictor.family.mean is None:
            return Forecast(control, effect, effect)
        return Forecast(control, predictor.outcome(level + effect[..., None])[..., -1] - control, effect)


def _stages(fit: AnyFit) -> list[Specification]:
    return [stage._specification for stage in (fit, getattr(fit, "first_stage", None)) if stage is not None]


def _periods(fit: AnyFit, people: People) -> int:
    live = fit._specification.live_periods
    return int(np.searchsorted(live, people.outcomes.horizon)) if live else 1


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


def _with_weights(rows: Rows, weight: Floats, mark: Callable[[Floats], Any] = Each) -> Rows:
    """A survival outcome's rows follow their person. A resample's intervals are never read."""
    rows = rows._replace(needs_intervals=False)
    by_person = padded(weight, *weight.shape[:-1], len(rows.people.weight))
    if rows.periods is None:
        return rows._replace(weight=mark(by_person))
    before, periods = np.asarray(rows.people.weight), rows.periods
    factor = (by_person / np.where(before > 0, before, 1.0))[..., periods.person]
    return rows._replace(
        weight=mark(np.asarray(rows.weight) * factor),
        periods=periods._replace(people=periods.people._replace(weight=mark(by_person))),
    )


def _brief(found: Any) -> tuple[Equation, Any]:
    """With whether the fit ended well. If it did not, a plain refit gives the reason."""
    subgroups, total = len(found.baselines), (found.estimate + found.se).sum() + found.log_likelihood
    informed = found.se[subgroups : 2 * subgroups].any() | (found.people[..., 1].sum() == 0)
    return Equation.of(found), (found.status == Status.OK) & informed & (abs(total) < np.inf)


def _brief_tree(found: TreeEstimates) -> tuple[Equation, Any, Any]:
    return *_brief(found.estimates), found.leaf


def _fit_block(specification: Specification, rows: Rows, options: Mapping[str, Any]) -> _Refits:
    arguments, device = (specification.structure, specification.prior, rows), find_device(options["device"])
    return _Refits(specification, *run_block(fit_model, *arguments, keep=_brief, device=device))


def _mixed(fit: AnyFit, sample: Sample, options: Mapping[str, Any]) -> _Refit:
    specification = fit._specification
    rows = rows_of(specification, sample, options)

    def in_two_steps(weights: Floats) -> _Refits:
        fits = (
            fit_sample(specification, _with_weights(rows, one, np.asarray), sample, options)
            for one in weights
        )
        return _Refits(specification, *stacked([_brief(one.estimates) for one in fits]))

    if options.get("refit_selected"):
        return in_two_steps
    return lambda weights: _fit_block(specification, _with_weights(rows, weights), options)


def _risk(fit: AnyFit, sample: Sample, options: Mapping[str, Any]) -> _Refit:
    blind, (earlier,) = (
        dataclasses.replace(sample, treated=0 * sample.treated),
        fit._specification.design.moderators,
    )
    first_stage = _mixed(fit.first_stage, blind, fit.first_stage.options | {"device": options["device"]})

    def with_score(intercept: Any, slopes: Floats) -> Specification:
        score = dataclasses.replace(earlier, intercept=intercept, slopes=slopes)
        design = Design((score,) * bool(options["main_effect"]), (score,))
        return dataclasses.replace(fit._specification, design=design)

    def refit(weights: Floats) -> _Refits:
        prognosis = first_stage(weights)
        slopes, baselines, _ = prognosis.equation.parts(prognosis.specification)
        intercepts = baselines[:, 0].mean(1)
        each = [engine_rows(one.structure, sample, one.design) for one in map(with_score, intercepts, slopes)]
        columns: Any = {
            name: Each([getattr(one, name) for one in each]) for name in ("covariates", "averaging")
        }
        rows = _with_weights(each[0]._replace(**columns), weights)
        found = _fit_block(with_score(intercepts[:, None], slopes.T[..., None]), rows, options)
        return found._replace(ended_well=found.ended_well & prognosis.ended_well)

    return refit


def _tree(fit: AnyFit, sample: Sample, options: Mapping[str, Any]) -> _Refit:
    specification, device = fit._specification, find_device(options["device"])
    search, rows, moderators, limits = tree_inputs(
        specification.structure, rows_of(specification, sample, options), sample, fit.test, options
    )

    def refit(weights: Floats) -> _Refits:
        arrays = specification.prior, _with_weights(rows, weights), moderators, limits
        equation, ended_well, leaf = run_block(fit_tree, search, *arrays, keep=_brief_tree, device=device)
        return _Refits(specification, equation, ended_well, leaf[:, : weights.shape[1]])

    return refit


_BUILDERS: dict[Any, Callable[[AnyFit, Sample, Mapping[str, Any]], _Refit]] = {
    mixed_model: _mixed,
    effect_model: _mixed,
    risk_model: _risk,
    metamob: _tree,
}
"""By the function that made the fit, so that an analysis with further steps is never taken for its last one."""
