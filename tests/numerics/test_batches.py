"""The runner of replicates: order, failures, interruption and threads."""

import _thread
import itertools
import signal
import threading
import time
import warnings

import numpy as np
import pytest

from metamob_bayes.errors import FitError, InputError
from metamob_bayes.notices import collecting_warnings, warn
from metamob_bayes.numerics import compilation, devices
from metamob_bayes.numerics.batches import attempt_replicates, concurrently, run_replicates, stream


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_results_are_in_order_whatever_the_workers(workers):
    def task(index):
        time.sleep(0.001 * (index % 3))
        return stream(5, index).random()

    assert run_replicates(task, 20, "", workers=workers) == [stream(5, index).random() for index in range(20)]


def test_a_batch_inside_a_batch_is_finished_when_other_workers_run_out():
    def outer(index):
        return len(run_replicates(lambda _: time.sleep(0.002), 2 + 50 * index, ""))

    assert run_replicates(outer, 2, "", workers=2) == [2, 52]


def test_failures_are_counted_with_their_reasons_and_warnings_are_silenced():
    def task(index):
        warn("The model did not converge.", stacklevel=1)
        if index % 10 == 3:
            raise (FitError if index < 10 else InputError)(f"reason {index}")
        return index

    with warnings.catch_warnings(action="error"):
        results, failures = attempt_replicates(task, 20, "", workers=3)
    assert failures == {3: "reason 3", 13: "reason 13"}
    assert list(results) == list(results.values()) == [index for index in range(20) if index not in failures]


def test_too_many_failures_end_the_batch_early():
    started = []

    def task(index):
        started.append(index)
        raise FitError("It is singular.")

    with pytest.raises(FitError, match=r"more than 10% of the 1,000 fits.*It is singular"):
        attempt_replicates(task, 1000, "", workers=2)
    assert len(started) < 110


def test_a_bug_is_not_counted_as_a_failed_fit():
    with pytest.raises(ZeroDivisionError):
        attempt_replicates(lambda index: 1 / (index - 5), 100, "", workers=2)


def test_jobs_side_by_side_keep_their_own_warnings_and_their_batches_spread():
    everyone = threading.Barrier(4, timeout=30)

    def job(name):
        def replicate(index):
            everyone.wait()
            warn(f"{name}{index}", stacklevel=1)

        with collecting_warnings() as said:
            run_replicates(replicate, 2, "", workers=2)
        return sorted(said)

    assert concurrently(lambda: job("a"), lambda: job("b")) == [["a0", "a1"], ["b0", "b1"]]
    with pytest.warns(UserWarning, match="after"):
        warn("after", stacklevel=1)


@pytest.mark.parametrize(
    "outer",
    [lambda job: run_replicates(lambda _: job(), 2, "", workers=1), lambda job: concurrently(job, job)],
    ids=["batch", "side-by-side"],
)
def test_ctrl_c_stops_the_workers_and_the_batches_inside_them(request, outer):
    # A process started in the background ignores Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    done, started, threads = [], itertools.count(), threading.active_count()

    def inner(index):
        done.append(index)
        if next(started) == 5:
            _thread.interrupt_main()
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        outer(lambda: run_replicates(inner, 300, "", workers=2))
    assert len(done) < 300
    # The progress bar's monitor may stay.
    assert threading.active_count() <= threads + 1


def test_threads_share_one_compilation_and_each_get_float64():
    traces = []

    def kernel(_, values):
        traces.append(values.dtype)
        return values + 1e-12

    device = devices.find_device(None)
    found = run_replicates(
        lambda index: compilation.run(kernel, kernel, np.float64(index), device=device), 16, "", workers=8
    )
    assert traces == [np.float64]
    assert found == [index + 1e-12 for index in range(16)]
