"""Loops of small steps, which XLA runs quickly on the CPU only when it is told to."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

import jax
from jax import Array, lax
from jax.core import eval_jaxpr
from jax.experimental.xla_metadata import set_xla_metadata

from metamob_bayes.numerics import devices

Result = TypeVar("Result")

_for_cpu = contextvars.ContextVar("for_cpu", default=False)
_in_kernel = contextvars.ContextVar("in_kernel", default=False)


@contextlib.contextmanager
def tracing_for(device: jax.Device) -> Iterator[None]:
    token = _for_cpu.set(not devices.is_parallel(device))
    try:
        yield
    finally:
        _for_cpu.reset(token)


def compiling_for_cpu() -> bool:
    return _for_cpu.get()


def as_one_kernel(loop: Callable[..., Result], *updated: Array) -> Result:
    """Run a loop of scalar steps as one piece of machine code on the CPU. It may write in place to `updated`.

    XLA otherwise dispatches each operation of each step by itself, which is about 50 times slower. It
    applies this same mark to loops below a size that depends on its version. The loop must hold no
    scatter or sort, so on the CPU a batch goes through `lax.map`, not `vmap`.
    """
    if not compiling_for_cpu() or _in_kernel.get():
        return loop(*updated)
    token = _in_kernel.set(True)
    try:
        traced, shapes = jax.make_jaxpr(loop, return_shape=True)(*updated)
    finally:
        _in_kernel.reset(token)

    @jax.jit
    def kernel(read: list[Array], written: list[Array]) -> tuple[list[Array], list[Array]]:
        # XLA aborts on a parameter that it finds unused, so those that are only read are also returned.
        return eval_jaxpr(traced.jaxpr, read, *written), lax.optimization_barrier(read)

    (first, *rest), read = kernel(*lax.optimization_barrier((traced.consts, list(updated))))
    first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
    results, _ = lax.optimization_barrier(([first, *rest], read))
    return cast("Result", jax.tree.unflatten(jax.tree.structure(shapes), results))
