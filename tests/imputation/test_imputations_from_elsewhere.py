"""Completed tables go in, and the same tables come out."""

import numpy as np
import pandas as pd
import pytest
from trials import four_trials

import metamob_bayes as mb
from metamob_bayes.data import select

ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}
HOLES = 30


def completed_tables(count=3):
    frame = four_trials(size=50, trials=2).set_axis(np.arange(100)[::-1] * 2)
    frame["grade"] = pd.Categorical(frame["group"], list("dbca"), ordered=True)
    frame = frame.assign(visits=np.arange(100) % 7, smoker=frame["z"] > 0, note=frame["group"].astype(object))
    tables = [frame.copy() for _ in range(count)]
    for shift, table in enumerate(tables):
        for name in ["y", "x", "group", "grade", "visits", "smoker", "note"]:
            values = table[name].array.copy()
            values[:HOLES] = frame[name].array[HOLES + shift : 2 * HOLES + shift]
            table[name] = pd.Series(values, index=frame.index, dtype=frame[name].dtype)
    return tables


def test_tables_come_back_with_their_types_and_coded_outcome():
    tables = completed_tables()
    imputed = mb.Imputations.from_frames(tables, **ROLES)
    assert len(imputed) == 3
    for ipd, table in zip(imputed, tables, strict=True):
        pd.testing.assert_frame_equal(ipd.frame, table)
        np.testing.assert_array_equal(select(ipd).outcome, table["y"])
    assert imputed.incomplete.frame[["y", "x", "z"]].isna().sum().tolist() == [HOLES, HOLES, 0]
    assert select(imputed.incomplete).left_out.total == HOLES
    assert imputed.columns == ("x", "z", "group", "grade", "visits", "smoker", "note")
    with pytest.raises(IndexError):
        imputed[3]


@pytest.mark.parametrize("include", [True, False])
def test_long_format_goes_both_ways_in_any_row_order(include):
    imputed = mb.Imputations.from_frames(completed_tables(), **ROLES)
    long = imputed.to_long(include_incomplete=include)
    assert sorted(set(long[".imp"])) == [0, 1, 2, 3][not include :]
    again = mb.Imputations.from_long(long.sample(frac=1, random_state=0), **ROLES)
    for first, second in zip([imputed.incomplete, *imputed], [again.incomplete, *again], strict=True):
        found = second.frame.sort_index().set_axis(first.frame.index)
        pd.testing.assert_frame_equal(found, first.frame, check_dtype=False)


def test_the_incomplete_table_marks_holes_that_got_one_value():
    table = completed_tables()[0]
    holed = table.assign(x=table["x"].mask(table["z"] > 1))
    imputed = mb.Imputations.from_frames([table, table], incomplete=holed, **ROLES)
    pd.testing.assert_frame_equal(imputed.incomplete.frame, holed)


def test_survival_times_and_events_are_coded_as_in_a_fresh_ipd():
    tables = [t.assign(y=t["y"].abs(), died=t["smoker"]) for t in completed_tables()]
    roles = ROLES | {"event": "died", "periods": [0.5, 1, 2]}
    for ipd, table in zip(mb.Imputations.from_frames(tables, **roles), tables, strict=True):
        found, expected = select(ipd), select(mb.IPD(table, **roles))
        for name in ("outcome", "event", "last_share"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.iloc[1:], "Imputation 3 has 99 rows"),
        (lambda t: t.drop(columns="z"), "do not both have 'z'"),
        (lambda t: t.assign(treat=1 - t["treat"]), "'treat'.*imputation 3"),
        (lambda t: t.assign(trial=t["trial"].to_numpy()[::-1]), "'trial'.*imputation 3"),
        (lambda t: t.assign(x=t["x"].mask(t["z"] > 1)), "'x'.*some imputations have none"),
        (lambda t: t.assign(group=t["group"].mask(t["z"] > 1, "e")), "'e' in only some"),
    ],
)
def test_tables_that_disagree_are_refused(spoil, message):
    *tables, last = completed_tables()
    with pytest.raises(mb.InputError, match=message):
        mb.Imputations.from_frames([*tables, spoil(last)], **ROLES)


def test_a_person_absent_from_one_imputation_is_named():
    long = mb.Imputations.from_frames(completed_tables(), **ROLES).to_long()
    with pytest.raises(mb.InputError, match=r"Imputation 3 .* \.id = 100"):
        mb.Imputations.from_long(long.iloc[:-1], **ROLES)


def test_the_summary_says_where_they_came_from_and_passes_over_dates():
    tables = [t.assign(day=pd.to_datetime(t["visits"], unit="D")) for t in completed_tables()]
    imputed = mb.Imputations.from_frames(tables, **ROLES)
    assert "3 imputations (made elsewhere)" in repr(imputed)
    assert imputed.missing_information.loc["y", "mean"] == pytest.approx(np.mean([t["y"] for t in tables]))
    with pytest.raises(mb.InputError, match="made elsewhere"):
        imputed.plot("traces")
