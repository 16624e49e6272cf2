"""How a covariate becomes numbers: learnt once from the data, then frozen for new people."""

from __future__ import annotations

import datetime as dt
import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, column_of, listing
from metamob_bayes.data.labels import (
    MAX_LEVELS,
    Cells,
    cells_of,
    is_ordered,
    label_of,
    labels_of,
    match_labels,
)
from metamob_bayes.data.numeric import (
    dates_error,
    is_mostly_numbers,
    numbers_in,
    numbers_of,
    refuse_dates,
    stray_text,
)
from metamob_bayes.errors import InputError

_DATE = re.compile(r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{2,4}([ T].*)?|\d{4}([-/.])\d{1,2}\4\d")
_ID_ADVICE = "If it is a participant id, leave it out; otherwise merge its labels into fewer groups."


@dataclass(frozen=True)
class Coding:
    """A column's kind and levels. It holds no participant rows."""

    name: str
    kind: Literal["numeric", "ordered", "categorical"]
    levels: tuple[str, ...] = ()

    def encode(self, frame: pd.DataFrame) -> Floats:
        """Each row's number, or its level's position in `levels`; NaN where missing."""
        return self.of(column_of(frame, self.name))

    def of(self, column: pd.Series) -> Floats:
        if self.kind == "numeric":
            return numbers_of(column)
        return match_labels(column, self.levels).as_floats()


def learn_coding(name: str, column: pd.Series) -> tuple[Coding, Floats]:
    """The coding that a whole column calls for, and its rows in that coding."""
    if column.dtype.kind in "iuf":
        return Coding(name, "numeric"), numbers_of(column)
    refuse_dates(column)
    cells = cells_of(column)
    if not isinstance(column.dtype, pd.CategoricalDtype) and not _is_boolean(cells):
        numbers = numbers_in(cells)
        if numbers is not None:
            return Coding(name, "numeric"), numbers
        _refuse_disguised_text(cells)
    ordered = is_ordered(column)
    labels = labels_of(cells, MAX_LEVELS, _ID_ADVICE, keep_order=ordered)
    if len(labels.levels) == 1 and len(spellings := sorted(set(map(label_of, cells.values)) - {""})) > 1:
        raise InputError(
            f"Column {name!r} has only {listing(spellings)}, which differ only in case and would count as one "
            "label. If they are different groups, as genotypes are, rename them. Otherwise leave the column out."
        )
    observed = np.count_nonzero(labels.codes >= 0)
    if not ordered and len(labels.levels) > max(10, 0.8 * observed):
        raise InputError(
            f"Column {name!r} has {len(labels.levels)} different labels in {observed} rows "
            f"({listing(labels.levels, 3)}). {_ID_ADVICE}"
        )
    return Coding(name, "ordered" if ordered else "categorical", labels.levels), labels.as_floats()


def without_unused_levels(coding: Coding, values: Floats) -> tuple[Coding, Floats]:
    # The first rows usually show every level.
    if coding.kind == "numeric" or set(values[:100].tolist()).issuperset(range(len(coding.levels))):
        return coding, values
    codes = np.where(np.isnan(values), len(coding.levels), values).astype(np.intp)
    used = np.bincount(codes, minlength=len(coding.levels) + 1)[:-1] > 0
    if used.all():
        return coding, values
    levels = tuple(level for level, is_used in zip(coding.levels, used, strict=True) if is_used)
    return replace(coding, levels=levels), np.append(np.cumsum(used) - 1.0, np.nan)[codes]


def _is_boolean(cells: Cells) -> bool:
    return bool(cells.values) and all(isinstance(value, bool | np.bool_) for value in cells.values)


def _refuse_disguised_text(cells: Cells) -> None:
    """Dates and damaged numbers would otherwise pass as labels."""
    first = cells.values[:20]
    if 2 * sum(_is_date(value) for value in first) > len(first):
        raise dates_error(cells.column)
    if is_mostly_numbers(cells):
        raise stray_text(
            cells,
            "If the values are labels, make the column a pandas categorical (categorical= of read_ipd).",
        )


def _is_date(value: object) -> bool:
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return True
    return _DATE.fullmatch(str(value).strip()) is not None
