"""A text file's column in Arrow's memory, where its cells need no Python object each."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from metamob_bayes.data.columns import Codes, Floats
from metamob_bayes.data.files.decimals import Readings, readings_of
from metamob_bayes.data.files.stored import Text

_FIRST_CELLS = 20


class TextCells(Text):
    """Its distinct texts are found only when asked for, since most columns are numbers."""

    def __init__(self, cells: Any) -> None:
        self.cells = cells  # a chunked array of strings, in which an empty cell may be null

    @classmethod
    def joined(cls, chunks: Sequence[Any]) -> TextCells:
        import pyarrow as pa

        return cls(pa.chunked_array(chunks))

    @functools.cached_property
    def _coded(self) -> tuple[Codes, list[str]]:  # type: ignore[override]
        chunks = self.cells.dictionary_encode("encode").chunks
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks], dtype=np.intp)
        return codes, [(text or "").strip() for text in chunks[-1].dictionary.to_pylist()]

    def plain_readings(self, marks: str, missing: frozenset[str]) -> Readings | None:
        """The numbers, if the first cells show the decimal mark and the others need no closer look."""
        first = [(cell or "").strip() for cell in self.cells.slice(0, _FIRST_CELLS).to_pylist()]
        found = readings_of(["" if cell.casefold() in missing else cell for cell in first], marks)
        if found is None or len(found.by_mark) > 1:
            return None
        (mark,), cells = found.by_mark, self.cells
        if not found.marked_cell and (self._holds(".") or self._holds(",")):
            return None
        if mark == ",":
            if self._holds("."):
                return None
            cells = _with_points(_without(cells, missing))
        numbers = None if any(cell.casefold() in missing for cell in first) else _floats(cells)
        if numbers is None:
            numbers = _floats(_without(cells, missing))
        return None if numbers is None else Readings({mark: numbers}, found.marked_cell)

    def _holds(self, character: str) -> bool:
        return any(character.encode() in bytes(chunk.buffers()[2] or b"") for chunk in self.cells.chunks)


def packed(cells: Sequence[str]) -> Any:
    import pyarrow as pa

    return pa.array(cells, pa.string())


def last_rows(columns: Sequence[TextCells], count: int) -> list[tuple[str | None, ...]]:
    return list(zip(*(column.cells[-count:].to_pylist() for column in columns), strict=True))


def _with_points(cells: Any) -> Any:
    from pyarrow import compute

    return compute.replace_substring(cells, ",", ".")


def _without(cells: Any, missing: frozenset[str]) -> Any:
    from pyarrow import compute

    cells = compute.ascii_trim_whitespace(cells)
    is_missing = compute.is_in(compute.ascii_lower(cells), packed(["", *missing]))
    return compute.if_else(is_missing, None, cells)


def _floats(cells: Any) -> Floats | None:
    """Arrow rounds correctly, as Python does. It also takes "nan(1)" for a number, hence the count."""
    import pyarrow as pa

    try:
        numbers: Floats = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return numbers if np.count_nonzero(np.isnan(numbers)) == cells.null_count else None
