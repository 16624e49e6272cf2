"""A posterior's draws on the user's scale. They hold no participant rows."""

from typing import NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.posterior.target import Draw
from metamob_bayes.engine.rows import Structure
from metamob_bayes.families import NodeModel
from metamob_bayes.models.posterior.regression import Layout
from metamob_bayes.models.posterior.working_model import Groups, WorkingModel
from metamob_bayes.models.predictor import Indices, filled_in, weighted_average
from metamob_bayes.priors.covariance import BASELINE, EFFECT

_BISECTIONS = 20


class Draws(NamedTuple):
    """The first axis is of the draws. Subgroups are as the engine numbers them."""

    slopes: Floats  # [draws, columns]
    baselines: Floats  # [draws, subgroups, periods]
    effects: Floats  # [draws, subgroups]
    average_effects: Floats  # the same, at the moderators' means
    trial_baselines: Floats  # [draws, subgroups, trials, periods]
    trial_effects: Floats  # [draws, sets, trials]: departures from the average
    new_trial: Floats  # [draws, sets, 2]: a new trial's departures in baseline and effect
    trial_sigma: Floats  # [draws, trials]
    extras: Floats
    dispersion: Floats

    def set_of(self, subgroup: Indices) -> Indices:
        """Which set of random effects each subgroup has."""
        return subgroup % self.trial_effects.shape[1]

    def part(self, which: slice | Indices) -> "Draws":
        return Draws._make(field[which] for field in self)


def on_user_scale(
    structure: Structure, layout: Layout, working: WorkingModel, found: Draw, random: np.random.Generator
) -> Draws:
    groups, coefficients = working.groups, np.asarray(found.coefficients)[:, : layout.width]
    count, trials, terms = len(coefficients), layout.trials, list(structure.random_terms)
    slopes, average = coefficients[:, layout.slopes], coefficients[:, layout.effects]
    at_means = slopes @ (layout.means * ~layout.is_interaction)
    by_unit = np.zeros((count, len(working.gram), 2))
    by_unit[..., terms] = np.asarray(found.random_effects)[..., : len(terms)]
    by_trial = by_unit.reshape(count, layout.sets, -1, 2)[:, :, :trials]
    if layout.stratified:
        levels = working.level + np.asarray(found.levels)[:, : len(groups.trial)]
        rest = (
            coefficients @ groups.columns.T
            + at_means[:, None]
            + by_unit[:, groups.unit, EFFECT] * groups.loading[:, 0]
        )
        baselines, trial_baselines = _from_strata(
            structure, layout, groups, levels - rest, rest + groups.offset
        )
    else:
        later = np.pad(coefficients[:, layout.later_periods], ((0, 0), (1, 0)))
        baselines = (working.level + coefficients[:, layout.intercepts] - at_means[:, None])[
            ..., None
        ] + later[:, None]
        trial_baselines = baselines[:, :, None] + by_trial[..., BASELINE, None]

    variation, noise = variation_of(structure, found), random.normal(size=(count, layout.sets, 2))
    rho = variation.get("rho", 0.0)
    noise[..., EFFECT] = rho * noise[..., BASELINE] + np.sqrt(1 - rho**2) * noise[..., EFFECT]
    for term in (BASELINE, EFFECT):
        noise[..., term] *= variation.get(f"tau{term}", 0.0)
    return Draws(
        slopes,
        baselines,
        average - (slopes @ (layout.means * layout.is_interaction))[:, None],
        average,
        trial_baselines,
        by_trial[..., EFFECT],
        noise,
        np.asarray(found.trial_sigma)[:, :trials],
        np.asarray(found.hyper.extras),
        np.full(count, working.dispersion),
    )


def variation_of(structure: Structure, found: Draw) -> dict[str, Floats]:
    """Each tau and rho that the model has, by [draw, set]."""
    point, size = np.asarray(found.hyper.heterogeneity), structure.variance_parameters
    named = {
        f"tau{term}": np.asarray(found.sigma)[:, None] * np.exp(point[:, place::size])
        for place, term in enumerate(structure.random_terms)
    }
    return named | ({"rho": np.tanh(point[:, 2::size])} if structure.correlated else {})


def _from_strata(
    structure: Structure, layout: Layout, groups: Groups, own: Floats, rest: Floats
) -> tuple[Floats, Floats]:
    """The population's baselines and the trials', from [draws, strata]: baselines, and all that is added to them."""
    shape, place = (
        (layout.subgroups, layout.trials, layout.periods),
        (groups.subgroup, groups.trial, groups.period),
    )
    weight = np.zeros(shape)
    weight[place] = groups.people

    def spread_out(values: Floats) -> Floats:
        table = np.zeros((len(values), *shape))
        table[:, *place] = values
        return table

    by_trial = spread_out(own)
    population = weighted_average(by_trial, weight, axis=-2)
    if structure.counts_events:
        population = _matching_level(structure.family, by_trial, spread_out(rest), weight)
    size = weight.sum(1, keepdims=True)
    population = filled_in(population, size, weighted_average(population, size, axis=-3), axis=-1)
    return population[:, :, 0], filled_in(by_trial, weight, population, axis=(-3, -1))


def _matching_level(family: NodeModel, own: Floats, rest: Floats, weight: Floats) -> Floats:
    """The one baseline at which the trials together expect as many events as with their own, as in a fit."""
    wanted, centre = (
        weighted_average(family.expected(own + rest), weight, axis=-2),
        weighted_average(own, weight, axis=-2),
    )
    step = np.abs(np.where(weight > 0, own - centre, 0)).max(-2, keepdims=True)
    for _ in range(_BISECTIONS):
        step /= 2
        centre += np.sign(wanted - weighted_average(family.expected(centre + rest), weight, axis=-2)) * step
    return centre
