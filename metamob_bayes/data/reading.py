"""From the files that a trialist has to an IPD."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from metamob_bayes.data.columns import as_names
from metamob_bayes.data.files.choices import check_arms, refuse_stray_arm, resolve_choice
from metamob_bayes.data.files.joining import join, refuse_disagreement, with_one_truth
from metamob_bayes.data.files.parts import BY_FILE, read_parts
from metamob_bayes.data.files.request import Request, changes_of, marks_of
from metamob_bayes.data.files.sources import OnePath, Paths
from metamob_bayes.data.files.value_labels import refuse_categories_as_outcome, with_labels_applied
from metamob_bayes.data.ipd import IPD
from metamob_bayes.data.roles import Roles
from metamob_bayes.errors import InputError


def read_ipd(
    path: Paths,
    *,
    trial: str | None = None,
    treatment: str,
    outcome: str,
    columns: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    ordered: Mapping[str, Sequence[str]] | None = None,
    recode: Mapping[str, Mapping[Any, object]] | None = None,
    missing: Sequence[str] = (),
    sheet: str | Sequence[str] | None = None,
    catalog: OnePath | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    family: str | None = None,
    control: object = None,
    event: str | None = None,
    weights: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    event_value: object = None,
    periods: Sequence[float] | None = None,
    trusted: Sequence[str] = (),
) -> IPD:
    """Read CSV, TSV, Excel, SPSS, Stata, SAS or Parquet files with one row per participant.

    Args:
        path: A file, a list of files, or a dict from each trial's name to its file. Formats can be mixed.
        trial: The column of trials or centres. Left out, each file is one trial.
        columns: The covariates to read. By default, all.
        categorical: Columns whose values are labels, even if they look like numbers.
        numeric: Columns whose codes are used as numbers, even if they have value labels.
        ordered: For each ordered column, its levels from lowest to highest.
        recode: For a column, the new value of some of its labels, such as {"sex": {"M": "male"}}.
        missing: Further spellings, labels or codes of a missing value, such as "n/k" or "-99".
        sheet: A workbook's sheet, if several could hold the data; or a list of sheets, one for each trial.
        catalog: The .sas7bcat file with the value labels of SAS files, unless it lies beside them.
        encoding: The text encoding. By default UTF-8, or what an SPSS, Stata or SAS file declares.
        decimal: "." or ","; needed only if the file leaves its decimal mark in doubt.

    The other arguments are those of `IPD`. `control` and `event_value` take a value label or its code.
    """
    if not isinstance(ordered, Mapping | None):
        raise InputError(
            "ordered= maps each column to its levels, such as ordered={'stage': ['I', 'II', 'III']}."
        )
    if not isinstance(sheet, str | Sequence | None):
        raise InputError(f"sheet={sheet!r} is not the name of a sheet. Give the name on its tab, as text.")
    request = Request(
        roles=Roles(
            BY_FILE if trial is None else trial, treatment, outcome, event, weights, offset, exposure
        ),
        family=family,
        columns=None if columns is None else as_names(columns),
        categorical=as_names(categorical),
        numeric=as_names(numeric),
        ordered={name: as_names(levels) for name, levels in (ordered or {}).items()},
        recode=changes_of(recode or {}),
        missing=marks_of(missing),
        sheets=as_names(sheet),
        catalog=None if catalog is None else Path(catalog).expanduser(),
        encoding=encoding,
        decimal=decimal,
        trusted=as_names(trusted),
    )
    frame, roles, choices = _assembled(path, request, {"control": control, "event_value": event_value})
    return IPD(frame, **vars(roles), family=family, periods=periods, trusted=trusted, **choices)


def _assembled(
    paths: Paths, request: Request, choices: dict[str, Any]
) -> tuple[pd.DataFrame, Roles, dict[str, Any]]:
    """The table, its roles, and the control and the event as the table spells them."""
    parts, trial = read_parts(paths, request)
    roles = replace(request.roles, trial=trial)
    request = replace(request, roles=roles)
    keywords = {roles.treatment: "control", request.event_column: "event_value"}
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.fields):
        fields = [part.field(name) for part in parts]
        if len(fields) > 1 and name != trial:
            fields = with_one_truth(fields)
        if (keyword := keywords.get(name)) and name not in request.numeric:
            fields, choices[keyword] = resolve_choice(name, fields, keyword, choices[keyword])
        fields = with_labels_applied(name, fields, request)
        if name == roles.treatment and choices["control"] is not None:
            check_arms(name, fields, choices["control"])
        elif name != trial:
            refuse_disagreement(name, fields, request)
        if name == roles.outcome == request.event_column:
            refuse_categories_as_outcome(name, fields)
        columns[name] = join(name, fields, request)
    if roles.treatment not in request.categorical:
        refuse_stray_arm(columns[roles.treatment])
    return pd.DataFrame(columns, copy=False), roles, choices
