"""Compiled programs: when they are reused, in memory and on disk, and what they leave alone."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.numerics import compilation, store
from metamob_bayes.numerics.devices import find_device

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
ONE_KERNEL = (
    "from metamob_bayes.numerics.compilation import run\n"
    "from metamob_bayes.numerics.devices import find_device\n"
    "def times(factor, value): return factor * value\n"
    "assert run(times, 2, 1.0, device=find_device('cpu')) == 2"
)


def times(factor, values):
    return factor * values


def multiply(factor):
    """As a new process would, with nothing in memory."""
    compilation._programs.clear()
    assert compilation.run(times, factor, np.ones(1), device=find_device("cpu")) == factor


def python(code, **variables):
    paths = os.pathsep.join(str(folder) for folder in Path(__file__).parents[1:3])
    inherited = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    environment = inherited | {"PYTHONPATH": paths} | {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty store."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compilation, "_programs", type(compilation._programs)())
    return tmp_path / "metamob_bayes"


@pytest.fixture
def compilations(monkeypatch):
    """A list that gains an entry for each program compiled."""
    calls, compile_for = [], compilation.compile_for
    monkeypatch.setattr(compilation, "compile_for", lambda *given: calls.append(1) or compile_for(*given))
    return calls


def test_new_data_trials_moderators_and_prior_values_need_no_new_program(monkeypatch):
    ipd = ipd_of(four_trials())
    tree, fit = mb.metamob(ipd, ["x"]), mb.mixed_model(ipd, ["z"])
    monkeypatch.setattr(compilation, "_obtain", lambda *_: pytest.fail("A new program was needed."))
    prior = mb.priors.HalfCauchy(0.1)
    for trials, size in ((2, 40), (7, 250)):
        other = ipd_of(four_trials(1, size, trials).assign(w=2, known=0.5), weights="w", offset="known")
        tree.refit(other, moderators=["x", "z", "group"], prior=prior, alpha=0.2, min_size=30, max_depth=3)
        fit.refit(other, covariates=["z", "group"], moderators=["x"], prior=prior)
    assert fit.refit(prior=prior).tau1 < fit.tau1
    assert tree.refit(prior=prior).tau1 < tree.tau1


@pytest.mark.parametrize("enabled", [False, True])
def test_the_user_s_precision_is_left_alone_and_has_no_say(enabled):
    ipd, before = ipd_of(four_trials()), jax.config.jax_enable_x64
    expected = mb.metamob(ipd, ["x"]).subgroups
    jax.config.update("jax_enable_x64", enabled)
    try:
        assert mb.metamob(ipd, ["x"]).subgroups.equals(expected)
        assert jax.config.jax_enable_x64 is enabled
    finally:
        jax.config.update("jax_enable_x64", before)


def test_a_second_process_grows_a_tree_quietly_without_compiling():
    tree = mb.metamob(ipd_of(four_trials(1)), ["x", "z"])
    second = python(
        "import jax, metamob_bayes as mb, trials\n"
        "del mb.numerics.compilation.compile_for\n"
        "print(mb.metamob(trials.ipd_of(trials.four_trials(1)), ['x', 'z']))\n"
        "assert not jax.config.jax_enable_x64"
    )
    assert (second.stdout, second.stderr) == (f"{tree}\n", "")


def test_each_setting_has_its_own_program(folder, compilations):
    for factor in (2, 3, 2, 3):
        multiply(factor)
    assert len(compilations) == len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda whole: whole[:-9], lambda whole: whole[:99] + bytes(9) + whole[108:]]
)
def test_a_damaged_program_is_compiled_again_and_replaced(folder, compilations, damage):
    multiply(2)
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    multiply(2)
    multiply(2)
    assert len(compilations) == 2


@posix_only
def test_the_store_is_private(folder):
    multiply(2)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]


@posix_only
def test_a_folder_that_others_can_write_to_is_not_used(folder, compilations):
    multiply(2)
    folder.chmod(0o777)
    multiply(2)
    multiply(3)
    assert (len(compilations), len(list(folder.iterdir()))) == (3, 1)


def test_a_fit_goes_on_without_a_usable_folder(folder, compilations):
    folder.write_text("in the way")
    multiply(2)
    assert len(compilations) == 1


def test_the_least_recently_used_program_makes_room(folder, compilations, monkeypatch):
    for factor in (2, 3):
        multiply(factor)
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    monkeypatch.setattr(store, "MAX_BYTES", 1.25 * sum(file.stat().st_size for file in folder.iterdir()))
    for factor in (2, 4, 2, 4):
        multiply(factor)
    assert (len(compilations), len(list(folder.iterdir()))) == (3, 2)


@pytest.mark.parametrize("enabled", ["true", "false"])
def test_jax_s_own_settings_are_followed(tmp_path, enabled):
    python(
        ONE_KERNEL,
        XDG_CACHE_HOME=tmp_path / "usual",
        JAX_COMPILATION_CACHE_DIR=tmp_path / "chosen",
        JAX_ENABLE_COMPILATION_CACHE=enabled,
    )
    saved = [file.parent for file in tmp_path.rglob("*.program")]
    assert saved == [tmp_path / "chosen" / "metamob_bayes"] * (enabled == "true")


def test_a_cleared_store_is_not_refilled_from_jax_s_own_cache(tmp_path):
    """Such a program would be saved without its machine code, and the third process would fail."""
    cached = {"JAX_COMPILATION_CACHE_DIR": tmp_path, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    python(ONE_KERNEL, **cached)
    shutil.rmtree(tmp_path / "metamob_bayes")
    python(ONE_KERNEL, **cached)
    assert not python(ONE_KERNEL, **cached).stderr
