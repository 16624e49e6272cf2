"""Run a kernel on a stack of cases, in chunks that fit the device's memory."""

import contextlib
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from metamob_bayes.numerics import devices
from metamob_bayes.numerics.arrays import put, repeat, take
from metamob_bayes.numerics.buckets import bucket
from metamob_bayes.numerics.compilation import Call, Named, program_for, run
from metamob_bayes.numerics.cpu_loops import compiling_for_cpu

Result = TypeVar("Result")

_CPU_CHUNK, _LEAST_GPU_CHUNK = 32, 256
_WORKING_MEMORY = 8
"""A first guess at what a case needs, over the size of its arguments."""
_card = threading.Lock()


def run_stacked(
    function: Callable[..., Result], settings: Hashable, *arrays: Any, count: int, device: jax.Device
) -> Result:
    """`run` for each of `count` cases. The leaves of the result, and the `Each` among `arrays`, have a row a case."""
    leaves, structure = jax.tree.flatten(arrays)
    each = [leaf for leaf in leaves if isinstance(leaf, Each)]
    kernel, room = (Named(function), settings, structure), devices.memory_for_batches(device)

    def arguments(start: int, size: int) -> tuple[Any, ...]:
        # The last case also fills a short chunk, so that chunks share a program.
        cases = (
            slice(start, start + size)
            if start + size <= count
            else np.arange(start, start + size).clip(max=count - 1)
        )
        shared, own = zip(*(_shared_and_own(leaf, cases) for leaf in leaves), strict=True)
        return list(shared), list(own), np.int32(min(size, count - start))

    parallel = devices.is_parallel(device)
    size = bucket(count, _LEAST_GPU_CHUNK, halves=True) if parallel else _CPU_CHUNK
    while size > 1 and _WORKING_MEMORY * size * sum(leaf.stack[0].nbytes for leaf in each) > room:
        size //= 2
    while parallel and size > 1 and _bytes_needed((*kernel, size), arguments(0, size), device) > room:
        size //= 2
    # Threads take turns on a card, since each chunk may fill the room.
    with _card if parallel else contextlib.nullcontext():
        chunks = [
            run(_each, (*kernel, size), *arguments(start, size), device=device)
            for start in range(0, count, size)
        ]
    return cast("Result", jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *chunks))


class Each:
    """Marks an argument that differs between cases, along its first axis. Case `i` may have row `rows[i]`."""

    def __init__(self, stack: Any, rows: Any = None) -> None:
        self.stack, self.rows = np.asarray(stack), rows


def _shared_and_own(leaf: Any, cases: Any) -> tuple[Any, Any]:
    if not isinstance(leaf, Each):
        return leaf, None
    if leaf.rows is None:
        return None, leaf.stack[cases]
    # Only the rows that the chunk uses, so that a smaller chunk needs less memory.
    used, rows = np.unique(leaf.rows[cases], return_inverse=True)
    return leaf.stack[np.resize(used, min(len(rows), bucket(len(leaf.stack), 4)))], rows.astype(np.int32)


def _bytes_needed(kernel: Hashable, arguments: tuple[Any, ...], device: jax.Device) -> int:
    memory: Any = program_for(Call.of(_each, kernel, arguments), device).memory_analysis()
    return int(memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes)


def _each(kernel: Any, shared: list[Any], own: list[Any], count: Array) -> Any:
    named, settings, structure, size = kernel

    def one(case: list[Any]) -> Any:
        leaves = [
            common if value is None else value if common is None else take(common, value)
            for common, value in zip(shared, case, strict=True)
        ]
        return named.function(settings, *jax.tree.unflatten(structure, leaves))

    if not compiling_for_cpu():
        return jax.vmap(lambda _, case: one(case))(jnp.arange(size), own)

    def case_at(index: Array) -> list[Any]:
        return jax.tree.map(lambda stack: take(stack, index), own)

    def step(index: Array, found: Any) -> Any:
        return jax.tree.map(lambda stack, value: put(stack, index, value), found, traced(case_at(index)))

    # Jitted, so that the shapes and the loop share one trace.
    traced = jax.jit(one)
    shapes = traced.eval_shape(case_at(jnp.int32(0)))
    return repeat(
        count, step, jax.tree.map(lambda field: jnp.zeros((size, *field.shape), field.dtype), shapes)
    )
