"""Splitting a CSV or TSV file into named columns of text."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from metamob_bayes.data.columns import refuse_duplicates, shortened
from metamob_bayes.data.files.layout import (
    HEADER_WITHIN_ROWS,
    header_score,
    is_note,
    key_of,
    no_rows,
    refuse_summary,
)
from metamob_bayes.data.files.regular import split_if_regular
from metamob_bayes.data.files.stored import Stored, Table
from metamob_bayes.data.files.text_cells import TextCells, last_rows, packed
from metamob_bayes.data.ipd import MAX_ROWS, too_many_rows
from metamob_bayes.errors import InputError

_DELIMITERS = ",;\t|"
_ROWS_PER_CHUNK = 2_000


def read_text_table(path: Path, encoding: str, expected: Sequence[str]) -> Table:
    """Read the table whose header holds the `expected` column names."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            return _split(path, encoding, _text_lines(file), expected)
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8 (in Excel, 'CSV UTF-8'), "
            "or pass its encoding, such as encoding='cp1252' or encoding='utf-16'. "
            "If it is not a text file, give it the extension of its format."
        ) from error
    except LookupError as error:
        raise InputError(f"encoding={encoding!r} is not known. Try 'utf-8', 'cp1252' or 'utf-16'.") from error


def _text_lines(file: Iterable[str]) -> Iterator[str]:
    for line in file:
        if "\0" in line:
            raise UnicodeError("a NUL character is a sign of binary data, or of UTF-16")
        yield line


def _split(path: Path, encoding: str, lines: Iterator[str], expected: Sequence[str]) -> Table:
    top = list(itertools.islice(lines, HEADER_WITHIN_ROWS))
    start, delimiter = _find_header(top, expected)
    rows = _rows(itertools.chain(top[start:], lines), delimiter, start)
    _, header = next(rows)
    names = [cell.strip() for cell in header]
    refuse_duplicates([name for name in names if name])

    columns = split_if_regular(path, encoding, "".join(top[:start]), names, delimiter)
    columns = columns or _by_column(_body(_without_notes(rows, header), header), len(names))
    if len(columns[0].cells) > MAX_ROWS:
        raise too_many_rows()
    refuse_summary(last_rows(columns, HEADER_WITHIN_ROWS))
    kept = {
        name or f"Unnamed: {position}": column
        for position, (name, column) in enumerate(zip(names, columns, strict=False))
        if name or any(column.texts)
    }
    return Table(path.name, list(kept), lambda name: Stored(text=kept[name]), delimiter)


def _by_column(body: Iterator[list[str]], width: int) -> list[TextCells]:
    """Row by row is slow, but it can skip what is no data, and name the line of a fault."""
    chunks = []
    while chunk := list(itertools.islice(body, _ROWS_PER_CHUNK)):
        # Lengths differ only by empty cells at the end of the header or of every row.
        chunks.append([packed(cells) for cells in zip(*chunk, strict=True)][:width])
    if not chunks:
        raise no_rows()
    return [TextCells.joined(parts) for parts in zip(*chunks, strict=True)]


def _find_header(lines: list[str], expected: Sequence[str]) -> tuple[int, str]:
    """The first line, and the delimiter, that give most of the expected names; failing that, most cells."""
    wanted = {key_of(name) for name in expected}
    best, best_score = (0, ","), (0, 0)
    for position, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            score = header_score((cell.strip().strip('"') for cell in line.split(delimiter)), wanted)
            if score > best_score:
                best, best_score = (position, delimiter), score
        if best_score[0] == len(wanted):
            break
    if best_score == (0, 0):
        raise InputError("The file is empty. It needs a header, then one row for each participant.")
    return best


def _rows(lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} of the file cannot be read ({error}). "
            "Look there for a stray or unclosed quotation mark."
        ) from error


def _without_notes(
    rows: Iterable[tuple[int, list[str]]], header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Leaves out blank rows, repeats of the header, and notes that no data follow."""
    notes = []
    for numbered in rows:
        row = numbered[1]
        if row == header or not any(map(str.strip, row)):
            continue
        if (len(row) < 2 or not (row[0] and row[1])) and len(header) > 2 and is_note(row):
            notes.append(numbered)
            continue
        if notes:
            yield from notes
            notes.clear()
        yield numbered


def _body(rows: Iterable[tuple[int, list[str]]], header: list[str]) -> Iterator[list[str]]:
    """The data rows. All must be equally long, since a cell too many or too few shifts values unseen."""
    named = max(position for position, name in enumerate(header) if name.strip()) + 1
    width = 0
    for count, (line, row) in enumerate(rows, 1):
        if not width:
            width = max(len(row), named)
        overflows = len(row) > len(header) and any(map(str.strip, row[len(header) :]))
        if len(row) != width or overflows:
            others = f"the header has {named}" if len(row) != named else f"the rows above have {width}"
            raise InputError(
                f"Line {line} of the file, which starts {shortened(row[0])!r}, has {len(row)} cells, "
                f"but {others}. "
                "Give every row one cell for each column, put quotation marks around cells that contain the "
                "separator, and remove notes below the table."
            )
        if count > MAX_ROWS:
            raise too_many_rows()
        yield row
