"""Every format gives what a clean CSV file gives, or an error that names the cause."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from saved_files import rows_of, save, save_workbook

from metamob_bayes.data import Coding, read_ipd, select
from metamob_bayes.errors import InputError

ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}
CLEAN = pd.DataFrame(
    {
        "trial": list("AAABBB"),
        "treat": [0, 1, 0, 1, 0, 1],
        "y": [1.5, -2.25, 0.125, 4, 3, 7],
        "age": [30, np.nan, 50, 60, 41.5, 38],
        "sex": ["f", "m", None, "f", "f", "m"],
    }
)
BINARY = [".xlsx", ".ods", ".sav", ".zsav", ".por", ".dta", ".xpt", ".parquet"]


@pytest.fixture
def clean(tmp_path):
    return read_ipd(save(CLEAN, tmp_path / "clean.csv"), **ROLES).frame


@pytest.mark.parametrize("suffix", BINARY)
def test_clean_and_untidy_files_read_alike(tmp_path, clean, suffix):
    untidy = CLEAN.assign(age=["30", "n/a", " 50", "60", "41,5", "38"], sex=["f ", " m", "NA", "f", "f", "m"])
    untidy = untidy.reindex([0, 1, 2, -1, 3, 4, 5]).rename(columns={"treat": "TREAT"})
    for frame in (CLEAN, untidy):
        ipd = read_ipd(save(frame, tmp_path / f"t{suffix}"), **ROLES, columns=["age", "sex"])
        assert_frame_equal(ipd.frame, clean)


@pytest.mark.parametrize("suffix", [".xlsx", ".ods"])
def test_what_surrounds_a_sheet_s_table_is_skipped(tmp_path, clean, suffix):
    header, *body = rows_of(CLEAN)
    body[0][3], body[1][3], body[4][3] = " 30", "#N/A", "41,5"
    table = [header, [], *body[:3], header, *body[3:]]
    rows = [["Pooled trials"], [], *([None, *row] for row in table), [], ["Source: the trial office"]]
    sheets = {"codebook": [[name, "a column"] for name in header], "data": rows, "unused": []}
    assert_frame_equal(read_ipd(save_workbook(sheets, tmp_path / f"t{suffix}"), **ROLES).frame, clean)


def test_merged_cells_hold_for_all_their_rows(tmp_path, clean):
    rows = rows_of(CLEAN.assign(trial=["A", None, None, "B", None, None]))
    path = save_workbook({"data": rows}, tmp_path / "t.xlsx", merged=["A2:A4", "A5:A7"])
    assert_frame_equal(read_ipd(path, **ROLES).frame, clean)


def test_notes_below_a_text_table_are_skipped_and_totals_refused(tmp_path, clean):
    path = tmp_path / "t.csv"
    path.write_text(CLEAN.to_csv(index=False) + "\nExported in May\nNote: final,,,,\n")
    assert_frame_equal(read_ipd(path, **ROLES).frame, clean)
    totals = pd.concat([CLEAN, pd.DataFrame({"trial": ["Total"], "y": [13.375]})])
    for name in ("t.csv", "t.xlsx"):
        with pytest.raises(InputError, match=r"'Total'.*summary"):
            read_ipd(save(totals, tmp_path / name), **ROLES)


def test_several_plausible_sheets_are_asked_about(tmp_path):
    sheets = {"first": rows_of(CLEAN[:3]), "second": rows_of(CLEAN[3:])}
    path = save_workbook(sheets, tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"'first', 'second'.*sheet="):
        read_ipd(path, **ROLES)
    with pytest.raises(InputError, match="no sheet 'third'"):
        read_ipd(path, **ROLES, sheet="third")
    assert read_ipd(path, **ROLES, sheet="Second").frame["y"].tolist() == [4, 3, 7]
    both = read_ipd(path, **ROLES | {"trial": "study"}, sheet=list(sheets))
    assert both.frame["study"].tolist() == ["first"] * 3 + ["second"] * 3


@pytest.mark.parametrize("stray", ["#DIV/0!", "<5", dt.date(2020, 5, 1)])
def test_a_stray_cell_in_a_sheet_is_reported(tmp_path, stray):
    ipd = read_ipd(save(CLEAN.assign(age=[30, 31, stray, 60, 41.5, 38]), tmp_path / "t.xlsx"), **ROLES)
    with pytest.raises(InputError, match=f"'age' has '{stray}' in row 3"):
        select(ipd, "age")


def test_a_stray_cell_is_not_an_arm(tmp_path):
    frame = pd.concat([CLEAN] * 3).assign(treat=[*[0, 1] * 8, 0, "o"])
    with pytest.raises(InputError, match="'treat' has 'o' in row 18"):
        read_ipd(save(frame, tmp_path / "t.csv"), **ROLES, control=0)


@pytest.mark.parametrize("suffix", [".xlsx", ".sav", ".dta", ".xpt", ".parquet"])
def test_dates_are_never_taken_for_numbers(tmp_path, suffix):
    frame = CLEAN.assign(seen=[dt.date(2020, 1, day) for day in range(1, 7)])
    ipd = read_ipd(save(frame, tmp_path / f"t{suffix}"), **ROLES)
    assert pd.to_datetime(ipd.frame["seen"]).dt.day.tolist() == [1, 2, 3, 4, 5, 6]
    with pytest.raises(InputError, match="dates"):
        select(ipd, "seen")


def test_parquet_keeps_its_kinds(tmp_path):
    frame = CLEAN.assign(
        stage=pd.Categorical(["low", "high"] * 3, ["low", "high"], ordered=True),
        region=pd.Categorical([1, 2, 3] * 2).rename_categories(str),
        smoker=pd.array([True, False, None] * 2),
        dose=np.float32([2.3, 0.1, 1e-3] * 2),
    )
    ipd = read_ipd(save(frame.set_index("trial"), tmp_path / "t.parquet"), **ROLES)
    codings = select(ipd, optional=["stage", "region", "smoker"]).codings
    assert codings["stage"] == Coding("stage", "ordered", ("low", "high"))
    assert codings["region"] == Coding("region", "categorical", ("1", "2", "3"))
    assert codings["smoker"].levels == ("False", "True")
    assert ipd.frame["dose"].tolist() == [2.3, 0.1, 1e-3] * 2


@pytest.mark.parametrize("suffix", [*BINARY, ".xls", ".sas7bdat"])
def test_damaged_empty_and_mislabelled_files(tmp_path, suffix):
    path = tmp_path / f"broken{suffix}"
    contents = [b"", CLEAN.to_csv().encode() * 20]
    if suffix in BINARY:
        whole = save(pd.concat([CLEAN] * 50), path).read_bytes()
        contents.append(whole[: len(whole) * 3 // 4 + 1])
    for content in contents:
        path.write_bytes(content)
        with pytest.raises(InputError, match=rf"broken\{suffix} (is empty|cannot be read as)"):
            read_ipd(path, **ROLES)
