"""SPSS, Stata, SAS and Parquet files, whose columns come with types."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import refuse_duplicates
from metamob_bayes.data.files.layout import no_rows
from metamob_bayes.data.files.stored import Stored, Table, Text, as_typed, library_errors, stored_series
from metamob_bayes.data.ipd import MAX_ROWS, too_many_rows
from metamob_bayes.data.labels import number_in
from metamob_bayes.errors import InputError

READSTAT = {
    ".sav": ("read_sav", "an SPSS file"),
    ".zsav": ("read_sav", "an SPSS file"),
    ".por": ("read_por", "an SPSS portable file"),
    ".dta": ("read_dta", "a Stata file"),
    ".sas7bdat": ("read_sas7bdat", "a SAS file"),
    ".xpt": ("read_xport", "a SAS transport file"),
}
_XPT_RECORD = 80
ValueLabels = Mapping[Any, str]


def read_statistical(path: Path, encoding: str | None, catalog: Path | None) -> Table:
    """The library leaves declared missing values, ranges and tagged missings empty."""
    import pyreadstat

    suffix = path.suffix.lower()
    reader, kind = READSTAT[suffix]
    read = getattr(pyreadstat, reader)
    options = {"encoding": encoding} if encoding and suffix != ".por" else {}
    with library_errors(path, kind):
        # This format does not state its number of rows, so a file cut short would read as a smaller trial.
        if suffix == ".xpt" and path.stat().st_size % _XPT_RECORD:
            raise ValueError("its last record is incomplete")
        if (read(str(path), metadataonly=True, **options)[1].number_rows or 0) > MAX_ROWS:
            raise too_many_rows()
        frame, meta = read(str(path), **options)
    labels = meta.variable_value_labels
    if suffix in (".sas7bdat", ".xpt"):
        labels = _catalog_labels(catalog or _catalog_beside(path), meta.original_variable_types, options)

    def described(name: str, stored: Stored) -> Stored:
        if meta.readstat_variable_types.get(name) == "float" and stored.numbers is not None:
            stored = replace(stored, numbers=as_typed(stored.numbers))
        if not labels.get(name):
            return stored
        return replace(_labelled(stored, labels[name]), ordinal=meta.variable_measure.get(name) == "ordinal")

    return _table(path, frame, described)


def read_parquet(path: Path) -> Table:
    from pyarrow import parquet

    with library_errors(path, "a Parquet file"), parquet.ParquetFile(path) as file:
        if file.metadata.num_rows > MAX_ROWS:
            raise too_many_rows()
        # A named pandas index, such as the trial, is a column like any other.
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        refuse_duplicates(names)
        frame = file.read(names).to_pandas(ignore_metadata=True)
    return _table(path, frame, lambda _, stored: stored)


def _table(path: Path, frame: pd.DataFrame, described: Callable[[str, Stored], Stored]) -> Table:
    blank = np.arange(len(frame))
    for _, column in frame.items():  # noqa: PERF102
        if not len(blank):
            break
        cells = column if len(blank) == len(frame) else column.iloc[blank]
        empty = cells.isna().to_numpy()
        if cells.dtype.kind == "O":
            empty = empty | (cells.astype(str) == "").to_numpy()
        blank = blank[empty]
    if len(blank) == len(frame):
        raise no_rows()
    if len(blank):
        frame = frame.drop(index=frame.index[blank])
    refuse_duplicates([str(name).strip() for name in frame.columns])
    names = {str(name).strip(): name for name in frame.columns}
    return Table(
        path.name, list(names), lambda name: described(names[name], stored_series(frame[names[name]]))
    )


def _labelled(stored: Stored, labels: ValueLabels) -> Stored:
    labels = {code: label.strip() for code, label in labels.items() if label.strip()}
    if stored.text is None:
        # Labels of tagged missings have letters for codes.
        numbered = {float(code): label for code, label in labels.items() if not isinstance(code, str)}
        return replace(stored, labels={code: label for code, label in numbered.items() if np.isfinite(code)})
    named = {str(code).strip(): label for code, label in labels.items()}
    codes = [number_in(text or "nan") for text in stored.text.texts]
    if None not in codes:
        by_number = {
            number: label for code, label in named.items() if (number := number_in(code)) is not None
        }
        return Stored(numbers=np.array(codes, np.float64)[stored.text.codes], labels=by_number)
    texts = [named.get(text, text) for text in stored.text.texts]
    order = tuple(named.get(code, code) for code in sorted({*named, *stored.text.texts} - {""}))
    return Stored(text=Text(stored.text.codes, texts), categorical=True, order=order)


def _catalog_beside(path: Path) -> Path | None:
    beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next((file for file in beside if file.is_file()), None)


def _catalog_labels(
    catalog: Path | None, formats: Mapping[str, str | None], options: Mapping[str, Any]
) -> dict[str, ValueLabels]:
    import pyreadstat

    if catalog is None:
        return {}
    if not catalog.is_file():
        raise InputError(f"There is no catalogue {catalog}. Check the path given as catalog=.")
    with library_errors(catalog, "a SAS catalogue"):
        sets = pyreadstat.read_sas7bcat(str(catalog), **options)[1].value_labels
    by_format = {_format_name(name): labels for name, labels in sets.items()}
    return {name: by_format.get(_format_name(form), {}) for name, form in formats.items() if form}


def _format_name(form: str) -> str:
    """Without the width and the point that may follow it, as in SEX8."""
    return form.upper().rstrip("0123456789.")
