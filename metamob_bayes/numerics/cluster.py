"""Replicates on a Dask cluster. Dask is an extra, and is imported only once there is a client."""

import contextlib
import functools
import math
import pickle
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from typing import Any

from metamob_bayes.errors import InputError

_CHUNKS_A_THREAD = 16
"""Few enough to hide the scheduler's cost, and enough that a lost worker or Ctrl-C wastes little."""
current_client: ContextVar[Any] = ContextVar("client", default=None)


@contextlib.contextmanager
def on_cluster(client: Any) -> Iterator[None]:
    """The batches that can travel then go to `client`, unless that is None."""
    if client is not None and not hasattr(client, "scheduler_info"):
        raise InputError(
            f"client= takes a dask.distributed.Client, not a value of type {type(client).__name__}. "
            "For a cluster or its address, pass Client(cluster)."
        )
    token = current_client.set(client)
    try:
        yield
    finally:
        current_client.reset(token)


class _Parcel:
    """A task that each worker unpacks once, and passes on to others without what it has since cached."""

    def __init__(self, packed: bytes) -> None:
        self.packed = packed

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self.packed,)

    @functools.cached_property
    def task(self) -> Callable[[int], Any]:
        return pickle.loads(self.packed)


def _run_chunk(indices: range, parcel: _Parcel) -> list[tuple[int, Any]]:
    return [(index, parcel.task(index)) for index in indices]


def distribute(
    client: Any, task: Callable[[int], Any], count: int, largest_chunk: int
) -> Generator[tuple[int, Any], None, None]:
    """Each index with its result, as they arrive. Closing the generator cancels the rest."""
    import cloudpickle
    from distributed import as_completed

    # Submitted, not scattered: the scheduler can then make it again for a worker that replaces a lost one.
    parcel = client.submit(_Parcel, cloudpickle.dumps(task), pure=False)
    size = min(math.ceil(count / (_CHUNKS_A_THREAD * max(sum(client.nthreads().values()), 1))), largest_chunk)
    chunks = [range(start, min(start + size, count)) for start in range(0, count, size)]
    waiting = set(client.map(_run_chunk, chunks, parcel=parcel, pure=False))
    try:
        for future in as_completed(waiting, loop=client.loop):
            yield from future.result()
            waiting.remove(future)
    finally:
        client.cancel([parcel, *waiting])
