"""The row mask, and the codings of covariates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from metamob_bayes.data import IPD, Coding, select
from metamob_bayes.errors import InputError

ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}
NAN = np.nan
seeded = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def table(rows=8, **columns):
    position = np.arange(rows)
    trial = np.where(position < rows // 2, "a", "b")
    return pd.DataFrame({"trial": trial, "treat": position % 2, "y": position / 2, **columns})


def learnt(values):
    sample = select(IPD(table(len(values), x=values), **ROLES), optional="x")
    return sample.codings["x"], sample.values["x"]


def test_one_mask_with_counts():
    frame = table(
        trial=["a", "a", "a", None, "b", "b", "b", "b"],
        y=[0, 1, NAN, 3, 4, 5, 6, 7],
        age=[1, 2, NAN, 4, NAN, 6, 7, 8],
        w=[1, 2, 1, 1, 1, 0, 1, 3],
        site=["x", None, "only left out", "x", "x", "x", "z", "x"],
    )
    sample = select(IPD(frame, **ROLES, weights="w"), ["age", "age"], ["site", "age", "trial"])
    assert_array_equal(sample.outcome, [0, 1, 6, 7])
    assert_array_equal(sample.weight, [1, 2, 1, 3])
    assert_array_equal(sample.trial, np.array([0, 0, 1, 1], dtype=np.int32), strict=True)
    assert list(sample.codings) == ["age", "site", "trial"]
    assert sample.codings["site"].levels == ("x", "z")
    assert sample.codings["trial"] == sample.trials == Coding("trial", "categorical", ("a", "b"))
    assert_array_equal(sample.values["site"], [0, NAN, 1, 0])
    assert sample.left_out.total == 4
    assert sample.left_out.by_column == {"trial": 1, "y": 1, "age": 2, "w": 1}
    assert sample.left_out.table().T.to_dict("list") == {
        "a": [3, 2, 1],
        "b": [4, 2, 2],
        "(no trial)": [1, 0, 1],
    }


def test_zero_weights_may_leave_a_trial_out():
    sample = select(IPD(table(w=[0] * 4 + [1] * 4), **ROLES, weights="w"))
    assert (sample.trials.levels, sample.left_out.by_trial) == (("b",), {"a": 4})
    assert_array_equal(sample.trial, 0)


@pytest.mark.parametrize(
    ("columns", "required", "message"),
    [
        ({"x": [1] * 4 + [NAN] * 4}, ["x"], "'x'.*trial 'b'.*Drop the column, drop the trial, or impute"),
        ({"y": [NAN] * 4 + [1, 2, 3, 4]}, [], "'y'.*trial 'a'"),
        ({"x": [NAN, NAN] + [1] * 6, "z": [1, 1, NAN, NAN] + [1] * 4}, ["x", "z"], "'a'.*'x', 'z'"),
        ({"x": [1, NAN] * 4}, ["x"], "Only one arm, '0'"),
        ({"treat": [0] * 4 + [1] * 4}, [], "No trial"),
        ({"y": [1, 1, 2, 3] * 2, "x": [1, 1, NAN, NAN] * 2}, ["x"], "constant"),
        ({}, ["y"], "is the outcome"),
        ({}, ["treat"], "is the treatment"),
        ({"age": 1}, ["Age "], "Did you mean 'age'"),
    ],
)
def test_selection_refusals(columns, required, message):
    with pytest.raises(InputError, match=message):
        select(IPD(table(**columns), **ROLES), required)


@pytest.mark.parametrize(
    ("values", "kind", "levels", "codes"),
    [
        (pd.array([3, None, 1, 2], dtype="Int64"), "numeric", (), [3, NAN, 1, 2]),
        (["1.5", " 2", "", None], "numeric", (), [1.5, 2, NAN, NAN]),
        ([True, False, True, True], "categorical", ("False", "True"), [1, 0, 1, 1]),
        ([True, None, False, NAN], "categorical", ("False", "True"), [1, NAN, 0, NAN]),
        (pd.array([True, None, False, True]), "categorical", ("False", "True"), [1, NAN, 0, 1]),
        (["male", " Male", "Male ", "female"], "categorical", ("female", "Male"), [1, 1, 1, 0]),
        (pd.Categorical(list("baab"), list("cba")), "categorical", ("a", "b"), [1, 0, 0, 1]),
        (pd.Categorical(list("abba"), list("cba"), ordered=True), "ordered", ("b", "a"), [1, 0, 0, 1]),
        (pd.Categorical(["1", "01", "10", "2"]), "categorical", ("01", "1", "2", "10"), [1, 0, 3, 2]),
    ],
)
def test_codings(values, kind, levels, codes):
    coding, coded = learnt(values)
    assert coding == Coding("x", kind, levels)
    assert_array_equal(coded, codes)
    assert_array_equal(coding.encode(pd.DataFrame({"x": values})), codes)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["7", "8.5", "<5", "9"], "'x' has '<5' in row 3"),
        ([1, 2, 3, "n/k", "n/k", "n/k", "n/k", "n/k"], "'n/k' in row 4"),
        (["1,5", "2,5", "3,5", "1,5"], "decimal point"),
        ([1, 2, -np.inf, 4], "-inf in row 3"),
        (pd.date_range("2020-01-01", periods=4), "dates"),
        (list(pd.date_range("2020-01-01", periods=4).date), "dates"),
        (["01/02/2024", "03/02/2024"] * 2, "dates"),
        ([f"P{person}" for person in range(40)], "'x'.*participant id"),
        ([f"L{person % 101}" for person in range(1000)], "'x' has more than 100"),
        ([[1], [2], [3], [4]], "lists"),
    ],
)
def test_unusable_covariates_fail_only_when_used(values, message):
    ipd = IPD(table(len(values), x=values), **ROLES)
    select(ipd)
    with pytest.raises(InputError, match=message):
        select(ipd, optional=["x"])


def test_forty_levels_are_not_an_id():
    assert len(learnt([f"L{person % 40}" for person in range(100)])[0].levels) == 40


def test_new_data_are_matched_by_label():
    coding = Coding("x", "categorical", ("01", "1", "Other"))
    new = pd.DataFrame({"x": [1, 1.0, "1", "1.0", "01", " OTHER", None]})
    assert_array_equal(coding.encode(new), [1, 1, 1, 1, 0, 2, NAN])
    with pytest.raises(InputError, match=r"'x' has '001'.*'01', '1', 'Other'"):
        coding.encode(pd.DataFrame({"x": ["1", "001"]}))
    with pytest.raises(InputError, match="'x' has 'Other'"):
        Coding("x", "numeric").encode(pd.DataFrame({"x": [1, "Other"]}))
    with pytest.raises(InputError, match="no column 'x'"):
        coding.encode(pd.DataFrame({"z": [1]}))


@seeded
@given(st.lists(st.sampled_from(["a", "A", " a", "b", "B ", "c", None]), min_size=7, max_size=7), st.data())
def test_row_order_and_index_have_no_say(labels, data):
    frame = table(x=[*labels, "d"], age=[1, 2, NAN, 4, 5, 6, 7, 8])
    shuffled = frame.iloc[data.draw(st.permutations(range(8))), ::-1].set_axis([0] * 8)
    first, second = (select(IPD(each, **ROLES), "age", "x") for each in (frame, shuffled))
    back = np.argsort(second.outcome)
    assert (first.codings, first.trials, first.left_out) == (second.codings, second.trials, second.left_out)
    assert_array_equal(first.trial, second.trial[back])
    assert_array_equal(first.values["x"], second.values["x"][back])


@seeded
@given(st.lists(st.sampled_from(["low", "High", "high ", "mid", None]), min_size=4, max_size=12))
def test_a_row_is_coded_alike_alone_and_in_company(labels):
    labels = [*labels, "other"]
    coding, coded = learnt(labels)
    assert_array_equal([coding.encode(pd.DataFrame({"x": [label]}))[0] for label in labels], coded)


@seeded
@given(st.lists(st.tuples(st.integers(0, 45), st.booleans()), min_size=4, max_size=20))
def test_periods_follow_their_definition(people):
    people = [(10, True), (30, False), *people, (10, True), (30, False)]
    ends = [10, 25, 30]
    expected = []
    for time, died in people:
        if died and time <= ends[-1]:
            expected.append((1 + sum(time > end for end in ends), 1, 1))
        elif time > 0:
            period = min(sum(time > end for end in ends), 2)
            start = [0, *ends][period]
            expected.append((period + 1, 0, min((time - start) / (ends[period] - start), 1)))
    time, died = zip(*people, strict=True)
    sample = select(IPD(table(len(people), y=time, died=died), **ROLES, event="died", periods=ends))
    assert list(zip(sample.outcome, sample.event, sample.last_share, strict=True)) == expected
    assert sample.left_out.total == len(people) - len(expected)
