"""The imputed cells of a table, and the completed table that they give."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Codes, Floats, Mask
from metamob_bayes.data.ipd import IPD
from metamob_bayes.data.outcomes import Outcome


@dataclass(frozen=True, eq=False)
class FilledColumn:
    """One column's holes, and what each imputation puts in them."""

    template: pd.Series  # the observed cells, in the completed column's type
    rows: Codes
    cells: Any  # a pandas array of that type: the first imputation's values, then the second's, ...

    def imputed(self, index: int, holes: Mask) -> pd.Series:
        """One imputation's values in some of the holes."""
        cells, template = self.cells.take(index * len(self.rows) + np.flatnonzero(holes)), self.template
        return pd.Series(
            cells, template.index.take(self.rows[holes]), template.dtype, template.name, copy=False
        )

    def completed(self, index: int) -> pd.Series:
        values, holes = self.template.array.copy(), len(self.rows)
        values[self.rows] = self.cells[index * holes : (index + 1) * holes]
        template = self.template
        return pd.Series(values, index=template.index, dtype=template.dtype, name=template.name, copy=False)


@dataclass(frozen=True, eq=False)
class FilledOutcome:
    """The same for the coded outcome, so that a completed table need not be checked again."""

    rows: Codes
    fields: Mapping[str, Floats]  # arrays of Outcome by name, as imputations by rows

    def completed(self, outcome: Outcome, index: int) -> Outcome:
        changes: dict[str, Any] = {name: getattr(outcome, name).copy() for name in self.fields}
        for name, cells in self.fields.items():
            changes[name][self.rows] = cells[index]
        return replace(outcome, **changes)


def outcome_arrays(outcome: Outcome) -> dict[str, Floats]:
    arrays = {name: getattr(outcome, name) for name in ("values", "event", "last_share")}
    return {name: array for name, array in arrays.items() if array is not None}


def with_cells(ipd: IPD, columns: Mapping[str, pd.Series], outcome: Outcome) -> IPD:
    """The same people, roles and arms, with other values. `columns` must be the whole table."""
    frame = pd.DataFrame(dict(columns), index=ipd._coded.frame.index, copy=False)
    return ipd._recoded(replace(ipd._coded, frame=frame, outcome=outcome))
