"""Find each node's most promising cut below a given gain, and the side to which a cut sends a value."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.trees.gains import partition
from metamob_bayes.engine.trees.inputs import TIE, Search
from metamob_bayes.numerics.arrays import take


class Cut(NamedTuple):
    """By node. A value at most `threshold` goes left, as does a level marked in `left_levels`."""

    threshold: Array
    left_levels: Array  # [nodes, levels]
    known_levels: Array  # [nodes, levels]: those present in the node
    gain: Array  # negative if no cut is admissible


class Candidates(NamedTuple):
    """Every cut, with its gain after one Newton step."""

    gain: Array  # [rows]: of cutting just below the row
    threshold: Array  # [rows]
    unordered: Array  # [nodes]
    partitions: (
        tuple[Array, Array] | None
    )  # gains by [nodes, partitions], and ranks by [nodes, orders, levels]


def best_below(
    search: Search,
    candidates: Candidates,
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
    if candidates.partitions is None:
        return by_order
    unordered, (level_gain, ranks) = candidates.unordered, candidates.partitions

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


def goes_left(search: Search, cut: Cut, unordered: Array, values: Array, node: Array) -> Array:
    by_order = values <= take(cut.threshold, node)
    if not search.levels:
        return by_order
    level = jnp.clip(values, 0, search.levels - 1).astype(jnp.int32)
    return jnp.where(
        take(unordered, node), take(cut.left_levels.ravel(), node * search.levels + level), by_order
    )
