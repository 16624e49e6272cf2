"""A grown tree as links from split to split, down which people are sent one at a time."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.trees.partitioning import Tree
from metamob_bayes.numerics.arrays import put, repeat, take
from metamob_bayes.numerics.cpu_loops import as_one_kernel


class Routes(NamedTuple):
    """By split. A link is the next split, or -1 - leaf. Place 0 holds no split, and its left link is the root."""

    variable: Array
    threshold: Array
    unordered: Array
    left_levels: Array  # [places, levels]
    rest_left: Array
    left: Array
    right: Array


def routes_of(tree: Tree, levels: Array) -> Routes:
    splits = tree.splits
    place = jnp.arange(splits.parent.size, dtype=jnp.int32)

    def link(child: Array) -> Array:
        later = (splits.parent == child[:, None]) & (place > place[:, None]) & (place < tree.leaves)
        return jnp.where(later.any(1), jnp.where(later, place, place.size).min(1), -1 - child)

    return Routes(
        splits.variable,
        splits.threshold,
        take(levels, splits.variable) > 0,
        splits.left_levels,
        splits.rest_left,
        link(splits.parent),
        link(place),
    )


def leaf_of(routes: Routes, value_of: Callable[[Array], Array]) -> Array:
    """One person's leaf, from their value of any moderator, which is infinite if missing."""
    levels = routes.left_levels.shape[1]

    def descend(split: Array) -> Array:
        value = value_of(take(routes.variable, split))
        level = jnp.clip(value, 0, levels - 1).astype(jnp.int32)
        by_level = take(routes.left_levels.ravel(), split * levels + level)
        left = jnp.where(take(routes.unordered, split), by_level, value <= take(routes.threshold, split))
        left = jnp.where(jnp.isfinite(value), left, take(routes.rest_left, split))
        return jnp.where(left, take(routes.left, split), take(routes.right, split))

    last: Array = lax.while_loop(lambda link: link > 0, descend, routes.left[0])
    return -1 - last


def leaves_of(routes: Routes, values: Array, rows: Array, count: Array, swap: Array, donor: Array) -> Array:
    """The leaves of the first `count` of `rows`, with the moderator `swap` taken from each row's `donor`."""
    flat, width = values.ravel(), values.shape[1]

    def place(position: Array, leaves: Array) -> Array:
        row = take(rows, position)
        other = take(donor, row)
        leaf = leaf_of(routes, lambda index: take(flat, index * width + jnp.where(index == swap, other, row)))
        return put(leaves, row, leaf)

    return as_one_kernel(lambda: repeat(count, place, jnp.zeros(width, jnp.int32)))


def leaf_totals(_: None, routes: Routes, tables: Array, trees: Array, values: Array, count: Array) -> Array:
    """[rows, columns]: the sum over the first `trees` of each row's entries in [trees, places, columns] tables."""
    rows = jnp.arange(values.shape[1], dtype=jnp.int32)

    def add(tree: Array, totals: Array) -> Array:
        one = jax.tree.map(lambda field: take(field, tree), routes)
        return totals + take(take(tables, tree), leaves_of(one, values, rows, count, jnp.int32(-1), rows))

    return repeat(trees, add, jnp.zeros((rows.size, tables.shape[2])))
