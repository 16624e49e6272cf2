"""One tree of a forest: grown on half the people, and tried on the others.

It sees each person only as the score and information of their log-likelihood under a model that was
fitted beforehand. That is exact for a continuous outcome, and one Newton step for the other families.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.forests.routes import Routes, Sieve, leaf_left, routes_of
from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.inputs import Limits, Moderators, NodeLoss, Search
from metamob_bayes.engine.trees.partitioning import Tree, grow
from metamob_bayes.numerics.arrays import for_each, only_active, put, ratio, repeat, sum_by, take

_LOG_CLEAR = math.log(0.001)
"""A split with a smaller adjusted p-value outlasts cutting back."""
_SWEEPS = 8
_PRIOR_PEOPLE = 0.25
"""A leaf's arm is shrunk by this many people of average information, which keeps rare events finite."""
_LOCAL_PRIOR_PEOPLE = 3.0


class Residuals(NamedTuple):
    """By person. Scores add up to zero in each arm of each trial."""

    score: Array
    information: Array
    contrast: Array  # the arm, less the treated share of the trial's information


class Leaves(NamedTuple):
    """Shifts of the linear predictor. Those of the trials are fitted alongside, and so kept out of the leaves'."""

    by_arm: Array  # [places, arms]
    of_trials: Array  # [trials, arms]
    level: Array  # [places]: of both arms together
    precision: Array  # [places]: of the effect, for each person
    local: Array  # [places, trials]: what is left in each trial, shrunk


class Member(NamedTuple):
    routes: Routes
    leaves: Leaves
    leaf: Array  # [people]
    importance: Array  # [moderators]
    splits: Array  # [moderators]: how many
    merged: Array  # [places]: each leaf's place in the tree that is cut back to its clear splits


def fit_leaves(search: Search, people: People, residuals: Residuals, leaf: Array) -> Leaves:
    """In each arm, a shift for each leaf plus one for each trial, by backfitting."""
    structure = search.structure
    shape = structure.subgroups, structure.trials, 2
    columns = jnp.stack([residuals.score, residuals.information, jnp.ones(leaf.size)], axis=1)
    sums = sum_by(
        people.weight[:, None] * columns, structure.person_cell(people, leaf), shape[0] * shape[1] * 2
    )
    score, mass, size = sums.T.reshape(3, *shape)
    person = ratio(mass.sum(), size.sum())
    arm_mass = mass.sum(1) + _PRIOR_PEOPLE * person

    def by_leaf(of_trials: Array) -> Array:
        return ratio((score - mass * of_trials).sum(1), arm_mass)

    def sweep(_: Array, of_trials: Array) -> Array:
        return ratio((score - mass * by_leaf(of_trials)[:, None]).sum(0), mass.sum(0))

    of_trials = repeat(_SWEEPS, sweep, jnp.zeros(shape[1:]))
    by_arm = by_leaf(of_trials)
    left_over = (score - mass * (of_trials + by_arm[:, None])).sum(2)
    return Leaves(
        by_arm,
        of_trials,
        ratio((by_arm * arm_mass).sum(1), arm_mass.sum(1)),
        ratio(arm_mass.prod(1), arm_mass.sum(1) * size.sum((1, 2))),
        ratio(left_over, mass.sum(2) + _LOCAL_PRIOR_PEOPLE * person),
    )


def _loss(residuals: Residuals) -> NodeLoss:
    score, information, _ = residuals
    return NodeLoss(
        lambda shift: shift * (score - information * shift / 2),
        jnp.zeros_like,
        None,
        jnp.zeros((score.size, 0)),
    )


