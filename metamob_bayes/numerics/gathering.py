"""Run a kernel on a block of cases. For a GPU, the blocks of many threads are gathered into one call.

So a block of replicates is written once, as plain code, whatever the device.
"""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

import jax
import numpy as np

from metamob_bayes.errors import InputError
from metamob_bayes.numerics import devices
from metamob_bayes.numerics.cluster import current_client
from metamob_bayes.numerics.compilation import Named, run
from metamob_bayes.numerics.stacks import Each, run_stacked

Result = TypeVar("Result")

_THREADS = 128
_PATIENCE_SECONDS = 30.0
"""A thread may be held up by one that waits here, so nobody waits for all the others for ever."""


class Gathering(NamedTuple):
    device: jax.Device
    threads: int


class _Request(NamedTuple):
    kernel: Hashable
    structure: Any
    leaves: list[Any]
    cases: int

    @property
    def key(self) -> Hashable:
        shapes = (leaf.stack.shape[1:] if isinstance(leaf, Each) else np.shape(leaf) for leaf in self.leaves)
        return self.kernel, self.structure, *shapes


current_gathering: ContextVar[Gathering | None] = ContextVar("gathering", default=None)
_gatherer: ContextVar["Gatherer | None"] = ContextVar("gatherer", default=None)


def run_block(
    function: Callable[..., Any],
    settings: Hashable,
    *arrays: Any,
    keep: Callable[[Any], Result],
    device: jax.Device,
) -> Result:
    """`keep(run(...))` for each case of the `Each` among `arrays`, stacked.

    Unless they are gathered, the cases go in turn through the program of a single fit, which is compiled already.
    """
    leaves, structure = jax.tree.flatten(arrays)
    cases = next(len(leaf.stack) for leaf in leaves if isinstance(leaf, Each))
    if (gatherer := _gatherer.get()) is not None:
        request = _Request((Named(function), settings, Named(keep)), structure, leaves, cases)
        return cast("Result", gatherer.answer(request))

    def one(case: int) -> Result:
        own = [leaf.stack[case] if isinstance(leaf, Each) else leaf for leaf in leaves]
        return keep(run(function, settings, *jax.tree.unflatten(structure, own), device=device))

    return stacked([one(case) for case in range(cases)])


def stacked(results: list[Result]) -> Result:
    return cast("Result", jax.tree.map(lambda *parts: np.array(parts), *results))


@contextlib.contextmanager
def on_device(name: str | None, *, large_batch: bool) -> Iterator[int | None]:
    """If the device is a GPU, the blocks of portable batches go to it. Yields how many then run at once."""
    on_cluster = current_client.get() is not None
    if on_cluster and name == "gpu":
        raise InputError(
            "This job can use a cluster's cores or this machine's GPU. Leave out client= or device=."
        )
    device = devices.find_device(name, large_batch=large_batch and not on_cluster)
    threads = _THREADS if devices.is_parallel(device) else None
    token = current_gathering.set(Gathering(device, threads) if threads else None)
    try:
        yield threads
    finally:
        current_gathering.reset(token)


class Gatherer:
    """The blocks go to the device when every thread that is still at work has brought one."""

    def __init__(self, device: jax.Device, threads: int) -> None:
        self._device, self._working, self._lock = device, threads, threading.Lock()
        self._waiting: list[tuple[_Request, Future[Any]]] = []

    def take_part(self, work: Callable[[], None]) -> None:
        """Each of the threads calls this once."""
        token = _gatherer.set(self)
        try:
            work()
        finally:
            _gatherer.reset(token)
            with self._lock:
                self._working -= 1
            self._serve()

    def answer(self, request: _Request) -> Any:
        answer = Future[Any]()
        with self._lock:
            self._waiting.append((request, answer))
        self._serve()
        while wait([answer], _PATIENCE_SECONDS).not_done:
            self._serve(overdue=answer)
        return answer.result()

    def _serve(self, overdue: Future[Any] | None = None) -> None:
        with self._lock:
            if len(self._waiting) < self._working and not any(
                answer is overdue for _, answer in self._waiting
            ):
                return
            waiting, self._waiting = self._waiting, []
        alike: dict[Hashable, list[tuple[_Request, Future[Any]]]] = {}
        for request, answer in waiting:
            alike.setdefault(request.key, []).append((request, answer))
        for group in alike.values():
            requests, answers = zip(*group, strict=True)
            try:
                for answer, result in zip(answers, self._together(requests), strict=True):
                    answer.set_result(result)
            except Exception as error:  # noqa: BLE001 (each thread raises it as its own)
                for answer in answers:
                    answer.set_exception(error)

    def _together(self, requests: tuple[_Request, ...]) -> list[Any]:
        kernels, structures, leaves, cases = zip(*requests, strict=True)
        arrays = jax.tree.unflatten(
            structures[0], [_joined(parts, cases) for parts in zip(*leaves, strict=True)]
        )
        found = run_stacked(_kept, kernels[0], *arrays, count=sum(cases), device=self._device)
        stacks, shape = jax.tree.flatten(found)
        pieces = (np.split(stack, np.cumsum(cases)[:-1]) for stack in stacks)
        return [jax.tree.unflatten(shape, own) for own in zip(*pieces, strict=True)]


def _joined(parts: tuple[Any, ...], cases: tuple[int, ...]) -> Any:
    """One argument of several blocks."""
    if isinstance(parts[0], Each):
        return Each(np.concatenate([part.stack for part in parts]))
    # Sizes bound loops, which are much quicker if the whole batch has the same.
    if all(part is parts[0] or np.array_equal(part, parts[0]) for part in parts):
        return parts[0]
    distinct = {id(part): part for part in parts}
    row_of = {key: row for row, key in enumerate(distinct)}
    return Each(list(distinct.values()), np.repeat([row_of[id(part)] for part in parts], cases))


def _kept(kernel: Any, *arrays: Any) -> Any:
    """Inside the program, so that the rest is neither computed nor fetched."""
    named, settings, keep = kernel
    return keep.function(named.function(settings, *arrays))
