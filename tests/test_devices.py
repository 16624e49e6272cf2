"""A GPU gives the CPU's results. Without one, its form of the kernels runs on the CPU, and must lower for CUDA."""

from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.numerics import compilation, devices, gathering, stacks
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.workflows.study import batch, blocks
from metamob_bayes.workflows.validation import replicates

HAS_GPU = jax.default_backend() == "gpu"


def gaussian():
    frame = four_trials(size=60, tau1=0.3)
    frame.loc[::7, "z"] = np.nan
    return frame.assign(y=frame["y"] + (frame["group"] == "b"))


def binary():
    return gaussian().assign(y=lambda frame: (frame["y"] > frame["y"].median()).astype(int))


def study(**on):
    settings = {"scenario": ["null", "b"], "n": [200, 300], "trials": [2, 5]}
    return mb.simulation_study(settings, "metamob-si", runs=2, **on).runs.drop(columns="seconds")


def bootstrap(**on):
    return mb.bootstrap(mb.effect_model(ipd_of(gaussian()), ["x", "group"]), 7, **on).intervals


JOBS = {
    "tree": lambda **on: mb.metamob(ipd_of(gaussian()), ["x", "z", "group"], **on).subgroups,
    "binary-tree": lambda **on: mb.metamob(ipd_of(binary()), ["x", "z", "group"], **on).subgroups,
    "mixed": lambda **on: mb.effect_model(ipd_of(gaussian()), ["x", "group"], **on).coefficients,
    "binary-mixed": lambda **on: mb.effect_model(ipd_of(binary()), ["x"], **on).coefficients,
    "lasso": lambda **on: mb.effect_model(ipd_of(gaussian()), ["x", "group"], "lasso", steps=20, **on).path,
    "boosting": lambda **on: mb.effect_model(ipd_of(gaussian()), ["x", "group"], "boosting", **on).path,
    "study": study,
    "bootstrap": bootstrap,
}


def pretend(monkeypatch):
    """Make the CPU stand in for a GPU, and return the programs that are then compiled."""
    cpu, texts = jax.devices("cpu")[0], []

    def compile_afresh(function, arrays, description, device):
        texts.append(description)
        return compilation.compile_for(device, function, arrays)

    monkeypatch.setattr(jax, "devices", lambda *_: [cpu])
    monkeypatch.setattr(devices, "is_parallel", lambda _: True)
    monkeypatch.setattr(stacks, "_LEAST_GPU_CHUNK", 4)
    monkeypatch.setattr(compilation, "_programs", type(compilation._programs)())
    monkeypatch.setattr(compilation, "_obtain", compile_afresh)
    return texts


@pytest.mark.skipif(not HAS_GPU, reason="JAX finds no GPU")
@pytest.mark.parametrize("job", JOBS)
def test_a_gpu_agrees_with_the_cpu(job):
    on_gpu, on_cpu = (JOBS[job](device=device) for device in ("gpu", "cpu"))
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("job", ["tree", "study", "bootstrap"])
def test_the_form_for_a_gpu_gives_the_same_results(job, monkeypatch):
    expected, programs = JOBS[job](device="cpu"), pretend(monkeypatch)
    pd.testing.assert_frame_equal(JOBS[job](device="gpu"), expected, rtol=1e-8, atol=1e-8)
    assert sum("stacks._each" in text for text in programs) == (job != "tree")


def test_resamples_that_form_no_batch_stay_on_the_cpu(monkeypatch):
    fit = mb.effect_model(ipd_of(gaussian()), ["x", "group"], within_trial=True)
    monkeypatch.setattr(replicates, "GPU_FITS", 1)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert not mb.bootstrap(fit, 2).failures
    with pytest.raises(mb.InputError, match="one by one"):
        mb.bootstrap(fit, 2, device="gpu")


@pytest.mark.parametrize("within_trial", [False, True])
def test_a_fit_s_gpu_is_not_that_of_its_resamples(within_trial):
    fit = mb.effect_model(ipd_of(gaussian()), ["x", "group"], within_trial=within_trial)
    fit._options["device"] = "gpu"
    assert not mb.treatment_rule(fit, 0, "higher", replicates=2, folds=2, repeats=1, device="cpu").failures


