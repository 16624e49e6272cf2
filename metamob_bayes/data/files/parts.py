"""The files as parts of one table: their columns, and the trial of their rows."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from metamob_bayes.data.columns import unknown_column
from metamob_bayes.data.files.fields import Field, fields_of
from metamob_bayes.data.files.layout import key_of
from metamob_bayes.data.files.request import Request, label_key
from metamob_bayes.data.files.sources import (
    Paths,
    files_by_name,
    matched_names,
    naming,
    refuse_idle_options,
    tables_in,
)
from metamob_bayes.data.ipd import MAX_ROWS, too_many_rows
from metamob_bayes.errors import InputError

# Stands for the trial column until the files show which name is free.
BY_FILE = "\0"
_USUAL_TRIAL_COLUMNS = ("trial", "study")


@dataclass(frozen=True, eq=False)
class Part:
    """A file or a sheet."""

    trial: str
    source: str
    rows: int
    fields: dict[str, Field]

    def field(self, name: str) -> Field:
        return self.fields.get(name) or Field(self.source, np.full(self.rows, np.nan))


def read_parts(paths: Paths, request: Request) -> tuple[list[Part], str]:
    """The parts, each with its trials, and the name of the trial column."""
    files = files_by_name(paths)
    refuse_idle_options([file for _, file in files], request)
    roles, parts = request.roles, list[Part]()
    several = len(files) > 1 or len(request.sheets) > 1
    same_names = len({file.name for _, file in files}) < len(files)
    seen: dict[str, None] = {}
    for name, file in files:
        source = str(file) if same_names else file.name
        with naming(source, needed=several):
            tables = tables_in(file, request)
        for table in tables:
            trial, where = name, source
            if len(tables) > 1:
                trial = f"{name} {table.source}" if len(files) > 1 else table.source
                where = f"sheet {table.source!r} of {source}"
            with naming(where, needed=several):
                names = matched_names(table, [*request.named, *seen])
                seen |= dict.fromkeys(names)
                for column in roles.by_column():
                    if column not in names and column != roles.trial:
                        raise unknown_column(column, table.names)
                if request.columns is not None:
                    names = {ours: theirs for ours, theirs in names.items() if ours in request.named}
                fields = fields_of(table, where, names, request)
            parts.append(Part(trial, where, len(fields[roles.outcome].values), fields))
            if sum(part.rows for part in parts) > MAX_ROWS:
                raise too_many_rows()
    is_named = isinstance(paths, Mapping)
    column = _trial_column(roles.trial, list(seen), per_file=several or is_named)
    for name in request.named:
        if name not in seen and name not in (roles.trial, column):
            raise unknown_column(name, list(seen))
    _name_trials(parts, column, is_named=is_named)
    if column not in request.categorical:
        _refuse_shared_trials(parts, column)
    return parts, column


def _trial_column(given: str, names: list[str], *, per_file: bool) -> str:
    keys = {key_of(name): name for name in names}
    if given != BY_FILE:
        if given not in names and (
            not per_file or difflib.get_close_matches(key_of(given), keys, cutoff=0.8)
        ):
            raise unknown_column(given, names)
        return given
    for key in _USUAL_TRIAL_COLUMNS:
        if key in keys and not per_file:
            raise InputError(
                f"No trial column was named, but the file has a column {keys[key]!r}. Pass trial={keys[key]!r}."
            )
    column = "trial"
    while column in keys:
        column = "file" if column == "trial" else f"{column}_"
    return column


def _name_trials(parts: list[Part], column: str, *, is_named: bool) -> None:
    """A file's own trial column stands, unless it has a single value and the user named the file."""
    for part in parts:
        if column not in part.fields or (is_named and len(part.fields[column].levels) == 1):
            others = {name: field for name, field in part.fields.items() if name != column}
            own = Field(part.source, np.full(part.rows, part.trial, dtype=object), is_text=True)
            part.fields.clear()
            part.fields.update({column: own, **others})


def _refuse_shared_trials(parts: list[Part], column: str) -> None:
    """Centre 1 of one trial is not centre 1 of another."""
    first: dict[str, Part] = {}
    for part in parts if len(parts) > 1 else ():
        for label in part.fields[column].levels.values():
            other = first.setdefault(label_key(label), part)
            if other is not part:
                raise InputError(
                    f"Both {other.source} and {part.source} have a trial {label!r}. If each file is one trial, "
                    "leave trial= out and give the files different names. If they hold parts of the same "
                    f"trial, pass categorical=[{column!r}]."
                )
