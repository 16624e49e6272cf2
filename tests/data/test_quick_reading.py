"""Arrow's quick pass over a text file gives what the pass by rows and cells gives, errors included."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from metamob_bayes.data import read_ipd
from metamob_bayes.data.files import delimited
from metamob_bayes.data.files.text_cells import TextCells
from metamob_bayes.errors import InputError

ROLES = {"trial": "trial", "treatment": "arm", "outcome": "y"}
ODD_CELLS = [
    *(
        "",
        " ",
        "NA",
        "n/a",
        "-",
        "+",
        ".",
        "nan(1)",
        "inf",
        "0x10",
        "1_0",
        "1e3",
        "+5",
        " 7 ",
        "\u22121",
        "-99",
    ),
    *("1.234", '"1,234"', '"1,5"', "9,9", "1.234,5", "1 200", "\u00a02", "<5", "true", "2024-01-02", "\0"),
    *('"a""b"', '"a\nb"', '"a"b', 'a"b', '"open', ' "a,b"', '""', "x"),
]
ODD_LINES = ["", " ", "{0}{0}{0}", "trial{0}arm{0}y{0}x", "A note{0}{0}{0}", "A note", "Total{0}1{0}2{0}3"]


def outcome_of(path, options):
    try:
        return read_ipd(path, **ROLES, **options).frame
    except InputError as error:
        return str(error)


@settings(max_examples=200, database=None)
@given(
    marks=st.sampled_from([",.", ";,", ";.", "\t."]),
    name=st.sampled_from(["x", '"x\n(cm)"', ""]),
    usual=st.sampled_from(["12", "1.5", "1.250", "label"]),
    cells=st.dictionaries(st.sampled_from([0, 25, 29]), st.sampled_from(ODD_CELLS), max_size=2),
    lines=st.dictionaries(st.sampled_from([5, 40]), st.sampled_from(ODD_LINES), max_size=1),
    top=st.sampled_from(["", "\ufeff", '\ufeffM\u00fcsli, "final\n\n']),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    options=st.sampled_from([{}, {"missing": ["-99", "9,9"]}, {"decimal": ","}]),
)
def test_both_passes_agree(tmp_path_factory, marks, name, usual, cells, lines, top, ending, options):
    separator, usual = marks[0], usual.replace(".", marks[1])
    rows = [["trial", "arm", "y", name]]
    rows += [[f"0{row % 3}", str(row % 2), str(row), cells.get(row, usual)] for row in range(30)]
    text = [separator.join(row) for row in rows]
    for place, line in lines.items():
        text.insert(place, line.format(separator))
    path = tmp_path_factory.getbasetemp() / "both_passes.csv"
    path.write_bytes((top + ending.join(text)).encode())
    quick = outcome_of(path, options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "split_if_regular", lambda *_: None)
        patch.setattr(TextCells, "plain_readings", lambda *_: None)
        careful = outcome_of(path, options)
    if isinstance(careful, str):
        assert quick == careful
    else:
        pd.testing.assert_frame_equal(quick, careful, check_exact=True)


def test_a_file_of_several_blocks_is_read_exactly_and_not_by_rows(tmp_path, monkeypatch):
    random, rows = np.random.default_rng(0), 60_000
    frame = pd.DataFrame(
        {
            "trial": np.repeat(["01", "1", 'a, "b"\nc'], rows // 3),
            "arm": np.arange(rows) % 2,
            "y": random.normal(size=rows),
            "x": np.where(np.arange(rows) % 999 == 998, np.nan, random.lognormal(0, 20, rows)),
        }
    )
    frame.to_csv(tmp_path / "large.csv", index=False, na_rep="NA")
    monkeypatch.delattr(delimited, "_by_column")
    found = read_ipd(tmp_path / "large.csv", **ROLES).frame
    for name in ("trial", "y", "x"):
        assert_array_equal(found[name], frame[name])
