"""A fresh fit comes back from its file unchanged, and leaves its participants behind."""

import io
import itertools
import json
import subprocess
import sys
import zipfile

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from pooling.holes import redrawn
from saving.saved_kinds import (
    FIXTURES,
    KINDS,
    assert_same,
    imputed,
    plain,
    predictions,
    results,
    trials,
)
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.data.privacy import too_few

FRESH = {
    "mixed": KINDS["mixed"],
    "tree": KINDS["tree"],
    "tree-pooled": KINDS["tree-pooled"],
    "risk-pooled": lambda: mb.risk_model(imputed(), ["x", "group"], baseline="stratified"),
    "posterior": lambda: mb.posterior(mb.mixed_model(plain(), moderators=["x"])),
}
IN_A_NEW_PROCESS = """
import json, sys
sys.path.insert(0, "tests")
import metamob_bayes as mb
from saving.saved_kinds import predictions
print(json.dumps([predictions(mb.load(file)) for file in sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, fits = tmp_path_factory.mktemp("saved"), {kind: fit() for kind, fit in FRESH.items()}
    for kind, fit in fits.items():
        mb.save(fit, folder / kind)
    return {kind: (fit, folder / kind) for kind, fit in fits.items()}


def reloaded(fit, folder, **arguments):
    mb.save(fit, folder / "model", overwrite=True)
    return mb.load(folder / "model", **arguments)


def contents(file):
    """The manifest's text, and each list in it and each array."""
    with zipfile.ZipFile(file) as archive:
        text = archive.read("manifest.json").decode()
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]]
    pending = [json.loads(text)]
    while pending:
        if isinstance(entry := pending.pop(), dict):
            pending += entry.values()
        elif isinstance(entry, list):
            arrays.append(np.array([one if isinstance(one, float) else np.nan for one in entry]))
            pending += entry
    return text, arrays


@pytest.mark.parametrize("kind", FRESH)
def test_a_loaded_model_is_the_original(kind, saved):
    fit, file = saved[kind]
    loaded = mb.load(file)
    assert_same(loaded, fit, file)
    # A property that a model gains later must be saved too.
    names = [name for name in dir(fit) if name[0] != "_" and name not in ("prior", "idata")]
    assert not [name for name, found in results(loaded, names).items() if "does not hold" in str(found)[:200]]
    if kind != "posterior":
        assert loaded.options == fit.options
        assert loaded.prior_text == repr(fit.prior)
        assert loaded.equation(digits=5, latex=True) == fit.equation(digits=5, latex=True)
        assert repr(mb.performance(loaded, trials(3))) == repr(mb.performance(fit, trials(3)))


def test_a_new_process_predicts_exactly_the_same_and_compiles_nothing(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    fits, files = zip(*saved.values(), strict=True)
    command = [sys.executable, "-c", IN_A_NEW_PROCESS, *files]
    printed = subprocess.run(command, capture_output=True, check=True, cwd=FIXTURES.parents[2]).stdout
    assert json.loads(printed) == [predictions(fit) for fit in fits]
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]


def test_odd_names_and_labels_come_back(tmp_path):
    names = {"x": "../größe/年齢", "z": "array", "group": '<script>"$x^$\n', "y": "=1+1"}
    frame = trials().replace({"group": {"a": "float", "b": "a/b\\c", "c": "😀"}, "trial": {"T0": "</b>"}})
    frame = frame.assign(treat=frame["treat"].map({0: "plazébo", 1: "{x}"})).rename(columns=names)
    ipd = ipd_of(frame, outcome="=1+1", control="plazébo")
    fit = mb.mixed_model(ipd, [names["group"], "array"], [names["x"]], splines={"array": 3})
    loaded = reloaded(fit, tmp_path)
    assert (repr(loaded), loaded.options) == (repr(fit), fit.options)
    pd.testing.assert_frame_equal(loaded.covariance, fit.covariance)
    assert (loaded.predict(frame, target="trial") == fit.predict(target="trial")).all()


@pytest.mark.parametrize("model", [mb.metamob, lambda *given: mb.risk_model(*given, baseline="stratified")])
def test_no_participant_is_in_the_file(model, tmp_path):
    frame = four_trials(size=97).assign(id=lambda rows: [f"patient-{k}" for k in range(len(rows))])
    frame = frame.set_axis(frame["id"].rename(None))
    frame.loc["patient-7", ["x", "z", "y"]] = 3.1415926, -2.7182818, 4.6692016
    fit = model(redrawn(frame, ["z"], m=3), ["x", "z"])
    mb.save(fit, tmp_path / "model")
    text, arrays = contents(tmp_path / "model")
    assert not [marker for marker in ("patient-", "3.141592", "2.718281", "4.669201") if marker in text]
    assert max(max(array.shape) for array in arrays) < len(frame) / 2
    numbers = np.concatenate([array.ravel() for array in arrays])
    cuts = fit.splits["cut"] if isinstance(fit, mb.Tree) else []
    assert set(numbers) & set(frame[["x", "z", "y"]].to_numpy().ravel()) <= set(cuts)


