"""Opening each file with the reader for its format, and matching column names between files."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from metamob_bayes.data.columns import listing
from metamob_bayes.data.files.binary import READSTAT, read_parquet, read_statistical
from metamob_bayes.data.files.delimited import read_text_table
from metamob_bayes.data.files.layout import key_of
from metamob_bayes.data.files.request import Request
from metamob_bayes.data.files.stored import Table
from metamob_bayes.data.files.workbooks import read_workbook
from metamob_bayes.errors import InputError

OnePath = str | os.PathLike[str]
Paths = OnePath | Sequence[OnePath] | Mapping[str, OnePath]

_TEXT = ("", ".csv", ".tsv", ".tab", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


def files_by_name(paths: Paths) -> list[tuple[str, Path]]:
    """Each file, with the name that it has as a trial."""
    given: list[tuple[object, object]]
    if isinstance(paths, Mapping):
        given = list(paths.items())
    elif isinstance(paths, list | tuple | set | Iterator):
        given = [(None, path) for path in paths]
    else:
        given = [(None, paths)]
    files = []
    for name, path in given:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                "read_ipd takes a path, a list of paths or a dict from trial to path, not a value of type "
                f"{type(path).__name__}. For a DataFrame, use IPD."
            )
        file = Path(path).expanduser()
        files.append((file.stem if name is None else str(name).strip(), file))
    if not files:
        raise InputError("No file was given. If the list came from a pattern, check the folder.")
    for real, count in Counter(os.path.realpath(file) for _, file in files).items():
        if count > 1:
            raise InputError(f"{real} is given {count} times. Give each file once.")
    if unknown := [file for _, file in files if not _is_known(file)]:
        raise InputError(
            f"{unknown[0].name} is a {unknown[0].suffix} file, which cannot be read. Save it as CSV, Excel, "
            "SPSS (.sav), Stata (.dta), SAS (.sas7bdat, .xpt) or Parquet. A SAS catalogue goes in catalog=."
        )
    if not isinstance(paths, Mapping | list | tuple):
        files.sort()
    return files


def refuse_idle_options(files: Sequence[Path], request: Request) -> None:
    suffixes = {file.suffix.lower() for file in files}
    if request.sheets and suffixes.isdisjoint(_WORKBOOKS):
        raise InputError("sheet= is for workbooks, and no file is one. Leave it out.")
    if request.catalog and suffixes.isdisjoint((".sas7bdat", ".xpt")):
        raise InputError("catalog= is for SAS files, and no file is one. Leave it out.")


def tables_in(file: Path, request: Request) -> list[Table]:
    suffix = file.suffix.lower()
    try:
        if suffix in _TEXT:
            return [read_text_table(file, request.encoding or "utf-8-sig", request.named)]
        with file.open("rb") as opened:
            if not opened.read(1):
                raise InputError(f"{file.name} is empty: it has 0 bytes. Copy or save it again.")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    if suffix in _WORKBOOKS:
        return read_workbook(file, request.sheets, request.named)
    if suffix in _PARQUET:
        return [read_parquet(file)]
    return [read_statistical(file, request.encoding, request.catalog)]


def matched_names(table: Table, known: Sequence[str]) -> dict[str, str]:
    """The file's name for each column, by the name already in use if they differ only in case or padding."""
    spelling = {key_of(name): name for name in reversed(known)}
    uses, exact = Counter(map(key_of, table.names)), set(table.names)
    names = {}
    for name in table.names:
        usual = spelling.get(key_of(name), name)
        if usual not in exact and uses[key_of(name)] > 1:
            alike = [other for other in table.names if key_of(other) == key_of(name)]
            raise InputError(f"The columns {listing(alike)} could each be {usual!r}. Rename one.")
        names[name if usual in exact else usual] = name
    return names


@contextmanager
def naming(source: str, *, needed: bool) -> Iterator[None]:
    """Among several files, a message must say which one it is about."""
    try:
        yield
    except InputError as error:
        if not needed or source in str(error):
            raise
        raise InputError(f"In {source}: {error}") from error


def _is_known(file: Path) -> bool:
    return file.suffix.lower() in (*_TEXT, *_WORKBOOKS, *_PARQUET, *READSTAT)
