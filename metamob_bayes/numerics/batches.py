"""The one runner of replicates: imputations, resamples, folds and chains, on every core."""

import contextlib
import functools
import operator
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

import numpy as np

from metamob_bayes.errors import FitError, MetamobError
from metamob_bayes.notices import collecting_warnings
from metamob_bayes.numerics.cluster import current_client, distribute
from metamob_bayes.numerics.gathering import Gatherer, current_gathering

Result = TypeVar("Result")

_QUIET_SECONDS = 2.0
"""Work that ends sooner shows no progress bar."""
_POLL_SECONDS = 0.1
MOST_FAILURES = 0.1
"""Past this share, the replicates that succeed no longer stand for them all."""
SHORT_TASKS = 100
"""How many replicates of some milliseconds each may go to a cluster at once."""
_stops: ContextVar[tuple[threading.Event, ...]] = ContextVar("stops", default=())
"""Of the batches that this thread is part of."""
_is_worker = ContextVar("is_worker", default=False)


class _Stopped(BaseException):
    """Ends a batch inside a batch that has been stopped."""


class Failure(NamedTuple):
    reason: str


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stream(seed: int, *index: int) -> np.random.Generator:
    """A replicate's random numbers, which depend on the seed and its index alone."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=index))


def without_blas_threads() -> contextlib.AbstractContextManager[object]:
    """Replicates fill the cores. On their small matrices, BLAS's own threads would cost many times what they do."""
    from threadpoolctl import threadpool_limits

    # The limit belongs to the whole process, so a worker leaves it to the batch that it is part of.
    return contextlib.nullcontext() if _stops.get() else threadpool_limits(1, "blas")


def run_replicates(
    task: Callable[[int], Result],
    count: int,
    label: str,
    *,
    workers: int | None = None,
    portable: int = 0,
    consume: Callable[[int, Result], None] | None = None,
) -> list[Result]:
    """`task(index)` for each index, in order. Threads suffice, since compiled programs release the GIL.

    Each worker holds one replicate at a time, which bounds memory. After an error or Ctrl-C, the replicates
    under way are finished and no other starts. A batch inside a batch stays on its worker.

    Args:
        portable: If the task can be pickled and has no side effects, the most replicates to send to a
            cluster at once. They go to that of `on_cluster`, if there is one, or to the GPU of `on_device`.
        consume: Takes each index and result as it arrives, one at a time and in this process. None is returned.
    """
    results: list[Any] = [] if consume else [None] * count
    keep = consume or results.__setitem__
    client = current_client.get() if portable and count else None
    if (count <= 1 and client is None) or _is_worker.get():
        for index in range(count):
            raise_if_stopped()
            keep(index, task(index))
        return results
    from tqdm import tqdm  # Slow to import, and single fits do without it.

    with tqdm(total=count, desc=label, delay=_QUIET_SECONDS, mininterval=0.5, leave=False, position=0) as bar:

        def arrived(index: int, result: Result) -> None:
            keep(index, result)
            bar.update()

        if client is not None:
            remote = functools.partial(_as_worker, task)
            with contextlib.closing(distribute(client, remote, count, portable)) as arrivals:
                for index, result in arrivals:
                    arrived(index, result)
        elif portable and (gathering := current_gathering.get()) is not None:
            threads = min(gathering.threads, count)
            _on_threads(task, count, threads, arrived, Gatherer(gathering.device, threads).take_part)
        else:
            _on_threads(task, count, max(min(int(workers or cores()), count), 1), arrived)
    return results


def concurrently(*jobs: Callable[[], Result]) -> list[Result]:
    """Each on a thread of its own, from which its batches still use every core.

    One job can then fill the cores that another leaves idle while it compiles.
    """
    if _is_worker.get():
        return [job() for job in jobs]

    def run(index: int) -> Result:
        _is_worker.set(False)
        return jobs[index]()

    results: list[Any] = [None] * len(jobs)
    _on_threads(run, len(jobs), len(jobs), results.__setitem__)
    return results


def raise_if_stopped() -> None:
    if any(stop.is_set() for stop in _stops.get()):
        raise _Stopped


def _as_worker(task: Callable[[int], Result], index: int) -> Result:
    def run() -> Result:
        _enlist(threading.Event())
        with collecting_warnings():
            return task(index)

    return copy_context().run(run)


def _enlist(stop: threading.Event) -> None:
    _is_worker.set(True)
    _stops.set((*_stops.get(), stop))


def _on_threads(
    task: Callable[[int], Result],
    count: int,
    workers: int,
    arrived: Callable[[int, Result], None],
    around: Callable[[Callable[[], None]], None] = operator.call,
) -> None:
    pending, lock, stop = iter(range(count)), threading.Lock(), threading.Event()

    def work() -> None:
        _enlist(stop)
        with contextlib.suppress(_Stopped):
            while True:
                raise_if_stopped()
                with lock:
                    index = next(pending, None)
                if index is None:
                    return
                result = task(index)
                with lock:
                    arrived(index, result)

    with without_blas_threads(), ThreadPoolExecutor(workers) as pool:
        try:
            threads = [pool.submit(copy_context().run, around, work) for _ in range(workers)]
            # A wait without a timeout misses a Ctrl-C on Windows, or one that lands on another thread.
            while wait(threads, _POLL_SECONDS, FIRST_EXCEPTION).not_done:
                if any(thread.done() and thread.exception() for thread in threads):
                    break
        finally:
            stop.set()
    for thread in threads:
        thread.result()
    raise_if_stopped()


def attempt_replicates(
    task: Callable[[int], Result],
    count: int,
    label: str,
    *,
    workers: int | None = None,
    portable: int = 0,
    most_failures: float = MOST_FAILURES,
) -> tuple[dict[int, Result], dict[int, str]]:
    """By index: the results, and the reasons of the replicates that the library refused or could not fit.

    It is an error as soon as more than the share `most_failures` have failed. The fits' warnings are
    silenced, so a task must raise `FitError` for a fit that is not to be used.
    """
    blocks = [range(index, index + 1) for index in range(count)]
    return attempt_blocks(
        lambda block: [attempt(task, block.start)],
        blocks,
        label,
        workers=workers,
        portable=portable,
        most_failures=most_failures,
    )


def attempt(task: Callable[..., Result], *arguments: Any) -> Result | Failure:
    try:
        return task(*arguments)
    except MetamobError as error:
        return Failure(str(error))


def attempt_blocks(
    task: Callable[[range], Sequence[Result | Failure]],
    blocks: Sequence[range],
    label: str,
    *,
    workers: int | None = None,
    portable: int = 0,
    most_failures: float = MOST_FAILURES,
) -> tuple[dict[int, Result], dict[int, str]]:
    """`attempt_replicates` for a task that does a block of them at once."""
    results, failures, count = dict[int, Result](), dict[int, str](), sum(map(len, blocks))

    def sort(number: int, found: Sequence[Result | Failure]) -> None:
        for index, result in zip(blocks[number], found, strict=True):
            if isinstance(result, Failure):
                failures[index] = result.reason
            else:
                results[index] = result
        if len(failures) > most_failures * count:
            ((reason, _),) = Counter(failures.values()).most_common(1)
            raise FitError(
                f"{label}: more than {most_failures:.0%} of the {count:,} fits failed, so the rest would "
                f"mislead. Try a simpler model. The commonest reason: {reason}"
            )

    with collecting_warnings():
        run_replicates(
            lambda number: task(blocks[number]),
            len(blocks),
            label,
            workers=workers,
            portable=portable,
            consume=sort,
        )
    return {index: results[index] for index in sorted(results)}, dict(sorted(failures.items()))
