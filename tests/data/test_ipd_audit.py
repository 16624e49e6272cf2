"""The audit's tables and flags."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from metamob_bayes import InputError, mixed_model
from metamob_bayes.data import IPD

ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "trial": np.repeat(list("abcd"), 100),
            "treat": np.tile([0, 1], 200),
            "y": rng.normal(size=400),
            "height": rng.normal(170, 9, 400),
            "age": rng.integers(60, 100, 400).astype(float),
            "sex": rng.choice(["f", "m"], 400),
        }
    )


def findings(frame, **options):
    return {(flag.kind, flag.column, flag.trials) for flag in IPD(frame, **ROLES, **options).audit().flags}


def test_tables_agree_with_pandas(frame):
    frame.loc[:9, "height"] = np.nan
    audit = IPD(frame, **ROLES).audit()
    by_trial = frame.groupby("trial")
    assert audit.trials.loc["a", ["rows", "control", "treated"]].tolist() == [100, 50, 50]
    assert_allclose(audit.trials["outcome_sd"], by_trial["y"].std())
    assert_allclose(audit.missing["height"], [0.1, 0, 0, 0])
    assert_allclose(
        audit.ranges.loc["height"], by_trial["height"].agg(["count", "mean", "std", "min", "max"])
    )
    for name, values in {"height": frame["height"], "sex": (frame["sex"] == "m").astype(float)}.items():
        difference = values.groupby([frame["treat"], frame["trial"]]).mean()
        assert_allclose(
            audit.balance[name], (difference[1] - difference[0]) / values.groupby(frame["trial"]).std()
        )
    assert "No flags." in repr(audit)


@pytest.mark.parametrize(
    ("column", "change", "kind"),
    [
        ("treat", lambda _: 1, "one-arm"),
        ("y", lambda _: np.nan, "absent"),
        ("y", lambda _: 0.1, "constant-outcome"),
        ("y", lambda values: values * 100, "outcome-sd"),
        ("sex", lambda _: None, "absent"),
        ("height", lambda values: values / 100, "scale"),
        ("height", lambda values: values / 2.54, "scale"),
        ("height", lambda values: values * 1.9, "scale"),
        ("sex", lambda values: values.map({"f": "woman", "m": "man"}), "scale"),
        ("sex", lambda values: values.mask(values.index == 150, "-99"), "missing-code"),
        ("age", lambda values: values.mask(values.index == 150, 9999), "missing-code"),
        ("age", lambda values: values.mask(values.index == 150, -8), "missing-code"),
        ("height", lambda values: values + 20 * (values.index % 2), "imbalance"),
        ("age", lambda values: values.mask(values.index == 150, -99), "missing-code"),
    ],
)
def test_a_fault_in_one_trial_is_flagged(frame, column, change, kind):
    rows = frame["trial"] == "b"
    frame.loc[rows, column] = change(frame.loc[rows, column])
    ((found, name, trials),) = findings(frame)
    assert (found, name) == (kind, column)
    assert "b" in trials
    assert "'b'" in repr(IPD(frame, **ROLES).audit()).partition("Flags:")[2]


def test_trials_without_events(frame):
    frame["y"] = (frame["y"] > 0) & (frame["trial"] != "c") | (frame["trial"] == "d")
    assert findings(frame) == {("no-events", "y", ("c",)), ("all-events", "y", ("d",))}
    frame = frame.assign(died=frame["y"], y=frame["age"])
    assert findings(frame, event="died", periods=[50, 100]) == {("no-events", "died", ("c",))}


def test_unusable_columns_and_rows_do_not_stop_the_audit(frame):
    frame["id"] = [f"P{person}" for person in range(400)]
    frame["empty"] = None
    frame.loc[0, "trial"] = None
    assert findings(frame) == {
        ("unusable", "id", ()),
        ("absent", "empty", tuple("abcd")),
        ("no-trial", "trial", ()),
    }


def test_codings_that_differ_between_two_trials(frame):
    frame = frame[frame["trial"] < "c"].copy()
    rng, in_b = np.random.default_rng(1), frame["trial"] == "b"
    frame["weight"] = rng.normal(75, 16, 200) * np.where(in_b, 2.2, 1)
    frame["smoker"] = rng.integers(0, 2, 200) + in_b
    assert findings(frame) == {("scale", name, ("a", "b")) for name in ("weight", "smoker")}


def test_a_code_is_not_silently_an_arm(frame):
    frame.loc[150, "treat"] = -99
    assert findings(frame, control=0) == {("missing-code", "treat", ("b",))}


def test_sound_columns_raise_no_alarm(frame):
    rng, trial = np.random.default_rng(2), frame.index // 100
    frame["subject"] = 1000 * trial + frame.index
    frame["hospital"] = 100 * trial + rng.integers(0, 2 + 30 * trial)
    frame["ward"] = frame["trial"] + rng.choice(["1", "2"], 400)
    frame["contrast"] = rng.choice([-1, 1], 400)
    frame["rare"] = 1 + (rng.random(400) < np.where(trial == 0, 0.02, 0.5))
    frame["admissions"] = np.append(np.minimum(rng.poisson(1, 399), 5), 9)
    frame["marker"] = rng.lognormal(0.3 * trial, 0.7)
    assert findings(frame) == set()


def test_a_trial_of_two_is_flagged(frame):
    frame.loc[:1, "trial"] = "aa"
    assert findings(frame) == {("tiny", "trial", ("aa",))}


def test_labels_that_differ_only_in_case_are_flagged_and_kept_as_written(frame):
    frame["genotype"] = np.resize(["AA", "Aa", "aa", "aa", "untested"], len(frame))
    frame.loc[0, "trial"] = "A"
    assert findings(frame) == {("merged-labels", "genotype", ()), ("merged-labels", "trial", ())}
    ipd = IPD(frame, **ROLES)
    assert "'AA', 'Aa', 'aa'" in repr(ipd.audit())
    pd.testing.assert_frame_equal(ipd.frame, frame)
    with pytest.raises(InputError, match="only 'AA', 'Aa', 'aa', which differ only in case"):
        mixed_model(IPD(frame.replace("untested", None), **ROLES), ["genotype"])


def test_of_many_trials_the_flagged_are_still_printed_and_named(frame):
    frame["trial"] = np.arange(400) // 8
    frame.loc[frame["trial"].between(30, 41), "treat"] = 1
    audit = IPD(frame, **ROLES).audit([])
    flagged = [str(trial) for trial in range(30, 42)]
    assert re.findall(r"^(\d+) +8 ", repr(audit), re.MULTILINE) == [*"0123456789", *flagged]
    assert "and 28 more, none flagged" in repr(audit)
    named = [label.get_text() for label in audit.plot(Figure().subplots()).get_yticklabels()]
    assert named == [*"012", *flagged, "47", "48", "49"]
