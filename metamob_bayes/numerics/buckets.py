"""Round sizes up to a few shapes, so that new data seldom need a new compilation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 64
_WORTH_ALIGNING = 2**16
_ROWS_AT_ONCE = 2048


def bucket(size: int, smallest: int, *, halves: bool = False) -> int:
    """The first of `smallest` times 1, 2, 4, ... that holds `size`; with `halves`, also times 3, 6, 12, ..."""
    capacity = smallest
    while capacity < size:
        capacity *= 2
    between = capacity * 3 // 4
    return between if halves and between >= max(size, 3 * smallest) else capacity


def padded(values: NDArray[Any], *shape: int, fill: float = 0) -> NDArray[Any]:
    """`values` in the leading corner of a new array of `shape`."""
    result = _zeros(shape, values.dtype)
    if fill:
        result.fill(fill)
    result[tuple(map(slice, values.shape))] = values
    return result


def padded_columns(columns: Sequence[NDArray[np.float64]], *shape: int) -> NDArray[np.float64]:
    """`padded`, for columns side by side."""
    result, rows = _zeros(shape, np.dtype(float)), len(columns[0]) if columns else 0
    # A few rows at a time stay in the cache until all their columns are written.
    for start in range(0, rows, _ROWS_AT_ONCE):
        some = slice(start, min(start + _ROWS_AT_ONCE, rows))
        result[some, : len(columns)] = np.array([column[some] for column in columns]).T
    return result


def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    if size < _WORTH_ALIGNING:
        return np.zeros(shape, dtype)
    # JAX takes an aligned array as it is, and copies any other.
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)
