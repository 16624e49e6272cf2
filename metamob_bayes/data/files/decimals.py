"""Numbers in a text file, written with decimal points or decimal commas."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.errors import InputError

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\u2019\u00a0\u202f"
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+([{mark}]\d*)?")
    for mark, other in _OTHER_MARK.items()
}


@dataclass(frozen=True, eq=False)
class Readings:
    """A column's numbers under each decimal mark that can read it: "1,234" has two readings, "1,5" one."""

    by_mark: dict[str, Floats]
    marked_cell: str  # the first cell with a point or a comma, if any


def readings_of(cells: list[str], marks: str) -> Readings | None:
    """None if the column is not wholly numbers."""
    marked = next((cell for cell in cells if "." in cell or "," in cell), "")
    by_mark = {}
    for mark in marks if marked else marks[0]:
        try:
            by_mark[mark] = _numbers(cells, mark)
        except ValueError:
            continue
    return Readings(by_mark, marked) if by_mark else None


def settle(columns: dict[str, Readings], delimiter: str) -> dict[str, Floats]:
    """Choose each column's reading. One that has two follows the columns that leave no doubt.

    The mark that is usual with the file's separator is never taken for a thousands separator unasked.
    """
    shown = {
        mark
        for column in columns.values()
        if column.marked_cell and len(column.by_mark) == 1
        for mark in column.by_mark
    }
    usual = "," if delimiter == ";" else "."
    numbers = {}
    for name, column in columns.items():
        if len(column.by_mark) == 1:
            (mark,) = column.by_mark
        elif usual in column.marked_cell and (usual in shown or not shown):
            mark = usual
        elif usual not in column.marked_cell and len(shown) == 1:
            (mark,) = shown
        else:
            raise InputError(
                f"Column {name!r} has {column.marked_cell!r}, which could hold a decimal mark or a thousands "
                "separator. Say which is the file's decimal mark: decimal='.' or decimal=','."
            )
        numbers[name] = column.by_mark[mark]
    return numbers


def _numbers(cells: list[str], mark: str) -> Floats:
    # float() rounds correctly, so a number that was written in full comes back exactly.
    if mark == "." and "_" not in "".join(cells):
        try:
            return np.array([float(cell) if cell else np.nan for cell in cells])
        except ValueError:
            pass
    return np.array([_number(cell, mark) if cell else np.nan for cell in cells])


def _number(cell: str, mark: str) -> float:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if _GROUPED[mark].fullmatch(cell):
        cell = "".join(char for char in cell if char not in _OTHER_MARK[mark] + _SPACERS)
    if "_" in cell or _OTHER_MARK[mark] in cell:
        raise ValueError(cell)
    return float(cell.replace(",", "."))
