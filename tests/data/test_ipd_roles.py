"""Roles, arms and outcomes of an IPD."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from metamob_bayes.data import IPD, as_frame, offset_of, select
from metamob_bayes.errors import InputError

ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}


def table(**columns):
    """Twelve people; shorter columns are repeated."""
    columns = {"trial": ["a"] * 6 + ["b"] * 6, "treat": [0, 1], "y": list(np.arange(12) / 2), **columns}
    return pd.DataFrame({name: (values * 12)[:12] for name, values in columns.items()})


def test_is_a_frozen_snapshot():
    frame = table(age=[30.0, 40.0])
    ipd = IPD(frame, **ROLES)
    select(ipd, ["age"]).values["age"][:] = 0
    pd.testing.assert_frame_equal(frame, table(age=[30.0, 40.0]))
    for edited in (frame, ipd.frame):
        edited.loc[0, ["y", "age"]] = 99.0
    pd.testing.assert_frame_equal(ipd.frame, table(age=[30.0, 40.0]))
    with pytest.raises(dataclasses.FrozenInstanceError):
        ipd.family = "poisson"
    assert repr(pickle.loads(pickle.dumps(ipd))) == repr(ipd)
    assert "12 rows, 4 columns, 2 trials" in repr(ipd)


@pytest.mark.parametrize(
    ("arms", "control", "labels", "first"),
    [
        ([0, 1], None, ("0", "1"), 0),
        ([1.0, 0.0], None, ("0", "1"), 1),
        ([True, False], None, ("False", "True"), 1),
        ([0, 1], 1, ("1", "0"), 1),
        ([1, 2], 1, ("1", "2"), 0),
        ([1.0, 2.0], "2", ("2", "1"), 1),
        (["CBT", "None"], "none", ("None", "CBT"), 1),
        (["B", "usual", "A"], "usual", ("usual", "A + B"), 1),
    ],
)
def test_arms(arms, control, labels, first):
    ipd = IPD(table(treat=arms), **ROLES, control=control)
    assert (ipd.arms.control, ipd.arms.treated) == labels
    assert_array_equal(select(ipd).treated[:2], [first, 1 - first])
    assert_array_equal(ipd.arms.encode(ipd.frame["treat"]), select(ipd).treated)


@pytest.mark.parametrize(("value", "message"), [(2, "'treat' has 2.* row 2"), (None, "missing")])
def test_new_arms_must_be_known(value, message):
    with pytest.raises(InputError, match=message):
        IPD(table(), **ROLES).arms.encode(pd.Series([1, value], name="treat"))


@pytest.mark.parametrize(
    ("values", "event_value", "label"),
    [
        ([1, 0], None, "1"),
        ([True, False], None, "True"),
        (["Yes", "no", "YES ", "No", "Yes", "no"], None, "Yes"),
        (["TRUE", "FALSE"], None, "True"),
        (["dead", "alive"], "dead", "dead"),
        ([2.0, 1.0], 2, "2"),
        ([0, 1], 0, "0"),
    ],
)
def test_binary_outcomes(values, event_value, label):
    ipd = IPD(table(y=values), **ROLES, event_value=event_value)
    assert (ipd.family, ipd.event_label) == ("binomial", label)
    assert_array_equal(select(ipd).outcome, [1, 0] * 6)


def test_two_values_can_be_a_measurement():
    ipd = IPD(table(y=[1, 2]), **ROLES, family="gaussian")
    assert (ipd.event_label, ipd.period_ends) == (None, ())
    assert_array_equal(select(ipd).outcome, [1, 2] * 6)


def test_exposure_implies_counts_and_joins_the_offset():
    ipd = IPD(table(y=[0, 1], years=[2.0, 4.0], shift=[0.5]), **ROLES, exposure="years", offset="shift")
    assert ipd.family == "poisson"
    assert_allclose(select(ipd).offset, 0.5 + np.log([2, 4] * 6))
    assert_allclose(offset_of(as_frame({"years": np.e, "shift": 1}), ipd.roles), [2])
    for person, message in [
        ({"shift": 1}, "exposure 'years'"),
        ({"years": 1, "shift": None}, "'shift'.*fill it in"),
        ({"years": 0, "shift": 1}, "above 0"),
    ]:
        with pytest.raises(InputError, match=message):
            offset_of(as_frame(person), ipd.roles)


def test_whole_periods_need_no_cut_points():
    ipd = IPD(table(y=[1, 3, 2], status=["dead", "alive"]), **ROLES, event="status", event_value="dead")
    assert (ipd.family, ipd.event_label, ipd.period_ends) == ("survival", "dead", (1.0, 2.0, 3.0))
    assert_array_equal(select(ipd).event, [1, 0] * 6)


def test_times_are_grouped_into_periods():
    time = [0, 5, 10, 10.5, 20, 25, 5, 10, 15, 20, 25, None]
    ipd = IPD(table(y=time, died=[1] * 6 + [0] * 6), **ROLES, event="died", periods=[10, 20])
    sample = select(ipd)
    assert ipd.period_ends == (10.0, 20.0)
    assert_array_equal(sample.outcome, [1, 1, 1, 2, 2, 2, 1, 1, 2, 2, 2])
    assert_array_equal(sample.event, [1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0])
    assert_array_equal(sample.last_share, [1, 1, 1, 1, 1, 1, 0.5, 1, 0.5, 1, 1])
    assert sample.left_out.by_trial == {"b": 1}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"treat": [1, 2]}, {}, "control='1' or control='2'"),
        ({"treat": ["CBT", "None"]}, {}, "'CBT' and 'None'"),
        ({"treat": [0, 1, 2]}, {}, "3 arms.*merge"),
        ({"treat": [1]}, {}, "only one arm"),
        ({}, {"control": "placebo"}, "'placebo' is not an arm"),
        ({"treat": list("abc")}, {"control": ["a", "b"]}, "one label, not a list.*pool control arms"),
        ({"y": [1, 2]}, {}, 'event_value=.*family="gaussian"'),
        ({"y": [0, 1]}, {"event_value": "dead"}, "'dead' does not occur"),
        ({"y": [0, 1, 2]}, {"family": "binomial"}, "3 values"),
        ({"y": [0]}, {"family": "binomial"}, "constant"),
        ({"y": [3.0, None]}, {}, "constant"),
        ({"y": [np.nan]}, {}, "no usable values"),
        ({"y": [1, 2, np.inf]}, {}, "inf in row 3"),
        ({"y": [1, 2, "n/k"]}, {}, "'n/k' in row 3"),
        ({}, {"family": "poisson"}, "0.5 in row 2.*count"),
        ({"y": [1, -1, 2]}, {"family": "poisson"}, "-1 in row 2"),
        ({}, {"family": "normal"}, "'gaussian'"),
        ({}, {"family": "survival"}, "needs event="),
        ({"e": [0, 1]}, {"event": "e"}, "periods="),
        ({"e": [0, 1], "y": [1, 61]}, {"event": "e"}, "60 periods.*periods="),
        ({"e": [0, 1], "y": [1, -2]}, {"event": "e", "periods": [1]}, "negative"),
        ({"e": [0, 1]}, {"event": "e", "periods": [2, 1]}, "increasing"),
        ({"e": [0, 1]}, {"event": "e", "periods": 4}, "list"),
        ({"e": [0], "y": [1, 2]}, {"event": "e"}, "no event"),
        ({"e": [1, 2]}, {"event": "e"}, "event_value="),
        ({"t": [1]}, {"exposure": "t", "family": "gaussian"}, "exposure= is for the poisson"),
        ({"w": [1, -1]}, {"weights": "w"}, "'w' has -1"),
        ({"w": [0]}, {"weights": "w"}, "all 0"),
        ({}, {"weights": np.ones(12)}, "name of a column"),
        ({}, {"offset": "y"}, "both outcome= and offset="),
        ({}, {"treatment": "Treet"}, "Did you mean 'treat'"),
        ({"trial": [None]}, {}, "only missing"),
    ],
)
def test_refusals_name_the_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        IPD(table(**columns), **(ROLES | options))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: table().iloc[:0], "empty"),
        (lambda: table()[["trial", "treat", "y", "y"]], "More than one column is named 'y'"),
        (lambda: "trials.csv", "read_ipd"),
        (lambda: pd.DataFrame(index=range(5_000_001)), "5,000,000 rows"),
        (lambda: pd.DataFrame({"trial": range(1001), "treat": 0, "y": 0}), "1,000 different"),
    ],
)
def test_unusable_tables(make, message):
    with pytest.raises(InputError, match=message):
        IPD(make(), **ROLES)


def test_forms_of_new_data():
    person = {"age": 30, "sex": "f"}
    for new in (person, pd.Series(person), {"age": [30], "sex": "f"}, pd.DataFrame([person])):
        assert as_frame(new).to_dict("records") == [person]
    pd.testing.assert_frame_equal(as_frame(IPD(table(), **ROLES)), table())
    for new in ({"age": [1, 2], "sex": ["f"]}, np.ones(3)):
        with pytest.raises(InputError):
            as_frame(new)
