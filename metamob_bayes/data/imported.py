"""Reading imputations that were made elsewhere."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.coding import learn_coding
from metamob_bayes.data.columns import (
    Mask,
    as_names,
    column_of,
    first_cell,
    listing,
    refuse_cells,
    refuse_duplicates,
    with_text_names,
)
from metamob_bayes.data.filled import FilledColumn, FilledOutcome, outcome_arrays, with_cells
from metamob_bayes.data.ipd import IPD
from metamob_bayes.data.labels import cells_of, label_of
from metamob_bayes.data.numeric import numbers_of
from metamob_bayes.data.outcomes import Outcome
from metamob_bayes.errors import InputError

_SAME_PEOPLE = "Every table must hold the same people in the same order."


class Imported(NamedTuple):
    incomplete: IPD
    columns: tuple[str, ...]
    m: int
    filled: dict[str, FilledColumn]
    outcome: FilledOutcome


def frames_of_long(
    frame: pd.DataFrame, imputation: str, person: str
) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
    """The completed tables, and the incomplete one if it is there."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"from_long takes a pandas DataFrame, not a value of type {type(frame).__name__}.")
    frame = with_text_names(frame)
    number = numbers_of(column_of(frame, imputation))
    refuse_cells(frame[imputation], np.isnan(number), "Give each row the number of its imputation.")
    keyed = person != ".id" or person in frame.columns
    if keyed:
        frame = frame.set_index(pd.Index(column_of(frame, person)).rename(None)).drop(columns=person)
    tables: dict[Any, pd.DataFrame] = dict(iter(frame.drop(columns=imputation).groupby(number)))
    if not keyed:
        tables = {key: table.reset_index(drop=True) for key, table in tables.items()}
    people = next(iter(tables.values()), frame).index
    for key, table in tables.items():
        odd = table.index[table.index.duplicated()].append(people.symmetric_difference(table.index))
        if keyed and len(odd):
            raise InputError(
                f"Imputation {label_of(key)} does not have exactly one row with {person} = {odd[0]}, or the "
                "others do not. Every imputation must hold each person once."
            )
    incomplete = tables.pop(0, None)
    return list(tables.values()), incomplete


def read_frames(
    frames: Iterable[pd.DataFrame],
    incomplete: pd.DataFrame | None,
    columns: Sequence[str] | None,
    roles: Mapping[str, Any],
) -> Imported:
    if isinstance(frames, pd.DataFrame):
        raise InputError("from_frames takes a list of tables. For one stacked table, use from_long.")
    tables = list(frames.values() if isinstance(frames, Mapping) else frames)
    count = len(tables)
    if count < 2:
        raise InputError(f"Multiple imputation needs at least 2 completed tables, but there are {count}.")
    tables = _aligned(tables if incomplete is None else [*tables, incomplete], count)
    first = IPD(tables[0], **roles)
    role_of, holed, filled = first.roles.by_column(), {}, {}
    for name in tables[0].columns:
        stacked = _stacked([table[name] for table in tables])
        template = stacked.iloc[: len(tables[0])].set_axis(tables[0].index).copy()
        holes = _holes(stacked, template, count, role_of.get(name))
        holed[name] = template
        if holes.any():
            rows = np.flatnonzero(holes)
            cells = stacked.array.take((np.arange(count)[:, None] * len(holes) + rows).ravel())
            filled[name], holed[name] = FilledColumn(template, rows, cells), _blanked(template, holes)
            _refuse_passing_labels(filled[name], holed[name], count)
    blank, outcome = _outcomes(first, tables[:count], filled, roles)
    names = _usable(first) if columns is None else as_names(columns)
    covered = tuple(name for name in names if column_of(tables[0], name).name not in role_of)
    return Imported(with_cells(first, holed, blank), covered, count, filled, outcome)


def _title(position: int, count: int) -> str:
    return f"imputation {position + 1}" if position < count else "the incomplete table"


def _aligned(tables: list[pd.DataFrame], count: int) -> list[pd.DataFrame]:
    """Rows go by their index where that names the same people in another order, and else by position."""
    aligned: list[pd.DataFrame] = []
    for position, given in enumerate(tables):
        title = _title(position, count).capitalize()
        if not isinstance(given, pd.DataFrame):
            raise InputError(f"{title} is a value of type {type(given).__name__}, not a pandas DataFrame.")
        table = with_text_names(given)
        refuse_duplicates(table.columns.tolist())
        first = aligned[0] if aligned else table
        if len(table) != len(first):
            raise InputError(
                f"{title} has {len(table):,} rows, but the first has {len(first):,}. {_SAME_PEOPLE}"
            )
        if odd := first.columns.symmetric_difference(table.columns).tolist():
            raise InputError(
                f"{title} and the first do not both have {listing(odd)}. Give every table the same columns."
            )
        index = table.index
        if not index.equals(first.index) and first.index.is_unique and first.index.isin(index).all():
            table = table.loc[first.index]
        aligned.append(table)
    return aligned


