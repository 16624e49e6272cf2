"""Splitting a text file in one pass of Arrow's reader, if every line below its header is a plain row."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metamob_bayes.data.files.layout import is_note
from metamob_bayes.data.files.text_cells import TextCells, last_rows, packed

_MAX_BYTES = 2**31
"""A larger file is read by rows, which stops at the limit on them."""


def split_if_regular(
    path: Path, encoding: str, titles: str, names: Sequence[str], delimiter: str
) -> list[TextCells] | None:
    """The columns, or None if some row may have to be skipped or refused."""
    import pyarrow as pa
    from pyarrow import csv

    if path.stat().st_size > _MAX_BYTES:
        return None
    content = path.read_bytes()
    if encoding != "utf-8-sig":
        content = content.decode(encoding).encode()
    start = len(titles.encode())
    if encoding == "utf-8-sig" and content.startswith(codecs.BOM_UTF8):
        start += len(codecs.BOM_UTF8)
    quoted = content.find(b'"', start) >= 0
    if b"\0" in content or (quoted and not _quotes_enclose_cells(content, start, delimiter)):
        return None
    labels = [str(position) for position in range(len(names))]
    try:
        table = csv.read_csv(
            pa.py_buffer(content)[start:],
            csv.ReadOptions(column_names=labels, skip_rows_after_names=1),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=quoted),
            csv.ConvertOptions(
                column_types=dict.fromkeys(labels, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [TextCells(column) for column in table.columns]
    if not len(table) or is_note(last_rows(columns, 1)[0]) or _has_idle_rows(table, names):
        return None
    return columns


def _quotes_enclose_cells(content: bytes, start: int, delimiter: str) -> bool:
    """Arrow would read past a stray quotation mark without a word."""
    characters = np.frombuffer(content, np.uint8, offset=start)
    quotes = np.flatnonzero(characters == ord('"'))
    # At either end of the file, a quotation mark stands in for its own neighbour.
    outside = characters.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'{delimiter}"\r\n'.encode())).all())


def _has_idle_rows(table: Any, names: Sequence[str]) -> bool:
    """Whether any row holds only blanks and its columns' names."""
    from pyarrow import compute

    for position, name in enumerate(names):
        cells = compute.utf8_trim_whitespace(table.column(position))
        idle = compute.or_(compute.is_in(cells, packed(["", name])), cells.is_null())
        if not compute.any(idle).as_py():
            return False
        table = table.filter(idle)
    return True
