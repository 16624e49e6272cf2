"""A file's columns as they were stored: what the reader of every format hands over."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metamob_bayes.data.columns import Codes, Floats, shortened
from metamob_bayes.errors import InputError

Values = NDArray[Any]
_NUMBERS = {float, int, Decimal, np.float64, np.int64, type(None)}


class Text:
    """Each row's position among the texts, so that work in Python is per value and not per row."""

    def __init__(self, codes: Codes, texts: list[str]) -> None:
        self._coded = codes, texts

    @property
    def codes(self) -> Codes:
        return self._coded[0]

    @property
    def texts(self) -> list[str]:
        return self._coded[1]

    @classmethod
    def of(cls, cells: Sequence[str] | Values) -> Text:
        codes, texts = pd.factorize(np.asarray(cells, dtype=object))
        return cls(codes, [text.strip() for text in texts])

    @classmethod
    def with_blanks(cls, codes: Values, texts: list[str]) -> Text:
        """From pandas' codes, in which -1 is missing."""
        return cls(np.where(codes < 0, len(texts), codes), [*texts, ""])


@dataclass(frozen=True, eq=False)
class Stored:
    """One column. A spreadsheet's may have both numbers and text, each blank in the rows of the other."""

    numbers: Floats | None = None
    text: Text | None = None
    other: Values | None = None  # dates, times and containers, which pass through untouched
    labels: Mapping[float, str] = field(default_factory=dict)
    categorical: bool = False
    ordinal: bool = False
    order: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Table:
    """A file or a sheet. Columns are unpacked one at a time, and only if they are wanted."""

    source: str
    names: list[str]
    column: Callable[[str], Stored]
    delimiter: str = ","


def stored_cells(cells: Sequence[Any] | Values) -> Stored:
    """From Python objects, with None for an empty cell."""
    kinds = set(map(type, cells))
    if kinds <= _NUMBERS:
        return Stored(numbers=np.array(cells, dtype=np.float64))
    if kinds == {str}:
        return Stored(text=Text.of(cells))
    whole = (dt.date, dt.time, dt.timedelta, list, dict, np.ndarray, type(None))
    if all(issubclass(kind, whole) for kind in kinds):
        return Stored(other=np.fromiter(cells, dtype=object, count=len(cells)))
    text = Text.of(["" if type(cell) in _NUMBERS else str(cell) for cell in cells])
    if kinds & _NUMBERS <= {type(None)}:
        return Stored(text=text)
    return Stored(np.array([cell if type(cell) in _NUMBERS else None for cell in cells], np.float64), text)


def stored_series(column: pd.Series) -> Stored:
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels, ordered = [str(level).strip() for level in column.cat.categories], bool(column.cat.ordered)
        text = Text.with_blanks(column.cat.codes.to_numpy(np.intp), levels)
        return Stored(text=text, categorical=True, ordinal=ordered, order=tuple(levels) * ordered)
    if column.dtype == np.float32:
        return Stored(numbers=as_typed(column.to_numpy(np.float64)))
    if column.dtype.kind in "iuf":
        return Stored(numbers=column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype.kind in "mM":
        return Stored(other=column.to_numpy())
    if isinstance(column.dtype, pd.StringDtype):
        codes, texts = pd.factorize(column)
        return Stored(text=Text.with_blanks(codes, [*map(str.strip, texts.tolist())]))
    cells = column.to_numpy(dtype=object, copy=True)
    cells[column.isna().to_numpy()] = None
    return stored_cells(cells)


def as_typed(single: Floats) -> Floats:
    """Single precision holds 2.3 as 2.2999999523, which would differ from the 2.3 of another file."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(6 - np.floor(np.log10(np.abs(single))), 0, 22)
        short = np.round(single * scale) / scale
        return np.where(short.astype(np.float32) == single, short, single)


@contextmanager
def library_errors(path: Path, kind: str) -> Iterator[None]:
    """Parsers fail in many ways on a damaged file, and a panic in Rust is not even an Exception."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = shortened(" ".join(str(error).split()), 120)
        if isinstance(error, UnicodeError) or "encoding" in cause or "character set" in cause:
            raise InputError(
                f"{path.name} has text that cannot be decoded ({cause}). "
                "Pass the encoding that it was saved in, such as encoding='cp1252'."
            ) from error
        raise InputError(
            f"{path.name} cannot be read as {kind} ({cause}). It is damaged, protected by a password, or not "
            f"in the format that {path.suffix} stands for. Save it again from the program that made it."
        ) from error
