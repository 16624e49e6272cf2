"""Timing calls and whole processes."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from unittest import mock

from benchmarks.datasets import ROOT
from benchmarks.monte_carlo import worker_pool

SECONDS_OF_REPEATS = 1.0


def stopwatch(call):
    """The seconds, and the result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def warm_seconds(call):
    times = []
    while sum(times) < SECONDS_OF_REPEATS and len(times) < 1000:
        times.append(stopwatch(call)[0])
    return statistics.median(times)


def in_new_process(function, *arguments):
    with worker_pool(1) as process:
        return process.submit(function, *arguments).result()


def run_command(command):
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise RuntimeError(f"{command[0]} exited with {finished.returncode}:\n{finished.stderr}")
    return finished.stdout


@contextmanager
def store_in(folder):
    """Compiled programs are kept there, also by processes started in this block."""
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(folder)):
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        yield


@contextmanager
def empty_cache():
    with tempfile.TemporaryDirectory() as folder, store_in(folder):
        yield
