"""The table of one-at-a-time interactions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from metamob_bayes.data import Coding, LeftOut
from metamob_bayes.display import plot_of, summary_of


@dataclass(frozen=True, eq=False)
class Details:
    """What a summary needs besides the table. It holds no participant rows."""

    columns: list[str]  # of the table
    outcome: str
    ratio_name: str | None
    adjust: tuple[str, ...]
    imputations: int
    trials: int  # with both arms
    left_out: LeftOut
    codings: Mapping[str, Coding]
    spreads: Mapping[str, float]  # the SD within trials, of the columns with more than two values
    untested: Mapping[str, str]
    absent: Mapping[str, tuple[str, ...]]
    contrasts: pd.DataFrame
    across_trials: pd.DataFrame


class Interactions(pd.DataFrame):
    """The result of `moderators`: a DataFrame with a row per column, which prints as a summary.

    `estimate` is the change in the treatment effect, on the link scale, for one unit or one ordered level more,
    or from the first label to the second. A column with more labels has a joint `p`, and its estimates are in
    `contrasts`. `p_adjusted` is Holm's. `n` people had the column, and `missing` did not.
    """

    _metadata: ClassVar[list[str]] = ["_details"]
    _details: Details

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self, copy=True)

    @property
    def contrasts(self) -> pd.DataFrame:
        """Each label of the unordered columns against their first."""
        return self._details.contrasts.copy()

    @property
    def across_trials(self) -> pd.DataFrame:
        """The slope of the trials' effects on their means of each column. It is no evidence about people."""
        return self._details.across_trials.copy()

    @property
    def untested(self) -> dict[str, str]:
        """The columns that have no test, each with the reason."""
        return dict(self._details.untested)

    @property
    def absent(self) -> dict[str, tuple[str, ...]]:
        """The columns that some trials never recorded, each with those trials."""
        return dict(self._details.absent)

    def plot(self, ax: Any = None) -> Any:  # type: ignore[override]
        """Draw the interactions on matplotlib axes, which are returned."""
        return plot_of(self, ax)

    def __repr__(self) -> str:
        return summary_of(self)

    def _repr_html_(self) -> None:
        """Notebooks then show the summary."""
