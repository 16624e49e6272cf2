"""Files as people save them."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from metamob_bayes.data import Coding, read_ipd, select
from metamob_bayes.errors import InputError

CLEAN = """trial,arm,y,age,drug
01,None,1.5,30,None
01,CBT,-2.25,,Müsli
1,None,0.125,50,
1,CBT,4,60,None
"""
ROLES = {"trial": "trial", "treatment": "arm", "outcome": "y", "control": "None"}


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, name="trials.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_ipd(tmp_path / name, **(ROLES | options))

    return write_and_read


def with_column(values, separator=","):
    lines = CLEAN.replace(",", separator).replace(".", "").splitlines()
    return "\n".join(f"{line}{separator}{value}" for line, value in zip(lines, ["x", *values], strict=True))


def test_control_arms_are_pooled_by_recoding_and_not_by_a_list(read):
    text = CLEAN.replace("\n1,None", "\n1,Waiting")
    with pytest.raises(InputError, match=r"one label, not a list.*recode="):
        read(text, control=["None", "Waiting"])
    assert read(text, recode={"arm": {"Waiting": "None"}}).arms.treated == "CBT"


def test_labels_are_kept_as_written(read):
    sample = select(read(CLEAN), optional=["age", "drug"])
    assert sample.trials.levels == ("01", "1")
    assert sample.codings["drug"].levels == ("Müsli", "None")
    assert_array_equal(sample.treated, [0, 1, 0, 1])
    assert_array_equal(sample.outcome, [1.5, -2.25, 0.125, 4])
    assert_array_equal(sample.values["age"], [30, np.nan, 50, 60])


FORMS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title rows": 'Pooled trials, "final\n\nExported by the trial office,,,,\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "padding": CLEAN.replace(",", " ,\u00a0"),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "separator at the end of each line": CLEAN.replace("\n", ",\n"),
    "separator at the end of data lines": CLEAN.replace("\n", ",\n").replace("drug,", "drug"),
    "repeated header": CLEAN.replace("1,None,0", "trial,arm,y,age,drug\n1,None,0"),
    **{
        f"missing as {mark}": CLEAN.replace(",,", f",{mark},").replace(",\n", f",{mark}\n")
        for mark in ["NA", "n/a", "NaN", "NULL", ".", "-", "#N/A"]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_read_as_the_clean_file(read, form):
    pd.testing.assert_frame_equal(read(FORMS[form]).frame, read(CLEAN).frame)


def test_encoding_is_given_not_guessed(read):
    with pytest.raises(InputError, match=r"UTF-8.*encoding="):
        read(CLEAN.encode("cp1252"))
    pd.testing.assert_frame_equal(read(CLEAN.encode("cp1252"), encoding="cp1252").frame, read(CLEAN).frame)


def test_declared_kinds_and_missing_codes(read):
    ipd = read(
        with_column(["low", "HIGH", "-99", "n/k"]).replace("50", "-99.0"),
        categorical="age",
        ordered={"x": ["low", "mid", "high"]},
        missing=["-99", "N/K"],
    )
    sample = select(ipd, optional=["age", "x"])
    assert sample.codings["age"] == Coding("age", "categorical", ("30", "60"))
    assert sample.codings["x"] == Coding("x", "ordered", ("low", "high"))
    assert_array_equal(sample.values["x"], [0, 1, np.nan, np.nan])


def test_a_missing_code_spares_the_trial_of_that_number(read):
    frame = read(with_column(["1.0", "2", "1", "3"]), missing=["1"]).frame
    assert frame["trial"].tolist() == ["01", "01", "1", "1"]
    assert_array_equal(frame["x"], [np.nan, 2, np.nan, 3])


def test_a_trial_called_na_is_not_lost(read):
    text = CLEAN.replace("01,", "NA,")
    with pytest.raises(InputError, match=r"missing=.*categorical="):
        read(text)
    assert select(read(text, categorical=["trial"])).trials.levels == ("1", "NA")
    assert select(read(text, missing=["NA"])).left_out.total == 2


def test_a_minus_beside_a_plus_is_a_label(read):
    assert select(read(with_column("+-+-")), "x").codings["x"].levels == ("+", "-")


@pytest.mark.parametrize("stray", ["<5", "None", "1_0"])
def test_stray_text_is_reported_when_the_column_is_used(read, stray):
    ipd = read(with_column(["1,5", "2,5", stray, "3"], ";"))
    with pytest.raises(InputError, match=f"'x' has '{stray}' in row 3"):
        select(ipd, "x")


def test_thousands_separators_are_never_guessed(read):
    text = with_column(["1.234", "2.500", "900", ""], ";")
    with pytest.raises(InputError, match=r"'1\.234'.*decimal="):
        read(text)
    assert read(text, decimal=".").frame["x"][0] == 1.234
    assert read(text, decimal=",").frame["x"][0] == 1234
    assert read(text.replace(";30;", ";30,5;")).frame["x"][0] == 1234
    with pytest.raises(InputError, match="decimal="):
        read(text.replace(";", ",").replace(",30,", ',"1,2",'))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("0.125", "0,125"), {}, "Line 4.*6 cells"),
        (CLEAN.replace("1.5", "1,5"), {}, "Line 2.*6 cells"),
        (CLEAN.replace(",50,", ","), {}, "Line 4.*4 cells"),
        (CLEAN.replace("Müsli", '"Müsli'), {}, "Line 3.*quotation"),
        (CLEAN.replace("drug", "age "), {}, "More than one column is named 'age'"),
        (CLEAN.replace(",", ";"), {"treatment": "arms"}, "Did you mean 'arm'"),
        (CLEAN, {"categorical": ["drugs"]}, "Did you mean 'drug'"),
        (CLEAN, {"ordered": {"drug": ["None"]}}, "'drug' has 'Müsli'"),
        (CLEAN, {"ordered": {"drug": ["None", "none"]}}, "each level once"),
        (CLEAN, {"name": "trials.rds"}, "Save it as CSV"),
        (CLEAN, {"encoding": "klingon"}, "not known"),
        (CLEAN.splitlines()[0], {}, "empty"),
        ("", {}, "empty"),
    ],
)
def test_refusals_name_the_cause(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_an_absent_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        read_ipd(tmp_path / "absent.csv", **ROLES)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(allow_infinity=False), min_size=4, max_size=4), st.sampled_from([",.", ";,"]))
def test_numbers_come_back_exactly(tmp_path_factory, numbers, marks):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    path.write_text(
        with_column([repr(number).replace(".", marks[1]) for number in numbers], marks[0]), "utf-8"
    )
    assert_array_equal(select(read_ipd(path, **ROLES), optional="x").values["x"], numbers)


@pytest.mark.parametrize(
    ("name", "trial", "outcome", "trials", "used"),
    [
        ("opt", "clinic", "pd_v5", 4, 659),
        ("indo_rct", "site", "pancreatitis", 4, 602),
        ("ist", "country", "dead_14d", 36, 19_435),
        ("star", "school", "math", 79, 5_871),
    ],
)
def test_real_trials(name, trial, outcome, trials, used):
    folder = os.environ.get("METAMOB_BAYES_TRIAL_DATA")
    if not folder:
        pytest.skip("METAMOB_BAYES_TRIAL_DATA is not set")
    path = Path(folder) / f"{name}.csv"
    ipd = read_ipd(path, trial=trial, treatment="treat", outcome=outcome)
    expected = pd.read_csv(path, dtype={trial: str, "treat": str})
    pd.testing.assert_frame_equal(ipd.frame.select_dtypes("number"), expected.select_dtypes("number"))
    sample = select(ipd, optional=expected.columns.drop([trial, "treat", outcome]))
    assert (len(sample.trials.levels), len(sample.outcome)) == (trials, used)
    assert not {flag.kind for flag in ipd.audit().flags} & {"unusable", "missing-code", "outcome-sd"}
