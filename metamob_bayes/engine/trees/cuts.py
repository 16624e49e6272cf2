"""Choose each node's cut on its chosen moderator, and the side for those whom the cut does not place."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.gains import CutSums, effect_gap, ordered_gains, partition, partition_gains
from metamob_bayes.engine.trees.inputs import TIE, Moderators, NodeLoss, Scores, Search
from metamob_bayes.engine.trees.node_fit import NodeParameters, fit_nodes
from metamob_bayes.numerics.arrays import blank_like, choose, sum_by, take

MAX_REFITS = 24
"""If the objective is not quadratic, this many of the most promising cuts may be refitted exactly."""
_REFIT_SHARE, _REFIT_MARGIN = 0.9, 2.0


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


def find_cuts(
    search: Search,
    loss: NodeLoss,
    people: People,
    moderators: Moderators,
    scores: Scores,
    parameters: NodeParameters,
    variable: Array,
    wanted: Array,
    min_size: Array,
) -> Placement:
    node, nodes = scores.node, variable.size
    values = take(
        moderators.values.ravel(), take(variable, node) * node.size + jnp.arange(node.size, dtype=jnp.int32)
    )
    scores = scores._replace(weight=scores.weight * take(wanted, node)).among(values)
    sums = CutSums.of(search, people, scores, loss.required, min_size, moderators.copies)
    unordered = take(moderators.levels, variable) > 0
    row_gain, row_threshold = ordered_gains(search, sums, moderators, variable, values, wanted & ~unordered)

    def by_level() -> tuple[Array, Array]:
        return partition_gains(search, sums, values, wanted & unordered)

    if search.levels:
        any_unordered = (wanted & unordered).any()
        level_gain, ranks = lax.cond(any_unordered, by_level, lambda: blank_like(by_level))

    def best_below(ceiling: Array) -> Cut:
        gains = jnp.where(row_gain < take(ceiling, node), row_gain, -1.0)
        gain = jax.ops.segment_max(gains, node, nodes)
        tied = gains >= take(gain, node) * (1 - TIE)
        threshold = jax.ops.segment_min(jnp.where(tied, row_threshold, jnp.inf), node, nodes)
        no_levels = jnp.zeros((nodes, search.levels), bool)
        by_order = Cut(threshold, no_levels, no_levels, gain)
        if not search.levels:
            return by_order

        def best_partition() -> Cut:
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

    def goes_left(cut: Cut) -> Array:
        by_order = values <= take(cut.threshold, node)
        if not search.levels:
            return by_order
        level = jnp.clip(values, 0, search.levels - 1).astype(jnp.int32)
        return jnp.where(
            take(unordered, node), take(cut.left_levels.ravel(), node * search.levels + level), by_order
        )

    def exact_gain(cut: Cut, hopeful: Array) -> Array:
        start = parameters.rows(jnp.arange(2 * nodes) // 2)
        fit = fit_nodes(
            search, loss, people, 2 * node + goes_left(cut), scores.weight * take(hopeful, node), start
        )
        if search.effect_only:
            return effect_gap(
                *fit.parameters.effect.reshape(-1, 2).T, *fit.effect_information.reshape(-1, 2).T
            )
        return fit.objective.reshape(-1, 2).sum(1)

    cut = best_below(jnp.full(nodes, jnp.inf))
    if not loss.quadratic:
        worthwhile = jnp.maximum(_REFIT_SHARE * cut.gain - _REFIT_MARGIN, 0.0)

        def refit(state: tuple[Cut, Cut, Array, Array]) -> tuple[Cut, Cut, Array, Array]:
            candidate, best, best_value, refits = state
            hopeful = wanted & (candidate.gain >= worthwhile)
            value = jnp.where(hopeful, exact_gain(candidate, hopeful), -jnp.inf)
            best, best_value = choose(value > best_value, (candidate, value), (best, best_value))
            return best_below(candidate.gain * (1 - TIE)), best, best_value, refits + 1

        def unfinished(state: tuple[Cut, Cut, Array, Array]) -> Array:
            return (wanted & (state[0].gain >= worthwhile)).any() & (state[3] < MAX_REFITS)

        first = cut, cut, jnp.full(nodes, -jnp.inf, float), jnp.int32(0)
        _, cut, gain, _ = lax.while_loop(unfinished, refit, first)
        if not search.effect_only:
            uncut = loss.log_likelihood(parameters.predictor(search.stratum_cell(people, node)))
            uncut = sum_by(jnp.where(scores.weight > 0, scores.weight * uncut, 0.0), node, nodes)
            gain = 2 * (gain - uncut + loss.penalty(parameters.effect))
        cut = cut._replace(gain=jnp.where(cut.gain < 0, -1.0, jnp.fmax(gain, 0.0)))

    left = goes_left(cut)
    signed = jnp.where(left, scores.weight, -scores.weight)
    surplus, score_surplus = sum_by(jnp.stack([signed, signed * scores.score], axis=1), node, nodes).T
    # The larger side takes the rest. Between equals the lower outcome decides, which no label can change.
    rest_left = jnp.where(jnp.abs(surplus) > 1e-6, surplus > 0, score_surplus <= 0)
    return Placement(cut, rest_left, jnp.where(jnp.isfinite(values), left, take(rest_left, node)))