def _stacked(columns: list[pd.Series]) -> pd.Series:
    """One column of all tables, in one type."""
    dtype = columns[0].dtype
    if isinstance(dtype, pd.CategoricalDtype) and any(column.dtype != dtype for column in columns):
        if dtype.ordered:
            raise InputError(
                f"Column {columns[0].name!r} does not have the same ordered categories in every table. "
                "Give it one type in all of them."
            )
        return pd.concat(columns, ignore_index=True).astype("category")
    return pd.concat(columns, ignore_index=True)


def _holes(stacked: pd.Series, template: pd.Series, count: int, role: str | None) -> Mask:
    """The rows whose value is not the same in every table."""
    codes = cells_of(stacked).codes.reshape(-1, len(template))
    differs = codes != codes[0]
    if role not in (None, "outcome", "event") and differs.any():
        position = int(differs.any(axis=1).argmax())
        raise InputError(
            f"{first_cell(template, differs[position])}, but not in {_title(position, count)}. "
            f"{_SAME_PEOPLE} The {role} cannot be imputed."
        )
    holes: Mask = differs.any(axis=0)
    refuse_cells(
        template,
        holes & (codes[:count] < 0).any(axis=0),
        "Some tables have a value there, and some imputations have none. Fill it in all of them.",
    )
    return holes


def _blanked(column: pd.Series, holes: Mask) -> pd.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "b":
        column = column.astype("boolean")
    return column.mask(holes)


def _refuse_passing_labels(filled: FilledColumn, holed: pd.Series, count: int) -> None:
    """A label that only some imputations have would give their models different terms."""
    try:
        coding, _ = learn_coding(str(holed.name), filled.template)
    except InputError:
        return
    if coding.kind == "numeric":
        return
    cells = cells_of(pd.Series(filled.cells))
    observed = {label_of(value).casefold() for value in cells_of(holed).values}
    for code, value in enumerate(cells.values):
        everywhere = (cells.codes.reshape(count, -1) == code).any(axis=1).all()
        if label_of(value).casefold() not in observed and not everywhere:
            raise InputError(
                f"Column {holed.name!r} has the label {label_of(value)!r} in only some of the imputations. "
                "Merge it with another label."
            )


def _outcomes(
    first: IPD, tables: list[pd.DataFrame], filled: Mapping[str, FilledColumn], roles: Mapping[str, Any]
) -> tuple[Outcome, FilledOutcome]:
    """The coded outcome with its holes, and what fills them."""
    outcome, names = first._coded.outcome, (first.roles.outcome, first.roles.event)
    holes = {name: column.rows for name, column in filled.items() if name in names}
    if not holes:
        return outcome, FilledOutcome(np.zeros(0, np.intp), {})
    rows, found = np.unique(np.concatenate(list(holes.values()))), []
    for position, table in enumerate(tables):
        try:
            other = IPD(table[list(first.roles.by_column())], **{**roles, "trusted": ()})._coded.outcome
        except InputError as error:
            raise InputError(f"In imputation {position + 1}: {error}") from None
        for what, advice in (
            ("family", "family="),
            ("period_ends", "periods="),
            ("event_label", "event_value="),
        ):
            if getattr(other, what) != getattr(outcome, what):
                raise InputError(
                    f"The outcome {names[0]!r} is not coded in imputation {position + 1} as in the first: "
                    f"{getattr(other, what)} against {getattr(outcome, what)}. Settle it with {advice}."
                )
        found.append({name: array[rows] for name, array in outcome_arrays(other).items()})
    blank: dict[str, Any] = {name: array.copy() for name, array in outcome_arrays(outcome).items()}
    for name, where in holes.items():
        blank["values" if name == names[0] else "event"][where] = np.nan
    fields = {name: np.array([arrays[name] for arrays in found]) for name in blank}
    return replace(outcome, **blank), FilledOutcome(rows, fields)


def _usable(ipd: IPD) -> list[str]:
    names = []
    for name, column in ipd._coded.frame.items():
        try:
            _, values = learn_coding(str(name), column)
        except InputError:
            continue
        if not np.isnan(values).any():
            names.append(str(name))
    return names
