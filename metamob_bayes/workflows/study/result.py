"""The result of a simulation study."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from metamob_bayes.data.columns import as_names
from metamob_bayes.display import plot_of, summary_of
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.workflows.study.scores import Scores

METRICS = Scores._fields


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The result of `simulation_study`."""

    _settings: pd.DataFrame
    _runs: pd.DataFrame

    @property
    def settings(self) -> pd.DataFrame:
        """A row for each setting, with all the arguments of `simulate`."""
        return self._settings.copy()

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each tree: its `setting`, `method`, `seed`, scores and, if it failed, the `reason`."""
        return self._runs.copy()

    @property
    def varied(self) -> list[str]:
        """The arguments in which the settings differ."""
        return [name for name, values in self._settings.items() if len(set(map(str, values))) > 1]  # type: ignore[misc]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each setting and method: each metric's mean, and its Monte Carlo error as `<metric>_se`."""
        return self.summary(self.varied)

    def summary(self, by: str | Sequence[str] = (), where: str | None = None) -> pd.DataFrame:
        """`table`, pooled over the arguments that are not in `by`.

        Args:
            by: Arguments of `simulate` that keep their own rows.
            where: The settings to use, as in `DataFrame.query`, such as "tau1 > 0".
        """
        by = [name for name in as_names(by) if name != "method"]  # Methods always have their own rows.
        for name in by:
            require_choice("by", name, list(self._settings.columns))
        settings = self._passing(where)
        rows = settings.groupby(by or (lambda _: 0), sort=False, dropna=False).ngroup()
        runs = self._runs[self._runs["setting"].isin(settings.index)]
        groups = runs.groupby([runs["setting"].map(rows).rename("row"), "method"], observed=True)
        means, errors = groups[list(METRICS)].mean(), groups[list(METRICS)].sem()
        columns = {"runs": groups.size()}
        for name in METRICS:
            columns |= {name: means[name], f"{name}_se": errors[name]}
        table = pd.DataFrame(columns).reset_index()
        labels = settings[by].set_index(rows)[~rows.duplicated().to_numpy()].loc[table.pop("row")]
        return pd.concat([labels.reset_index(drop=True), table.astype({"method": str})], axis=1)

    def _passing(self, where: str | None) -> pd.DataFrame:
        try:
            settings = self._settings if where is None else self._settings.query(where)
        except (KeyError, NameError, SyntaxError, TypeError, ValueError) as error:
            raise InputError(
                f"where={where!r} cannot be read: {error}. Compare arguments of simulate, as in "
                "\"tau1 > 0 and scenario == 'a'\"."
            ) from error
        if settings.empty:
            raise InputError(f"No setting passes where={where!r}. See the study's settings.")
        return settings

    def plot(
        self, ax: Any = None, metric: str | None = None, x: str | None = None, where: str | None = None
    ) -> Any:
        """Draw a `metric` of each method against the argument `x`, pooled over the settings that pass `where`."""
        return plot_of(self, ax, metric=metric, x=x, where=where)

    def __repr__(self) -> str:
        return summary_of(self)
