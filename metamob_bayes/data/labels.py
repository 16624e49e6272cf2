"""Canonical labels, so that a level means the same however it was typed or stored."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Codes, Floats, Mask, listing, refuse_cells
from metamob_bayes.errors import InputError

MISSING = -1
MAX_LEVELS = 100

_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_TRUTH = {"true": "True", "false": "False"}
_SAME_TRUTH = {"true": "1", "1": "true", "false": "0", "0": "false"}


class Cells(NamedTuple):
    """A column as its distinct values, so that work in Python is per value and not per row."""

    column: pd.Series
    codes: Codes
    values: list[object]

    def rows_where(self, marked: Sequence[bool] | Mask) -> Mask:
        rows: Mask = np.append(marked, False).astype(bool)[self.codes]
        return rows

    def counts(self) -> Codes:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]


class Labels(NamedTuple):
    """Each row's position in `levels`, or MISSING."""

    codes: Codes
    levels: tuple[str, ...]

    def spread(self, per_level: Sequence[float] | Floats) -> Floats:
        """Each row's number, given each level's; NaN where the label is missing."""
        numbers: Floats = np.array([*per_level, np.nan]).take(self.codes)
        return numbers

    def as_floats(self) -> Floats:
        return self.spread(range(len(self.levels)))


def label_of(value: object) -> str:
    """1, 1.0, "1.0" and " 1" all give "1", while "01" stays. A blank gives "", which means missing."""
    if type(value) is int:
        return str(value)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = unicodedata.normalize("NFC", str(value).strip())
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else _TRUTH.get(text.lower(), text)


def number_in(text: str) -> float | None:
    if "_" in text:  # float() would read "1_2" as 12
        return None
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def cells_of(column: pd.Series) -> Cells:
    """The distinct values: in their own order for an ordered categorical, else as they come."""
    try:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufO":
            codes, values = pd.factorize(column.to_numpy())
            return Cells(column, codes, values.tolist() if values.dtype.kind in "iu" else list(values))
        if isinstance(column.dtype, pd.StringDtype):  # without the Index that pd.factorize would build
            codes, texts = column.array.factorize()
            return Cells(column, codes, np.asarray(texts, object).tolist())
        codes, index = pd.factorize(column, sort=is_ordered(column))
    except TypeError as error:
        raise InputError(
            f"Column {column.name!r} holds lists or other containers. "
            "Give it one number or label in each cell."
        ) from error
    return Cells(column, codes, index.tolist())


def labels_of(cells: Cells, limit: int, advice: str, *, keep_order: bool = False) -> Labels:
    """Trim, merge spellings that differ only in case, and sort. Stops as soon as `limit` is passed."""
    spellings: dict[str, set[str]] = {}
    labels = []
    for value in cells.values:
        labels.append(label := label_of(value))
        if label:
            spellings.setdefault(label.casefold(), set()).add(label)
        if len(spellings) > limit:
            raise InputError(
                f"Column {cells.column.name!r} has more than {limit:,} different values "
                f"({listing([label_of(value) for value in cells.values[:3]])}, ...). {advice}"
            )
    order = list(spellings) if keep_order else _sorted(list(spellings))
    position = {key: code for code, key in enumerate(order)}
    recoded = np.array(
        [*(position.get(label.casefold(), MISSING) for label in labels), MISSING], dtype=np.intp
    )
    rows = dict.fromkeys(labels, 0)
    if any(len(variants) > 1 for variants in spellings.values()):
        for label, count in zip(labels, cells.counts().tolist(), strict=True):
            rows[label] += count
    # The most frequent spelling stands for all. Ties go by the alphabet, so that row order has no say.
    levels = tuple(max(sorted(spellings[key]), key=rows.__getitem__) for key in order)
    return Labels(recoded.take(cells.codes), levels)


def _sorted(keys: list[str]) -> list[str]:
    """Alphabetical, but by value when all are numbers, so that trial 2 comes before trial 10."""
    keys = sorted(keys)
    if all(key.removeprefix("-").replace(".", "", 1).isdecimal() for key in keys):
        keys.sort(key=float)
    return keys


def positions(values: Sequence[object], levels: Sequence[str]) -> list[int | None]:
    """Where each value stands in `levels`, whatever its case; True matches 1 and False 0."""
    position = {level.casefold(): code for code, level in enumerate(levels)}
    keys = (label_of(value).casefold() for value in values)
    return [position.get(key, position.get(_SAME_TRUTH.get(key, key))) for key in keys]


def match_labels(column: pd.Series, levels: tuple[str, ...]) -> Labels:
    """Code new data by known levels."""
    cells = cells_of(column)
    found = positions(cells.values, levels)
    unseen = [code is None and label_of(value) != "" for code, value in zip(found, cells.values, strict=True)]
    refuse_cells(
        column,
        cells.rows_where(unseen),
        f"That label is not among the known ones: {listing(levels, 12)}. Correct it, or leave the row out.",
    )
    recoded = np.array([*(MISSING if code is None else code for code in found), MISSING], dtype=np.intp)
    return Labels(recoded[cells.codes], levels)
