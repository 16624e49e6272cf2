"""CSV in which no text can become a formula in a spreadsheet."""

import csv
import io
import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def as_text(value: object) -> object:
    """An apostrophe goes before text that a spreadsheet would evaluate. Negative numbers stay as they are."""
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def csv_text(table: pd.DataFrame) -> str:
    """Without the index."""
    lines = io.StringIO()
    columns = [_cells(column) for _, column in table.items()]
    csv.writer(lines, lineterminator="\n").writerows(
        [map(as_text, table.columns), *zip(*columns, strict=True)]
    )
    return lines.getvalue()


def _cells(column: "pd.Series[Any]") -> list[Any]:
    values = column.astype(object).where(column.notna(), None).tolist()
    return values if column.dtype.kind in "biuf" else list(map(as_text, values))
