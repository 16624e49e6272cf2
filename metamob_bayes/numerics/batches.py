"""The one runner of replicates: imputations, resamples, folds and chains, on every core."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

_QUIET_SECONDS = 2.0
"""Work that ends sooner shows no progress bar."""
_worker = threading.local()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stream(seed: int, *index: int) -> np.random.Generator:
    """A replicate's random numbers, which depend on the seed and its index alone."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=index))


def run_replicates(
    task: Callable[[int], Result], count: int, label: str, *, workers: int | None = None
) -> list[Result]:
    """`task(index)` for each index, in order. Threads suffice, since compiled programs release the GIL.

    Each worker holds one replicate at a time, which bounds memory. After an error or Ctrl-C, the replicates
    under way are finished and no other starts. A batch inside a batch stays on its worker.
    """
    if count == 1 or getattr(_worker, "busy", False):
        return [task(index) for index in range(count)]
    from tqdm.auto import tqdm  # Slow to import, and single fits do without it.

    results: list[Any] = [None] * count
    pending, lock, stop = iter(range(count)), threading.Lock(), threading.Event()
    workers = max(min(workers or cores(), count), 1)

    def work() -> None:
        _worker.busy = True
        while not stop.is_set():
            with lock:
                index = next(pending, None)
            if index is None:
                return
            results[index] = task(index)
            with lock:
                bar.update()

    with (
        tqdm(total=count, desc=label, delay=_QUIET_SECONDS, mininterval=0.5, leave=False) as bar,
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            threads = [pool.submit(work) for _ in range(workers)]
            wait(threads, return_when=FIRST_EXCEPTION)
        finally:
            stop.set()
    for thread in threads:
        thread.result()
    return results
