"""Predictions that would mislead get a warning or a refusal, and no others do."""

import warnings

import numpy as np
import pandas as pd
import pytest
from commands import run_command
from saving.saved_kinds import FIXTURES
from trials import four_trials, ipd_of

import metamob_bayes as mb


@pytest.fixture(scope="module")
def frame():
    """`z` is 1 for two people in 400, which is 14 SDs from its mean."""
    return four_trials().assign(z=lambda frame: (frame.index % 200 == 0).astype(int))


@pytest.fixture(scope="module")
def fit(frame):
    return mb.mixed_model(ipd_of(frame), moderators=["x", "z"])


@pytest.mark.parametrize("value", [999, -9, 40])
def test_a_far_value_is_named_by_the_fit_and_by_its_file(fit, tmp_path, value):
    mb.save(fit, tmp_path / "model")
    new = pd.DataFrame({"x": [0, value], "z": 0}, ["Ann", "Bo"])
    for model in (fit, mb.load(tmp_path / "model")):
        with pytest.warns(UserWarning, match=f"column 'x' has {value} at index Bo"):
            assert np.isfinite(model.predict_effect(new)).all()


def test_a_code_for_missing_is_named_on_its_way_down_a_tree(frame):
    with pytest.warns(UserWarning, match="column 'x' has 999"):
        mb.metamob(ipd_of(frame), ["x"]).apply({"x": 999})


@pytest.mark.parametrize("kind", ["forest", "forest-pooled"])
def test_a_forest_checks_values_against_its_ranges(kind, tmp_path):
    file, new = FIXTURES / f"{kind}.metamob", pd.DataFrame({"x": [5, None], "z": -5, "group": "a"})
    with warnings.catch_warnings(action="error"):
        mb.load(file).predict_effect(new)
    for value in (999, -9, 40):
        with pytest.warns(UserWarning, match=f"column 'z' has {value} at index 1"):
            mb.load(file).predict_effect(new.assign(z=[0, value]))
    new.assign(z=999).to_csv(tmp_path / "new.csv", index=False)
    code, output, errors = run_command("predict", file, tmp_path / "new.csv")
    assert code
    assert not output
    assert "--extrapolate" in errors


def test_a_rare_value_that_was_fitted_is_no_extreme(fit, frame, tmp_path):
    with warnings.catch_warnings(action="error"):
        fit.predict(frame)
    mb.save(fit, tmp_path / "model")
    frame.head(2).to_csv(tmp_path / "new.csv", index=False)
    code, output, errors = run_command("predict", tmp_path / "model", tmp_path / "new.csv")
    assert (code, len(output.splitlines()), errors) == (0, 3, "")


@pytest.mark.parametrize("name", ["array", "float"])
def test_a_lone_column_may_have_a_name_that_the_file_format_uses(frame, tmp_path, name):
    fit = mb.mixed_model(ipd_of(frame.rename(columns={"x": name})), moderators=[name])
    mb.save(fit, tmp_path / "model")
    assert mb.load(tmp_path / "model").predict_effect({name: 1}) == fit.predict_effect({name: 1})


def test_arms_by_row_are_refused_with_the_way_forward(fit, frame):
    with pytest.raises(mb.InputError, match="give the column 'treat'"):
        fit.predict(frame, treated=frame["treat"])


def test_the_command_says_that_an_update_model_predicts_no_effect(frame, tmp_path):
    mb.save(mb.effect_model(ipd_of(frame), ["x"], interim=["z"], baseline="stratified"), tmp_path / "model")
    frame.head(2).to_csv(tmp_path / "new.csv", index=False)
    code, output, errors = run_command("predict", tmp_path / "model", tmp_path / "new.csv")
    assert (code, output.splitlines()[0]) == (0, "row,control,treated")
    assert "no treatment effect" in errors


def test_an_update_model_warns_of_its_contrasts_and_has_no_benefit(frame):
    update, post = (mb.load(FIXTURES / f"{kind}.metamob") for kind in ("update-pooled", "posterior-pooled"))
    with pytest.warns(UserWarning, match="no treatment effect"):
        update.predict_effect(frame)
    with warnings.catch_warnings(action="error"):
        mb.performance(update, frame)
    vars(post)["fit"] = update
    with pytest.raises(mb.InputError, match="without interim="):
        post.prob_benefit(frame, better="lower")