def test_the_filling_model_of_a_small_sample_holds_no_ones_value(tmp_path):
    frame = four_trials(size=32)  # As many people as the model has draws.
    fit = mb.mixed_model(redrawn(frame, ["y"], m=3), ["x"])
    shape = reloaded(fit, tmp_path)._covariate_model.shapes[0]
    values = np.sort(frame["x"] - frame["x"].mean()) / frame["x"].std(ddof=0)
    assert np.abs(shape - values).min() > 1e-6
    assert np.corrcoef(shape, values)[0, 1] > 0.98


@pytest.mark.parametrize("kind", ["plain", "pooled", "posterior"])
def test_a_tiny_trial_is_withheld_with_the_next_smallest(kind, tmp_path):
    frame = trials()
    frame.loc[0, "trial"] = "alone"
    data = redrawn(frame, ["x"], m=3) if kind == "pooled" else ipd_of(frame)
    fit = mb.mixed_model(data, moderators=["x"], within_trial=kind == "pooled")
    fit = mb.posterior(fit) if kind == "posterior" else fit
    loaded, others = reloaded(fit, tmp_path), frame[100:]
    assert set(loaded.trials.index[loaded.trials.isna().any(axis=1)]) == {"alone", "T0"}
    assert (loaded.predict(others, target="trial") == fit.predict(others, target="trial")).all()
    assert (loaded.predict(frame) == fit.predict(frame)).all()
    for predict, row in itertools.product((loaded.predict, loaded.predict_effect), (0, 1)):
        with pytest.raises(mb.InputError, match="were not saved"):
            predict(frame.iloc[[row]], target="trial")
    if kind == "posterior":
        secrets = [fit._draws.trial_baselines[0, 0, 0], fit._draws.trial_effects[0, 0, 0]]
    else:
        own = (fit._pool.predictors if fit._pool else [fit._predictor])[-1]
        secrets = [own.trial_baselines[0, 0], own.trial_effects[0, 1]]
        secrets += (
            [fit._predictor.design.trial_means[0, 0], fit._covariate_model.trial_means[0, 0]]
            if fit._pool
            else []
        )
    numbers = np.concatenate([array.ravel() for array in contents(tmp_path / "model")[1]])
    assert not np.isin(np.hstack(secrets), numbers).any()


@pytest.mark.parametrize(
    ("people", "hidden"),
    [
        ([3, 9, 0], [0, 0, 0]),
        ([2, 9, 0, 5], [1, 0, 0, 1]),
        ([1, 1, 5, 9], [1, 1, 1, 0]),
        ([1, 2, 5, 9], [1, 1, 0, 0]),
        ([[1, 5, 9], [7, 8, 9], [9, 9, 9]], [[1, 1, 0], [1, 1, 0], [0, 0, 0]]),
    ],
)
def test_no_total_gives_a_small_cell_back(people, hidden):
    np.testing.assert_array_equal(too_few(np.array(people)), hidden)


def test_a_node_model_is_handed_back_for_expected_outcomes(tmp_path):
    counts = mb.NodeModel(lambda y, eta: y * eta - jnp.exp(eta), mean=np.exp, name="counts")
    frame = trials()
    fit = mb.mixed_model(ipd_of(frame, outcome="visits"), effect="common", node_model=counts)
    without = reloaded(fit, tmp_path)
    assert (without.predict_effect(frame) == fit.predict_effect()).all()
    with pytest.raises(mb.InputError, match=r"'counts'.*load\(path, node_model="):
        without.predict(frame)
    assert (reloaded(fit, tmp_path, node_model=counts).predict(frame) == fit.predict()).all()
    for mean in (None, np.expm1):
        with pytest.raises(mb.InputError, match="not that of the saved model"):
            mb.load(tmp_path / "model", node_model=mb.NodeModel(counts.log_likelihood, mean=mean))


def test_a_forest_comes_back_without_its_out_of_bag_scores(tmp_path):
    forest = KINDS["forest"]()
    assert_same(reloaded(forest, tmp_path), forest, tmp_path / "model")
    _, arrays = contents(tmp_path / "model")
    assert max(max(array.shape) for array in arrays) < forest.n / 2