def test_trees_that_need_more_rounds_than_a_gpu_gives_are_finished_in_a_second_batch(monkeypatch):
    def study():
        settings = {"scenario": "b", "n": 300, "trials": 5, "tau1": 10, "tau_gamma": 10}
        return mb.simulation_study(settings, "metamob-si", runs=60, device="cpu").runs.drop(columns="seconds")

    expected = study()
    assert 0 < (expected["rounds"] > 2).mean() < 1
    monkeypatch.setattr(batch, "devices", SimpleNamespace(is_parallel=bool, find_device=devices.find_device))
    monkeypatch.setattr(batch, "_GPU_ROUNDS", 2)
    monkeypatch.setattr(blocks, "metamob", None)
    pd.testing.assert_frame_equal(study(), expected)


def squares(_, values, shift):
    return (values[:, None] * values).sum(0) + shift


def test_chunks_shrink_to_fit_the_card(monkeypatch):
    programs, values = pretend(monkeypatch), np.random.default_rng(0).normal(size=(50, 100))
    monkeypatch.setattr(stacks, "_WORKING_MEMORY", 1)
    monkeypatch.setattr(devices, "memory_for_batches", lambda _: 20 * values[0].nbytes)
    found = stacks.run_stacked(squares, None, stacks.Each(values), 1.0, count=50, device=jax.devices()[0])
    np.testing.assert_allclose(found, values * values.sum(1, keepdims=True) + 1)
    assert ["(16, 100)" in programs[0], "(8, 100)" in programs[1]] == [True, True]


def test_gathered_blocks_may_differ_in_their_calls_and_fail(monkeypatch):
    pretend(monkeypatch)

    def block(index):
        values, device = np.random.default_rng(index).random((1 + index % 4, 2 + index % 2)), jax.devices()[0]
        for _ in range(index % 3):
            values = gathering.run_block(
                squares, None, stacks.Each(values), 1.0 * index, keep=abs, device=device
            )
        return values

    def faulty(_):
        return gathering.run_block(squares, None, stacks.Each([1.0]), 1.0, keep=abs, device=None)

    monkeypatch.setattr(gathering, "_THREADS", 6)
    with gathering.on_device("gpu", large_batch=False):
        for index, values in enumerate(run_replicates(block, 15, "", portable=1)):
            np.testing.assert_allclose(values, block(index))
        with pytest.raises(IndexError):
            run_replicates(faulty, 6, "", portable=1)


@pytest.mark.skipif(HAS_GPU, reason="JAX finds a GPU")
@pytest.mark.parametrize("job", ["tree", "mixed", "study", "bootstrap"])
def test_an_absent_gpu_is_an_error(job):
    with pytest.raises(mb.InputError, match="JAX finds none"):
        JOBS[job](device="gpu")


def test_only_a_large_batch_takes_a_gpu_unasked(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "devices", lambda name: [name])
    asked = [(None, False), (None, True), ("cpu", True), ("gpu", False)]
    assert [devices.find_device(name, large_batch=large) for name, large in asked] == [
        "cpu",
        "gpu",
        "cpu",
        "gpu",
    ]


class LoweredError(Exception):
    pass


@pytest.mark.parametrize("job", ["binary-tree", "lasso", "boosting"])
def test_kernels_lower_for_cuda_with_no_call_to_the_host(job, monkeypatch):
    """`python -m benchmarks.gpu` does this for every kernel."""

    def lower(function, arrays, *_):
        raise LoweredError(jax.jit(function).trace(*arrays).lower(lowering_platforms=("cuda",)).as_text())

    monkeypatch.setattr(compilation, "_programs", type(compilation._programs)())
    monkeypatch.setattr(compilation, "_obtain", lower)
    with pytest.raises(LoweredError, match=r"stablehlo\.while") as lowered:
        JOBS[job]()
    assert "callback" not in str(lowered.value)
