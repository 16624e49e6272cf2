"""A Cholesky elimination that survives singular matrices, which LAPACK's answers with NaN."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.numerics.arrays import ratio, repeat, take
from metamob_bayes.numerics.cpu_loops import as_one_kernel

COLLINEAR = 1e-10
"""A column is dropped when the earlier ones explain all but this share of its variance."""


class Whitened(NamedTuple):
    """For `matrix = L L'`. Rows that belong to dropped or padded columns are zero."""

    factor: Array  # L'
    inverse_root: Array  # L^-1
    log_determinant: Array
    kept: Array


def whiten(matrix: Array, count: Array | int, floor: Array | float = 0.0) -> Whitened:
    """Eliminate the first `count` columns, and drop each whose pivot is at most its `floor`."""
    size = matrix.shape[0]
    if size == 0:
        return Whitened(matrix, matrix, jnp.zeros(()), jnp.zeros(0, bool))
    position = jnp.arange(size)
    floors = jnp.broadcast_to(floor, size)

    # One table holds both results: L' grows above its diagonal, and L^-1 on and below it.
    def eliminate(column: Array, table: Array) -> Array:
        row, here = take(table, column), position == column
        pivot = take(row, column)
        row = jnp.where(here, 1.0, row) * jnp.where(pivot > take(floors, column), lax.rsqrt(pivot), 0.0)
        later = jnp.where(here, 0.0, table) - row[:, None] * row
        return jnp.where(here[:, None], row, jnp.where((position > column)[:, None], later, table))

    table = as_one_kernel(lambda own: repeat(count, eliminate, own), matrix)
    table = jnp.where((position < count)[:, None], table, 0.0)
    inverse_pivots = diagonal(table)
    kept = inverse_pivots > 0
    log_determinant = -2 * jnp.log(jnp.where(kept, inverse_pivots, 1.0)).sum()
    factor = jnp.triu(table, 1) + jnp.eye(size) * ratio(1.0, inverse_pivots)
    return Whitened(factor, jnp.tril(table), log_determinant, kept)


def diagonal(matrix: Array) -> Array:
    """`jnp.diagonal` of a square matrix, as a slice that traces and compiles in a fraction of the time."""
    size = matrix.shape[0]
    return lax.slice(matrix.reshape(-1), (0,), (size * size,), (size + 1,))


def small_product(left: Array, right: Array) -> Array:
    """Batched products over an inner size of 1 to 4, where a call to a matrix library is all overhead."""
    result = left[..., :, :1] * right[..., :1, :]
    for inner in range(1, left.shape[-1]):
        result += left[..., :, inner : inner + 1] * right[..., inner : inner + 1, :]
    return result
