"""Gather the calls that many threads make to a kernel into one, as a GPU needs them.

So a replicate is written once, as plain code for one fit, whatever the device.
"""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import numpy as np

from metamob_bayes.errors import InputError
from metamob_bayes.numerics import devices
from metamob_bayes.numerics.cluster import current_client
from metamob_bayes.numerics.compilation import Call, diverted
from metamob_bayes.numerics.stacks import Each, run_stacked

_MOST_THREADS, _MOST_ROWS = 1024, 2**22
_PATIENCE_SECONDS = 5.0
"""A thread may be held up by one that waits here, so nobody waits for all the others for ever."""


class Gathering(NamedTuple):
    device: jax.Device
    threads: int


current_gathering: ContextVar[Gathering | None] = ContextVar("gathering", default=None)


@contextlib.contextmanager
def on_device(name: str | None, rows: int, *, large_batch: bool) -> Iterator[int | None]:
    """If the device is a GPU, portable batches go to it. Yields how many replicates then run at once."""
    on_cluster = current_client.get() is not None
    if on_cluster and name == "gpu":
        raise InputError(
            "This job can use a cluster's cores or this machine's GPU. Leave out client= or device=."
        )
    device = devices.find_device(name, large_batch=large_batch and not on_cluster)
    threads = min(max(_MOST_ROWS // rows, 1), _MOST_THREADS) if devices.is_parallel(device) else None
    token = current_gathering.set(Gathering(device, threads) if threads else None)
    try:
        yield threads
    finally:
        current_gathering.reset(token)


class Gatherer:
    """The calls go to the device when every thread that is still at work has made one."""

    def __init__(self, device: jax.Device, threads: int) -> None:
        self._device, self._working, self._lock = device, threads, threading.Lock()
        self._waiting: list[tuple[Call, Future[Any]]] = []

    def take_part(self, work: Callable[[], None]) -> None:
        """Each of the threads calls this once."""
        token = diverted.set(self._call)
        try:
            work()
        finally:
            diverted.reset(token)
            with self._lock:
                self._working -= 1
            self._serve()

    def _call(self, call: Call) -> Any:
        answer = Future[Any]()
        with self._lock:
            self._waiting.append((call, answer))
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
        alike: dict[Hashable, list[tuple[Call, Future[Any]]]] = {}
        for call, answer in waiting:
            alike.setdefault(call.key, []).append((call, answer))
        for group in alike.values():
            calls, answers = zip(*group, strict=True)
            try:
                for answer, result in zip(answers, self._together(calls), strict=True):
                    answer.set_result(result)
            except Exception as error:  # noqa: BLE001 (each thread raises it as its own)
                for answer in answers:
                    answer.set_exception(error)

    def _together(self, calls: tuple[Call, ...]) -> list[Any]:
        function, settings, structure, _ = calls[0]
        # Sizes bound loops, which are much quicker if the whole batch has the same.
        leaves = [
            stack[0] if stack.ndim == 1 and (stack == stack[0]).all() else Each(stack)
            for stack in map(np.stack, zip(*(call.leaves for call in calls), strict=True))
        ]
        token = diverted.set(None)
        try:
            arrays = jax.tree.unflatten(structure, leaves)
            found = run_stacked(function, settings, *arrays, count=len(calls), device=self._device)
        finally:
            diverted.reset(token)
        stacks, shape = jax.tree.flatten(found)
        return [
            jax.tree.unflatten(shape, [stack[index, ...] for stack in stacks]) for index in range(len(calls))
        ]
