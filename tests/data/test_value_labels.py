"""Value labels and declared missing codes, in one file and across several."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from saved_files import save

from metamob_bayes.data import read_ipd, select
from metamob_bayes.errors import InputError

NAN = np.nan
BASE = {"treat": [0.0, 1] * 3, "y": [1.5, 2, 3, 4, 5, 7]}
ROLES = {"treatment": "treat", "outcome": "y"}
ARMS = {0: "placebo", 1: "drug"}


@pytest.fixture
def file(tmp_path):
    def write(name="a.sav", labels=None, options=None, **columns):
        options = (options or {}) | ({"variable_value_labels": labels} if labels else {})
        return save(pd.DataFrame(BASE | columns), tmp_path / name, **options)

    return write


def covariate(paths, **options):
    sample = select(read_ipd(paths, **ROLES, **options), optional="x")
    coding, values = sample.codings["x"], sample.values["x"]
    shown = [None if np.isnan(v) else coding.levels[int(v)] if coding.levels else v for v in values]
    return coding.kind, shown


@pytest.mark.parametrize("name", ["a.sav", "a.dta"])
@pytest.mark.parametrize(
    ("labels", "values", "kind", "expected"),
    [
        ({1: "f", 2: "m", 9: "Missing"}, [1, 2, 9], "categorical", ["f", "m", None]),
        ({1: "f", 2: "m", 9: "Unknown"}, [1, 2, 9], "categorical", ["f", "m", "Unknown"]),
        ({1: "f", 2: "m"}, [1, 2, 3], "categorical", ["f", "m", "3"]),
        ({1: "a", 2: "other", 3: "Other"}, [1, 2, 3], "categorical", ["a", "other (2)", "Other (3)"]),
        ({0: "no pain", 10: "worst pain"}, [0, 4, 10], "numeric", [0, 4, 10]),
        ({0: "none"}, [0, 1, 2], "numeric", [0, 1, 2]),
        ({998: "Don't know", 999: "Refused"}, [40, 998, 55], "numeric", [40, None, 55]),
    ],
)
def test_labels_make_categories_or_mark_a_scale(file, name, labels, values, kind, expected):
    assert covariate(file(name, {"x": labels}, x=values * 2)) == (kind, expected * 2)


def test_a_labelled_code_far_off_the_scale_is_asked_about(file):
    path = file(labels={"x": {997: "weiss nicht"}}, x=[40, 997, 55, 61, 38, 47])
    with pytest.raises(InputError, match="997 = weiss nicht"):
        covariate(path)
    for mark in ("997", "weiss nicht"):
        assert covariate(path, missing=[mark]) == ("numeric", [40, None, 55, 61, 38, 47])


def test_declared_missing_values(file):
    ranges = {"missing_ranges": {"x": [{"lo": 90, "hi": 99}, -1]}}
    assert covariate(file(options=ranges, x=[1, 95, -1] * 2))[1] == [1, None, None] * 2
    text = file(labels={"x": {"M": "male"}}, options={"missing_ranges": {"x": ["X"]}}, x=list("MXF") * 2)
    assert covariate(text)[1] == ["male", None, "F"] * 2
    tagged = file(
        "a.dta", {"x": {"a": "refused"}}, {"missing_user_values": {"x": ["a"]}}, x=[1.5, "a", 3.0] * 2
    )
    assert covariate(tagged) == ("numeric", [1.5, None, 3] * 2)


def test_ordinal_columns_and_overrides(file):
    labels = {"x": {1: "mild", 2: "bad", 3: "worst", 8: "Don't know"}}
    path = file(labels=labels, options={"variable_measure": {"x": "ordinal"}}, x=[3, 1, 2, 8, 1, 2])
    assert select(read_ipd(path, **ROLES), "x").codings["x"].levels == ("mild", "bad", "worst")
    assert covariate(path) == ("ordered", ["worst", "mild", "bad", None, "mild", "bad"])
    assert covariate(path, numeric=["x"]) == ("numeric", [3, 1, 2, None, 1, 2])
    assert covariate(path, ordered={"x": [1, 2, 3]}, missing=[8])[1][:2] == ["3", "1"]


@pytest.mark.parametrize("labels", [ARMS, {0: "Zinc", 1: "Aspirin"}, {0: "no treatment"}, {0: "1", 1: "2"}])
def test_labelled_zero_and_one_need_no_more(file, labels):
    ipd = read_ipd(file(labels={"treat": labels, "y": {0: "well", 1: "ill"}}, y=[0, 0, 1] * 2), **ROLES)
    assert (ipd.arms.control, ipd.event_label) == (labels[0], "ill")
    assert_array_equal(select(ipd).treated, BASE["treat"])
    assert_array_equal(select(ipd).outcome, [0, 0, 1] * 2)


def test_labels_against_the_convention_are_asked_about(file):
    path = file(labels={"treat": {0: "Aspirin", 1: "Placebo"}, "y": {0: "yes", 1: "no"}}, y=[0, 0, 1] * 2)
    with pytest.raises(InputError, match=r"1 = 'Placebo'.*control="):
        read_ipd(path, **ROLES, event_value="yes")
    with pytest.raises(InputError, match=r"0 = 'yes'.*event_value="):
        read_ipd(path, **ROLES, control=1)
    for control, event in (("placebo", "yes"), (1, 0)):
        sample = select(read_ipd(path, **ROLES, control=control, event_value=event))
        assert_array_equal(sample.treated, [1, 0] * 3)
        assert_array_equal(sample.outcome, [1, 1, 0] * 2)


def test_a_control_that_is_both_a_code_and_a_label(file):
    path = file(labels={"treat": {1: "0", 2: "1"}}, treat=[1, 2] * 3)
    assert_array_equal(select(read_ipd(path, **ROLES)).treated, BASE["treat"])
    with pytest.raises(InputError, match="could mean"):
        read_ipd(path, **ROLES, control=1)


def test_an_outcome_of_categories_is_a_score_only_on_request(file):
    path = file(labels={"y": {1: "dead", 2: "ill", 3: "well"}}, y=[1, 2, 3] * 2)
    with pytest.raises(InputError, match="3 labelled categories"):
        read_ipd(path, **ROLES)
    assert read_ipd(path, **ROLES, family="gaussian").frame["y"].tolist() == [1, 2, 3] * 2


def test_one_file_per_trial(file, tmp_path):
    paths = {
        "North": file("a.sav", {"treat": ARMS, "x": {1: "f", 2: "m"}}, x=[1, 2, 2] * 2),
        "South": file("b.dta", {"treat": {0: "sham", 1: "drug"}, "X": {1: "M", 2: "F"}}, X=[1, 2, 2] * 2),
        "East": file("c.xlsx", **{" x ": list("fmm") * 2, "age": [30, 40, 50] * 2}),
        "West": file("d.csv"),
    }
    ipd = read_ipd(paths, **ROLES)
    assert ipd.frame.columns.tolist() == ["trial", "treat", "y", "x", "age"]
    assert ipd.frame["trial"].tolist() == np.repeat(list(paths), 6).tolist()
    assert_array_equal(select(ipd).treated, BASE["treat"] * 4)
    assert_array_equal(ipd.frame["age"], [NAN] * 12 + [30, 40, 50] * 2 + [NAN] * 6)
    assert "".join((x or "-").lower() for x in covariate(paths)[1]) == "fmmfmmmffmfffmmfmm------"
    assert select(read_ipd(list(paths.values()), **ROLES, trial="study")).trials.levels == tuple("abcd")


def test_arms_are_joined_by_label_where_codes_cross(file):
    paths = [file(labels={"treat": ARMS}), file("b.sav", {"treat": {0: "drug", 1: "placebo"}})]
    for control in (None, 0):
        with pytest.raises(InputError, match="control="):
            read_ipd(paths, **ROLES, control=control)
    assert_array_equal(select(read_ipd(paths, **ROLES, control="placebo")).treated, [0, 1] * 3 + [1, 0] * 3)


@pytest.mark.parametrize(
    ("column", "first", "labels", "second", "options"),
    [
        ("x", [1, 2], {1: "f", 2: "m"}, [1, 2], {}),
        ("x", [1, 2], {1: "f", 2: "m"}, ["woman", "man"], {}),
        ("x", [0, 1], None, [1, 2], {}),
        ("x", [0, 1], None, ["no", "yes"], {}),
        ("y", [0, 1], None, [1, 2], {}),
        ("treat", [0, 1], None, [1, 2], {}),
        ("treat", [0, 1], None, [1, 2], {"control": 0}),
        ("treat", [0, 1], None, [1, 2], {"control": 1}),
        ("treat", ["placebo", "drug"], None, ["control", "drug"], {"control": "placebo"}),
    ],
)
def test_codings_that_disagree_are_named(file, column, first, labels, second, options):
    paths = [
        file("a.sav", labels and {column: labels}, **{column: first * 3}),
        file("b.csv", **{column: second * 3}),
    ]
    with pytest.raises(InputError, match=rf"'{column}'.* in a\.sav but .* in b\.csv"):
        read_ipd(paths, **ROLES, **options)


def test_ways_past_a_disagreement(file):
    paths = [file(labels={"x": {1: "f", 2: "m"}}, x=[1, 2] * 3), file("b.dta", x=[1, 2] * 3)]
    assert covariate(paths, recode={"x": {1: "m", 2: "f"}})[1] == ["f", "m"] * 3 + ["m", "f"] * 3
    assert covariate(paths, numeric=["x"]) == ("numeric", [1, 2] * 6)
    assert covariate(paths, categorical=["x"])[1] == ["f", "m"] * 3 + ["1", "2"] * 3
    assert "x" not in read_ipd(paths, **ROLES, columns=[]).frame


def test_files_that_agree_in_other_words(file):
    truths = [file("a.parquet", treat=[False, True] * 3, x=[True, False] * 3), file("b.csv", x=[0, 1] * 3)]
    assert_array_equal(select(read_ipd(truths, **ROLES)).treated, [0, 1] * 6)
    assert covariate(truths) == ("numeric", [1, 0] * 3 + [0, 1] * 3)
    scales = [file(labels={"x": {0: "none", 9: "worst"}}, x=[0, 9] * 3), file("b.csv", x=[0, 4, 7] * 2)]
    assert covariate(scales) == ("numeric", [0, 9] * 3 + [0, 4, 7] * 2)


def test_recoding(file):
    path = file(labels={"x": {1: "a", 2: "b", 3: "c"}}, x=[1, 2, 3] * 2)
    assert covariate(path, recode={"x": {"c": "b", "A": None}}) == ("categorical", [None, "b", "b"] * 2)
    assert covariate(path, recode={"x": {"a": 3, "b": 2.5, "c": 1}}) == ("numeric", [3, 2.5, 1] * 2)
    with pytest.raises(InputError, match="by its label"):
        covariate(path, recode={"x": {3: "b"}})
    text = file("b.csv", x=["<5", "7", "lost"] * 2)
    assert covariate(text, recode={"x": {"<5": 2.5, "lost": None}}) == ("numeric", [2.5, 7, None] * 2)


def test_scales_and_orders_that_run_against_each_other(file):
    ends = [{"x": {0: "best", 10: "worst"}}, {"x": {0: "worst", 10: "best"}}]
    with pytest.raises(InputError, match=r"0 means 'best' in a\.sav but 'worst' in b\.sav"):
        covariate(
            [file(f"{name}.sav", labels, x=[0, 4, 10] * 2) for name, labels in zip("ab", ends, strict=True)]
        )

    def graded(name, *levels):
        labels = {"x": dict(enumerate(levels, 1))}
        return file(name, labels, {"variable_measure": {"x": "ordinal"}}, x=[1, 2] * 3)

    paths = [graded("a.sav", "low", "high"), graded("b.sav", "low", "mid", "high")]
    assert select(read_ipd(paths, **ROLES), "x").codings["x"].levels == ("low", "mid", "high")
    with pytest.raises(InputError, match="no single order"):
        covariate([*paths, graded("c.sav", "high", "low")])


def test_trials_are_never_merged_or_assumed_unasked(file):
    paths = [file(name, study=[1, 1, 1, 2, 2, 2]) for name in ("a.csv", "b.csv")]
    for given, options, message in [
        (paths, {"trial": "study"}, r"Both a\.csv and b\.csv have a trial '1'"),
        (paths, {"trial": "studdy"}, "Did you mean 'study'"),
        (paths[0], {}, "trial='study'"),
        ([paths[0], paths[0]], {}, "2 times"),
        ([], {}, "No file"),
        (file("c.csv", study=[None] * 6), {"trial": "study"}, "only missing values"),
        (paths, {"weights": "w"}, r"In a\.csv: There is no column 'w'"),
    ]:
        with pytest.raises(InputError, match=message):
            read_ipd(given, **ROLES, **options)
    assert select(read_ipd(paths, **ROLES, trial="study", categorical="study")).trials.levels == ("1", "2")


def test_a_trial_as_its_owner_saved_it_in_stata():
    folder = os.environ.get("METAMOB_BAYES_TRIAL_DATA")
    if not folder:
        pytest.skip("METAMOB_BAYES_TRIAL_DATA is not set")
    ipd = read_ipd(Path(folder) / "indo_rct_pep.dta", treatment="group", outcome="outcome", control="placebo")
    sample, expected = select(ipd, ["age", "gender"]), pd.read_csv(Path(folder) / "indo_rct.csv")
    assert (sample.trials.levels, ipd.event_label) == (("indo_rct_pep",), "yes")
    assert_array_equal(sample.treated, expected["treat"])
    assert_array_equal(sample.outcome, expected["pancreatitis"])
    # The two releases differ in a few covariate values, so those are checked against another reader.
    other = pd.read_stata(Path(folder) / "indo_rct_pep.dta")
    assert_array_equal(sample.values["age"], other["age"])
    assert ipd.frame["gender"].tolist() == other["gender"].tolist()


def test_a_sas_catalogue_labels_columns_by_their_format(file, tmp_path, monkeypatch):
    # Only SAS can write a catalogue, so this stands in for what the library reads from one.
    catalog = SimpleNamespace(value_labels={"SEX.": {1.0: "f", 2.0: "m", "A": "refused"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (None, catalog))
    path = file("a.xpt", options={"variable_format": {"x": "SEX8."}}, x=[1.0, 2] * 3)
    assert covariate(path) == ("numeric", [1, 2] * 3)
    with pytest.raises(InputError, match="no catalogue"):
        covariate(path, catalog=tmp_path / "formats.sas7bcat")
    (tmp_path / "formats.sas7bcat").touch()
    assert covariate(path) == ("categorical", ["f", "m"] * 3)
