"""Reading a column as numbers, and saying which cell stands in the way."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, first_cell, refuse_cells
from metamob_bayes.data.labels import Cells, cells_of, number_in
from metamob_bayes.errors import InputError

_ENOUGH_TO_TELL = 2000  # distinct values
# Also what was meant as a number but cannot be read as one: "1,5", "1 200", "12%", "$5", "(3.5)".
_NUMBER_LIKE = re.compile(r"\(?[-+\u2212]?[$€£]?\s?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[%$€£]?\)?")


def numbers_of(column: pd.Series) -> Floats:
    """A new array of the column's numbers, NaN where missing. Text and infinite values are errors."""
    if column.dtype.kind not in "biuf":
        refuse_dates(column)
        cells = cells_of(column)
        numbers = numbers_in(cells)
        if numbers is None:
            raise stray_text(cells, "")
        return numbers
    if isinstance(column.dtype, np.dtype):
        return _finite(column, column.to_numpy().astype(np.float64))
    return _finite(column, column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True))


def numbers_in(cells: Cells) -> Floats | None:
    """The numbers in a column of text or objects, or None at the first value that is not one."""
    numbers = []
    for value in cells.values:
        number = _number(value)
        if number is None:
            return None
        numbers.append(number)
    return _finite(cells.column, np.array([*numbers, np.nan])[cells.codes])


def is_mostly_numbers(cells: Cells) -> bool:
    """By rows or by distinct values."""
    texts = [str(value).strip() for value in cells.values[:_ENOUGH_TO_TELL]]
    matches = [_NUMBER_LIKE.fullmatch(text) is not None for text in texts]
    if not any(matches):
        return False
    filled, numeric = np.array([text != "" for text in texts]), np.array(matches)
    counts = cells.counts()[:_ENOUGH_TO_TELL]
    return bool(2 * numeric.sum() > filled.sum() or 2 * counts[numeric].sum() > counts[filled].sum())


def stray_text(cells: Cells, further_advice: str) -> InputError:
    unread = [_number(value) is None for value in cells.values]
    words = [
        bad and not _NUMBER_LIKE.fullmatch(str(value).strip())
        for bad, value in zip(unread, cells.values, strict=True)
    ]
    advice = (
        "Correct it, or mark it as missing (missing= of read_ipd)."
        if any(words)
        else "Write numbers with a decimal point, and without units or thousands separators."
    )
    cell = first_cell(cells.column, cells.rows_where(words if any(words) else unread))
    return InputError(f"{cell}, which is not a number. {advice} {further_advice}".rstrip())


def refuse_dates(column: pd.Series) -> None:
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        raise dates_error(column)


def dates_error(column: pd.Series) -> InputError:
    return InputError(
        f"Column {column.name!r} holds dates or times. "
        "Turn them into numbers first, such as the days since the trial began, or the year."
    )


def _number(value: object) -> float | None:
    if isinstance(value, bool | np.bool_):
        return float(value)
    text = str(value).strip()
    return number_in(text) if text else np.nan


def _finite(column: pd.Series, numbers: Floats) -> Floats:
    refuse_cells(
        column, np.isinf(numbers), "Infinite values cannot be used: correct it, or mark it as missing."
    )
    return numbers
