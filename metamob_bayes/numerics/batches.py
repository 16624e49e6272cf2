"""The one runner of replicates: imputations, resamples, folds and chains, on every core."""

import contextlib
import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np

from metamob_bayes.errors import FitError, MetamobError

Result = TypeVar("Result")

_QUIET_SECONDS = 2.0
"""Work that ends sooner shows no progress bar."""
_POLL_SECONDS = 0.1
MOST_FAILURES = 0.1
"""Past this share, the replicates that succeed no longer stand for them all."""
_worker = threading.local()


class _StoppedError(Exception):
    """Ends a batch inside a batch that has been stopped."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stream(seed: int, *index: int) -> np.random.Generator:
    """A replicate's random numbers, which depend on the seed and its index alone."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=index))


def without_blas_threads() -> contextlib.AbstractContextManager[object]:
    """Replicates fill the cores. On their small matrices, BLAS's own threads would cost many times what they do."""
    from threadpoolctl import threadpool_limits

    # The limit belongs to the whole process, so a worker leaves it to the batch that it is part of.
    return contextlib.nullcontext() if hasattr(_worker, "stop") else threadpool_limits(1, "blas")


def run_replicates(
    task: Callable[[int], Result], count: int, label: str, *, workers: int | None = None
) -> list[Result]:
    """`task(index)` for each index, in order. Threads suffice, since compiled programs release the GIL.

    Each worker holds one replicate at a time, which bounds memory. After an error or Ctrl-C, the replicates
    under way are finished and no other starts. A batch inside a batch stays on its worker.
    """
    outer = getattr(_worker, "stop", None)
    if count <= 1 or outer is not None:
        return [_unless_stopped(task, index, outer) for index in range(count)]
    from tqdm.auto import tqdm  # Slow to import, and single fits do without it.

    results: list[Any] = [None] * count
    pending, lock, stop = iter(range(count)), threading.Lock(), threading.Event()
    workers = max(min(workers or cores(), count), 1)

    def work() -> None:
        _worker.stop = stop
        while not stop.is_set():
            with lock:
                index = next(pending, None)
            if index is None:
                return
            try:
                results[index] = task(index)
            except _StoppedError:
                return
            with lock:
                bar.update()

    with (
        without_blas_threads(),
        tqdm(total=count, desc=label, delay=_QUIET_SECONDS, mininterval=0.5, leave=False) as bar,
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            threads = [pool.submit(work) for _ in range(workers)]
            # A wait without a timeout misses a Ctrl-C on Windows, or one that lands on another thread.
            while wait(threads, _POLL_SECONDS, FIRST_EXCEPTION).not_done:
                if any(thread.done() and thread.exception() for thread in threads):
                    break
        finally:
            stop.set()
    for thread in threads:
        thread.result()
    return results


def _unless_stopped(task: Callable[[int], Result], index: int, stop: threading.Event | None) -> Result:
    if stop is not None and stop.is_set():
        raise _StoppedError
    return task(index)


def attempt_replicates(
    task: Callable[[int], Result],
    count: int,
    label: str,
    *,
    workers: int | None = None,
    most_failures: float = MOST_FAILURES,
) -> tuple[dict[int, Result], dict[int, str]]:
    """By index: the results, and the reasons of the replicates that the library refused or could not fit.

    It is an error as soon as more than the share `most_failures` have failed. The fits' warnings are
    silenced, so a task must raise `FitError` for a fit that is not to be used.
    """
    failures: dict[int, str] = {}

    def attempt(index: int) -> Result | None:
        try:
            return task(index)
        except MetamobError as error:
            failures[index] = str(error)
        if len(failures) > most_failures * count:
            ((reason, _),) = Counter(failures.copy().values()).most_common(1)
            raise FitError(
                f"{label}: more than {most_failures:.0%} of the {count:,} fits failed, so the rest would "
                f"mislead. Try a simpler model. The commonest reason: {reason}"
            )
        return None

    # Filters belong to the whole process, so they are set here and not in the workers.
    nested = hasattr(_worker, "stop")
    with (
        contextlib.nullcontext() if nested else warnings.catch_warnings(action="ignore", category=UserWarning)
    ):
        results: list[Any] = run_replicates(attempt, count, label, workers=workers)
    succeeded = {index: result for index, result in enumerate(results) if index not in failures}
    return succeeded, dict(sorted(failures.items()))
