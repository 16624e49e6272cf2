"""A fitted model's equation. It holds no participant rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.estimates import Estimates
from metamob_bayes.errors import InputError
from metamob_bayes.families import NodeModel
from metamob_bayes.models.design import Design
from metamob_bayes.models.specification import Specification
from metamob_bayes.priors.covariance import BASELINE, EFFECT

Indices = NDArray[np.intp]
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(41)


class Cases(NamedTuple):
    """The people to predict for."""

    place: Indices  # their subgroups, as the engine numbers them
    values: Mapping[str, Floats]
    offset: Floats
    trial: Indices | None  # None stands for the population

    @staticmethod
    def of(sample: Sample, place: Indices) -> "Cases":
        """The fitted people, each in their own trial."""
        return Cases(place, sample.values, sample.offset, sample.trial.astype(np.intp))


@dataclass(frozen=True, eq=False)
class Predictor:
    """Periods are the survival periods that had events. Other outcomes have one."""

    family: NodeModel
    design: Design
    slopes: Floats
    baselines: Floats  # [subgroups, periods]
    effects: Floats  # [subgroups]
    trial_baselines: Floats  # [subgroups, trials, periods]
    trial_effects: Floats  # [subgroups, trials]: departures from the average
    trial_covariance: Floats  # [subgroups, 2, 2]: of a new trial's baseline and effect

    def effect(self, cases: Cases) -> Floats:
        """On the link scale."""
        in_trial = (
            0.0 if cases.trial is None else unless_withheld(self.trial_effects[cases.place, cases.trial])
        )
        return (
            self.effects[cases.place]
            + in_trial
            + self.design.effect_part(cases.values, cases.trial, self.slopes)
        )

    def control(self, cases: Cases) -> Floats:
        """[people, periods]: the linear predictor without treatment."""
        baseline = (
            self.baselines[cases.place]
            if cases.trial is None
            else unless_withheld(self.trial_baselines[cases.place, cases.trial])
        )
        return (
            baseline
            + (self.design.prognostic_part(cases.values, cases.trial, self.slopes) + cases.offset)[..., None]
        )

    def outcome(self, predictor: Floats) -> Floats:
        """The expected outcome or, over several periods, the risk of an event by the end of each."""
        expected = self.family.expected(predictor)
        return expected if predictor.shape[-1] == 1 else 1 - np.cumprod(1 - expected, axis=-1)

    def expected(self, cases: Cases, arm: Floats, new_trial: bool) -> Floats:
        """[people, periods]: `outcome` in the given arms, averaged over the random effects for a new trial."""
        predictor = self.control(cases) + (arm * self.effect(cases))[:, None]
        if not new_trial or self.family.mean is None:
            return self.outcome(predictor)
        (baseline, shared), (_, effect) = np.moveaxis(self.trial_covariance[cases.place], 0, 2)
        spread = np.sqrt(np.maximum(baseline + arm * (2 * shared + effect), 0))[:, None]
        parts = (
            weight * self.outcome(predictor + node * spread)
            for node, weight in zip(_NODES, _WEIGHTS, strict=True)
        )
        return sum(parts, np.zeros_like(predictor)) / _WEIGHTS.sum()


def unless_withheld(own: Floats) -> Floats:
    """The baselines or effects of people's own trials, some of which a saved model may lack."""
    if np.isnan(own).any():
        raise InputError(
            "Some of these people are in a trial, or a subgroup of one, whose estimates were not saved: they would "
            "give away the outcomes of one or two participants, there or in a smaller trial. Use "
            "target='population', or the original fit."
        )
    return own


class Equation(NamedTuple):
    """The part of `Estimates` that predicts for the population. Its arrays may be stacks, of many fits."""

    estimate: Floats
    population_baselines: Floats
    weight: Floats  # [subgroups, trials, periods]

    @staticmethod
    def of(found: Any) -> "Equation":
        return Equation(found.estimate, found.population_baselines, found.cells.weight.sum(-1))

    def parts(self, specification: Specification) -> tuple[Floats, Floats, Floats]:
        """The slopes, baselines and effects of a `Predictor`."""
        subgroups, periods = specification.structure.subgroups, max(len(specification.live_periods), 1)
        estimate, baselines = np.asarray(self.estimate), np.asarray(self.population_baselines)[..., :periods]
        slopes, later = np.split(
            estimate[..., 2 * subgroups : -1], [len(specification.design.names)], axis=-1
        )
        if specification.structure.stratified:
            weight = np.asarray(self.weight)[..., :periods].sum(-2)
            baselines = filled_in(baselines, weight, weighted_average(baselines, weight, axis=-2), axis=-1)
        else:
            baselines = baselines + np.insert(later[..., : periods - 1], 0, 0.0, axis=-1)[..., None, :]
        return slopes, baselines, estimate[..., subgroups : 2 * subgroups]


def predictor_of(specification: Specification, found: Estimates) -> Predictor:
    structure, terms = specification.structure, list(specification.structure.random_terms)
    equation = Equation.of(found)
    slopes, population, effects = equation.parts(specification)
    covariance, random = (
        np.zeros((structure.subgroups, 2, 2)),
        np.zeros((structure.subgroups, structure.trials, 2)),
    )
    if terms:
        own = found.by_subgroup or (found.random_covariance, found.random_effects)
        covariance[:, np.array(terms)[:, None], terms], random[..., terms] = own
    if structure.stratified:
        levels, weight = (
            np.asarray(part)[..., : population.shape[1]] for part in (found.baselines, equation.weight)
        )
        by_trial = filled_in(levels, weight, population[:, None], axis=(0, 2))
    else:
        by_trial = population[:, None] + random[..., BASELINE, None]
    return Predictor(
        structure.family,
        specification.design,
        slopes,
        population,
        effects,
        by_trial,
        random[..., EFFECT],
        covariance,
    )


def weighted_average(values: Floats, weight: Floats, axis: int | tuple[int, ...]) -> Floats:
    return (weight * values).sum(axis, keepdims=True) / np.maximum(weight.sum(axis, keepdims=True), 1e-300)


def filled_in(levels: Floats, weight: Floats, pattern: Floats, axis: int | tuple[int, ...]) -> Floats:
    """Where nobody informs a level, it is as far from `pattern` as its neighbours along `axis` are."""
    return np.where(weight > 0, levels, pattern + weighted_average(levels - pattern, weight, axis))