def _grow_in_bag(
    search: Search, people: People, residuals: Residuals, moderators: Moderators, limits: Limits
) -> Tree:
    """The bag is at most half the rows, so each pass is twice as quick on a copy of it."""
    inside, every = people.weight > 0, jnp.arange(people.weight.size, dtype=jnp.int32)
    rows, count = only_active(every, moderators.row_count, inside)
    half, position = every.size // 2, jnp.cumsum(inside, dtype=jnp.int32) - 1
    rows, used = rows[:half], every[:half] < count
    people, residuals = jax.tree.map(lambda field: take(field, rows) * used, (people, residuals))

    def copy(index: Array, bag: Moderators) -> Moderators:
        order, _ = only_active(take(moderators.order, index), moderators.row_count, inside)
        values = jnp.where(used, take(take(moderators.values, index), rows), jnp.inf)
        return bag._replace(
            values=put(bag.values, index, values),
            order=put(bag.order, index, jnp.maximum(take(position, order[:half]), 0)),
            observed=put(bag.observed, index, jnp.isfinite(values).sum(dtype=jnp.int32)),
        )

    blank = moderators._replace(
        values=moderators.values[:, :half], order=moderators.order[:, :half], row_count=count
    )
    return grow(
        search, _loss(residuals), people, repeat(moderators.moderator_count, copy, blank), limits, None
    )


def _cut_back(tree: Tree) -> Array:
    """A split stays if it is clear, or if one below it is."""
    parent, place = tree.splits.parent, jnp.arange(tree.splits.parent.size, dtype=jnp.int32)

    def undo(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (merged, busy), split = state, tree.leaves - 1 - step
        above = take(parent, split)
        stays = (take(tree.splits.log_p, split) < _LOG_CLEAR) | take(busy, split) | take(busy, above)
        return jnp.where((merged == split) & ~stays, above, merged), put(busy, above, stays)

    return repeat(tree.leaves - 1, undo, (place, place < 0))[0]


def grow_member(
    search: Search,
    people: People,
    residuals: Residuals,
    moderators: Moderators,
    limits: Limits,
    held: Array,
    donor: Array,
) -> Member:
    """`people` have their weights in the subsample, and `held` are the rest. `donor` permutes each trial."""
    contrast = residuals.contrast
    loss, tree = _loss(residuals), _grow_in_bag(search, people, residuals, moderators, limits)
    routes = routes_of(tree, moderators.levels)
    sieve, variables = Sieve.of(routes), jnp.arange(len(moderators.values))
    splits = ((routes.variable == variables[:, None]) & sieve.used).sum(1)

    def ruled_out_by(variable: Array) -> Array:
        return sieve.ruled_out(moderators.values, routes.variable == variable)

    def tally(variable: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        (by_any, by_several), own = so_far, ruled_out_by(variable)
        return by_any | own, by_several | (by_any & own)

    none = jnp.zeros(held.size, jnp.uint64)
    by_any, by_several = for_each(splits > 0, tally, (none, none))
    place_of = leaf_left(by_any)
    leaves = fit_leaves(search, people, residuals, place_of)

    def deviance(leaf: Array) -> Array:
        if search.effect_only:
            effects, of_trials = (part[:, 1] - part[:, 0] for part in (leaves.by_arm, leaves.of_trials))
            shift = contrast * (take(effects, leaf) + take(of_trials, people.trial))
        else:
            shift = take(leaves.by_arm.ravel(), 2 * leaf + people.arm)
            shift += take(leaves.of_trials.ravel(), 2 * people.trial + people.arm)
        return -2 * (held * loss.log_likelihood(shift)).sum()

    intact = deviance(place_of)

    def permute(variable: Array, rises: Array) -> Array:
        own = ruled_out_by(variable)
        leaf = leaf_left(by_several | (by_any & ~own) | take(own, donor))
        return put(rises, variable, deviance(leaf) - intact)

    rises = for_each(splits > 0, permute, jnp.zeros(variables.size))
    unit = (held * residuals.information * (contrast**2 if search.effect_only else 1.0)).sum()
    return Member(routes, leaves, place_of.astype(jnp.uint8), ratio(rises, unit), splits, _cut_back(tree))
