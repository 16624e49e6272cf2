"""Reading people who are to be scored, and so have no trial, arm or outcome."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from metamob_bayes.data.coding import Coding
from metamob_bayes.data.columns import as_names, unknown_column
from metamob_bayes.data.files.fields import Field, fields_of
from metamob_bayes.data.files.request import Request, changes_of, label_key, marks_of
from metamob_bayes.data.files.sources import (
    OnePath,
    files_by_name,
    matched_names,
    refuse_idle_options,
    tables_in,
)
from metamob_bayes.data.files.value_labels import with_labels_applied
from metamob_bayes.data.ipd import MAX_ROWS, too_many_rows
from metamob_bayes.data.roles import Roles

_NO_ROLES = Roles("\0trial", "\0treatment", "\0outcome")


@dataclass(frozen=True)
class _WithoutRoles(Request):
    @cached_property
    def named(self) -> list[str]:
        return self.columns or []


def read_people(
    path: OnePath,
    needed: Sequence[Coding],
    optional: Sequence[Coding] = (),
    ids: Sequence[str] = (),
    *,
    recode: Mapping[str, Mapping[Any, object]] | None = None,
    missing: Sequence[str] = (),
    sheet: str | None = None,
    catalog: OnePath | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The covariates, each read as its coding asks, and the `ids` as text. The keywords are those of `read_ipd`."""
    ((_, file),), codings = files_by_name(path), {coding.name: coding for coding in (*needed, *optional)}
    request = _WithoutRoles(
        roles=_NO_ROLES,
        family=None,
        columns=as_names([*codings, *ids]),
        categorical=[name for name, coding in codings.items() if coding.levels],
        numeric=[name for name, coding in codings.items() if not coding.levels],
        # A level of the model, such as "NA", is no spelling of missing.
        ordered={name: list(coding.levels) for name, coding in codings.items() if coding.levels},
        recode=changes_of(recode or {}),
        missing=marks_of(missing),
        sheets=as_names(sheet),
        catalog=None if catalog is None else Path(catalog).expanduser(),
        encoding=encoding,
        decimal=decimal,
    )
    refuse_idle_options([file], request)
    (table,) = tables_in(file, request)
    names = matched_names(table, [*request.named, *request.recode])
    for name in (*(coding.name for coding in needed), *ids, *request.recode):
        if name not in names:
            raise unknown_column(name, table.names)
    fields = fields_of(table, file.name, {name: names[name] for name in codings if name in names}, request)
    # A model without covariates still predicts for each row, so one column is read to count them.
    copied = {name: names[name] for name in ids or list(names)[:1]}
    as_text = replace(request, categorical=list(copied), numeric=[], ordered={}, recode={}, missing=[])
    labels = fields_of(table, file.name, copied, as_text)
    index = pd.RangeIndex(len(next(iter(labels.values())).values))
    if len(index) > MAX_ROWS:
        raise too_many_rows()
    people = {name: _values(codings[name], field, request) for name, field in fields.items()}
    return pd.DataFrame(people, index), pd.DataFrame(
        {name: labels[name].as_text().values for name in ids}, index
    )


def _values(coding: Coding, field: Field, request: Request) -> Any:
    """Labels take the model's spelling, whatever their case and padding."""
    (field,) = with_labels_applied(coding.name, [field], request)
    if not (coding.levels and field.is_text):
        return field.values
    spelling = {label_key(level): level for level in coding.levels}
    known = {
        text: text if text in coding.levels else spelling.get(label_key(text), text)
        for text in field.distinct
    }
    return pd.Series(field.values, dtype=object).map(known)
