"""The fits of all imputations, and their pooled estimates."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd

from metamob_bayes.data import Imputations
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.estimates import Estimates
from metamob_bayes.models.fitting import Fitted
from metamob_bayes.models.inference import complete_df, residual_df, t_quantiles
from metamob_bayes.models.predictor import Indices, Predictor, predictor_of
from metamob_bayes.models.rubin import Combined, average, combine
from metamob_bayes.numerics.status import Status


@dataclass(frozen=True, eq=False)
class Pool:
    """It holds small arrays for each imputation, and no samples."""

    imputations: Imputations
    own: tuple[Fitted, ...]  # as each imputation's plain fit
    members: tuple[Fitted, ...]  # what is pooled: the same, less the terms that the majority rule drops
    selected: Floats | None  # after a path, for each column: the share of imputations that chose its term

    @functools.cached_property
    def predictors(self) -> tuple[Predictor, ...]:
        return tuple(predictor_of(*member) for member in self.members)

    @functools.cached_property
    def rubin(self) -> Combined:
        """By the engine's positions."""
        found = [member.estimates for member in self.members]
        return combine(
            [np.asarray(one.estimate) for one in found],
            [np.asarray(one.se) ** 2 for one in found],
            min(residual_df(*member) for member in self.members),
        )

    @property
    def df(self) -> Floats:
        """Barnard and Rubin's, but no more than the trials give, unless intervals integrate over tau."""
        first = self.members[0]
        if first.specification.integrates:
            return self.rubin.df
        return np.minimum(self.rubin.df, complete_df(*first))

    @property
    def unconverged(self) -> int:
        return sum(int(member.estimates.status) != Status.OK for member in self.members)

    def table(self, positions: Indices) -> pd.DataFrame:
        columns = {"df": self.df, "riv": self.rubin.riv, "fmi": self.rubin.fmi}
        if self.selected is not None:
            first = 2 * self.members[0].specification.structure.subgroups
            columns["selected"] = np.concatenate([np.ones(first), self.selected])
        return pd.DataFrame({name: values[positions] for name, values in columns.items()})

    def pooled(self) -> Fitted:
        """One set of estimates, from which a result is built as from a single fit."""
        found, rubin = [member.estimates for member in self.members], self.rubin
        mean: Any = jax.tree.map(lambda *parts: average(parts), *found)
        if mean.covariance is not None:
            spread, count = np.array([one.estimate for one in found]) - rubin.estimate, len(found)
            mean = mean._replace(
                covariance=mean.covariance + (1 + 1 / count) * spread.T @ spread / (count - 1)
            )
        if mean.path is not None:
            chosen = sorted(int(one.path.chosen) for one in found if one.path is not None)
            mean = mean._replace(path=mean.path._replace(chosen=np.int32(chosen[(len(chosen) - 1) // 2])))
        estimates = mean._replace(
            se=rubin.se,
            interval=self._interval(found),
            kept=found[0].kept,
            separated=mean.separated > 0,
            status=np.max([one.status for one in found]),
        )
        specifications = [member.specification for member in self.members]
        first = specifications[0]
        design, held_out = first.design, average([one.held_out_deviance for one in specifications])
        if design.trial_means is not None:
            means = average([one.design.trial_means for one in specifications])
            design = dataclasses.replace(design, trial_means=means)
        return Fitted(
            dataclasses.replace(first, design=design, held_out_deviance=tuple(held_out), pooled=True),
            estimates,
        )

    def predictor(self, pooled: Fitted) -> Predictor:
        """The average equation. A baseline that nobody informs is filled in before it is averaged."""
        first = self.predictors[0]
        arrays = [name for name, value in vars(first).items() if isinstance(value, np.ndarray)]
        means: Any = {name: average([getattr(one, name) for one in self.predictors]) for name in arrays}
        return dataclasses.replace(first, design=pooled.specification.design, **means)

    def _interval(self, found: Sequence[Estimates]) -> tuple[Floats, Floats]:
        """An interval that integrates over tau implies a larger variance than its SE, and is pooled on that."""
        rubin, within = self.rubin, [self.rubin.within] * 2
        if self.members[0].specification.integrates:
            quantiles = t_quantiles(np.array([residual_df(*member) for member in self.members]))
            limits = np.array([np.subtract(np.array(one.interval), one.estimate) for one in found])
            within = list(average(list((limits / quantiles[:, None, None]) ** 2)))
        lower, upper = (t_quantiles(self.df) * np.sqrt(side + rubin.between) for side in within)
        return rubin.estimate - lower, rubin.estimate + upper
