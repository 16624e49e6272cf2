"""Run a pure function as one compiled program: in float64, on a chosen device, NumPy in and out."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax.stages import Compiled

from metamob_bayes.errors import InputError
from metamob_bayes.numerics import store
from metamob_bayes.numerics.cpu_loops import tracing_for

Result = TypeVar("Result")

MAX_PROGRAMS_IN_MEMORY = 64

_programs: OrderedDict[Hashable, Compiled] = OrderedDict()
_lock = threading.Lock()


def find_device(name: str | None) -> jax.Device:
    """The device called "cpu" or "gpu". A single fit is quickest on the CPU, so that is the default."""
    if name not in (None, "cpu", "gpu"):
        raise InputError(f"device={name!r} is not known. Use 'cpu' or 'gpu'.")
    try:
        return jax.devices(name or "cpu")[0]
    except RuntimeError:
        if name is None:
            return jax.devices()[0]
        raise InputError(
            f"device={name!r} was asked for, but JAX finds none. Leave device out, or install JAX's "
            "CUDA build (the package's 'cuda' extra) on a machine with an NVIDIA card."
        ) from None


@dataclass(frozen=True, eq=False)
class _Placed:
    array: jax.Array


def placed(arrays: Result, device: jax.Device) -> Result:
    """Arguments for many calls of `run`, handed to the device once. They are good for nothing else."""
    with jax.enable_x64(True):
        return jax.tree.map(lambda leaf: _Placed(jax.device_put(np.asarray(leaf), device)), arrays)


def run(function: Callable[..., Result], settings: Hashable, *arrays: Any, device: jax.Device) -> Result:
    """`function(settings, *arrays)`, compiled once for each `settings` and set of shapes."""
    leaves, structure = jax.tree.flatten(arrays)
    leaves = [leaf.array if isinstance(leaf, _Placed) else np.asarray(leaf) for leaf in leaves]
    arrays = jax.tree.unflatten(structure, leaves)
    signature = (settings, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))
    key = (function, device, signature)
    with jax.enable_x64(True), jax.default_device(device):
        with _lock:
            if key not in _programs:
                name = f"{function.__module__}.{function.__qualname__}{signature}"
                _programs[key] = _obtain(functools.partial(function, settings), arrays, name, device)
                if len(_programs) > MAX_PROGRAMS_IN_MEMORY:
                    _programs.popitem(last=False)
            _programs.move_to_end(key)
            program = _programs[key]
        return cast("Result", jax.tree.map(np.asarray, program(*arrays)))


def _obtain(function: Callable[..., Any], arrays: Any, description: str, device: jax.Device) -> Compiled:
    # An address in the description stands for a user's own code, whose changes the store cannot see.
    storable = " at 0x" not in description
    program = store.load(description, device) if storable else None
    if program is None:
        program = compile_for(device, function, arrays)
        if storable:
            store.save(description, device, program)
    return program


def compile_for(device: jax.Device, function: Callable[..., Any], arrays: Any) -> Compiled:
    """Trace and compile, whatever strictness the user has asked of JAX for their own code."""
    with tracing_for(device), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        lowered = jax.jit(function).lower(*arrays)
    if device.platform != "cpu":
        return lowered.compile()
    # These programs are many small operations. Light optimisation runs them as fast, and compiles sooner,
    # as does the older code generator that JAX 0.11 removed.
    older = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    options: dict[str, Any] = {"xla_backend_optimization_level": 1, **older}
    return lowered.compile(options)
