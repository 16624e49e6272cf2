"""Sums over many rows, taken on the CPU in blocks that stay in its cache."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.numerics.arrays import repeat
from metamob_bayes.numerics.cpu_loops import compiling_for_cpu

ByRow = TypeVar("ByRow")

NUMBERS_IN_BLOCK = 2**15
_LEAST_OVER_SUMS = 8
"""Each block makes a table of sums, so it must be this many times as large as one."""


def rows_in_use(weight: Array) -> Array:
    """How many rows come before the padding, along the last axis."""
    return jnp.where(weight != 0, jnp.arange(1, weight.shape[-1] + 1, dtype=jnp.int32), 0).max()


def sum_in_blocks(total: Callable[[ByRow], Array], by_row: ByRow, used: Array, axis: int = 0) -> Array:
    """`total(by_row)`, for a sum over rows to which those after the first `used` add nothing.

    No intermediate array then has all the rows, and most of the padding is never read.
    """
    leaves = jax.tree.leaves(by_row)
    rows, numbers = leaves[0].shape[axis], sum(leaf.size for leaf in leaves)
    if numbers <= NUMBERS_IN_BLOCK or not compiling_for_cpu():
        return total(by_row)
    sums, size = jax.eval_shape(total, by_row), rows
    while size * numbers // rows > max(NUMBERS_IN_BLOCK, _LEAST_OVER_SUMS * sums.size) and size % 2 == 0:
        size //= 2

    def add(block: Array, so_far: Array) -> Array:
        start = block.astype(jnp.uint32) * size
        return so_far + total(
            jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, start, size, axis), by_row)
        )

    return repeat((used + size - 1) // size, add, jnp.zeros(sums.shape, sums.dtype))
