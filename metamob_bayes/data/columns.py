"""Finding a column by name, and pointing at its cells in messages."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamob_bayes.errors import InputError

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]


def as_names(names: Iterable[str] | None) -> list[str]:
    """Each name once, in order; a bare string is one name."""
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    return list(dict.fromkeys(map(str, names)))


def listing(items: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(repr(shortened(item)) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def shortened(text: str, width: int = 60) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def with_text_names(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.columns.inferred_type == "string" and not frame.columns.hasnans:
        return frame
    return frame.set_axis([str(name) for name in frame.columns], axis="columns")


def refuse_duplicates(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"More than one column is named {listing(repeated)}. Rename or drop the duplicates.")


def unknown_column(name: str, names: Sequence[str]) -> InputError:
    by_key = {known.strip().casefold(): known for known in names}
    near = difflib.get_close_matches(name.strip().casefold(), by_key, n=1)
    hint = f"Did you mean {by_key[near[0]]!r}? " if near else ""
    if "," in name and all(part.strip() in names for part in name.split(",")):
        hint = f"Give several as a list: {[part.strip() for part in name.split(',')]}. "
    return InputError(f"There is no column {name!r}. {hint}The columns are: {listing(names, 30) or 'none'}.")


def column_of(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame.columns:
        raise unknown_column(name, [str(known) for known in frame.columns])
    column = frame[name]
    if column.ndim > 1:
        refuse_duplicates([name, name])
    return column


def first_cell(column: pd.Series, where: Mask) -> str:
    """The start of a message about the first marked cell. Rows count from 1, as in a spreadsheet."""
    row = int(np.argmax(where))
    value = column.iloc[row]
    shown = repr(shortened(str(value))) if isinstance(value, str) else shortened(str(value))
    return f"Column {column.name!r} has {shown} in row {row + 1} of the data (index {column.index[row]})"


def refuse_cells(column: pd.Series, where: Mask, advice: str) -> None:
    if np.count_nonzero(where):
        raise InputError(f"{first_cell(column, where)}. {advice}")
