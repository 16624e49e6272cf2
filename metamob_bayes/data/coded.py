"""The role columns of a table as checked arrays."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass

import pandas as pd

from metamob_bayes.data.columns import Floats
from metamob_bayes.data.flags import refuse_codes
from metamob_bayes.data.labels import Labels
from metamob_bayes.data.outcomes import Outcome


@dataclass(frozen=True, eq=False)
class CodedTable:
    """A private copy of the user's table, with its role columns over all rows; NaN marks a missing value."""

    frame: pd.DataFrame
    trial: Labels
    treated: Floats
    outcome: Outcome
    weight: Floats
    offset_terms: dict[str, Floats]
    trusted: Container[str] = ()
    drawn_from: int = 0  # for a resample or a fold, how many rows the fit had

    def require_no_codes(self, columns: Mapping[str, Floats]) -> None:
        """In the values that a fit is to use."""
        for name, values in columns.items():
            if name not in self.trusted:
                refuse_codes(name, values)
