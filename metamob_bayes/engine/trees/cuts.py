"""Choose each node's cut on its chosen moderator, and the side for those whom the cut does not place."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.gains import CutSums, effect_gap, ordered_gains, partition, partition_gains
from metamob_bayes.engine.trees.inputs import TIE, Moderators, NodeLoss, Open, Scores, Search
from metamob_bayes.engine.trees.members import Members
from metamob_bayes.engine.trees.node_fit import SETTLED, NodeParameters, fit_parts, scores_at
from metamob_bayes.numerics.arrays import blank_like, choose, for_each, put, take

MAX_REFITS = 24
"""If the objective is not quadratic, this many of the most promising cuts may be refitted exactly."""
_REFIT_SHARE, _REFIT_MARGIN = 0.9, 2.0
_CLEARLY_BETTER = 3 * SETTLED
"""Refits closer than this are tied, and the more promising one wins."""
_SEPARATED = 8.0
"""An effect this far from the parent's has run off, and the way back would take another cut many steps."""
_SETTLED_EFFECTS = 1e-9
"""A gap between effects is off by the root of the promise that is left, where a likelihood is off by the promise."""


class Cut(NamedTuple):
    """By node. A value at most `threshold` goes left, as does a level marked in `left_levels`."""

    threshold: Array
    left_levels: Array  # [nodes, levels]
    known_levels: Array  # [nodes, levels]: those present in the node
    gain: Array  # negative if no cut is admissible


class Placement(NamedTuple):
    cut: Cut
    rest_left: Array  # [nodes]: where missing values and absent levels go
    left: Array  # [rows]


class _Candidates(NamedTuple):
    """Every cut, with its gain after one Newton step."""

    gain: Array  # [rows]: of cutting just below the row
    threshold: Array  # [rows]
    unordered: Array  # [nodes]
    level_gain: Array  # [nodes, partitions]
    ranks: Array  # [nodes, orders, levels]


class _Shortlist(NamedTuple):
    least_gain: Array  # [nodes]
    rows: Members


class _Refitting(NamedTuple):
    candidate: Cut
    best: Cut
    value: Array
    start: NodeParameters
    refits: Array


def find_cuts(
    search: Search,
    loss: NodeLoss,
    people: People,
    moderators: Moderators,
    visited: Open,
    scores: Scores,
    parameters: NodeParameters,
    members: Members | None,
    variable: Array,
    wanted: Array,
    min_size: Array,
) -> Placement:
    node, nodes, rows = scores.node, variable.size, visited.rows
    values = take(
        moderators.values.ravel(), take(variable, node) * node.size + jnp.arange(node.size, dtype=jnp.int32)
    )
    scores = scores._replace(weight=scores.weight * take(wanted, node)).among(values)
    sums = CutSums.of(search, rows, people, scores, loss.required, min_size, moderators.copies)
    unordered = take(moderators.levels, variable) > 0
    row_gain, row_threshold = ordered_gains(search, sums, visited.orders, variable, wanted & ~unordered)

    def by_level() -> tuple[Array, Array]:
        return partition_gains(search, sums, values, wanted & unordered)

    def largest(of_cuts: Callable[[Array, Array, Array], Array]) -> Array:
        return rows.max_by(nodes, lambda *cut: (cut[2], of_cuts(*cut)), row_gain, row_threshold, node)

    any_unordered, no_ceiling = (wanted & unordered).any(), jnp.full(nodes, jnp.inf)
    partitions = (no_ceiling, no_ceiling)
    if search.levels:
        partitions = lax.cond(any_unordered, by_level, lambda: blank_like(by_level))
    candidates = _Candidates(row_gain, row_threshold, unordered, *partitions)
    cut = _best_below(search, candidates, largest, no_ceiling, any_unordered)

    if members is not None:
        worthwhile = jnp.maximum(_REFIT_SHARE * cut.gain - _REFIT_MARGIN, 0.0)
        shortlist = _Shortlist(worthwhile, Members.of(node, row_gain >= take(worthwhile, node), nodes, rows))

        def refit(index: Array, found: Cut) -> Cut:
            first = jax.tree.map(lambda field: take(field, index[None]), cut)
            best = _best_refit(
                search, loss, people, members, index, values, candidates, shortlist, first, parameters
            )
            return Cut(*(put(table, index, field) for table, field in zip(found, best, strict=True)))

        refitted = for_each(wanted & (cut.gain >= 0), refit, cut)
        gain = refitted.gain
        if not search.effect_only:
            predictor = parameters.predictor(search.stratum_cell(people, node))
            value = scores.weight * scores_at(loss, predictor, node, scores.weight)[0]
            uncut = rows.sum_by(nodes, lambda *entry: entry, node, value)
            gain = 2 * (gain - uncut + loss.penalty(parameters.effect))
        cut = refitted._replace(gain=jnp.where(cut.gain < 0, -1.0, jnp.fmax(gain, 0.0)))

    left = _goes_left(search, cut, unordered, values, node)

    def signed(own: Scores, left: Array) -> tuple[Array, list[Array]]:
        weight = jnp.where(left, own.weight, -own.weight)
        return own.node, [weight, weight * own.score]

    surplus, score_surplus = rows.sum_by(nodes, signed, scores, left).T
    # The larger side takes the rest. Between equals the lower outcome decides, which no label can change.
    rest_left = jnp.where(jnp.abs(surplus) > 1e-6, surplus > 0, score_surplus <= 0)
    # Someone with no weight, whom a resample left out, may have a level that the node lacks.
    known = cut._replace(threshold=jnp.full(nodes, jnp.inf), left_levels=cut.known_levels)
    placed = jnp.isfinite(values) & _goes_left(search, known, unordered, values, node)
    return Placement(cut, rest_left, jnp.where(placed, left, take(rest_left, node)))


