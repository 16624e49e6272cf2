"""Run a pure function as one compiled program: in float64, on a chosen device, NumPy in and out."""

import functools
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import jax
import numpy as np
from jax.stages import Compiled

from metamob_bayes.numerics import store
from metamob_bayes.numerics.cpu_loops import tracing_for

Result = TypeVar("Result")

MAX_PROGRAMS_IN_MEMORY = 64

_programs: OrderedDict[Hashable, Compiled] = OrderedDict()
_compiling: dict[Hashable, threading.Lock] = {}
_lock = threading.Lock()


class Call(NamedTuple):
    """`function(settings, *arrays)`, with the arrays flattened."""

    function: Callable[..., Any]
    settings: Hashable
    structure: Any
    leaves: list[Any]

    @staticmethod
    def of(function: Callable[..., Any], settings: Hashable, arrays: tuple[Any, ...]) -> "Call":
        leaves, structure = jax.tree.flatten(arrays)
        return Call(function, settings, structure, list(map(np.asarray, leaves)))

    @property
    def arrays(self) -> tuple[Any, ...]:
        return jax.tree.unflatten(self.structure, self.leaves)

    @property
    def key(self) -> tuple[Hashable, ...]:
        """Calls with the same key share a program."""
        return *self[:3], tuple((leaf.shape, leaf.dtype) for leaf in self.leaves)


def run(function: Callable[..., Result], settings: Hashable, *arrays: Any, device: jax.Device) -> Result:
    """`function(settings, *arrays)`, compiled once for each `settings` and set of shapes."""
    call = Call.of(function, settings, arrays)
    program = program_for(call, device)
    with jax.enable_x64(True), jax.default_device(device):
        return cast("Result", jax.tree.map(np.asarray, program(*call.arrays)))


def program_for(call: Call, device: jax.Device) -> Compiled:
    """Threads wait for a program that another is compiling, but not for any other program."""
    key = call.key, device, _optimisation_level()
    with _lock:
        if (program := _programs.get(key)) is not None:
            _programs.move_to_end(key)
            return program
        turn = _compiling.setdefault(key, threading.Lock())
    with turn:
        if (program := _programs.get(key)) is None:
            function, name = (
                functools.partial(call.function, call.settings),
                f"{_name(call.function)}{call.key[1:]} at level {_optimisation_level()}",
            )
            with jax.enable_x64(True), jax.default_device(device):
                program = _obtain(function, call.arrays, name, device)
        with _lock:
            _programs[key] = program
            _compiling.pop(key, None)
            if len(_programs) > MAX_PROGRAMS_IN_MEMORY:
                _programs.popitem(last=False)
    return program


def _name(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


@dataclass(frozen=True)
class Named:
    """A kernel among another's settings. It prints with no address, so that the store can keep their program."""

    function: Callable[..., Any]

    def __repr__(self) -> str:
        return _name(self.function)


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
        lowered = jax.jit(_unknown_to_jax(function)).lower(*arrays)
    if device.platform != "cpu":
        return lowered.compile()
    # These programs are many small operations. Light optimisation runs them as fast, and compiles sooner,
    # as does the older code generator that JAX 0.11 removed.
    older = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    options: dict[str, Any] = {"xla_backend_optimization_level": _optimisation_level(), **older}
    return lowered.compile(options)


def _optimisation_level() -> int:
    return 0 if jax.config.read("jax_disable_most_optimizations") else 1


def _unknown_to_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under a new name, since a program that comes from JAX's own cache is saved without its machine code."""
    renamed: Any = functools.partial(function)
    renamed.__name__ = f"kernel_{uuid.uuid4().hex}"
    return cast("Callable[..., Any]", renamed)
