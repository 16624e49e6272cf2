"""Several completed versions of one table, stored as the table and its imputed cells."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import imputation_checks as checks
from metamob_bayes.data.arms import Arms
from metamob_bayes.data.columns import Floats
from metamob_bayes.data.filled import FilledColumn, FilledOutcome, with_cells
from metamob_bayes.data.imported import frames_of_long, read_frames
from metamob_bayes.data.ipd import IPD
from metamob_bayes.data.roles import Roles
from metamob_bayes.display import plot_of, summary_of
from metamob_bayes.errors import InputError


@functools.singledispatch
def impute_again(imputations: object, ipd: IPD, options: Mapping[str, Any]) -> Imputations:
    """The models layer registers `impute` here, since it comes after this one."""
    raise NotImplementedError


@dataclass(frozen=True, repr=False, eq=False)
class Imputations:
    """Multiple imputations. `x[i]` is a completed IPD, with the rows of `x.incomplete` in their order.

    Attributes:
        incomplete: The data with their holes.
        columns: The covariates and auxiliary variables covered. The outcome always is, and is not listed.
    """

    incomplete: IPD
    columns: tuple[str, ...]
    _options: Mapping[str, Any]
    _filled: Mapping[str, FilledColumn]
    _outcome: FilledOutcome
    _traces: Mapping[str, Floats] | None = (
        None  # means and SDs of imputed values, as [imputations, cycles, 2]
    )

    _holes_inferred: bool = (
        False  # from where the tables differ, which misses those that got one value in all
    )

    @classmethod
    def from_frames(
        cls,
        frames: Iterable[pd.DataFrame],
        *,
        incomplete: pd.DataFrame | None = None,
        columns: Sequence[str] | None = None,
        **roles: Any,
    ) -> Imputations:
        """Imputations made elsewhere, as one completed table each.

        Args:
            frames: Two or more tables of the same people. Cells that differ between them count as imputed.
            incomplete: The table before imputation, which also marks the holes that got one value in all.
            columns: What `redo` imputes. By default, every complete column that can be a covariate.
            roles: `trial`, `treatment`, `outcome` and the other arguments of `IPD`.
        """
        found = read_frames(frames, incomplete, columns, roles)
        return cls(
            found.incomplete,
            found.columns,
            {"m": found.m},
            found.filled,
            found.outcome,
            _holes_inferred=incomplete is None,
        )

    @classmethod
    def from_long(
        cls,
        frame: pd.DataFrame,
        *,
        imputation: str = ".imp",
        person: str = ".id",
        columns: Sequence[str] | None = None,
        **roles: Any,
    ) -> Imputations:
        """Imputations stacked in one table, as mice's `complete(imp, "long")` gives them.

        `imputation` names the column that numbers them, where 0 marks the incomplete data, if they are
        there. Rows are matched by the column `person`, or by their order if the table has no ".id".
        """
        frames, incomplete = frames_of_long(frame, imputation, person)
        return cls.from_frames(frames, incomplete=incomplete, columns=columns, **roles)

    def to_long(self, *, include_incomplete: bool = True) -> pd.DataFrame:
        """All tables stacked, for `from_long` or mice's `as.mids`: ".imp" from 0 or 1, and ".id" from 1."""
        for name in (".imp", ".id"):
            if name in self._series:
                raise InputError(f"The data already have a column {name!r}. Rename it before imputing.")
        tables = [self.incomplete] * include_incomplete + list(self)
        long = pd.concat([table._coded.frame for table in tables], ignore_index=True)
        number, person = np.divmod(np.arange(len(long)), len(long) // len(tables))
        keys = pd.DataFrame({".imp": number + (not include_incomplete), ".id": person + 1})
        return pd.concat([keys, long], axis="columns")

    def redo(self, ipd: IPD, **changes: Any) -> Imputations:
        """Impute other data with the same settings; after `from_frames` or `from_long`, with the defaults."""
        return impute_again(self, ipd, {"columns": self.columns, **self._options, **changes})

    def __len__(self) -> int:
        return int(self._options["m"])

    def __getitem__(self, index: int) -> IPD:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no imputation {index}: they run from 0 to {len(self) - 1}.")
        index %= len(self)
        filled = {name: column.completed(index) for name, column in self._filled.items()}
        outcome = self._outcome.completed(self.incomplete._coded.outcome, index)
        return with_cells(self.incomplete, self._series | filled, outcome)

    def __iter__(self) -> Iterator[IPD]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return summary_of(self)

    @property
    def missing_by_trial(self) -> pd.DataFrame:
        """The share of each trial's rows that lack each column."""
        return checks.missing_by_trial(self)

    @property
    def missing_information(self) -> pd.DataFrame:
        """For each imputed column's mean, or each label's share: its pooled value, SE and `fmi`."""
        return checks.missing_information(self)

    @property
    def traces(self) -> pd.DataFrame:
        """The mean and SD of each column's imputed values, in each imputation after each cycle."""
        return checks.trace_table(self._chains(), len(self), self._options["cycles"])

    @property
    def r_hat(self) -> pd.Series:
        """How well each column's chains mix. Past 1.2, they may need more cycles."""
        return checks.r_hats(self._chains())

    def distribution(self, column: str) -> pd.DataFrame:
        """The shares of a column's observed and of its imputed values, by bin or label."""
        return checks.distribution(self, column)

    def plot(self, kind: str = "missing", columns: Sequence[str] | None = None, ax: Any = None) -> Any:
        """Draw "missing", "information", or a panel for each column of "traces" or "distributions"."""
        return plot_of(self, ax, kind=kind, columns=columns)

    def _chains(self) -> Mapping[str, Floats]:
        if self._traces is None:
            raise InputError("These imputations were made elsewhere. Check their chains in that program.")
        return self._traces

    @property
    def roles(self) -> Roles:
        return self.incomplete.roles

    @property
    def arms(self) -> Arms:
        return self.incomplete.arms

    @property
    def family(self) -> str:
        return self.incomplete.family

    @functools.cached_property
    def _series(self) -> dict[str, pd.Series]:
        return {str(name): column for name, column in self.incomplete._coded.frame.items()}
