"""A grown tree as links from split to split, and the leaves to which they lead.

Each split rules out, for everyone at once, the leaves on the side that they would not take. One leaf is left.
Unlike a descent, that has no branch for the processor to guess. A set of leaves is the bits of one number.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.trees.partitioning import Tree
from metamob_bayes.numerics.arrays import for_each, put, repeat, take
from metamob_bayes.numerics.cpu_loops import as_one_kernel

MAX_LEAVES = 64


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


class Sieve(NamedTuple):
    routes: Routes
    used: Array  # [places]: whether it holds a split
    sides: Array  # uint64 [places, 2]: the leaves on a split's left, and those on its right

    @staticmethod
    def of(routes: Routes) -> "Sieve":
        links = jnp.stack([routes.left, routes.right], axis=1)
        place = jnp.arange(len(links), dtype=jnp.int32)
        leaves = jnp.where(links < 0, jnp.uint64(1) << (-1 - links).astype(jnp.uint64), 0)

        def collect(step: Array, sides: Array) -> Array:
            split = len(links) - 1 - step  # Links lead to later places, which are done by now.
            own = take(links, split)
            below = take(sides, jnp.maximum(own, 0))
            return put(sides, split, jnp.where(own > 0, below[:, 0] | below[:, 1], take(leaves, split)))

        used = (links.ravel() == place[:, None]).any(1) & (place > 0)
        return Sieve(routes, used, as_one_kernel(lambda: repeat(len(links), collect, leaves)))

    def ruled_out(self, values: Array, chosen: Array) -> Array:
        """For each person, by the `chosen` splits, from [moderators, people] values that are infinite if missing."""

        def apply(split: Array, out: Array) -> Array:
            rule, (on_left, on_right) = jax.tree.map(
                lambda field: take(field, split), (self.routes, self.sides)
            )

            def by(goes_left: Callable[[Array], Array]) -> Array:
                value = take(values, rule.variable)
                left = jnp.where(jnp.isfinite(value), goes_left(value), rule.rest_left)
                return out | jnp.where(left, on_right, on_left)

            def by_level(value: Array) -> Array:
                return take(rule.left_levels, jnp.clip(value, 0, rule.left_levels.size - 1).astype(jnp.int32))

            more: Array = lax.cond(
                rule.unordered, lambda: by(by_level), lambda: by(lambda value: value <= rule.threshold)
            )
            return more

        return as_one_kernel(
            lambda: for_each(self.used & chosen, apply, jnp.zeros(values.shape[1], jnp.uint64))
        )


def leaf_left(ruled_out: Array) -> Array:
    """The lowest place that is not ruled out. Those past the tree's leaves never are."""
    return lax.population_count(ruled_out & ~(ruled_out + 1)).astype(jnp.int32)


def leaf_totals(_: None, routes: Routes, tables: Array, trees: Array, values: Array) -> Array:
    """[rows, columns]: the sum over the first `trees` of each row's entries in [trees, places, columns] tables."""

    def add(tree: Array, totals: Array) -> Array:
        sieve = Sieve.of(jax.tree.map(lambda field: take(field, tree), routes))
        return totals + take(take(tables, tree), leaf_left(sieve.ruled_out(values, sieve.used)))

    return repeat(trees, add, jnp.zeros((values.shape[1], tables.shape[2])))
