"""Excel and OpenDocument workbooks."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metamob_bayes.data.columns import listing, refuse_duplicates
from metamob_bayes.data.files.layout import (
    HEADER_WITHIN_ROWS,
    header_score,
    is_note,
    key_of,
    no_rows,
    refuse_summary,
)
from metamob_bayes.data.files.stored import Stored, Table, library_errors, stored_cells
from metamob_bayes.data.labels import label_of
from metamob_bayes.errors import InputError

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

Row = list[Any]


def read_workbook(path: Path, sheets: Sequence[str], expected: Sequence[str]) -> list[Table]:
    """The named sheets, or else the only one whose header has the `expected` names."""
    import python_calamine as calamine

    wanted = {key_of(name) for name in expected}
    with library_errors(path, "a workbook"):
        try:
            book = calamine.CalamineWorkbook.from_path(path)
        except calamine.PasswordError as error:
            raise InputError(f"{path.name} is protected by a password. Save a copy without one.") from error
        with book:
            names = [
                meta.name for meta in book.sheets_metadata if meta.typ == calamine.SheetTypeEnum.WorkSheet
            ]
            names = [_named(sheet, names) for sheet in sheets] or names
            merges = path.suffix.lower() != ".ods"
            chosen = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in names]
            if not sheets:
                chosen = [_only_plausible(chosen, wanted)]
            grids = {sheet.name: _rows(sheet, merges=merges) for sheet in chosen}
    return [_table(name if len(grids) > 1 else path.name, rows, wanted) for name, rows in grids.items()]


def _named(sheet: str, names: list[str]) -> str:
    for name in names:
        if key_of(name) == key_of(sheet):
            return name
    raise InputError(f"There is no sheet {sheet!r}. The sheets are: {listing(names, 30)}.")


def _only_plausible(sheets: list[CalamineSheet], wanted: set[str]) -> CalamineSheet:
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise InputError("The workbook is empty. It needs a header, then one row for each participant.")
    found = [_find_header(sheet.to_python(nrows=HEADER_WITHIN_ROWS), wanted)[1] for sheet in filled]
    # A sheet with one name spelled otherwise still counts. One name alone may be a line of a codebook.
    enough = min(2, max(found))
    plausible = [sheet for sheet, count in zip(filled, found, strict=True) if count >= enough]
    if len(plausible) > 1:
        names = [sheet.name for sheet in plausible]
        raise InputError(
            f"The data could be in any of the sheets {listing(names, 30)}. Name one, as in "
            f"sheet={names[0]!r}, or name several to read each as a trial."
        )
    return plausible[0]


def _find_header(rows: list[Row], wanted: set[str]) -> tuple[int, int]:
    """Its position, and how many of the wanted names it has."""
    scores = [header_score(map(_name, row), wanted) for row in rows[:HEADER_WITHIN_ROWS]]
    best = max(range(len(scores)), key=scores.__getitem__)
    return best, scores[best][0]


def _name(cell: object) -> str:
    return "" if cell is None else cell.strip() if isinstance(cell, str) else label_of(cell)


def _rows(sheet: CalamineSheet, *, merges: bool) -> list[Row]:
    rows: list[Row] = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    # A cell merged down a column, such as a trial's name, is stored in its first row only.
    if merges:
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            if left == right and rows and left < len(rows[0]):
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
    return rows


def _is_blank(row: Sequence[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in row)


def _table(source: str, rows: list[Row], wanted: set[str]) -> Table:
    rows = [row for row in rows if type(row[0]) is float or not _is_blank(row)]
    if not rows:
        raise no_rows()
    start, _ = _find_header(rows, wanted)
    header = rows[start]
    body = [row for row in rows[start + 1 :] if row != header]
    while len(header) > 2 and body and is_note(body[-1]):
        body.pop()
    if not body:
        raise no_rows()
    refuse_summary(body[-HEADER_WITHIN_ROWS:])
    names = [_name(cell) for cell in header]
    refuse_duplicates([name for name in names if name])
    positions = {
        name or f"Unnamed: {position}": position
        for position, name in enumerate(names)
        if name or not _is_blank([row[position] for row in body])
    }

    def column(name: str) -> Stored:
        from python_calamine import CellError

        position = positions[name]
        cells = [row[position] for row in body]
        if CellError in set(map(type, cells)):
            cells = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
        return stored_cells(cells)

    return Table(source, list(positions), column)
