"""Predictions for new people who lack a covariate."""

import numpy as np
import pandas as pd
import pytest
from holes import copies, redrawn
from trials import four_trials, ipd_of

import metamob_bayes as mb

COLUMNS = ["x", "z", "group"]


@pytest.fixture(scope="module")
def frame():
    """x follows z and the trial, and the group follows nothing."""
    frame = four_trials()
    frame["x"] += frame["z"] + 2 * (frame["trial"] == "T0")
    return frame.assign(y=frame["y"] + 2 * frame["x"] + 3 * (frame["group"] == "b"))


@pytest.fixture(scope="module")
def fit(frame):
    return mb.mixed_model(redrawn(frame, ["x", "group"], share=0.1), ["z", "group"], ["x"])


@pytest.mark.parametrize(("target", "tolerance"), [("population", 1e-4), ("trial", 0.1)])
def test_a_missing_number_is_its_regression_on_the_rest(frame, target, tolerance):
    fit = mb.mixed_model(copies(frame), ["z", "group"], ["x"])
    known = pd.get_dummies(frame[["z", "group", *["trial"] * (target == "trial")]]).astype(float)
    expected = known @ np.linalg.lstsq(known, frame["x"])[0]
    for predict in (fit.predict, fit.predict_effect):
        assert predict(frame.assign(x=np.nan), target=target) == pytest.approx(
            predict(frame.assign(x=expected), target=target), abs=tolerance
        )


def test_a_missing_label_is_averaged_over_its_chances(frame):
    frame = frame.assign(
        group=frame["group"].mask((frame["z"] > 0) & (frame["x"] > 0), "b"), high=frame["z"] > 0
    )
    fit = mb.mixed_model(copies(frame), ["high", "group"])
    average = frame.assign(risk=fit.predict(frame, treated=True)).groupby("high")["risk"].mean()
    new = {"high": [False, True], "group": [None, None]}
    assert fit.predict(new, treated=True) == pytest.approx(average.to_numpy(), abs=0.03)


def test_neither_outcome_nor_company_changes_a_prediction(frame, fit):
    new = frame.head(300).mask(np.random.default_rng(0).random((300, 6)) < [0, 0, 0, 0.6, 0.6, 0.6])
    before, together = new.copy(), fit.predict(new)
    assert np.isfinite(together).all()
    assert (fit.predict(new.assign(y=-new["y"])) == together).all()
    assert fit.predict(new.drop(columns="y")[::-1]) == pytest.approx(together[::-1], abs=1e-10)
    assert [fit.predict(new.iloc[row].to_dict())[0] for row in range(8)] == pytest.approx(
        together[:8], abs=1e-10
    )
    pd.testing.assert_frame_equal(new, before)
    completed = sum(weight * fit.predict(filled) for weight, filled in fit._completions(new))
    assert completed == pytest.approx(together)


def test_units_labels_and_order_do_not_matter(frame):
    def changed(table):
        return table.assign(x=1e6 - 1e3 * table["x"].astype(float), group=table["group"].replace("a", "zz"))

    new = pd.DataFrame({"x": [np.nan, 1.0], "z": [0.5, np.nan], "group": ["a", None]})
    first = mb.mixed_model(copies(frame), COLUMNS).predict(new, treated=True)
    second = mb.mixed_model(copies(changed(frame)), COLUMNS[::-1]).predict(changed(new), treated=True)
    assert first == pytest.approx(second, abs=1e-6)


def test_an_interim_value_follows_the_arm(frame):
    frame = frame.assign(early=frame["z"] + 3 * frame["treat"])
    fit = mb.effect_model(copies(frame.assign(y=frame["y"] + frame["early"])), [], interim=["early"])
    for arm, mean in frame.groupby("treat")["early"].mean().items():
        expected = fit.predict({"early": mean}, treated=bool(arm))
        assert fit.predict({"early": None}, treated=bool(arm)) == pytest.approx(expected, abs=1e-3)


def test_what_cannot_be_filled_is_refused(frame, fit):
    person = {"x": None, "z": 0.0, "group": "a", "treat": 1}
    with pytest.raises(mb.InputError, match=r"no column 'group'.*Did you mean 'Group'.*pass it as missing"):
        fit.predict(pd.DataFrame([person]).rename(columns={"group": "Group"}))
    with pytest.raises(mb.InputError, match="'e'"):
        fit.predict(person | {"group": "e"})
    with pytest.raises(mb.InputError, match="'trial'"):
        fit.predict(person | {"trial": None}, target="trial")
    with pytest.raises(mb.InputError, match="'x'"):
        fit.refit(ipd_of(frame)).predict(person)
