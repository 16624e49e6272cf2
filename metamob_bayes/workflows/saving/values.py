"""A result's tables, numbers and options, to and from a file's content."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import LeftOut
from metamob_bayes.workflows.saving.archive import Content

_INLINE = 2_000
"""A table of more floats than this goes in an array."""
_COUNTS = ("total", "by_trial", "by_column", "rows_by_trial")


def describe_value(value: Any) -> Any:
    """Anything that is not data, such as a prior, becomes the text that it prints as."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, pd.DataFrame):
        return _describe_table(value)
    if isinstance(value, pd.Series):
        return {"type": "series", "name": value.name, "index": _describe_index(value.index)} | _column(value)
    if isinstance(value, LeftOut):
        return {"type": "left_out"} | {name: describe_value(getattr(value, name)) for name in _COUNTS}
    if isinstance(value, Mapping):
        return {"type": "mapping", "items": [list(map(describe_value, pair)) for pair in value.items()]}
    if isinstance(value, Iterable):
        items = list(map(describe_value, value))
        return {"type": "tuple", "items": items} if isinstance(value, tuple) else items
    return repr(value)


def rebuild_value(saved: Any) -> Any:
    """It shares nothing with `saved`, so the caller may change it."""
    if isinstance(saved, list):
        return list(map(rebuild_value, saved))
    if not isinstance(saved, dict):
        return saved
    match saved["type"]:
        case "table":
            return _rebuild_table(saved)
        case "series":
            return _rebuild_column(saved).set_axis(_rebuild_index(saved["index"])).rename(saved["name"])
        case "left_out":
            return LeftOut(**{name: rebuild_value(saved[name]) for name in _COUNTS})
        case "mapping":
            return dict(rebuild_value(saved["items"]))
        case "tuple":
            return tuple(rebuild_value(saved["items"]))
    raise ValueError(f"{saved['type']!r} is no type of value")


def _describe_table(table: pd.DataFrame) -> Content:
    axes = {"type": "table", "index": _describe_index(table.index), "columns": _describe_index(table.columns)}
    if table.size > _INLINE and (table.dtypes == np.float64).all():
        return axes | {"matrix": table.to_numpy()}
    return axes | {"data": [_column(column) for _, column in table.items()]}


def _rebuild_table(saved: Content) -> pd.DataFrame:
    index, columns = _rebuild_index(saved["index"]), _rebuild_index(saved["columns"])
    if "matrix" in saved:
        return pd.DataFrame(saved["matrix"], index, columns, copy=True)
    table = pd.DataFrame(dict(enumerate(map(_rebuild_column, saved["data"]))), pd.RangeIndex(len(index)))
    return table.set_axis(index).set_axis(columns, axis=1)


def _column(values: "pd.Series[Any] | pd.Index[Any]") -> Content:
    dtype = str(values.dtype) if isinstance(values.dtype, np.dtype) else "text"
    return {"dtype": dtype, "values": describe_value(values.tolist())}


def _rebuild_column(saved: Content) -> "pd.Series[Any]":
    # "text" is whatever the installed pandas keeps text in.
    return pd.Series(rebuild_value(saved["values"]), dtype={"text": str}.get(saved["dtype"], saved["dtype"]))


def _describe_index(index: "pd.Index[Any]") -> list[Content]:
    return [{"name": name} | _column(index.get_level_values(level)) for level, name in enumerate(index.names)]


def _rebuild_index(saved: list[Content]) -> "pd.Index[Any]":
    columns = [_rebuild_column(level).rename(level["name"]) for level in saved]
    return (
        pd.MultiIndex.from_arrays(columns) if len(saved) > 1 else pd.Index(columns[0], dtype=columns[0].dtype)
    )
