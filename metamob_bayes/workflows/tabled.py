"""A result whose main part is a table."""

from dataclasses import dataclass

import pandas as pd

from metamob_bayes.display import Displayed


@dataclass(frozen=True, repr=False, eq=False)
class Tabled(Displayed):
    """The table is copied on each access, so changing it changes nothing else."""

    _table: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        return self._table.copy()
