"""What people put around a table in a text file or a spreadsheet: titles, notes and totals."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from metamob_bayes.errors import InputError

HEADER_WITHIN_ROWS = 100
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|sd)\s*:?", re.IGNORECASE)
_NOTE = re.compile(r"[#*].*|.*[^\W\d].*[ :].*")


def key_of(name: str) -> str:
    """Names and labels are the same whatever their case and padding."""
    return " ".join(name.split()).casefold()


def header_score(cells: Iterable[str], wanted: set[str]) -> tuple[int, int]:
    """The header is the first row with most of the wanted names; failing that, with most cells."""
    keys = [key_of(cell) for cell in cells]
    return len(wanted.intersection(keys)), sum(map(bool, keys))


def is_note(row: Sequence[object]) -> bool:
    """A phrase alone in its row."""
    filled = list(_filled(row))
    return len(filled) == 1 and isinstance(filled[0], str) and _NOTE.fullmatch(filled[0].strip()) is not None


def refuse_summary(last_rows: Sequence[Sequence[object]]) -> None:
    """A row of totals would pass for one more person. A label that several rows share is no such row."""
    first = [str(cell).strip() for row in last_rows for cell in itertools.islice(_filled(row), 1)]
    if first and _SUMMARY.fullmatch(first[-1]) and first.count(first[-1]) == 1:
        raise InputError(
            f"The last row starts with {first[-1]!r}, so it looks like a summary and not a participant. "
            "Remove the summary rows below the table."
        )


def no_rows() -> InputError:
    return InputError("The file is empty below its header. Give one row for each participant.")


def _filled(row: Sequence[object]) -> Iterator[object]:
    return (cell for cell in row if cell is not None and str(cell).strip())
