"""CSV in which no text can become a formula in a spreadsheet."""

import csv
import io
import re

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
    rows = [list(table.columns), *table.astype(object).where(table.notna(), None).to_numpy().tolist()]
    csv.writer(lines, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    return lines.getvalue()
