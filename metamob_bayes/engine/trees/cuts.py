"""Choose each node's cut on its chosen moderator, and the side for those whom the cut does not place."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.gains import CutSums, ordered_gains, partition_gains
from metamob_bayes.engine.trees.inputs import Moderators, NodeLoss, Open, Scores, Search
from metamob_bayes.engine.trees.members import Members
from metamob_bayes.engine.trees.node_fit import NodeParameters
from metamob_bayes.engine.trees.ranking import Candidates, Cut, best_below, goes_left
from metamob_bayes.engine.trees.refits import refit_cuts
from metamob_bayes.numerics.arrays import blank_like, take


class Placement(NamedTuple):
    cut: Cut
    rest_left: Array  # [nodes]: where missing values and absent levels go
    left: Array  # [rows]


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
    partitions = lax.cond(any_unordered, by_level, lambda: blank_like(by_level)) if search.levels else None
    candidates = Candidates(row_gain, row_threshold, unordered, partitions)
    cut = best_below(search, candidates, largest, no_ceiling, any_unordered)

    if members is not None:
        cut = cut._replace(gain=jnp.where(wanted, cut.gain, -1.0))
        cut = refit_cuts(search, loss, people, rows, scores, parameters, members, values, candidates, cut)

    left = goes_left(search, cut, unordered, values, node)

    def signed(own: Scores, left: Array) -> tuple[Array, list[Array]]:
        weight = jnp.where(left, own.weight, -own.weight)
        return own.node, [weight, weight * own.score]

    surplus, score_surplus = rows.sum_by(nodes, signed, scores, left).T
    # The larger side takes the rest. Between equals the lower outcome decides, which no label can change.
    rest_left = jnp.where(jnp.abs(surplus) > 1e-6, surplus > 0, score_surplus <= 0)
    # Someone with no weight, whom a resample left out, may have a level that the node lacks.
    known = cut._replace(threshold=jnp.full(nodes, jnp.inf), left_levels=cut.known_levels)
    placed = jnp.isfinite(values) & goes_left(search, known, unordered, values, node)
    return Placement(cut, rest_left, jnp.where(placed, left, take(rest_left, node)))
