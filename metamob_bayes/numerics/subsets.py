"""Work on some of the rows, at a cost that on the CPU follows their number and not the table's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from metamob_bayes.numerics.arrays import combine_by, only_active, put, repeat, sum_by, take
from metamob_bayes.numerics.cpu_loops import as_one_kernel, compiling_for_cpu


class Subset(NamedTuple):
    """A GPU takes every row at once, so those outside the subset must count for nothing by themselves.

    In each method, `entry` takes the fields of `by_row`, for one row or for all.
    """

    front: Array  # int32 [rows]: those of the subset, and then other valid indices
    size: Array

    @staticmethod
    def first(size: Array | int, rows: int) -> "Subset":
        return Subset(jnp.arange(rows, dtype=jnp.int32), jnp.asarray(size, jnp.int32))

    def only(self, active: Array) -> "Subset":
        return Subset(*only_active(*self, active)) if compiling_for_cpu() else self

    def sum_by(self, groups: int, entry: Callable[..., tuple[Array, Any]], *by_row: Any) -> Array:
        """By group. An entry is the row's group, and a value or a list of them."""
        if not compiling_for_cpu():
            group, values = entry(*by_row)
            return sum_by(_stacked(values), group, groups)
        return self._combine_by(jnp.add, 0, groups, entry, by_row)

    def totals(self, values: Array | list[Array], group: Array, groups: int) -> Array:
        """`sum_by`, for values that are already worked out for every row."""
        return self.sum_by(groups, lambda *entry: entry, group, values)

    def max_by(self, groups: int, entry: Callable[..., tuple[Array, Any]], *by_row: Any) -> Array:
        if not compiling_for_cpu():
            group, values = entry(*by_row)
            return jax.ops.segment_max(values, group, groups)
        return self._combine_by(jnp.maximum, -jnp.inf, groups, entry, by_row)

    def table(self, entry: Callable[..., list[Array]], *by_row: Any) -> Array:
        """[rows, columns]. On the CPU, the rows outside the subset are zero."""
        if not compiling_for_cpu():
            return _stacked(entry(*by_row))

        def fill(position: Array, table: Array) -> Array:
            return put(table, take(self.front, position), _stacked(entry(*self._read(by_row, position))))

        width = len(jax.eval_shape(lambda: entry(*self._read(by_row, jnp.int32(0)))))
        return as_one_kernel(lambda: repeat(self.size, fill, jnp.zeros((self.front.size, width))))

    def _combine_by(
        self, combine: Callable[..., Array], start: float, groups: int, entry: Callable[..., Any], by_row: Any
    ) -> Array:
        def at(position: Array) -> tuple[Array, Array]:
            group, values = entry(*self._read(by_row, position))
            return group, _stacked(values)

        return combine_by(combine, start, groups, at, self.size)

    def _read(self, by_row: Any, position: Array) -> Any:
        row = take(self.front, position)
        return jax.tree.map(lambda field: take(field, row), by_row)


def _stacked(values: Any) -> Array:
    return jnp.stack(values, axis=-1) if isinstance(values, list) else jnp.asarray(values)