def _best_below(
    search: Search,
    candidates: _Candidates,
    largest: Callable[[Callable[[Array, Array, Array], Array]], Array],
    ceiling: Array,
    any_unordered: Array,
) -> Cut:
    """`largest` gives each node's maximum of a function of its rows' gains, thresholds and nodes."""

    def below(gains: Array, node: Array) -> Array:
        return jnp.where(gains < take(ceiling, node), gains, -1.0)

    gain = largest(lambda gains, _, node: below(gains, node))
    threshold = -largest(
        lambda gains, thresholds, node: jnp.where(
            below(gains, node) >= take(gain, node) * (1 - TIE), -thresholds, -jnp.inf
        )
    )
    no_levels = jnp.zeros((ceiling.size, search.levels), bool)
    by_order = Cut(threshold, no_levels, no_levels, gain)
    if not search.levels:
        return by_order

    def best_partition() -> Cut:
        _, _, unordered, level_gain, ranks = candidates
        gains = jnp.where(level_gain < ceiling[:, None], level_gain, -1.0)
        number = jnp.argmax(gains >= gains.max(1, keepdims=True) * (1 - TIE), axis=1).astype(jnp.int32)
        side = jax.vmap(lambda rank, one: partition(rank, one[None])[0][0])(ranks, number)
        known = ranks[:, 0] >= 0
        first_is_left = jnp.take_along_axis(side, jnp.argmax(known, axis=1)[:, None], axis=1)
        return Cut(
            threshold, (side == first_is_left) & known, known, jnp.where(unordered, gains.max(1), gain)
        )

    cut: Cut = lax.cond(any_unordered, best_partition, lambda: by_order)
    return cut


def _goes_left(search: Search, cut: Cut, unordered: Array, values: Array, node: Array) -> Array:
    by_order = values <= take(cut.threshold, node)
    if not search.levels:
        return by_order
    level = jnp.clip(values, 0, search.levels - 1).astype(jnp.int32)
    return jnp.where(
        take(unordered, node), take(cut.left_levels.ravel(), node * search.levels + level), by_order
    )


def _best_refit(
    search: Search,
    loss: NodeLoss,
    people: People,
    members: Members,
    node: Array,
    values: Array,
    candidates: _Candidates,
    shortlist: _Shortlist,
    first: Cut,
    parameters: NodeParameters,
) -> Cut:
    """The best of one node's promising cuts, of which `first` promises most. Its gain is the refit's value."""
    parent = parameters.rows(jnp.stack([node, node]))
    own = _Candidates(*candidates[:2], *(take(field, node[None]) for field in candidates[2:]))
    worthwhile = take(shortlist.least_gain, node)

    def largest(of_cuts: Callable[[Array, Array, Array], Array]) -> Array:
        def step(so_far: Array, person: Array, inside: Array) -> Array:
            found = of_cuts(take(own.gain, person), take(own.threshold, person), jnp.zeros_like(person))
            return jnp.maximum(so_far, jnp.where(inside, found, -jnp.inf).max())

        return shortlist.rows.fold(node, step, jnp.full(1, -jnp.inf, float))

    def refit(state: _Refitting) -> _Refitting:
        def side_of(person: Array) -> Array:
            value = take(values, person)
            left = _goes_left(search, state.candidate, own.unordered, value, jnp.zeros_like(person))
            return jnp.where(jnp.isfinite(value), left.astype(jnp.int32), -1)

        to_beat = state.value + _CLEARLY_BETTER
        fit_sides = partial(fit_parts, search, loss, people, members, node, side_of, state.start)
        if search.effect_only:
            fit = fit_sides(settled=_SETTLED_EFFECTS)
            value = effect_gap(*fit.parameters.effect, *fit.effect_information)
        else:
            fit = fit_sides(to_beat=to_beat)
            value = fit.objective.sum()
        start = parent
        if search.structure.counts_events:
            # These likelihoods have one maximum, so the next cut may start from the best one's fit.
            baseline, effect = fit.parameters
            start = NodeParameters(jnp.where(jnp.isinf(baseline), parent.baseline, baseline), effect)
            start = choose(jnp.abs(effect - parent.effect) < _SEPARATED, start, parent)
        kept = choose(
            value > to_beat, (state.candidate, value, start), (state.best, state.value, state.start)
        )
        following = _best_below(search, own, largest, state.candidate.gain * (1 - TIE), own.unordered[0])
        return _Refitting(following, *kept, state.refits + 1)

    last = lax.while_loop(
        lambda state: (state.candidate.gain[0] >= worthwhile) & (state.refits < MAX_REFITS),
        refit,
        _Refitting(first, first, jnp.full((), -jnp.inf, float), parent, jnp.int32(0)),
    )
    return last.best._replace(gain=last.value[None])
