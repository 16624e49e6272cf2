"""Partial dependence: how a forest's average effect changes along one moderator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Coding, Imputations, Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.display import Displayed
from metamob_bayes.models.completed import completed_sample, observed_part
from metamob_bayes.models.forests.fitting import Stand, one_row_each

_PEOPLE = 400
"""The average is over this many people, spread evenly over the trials, arms and imputations."""


@dataclass(frozen=True, repr=False, eq=False)
class PartialDependence(Displayed):
    """The result of `Forest.partial_dependence`."""

    coding: Coding
    outcome: str
    ratio_name: str | None
    _table: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """A row per value: the average `effect` on the link scale, and the expected outcome in each arm."""
        return self._table.copy()


def partial_dependence(
    ipd: IPD,
    imputations: Imputations | None,
    first: Sample,
    names: Sequence[str],
    stands: Sequence[Stand],
    moderator: str,
    points: int,
) -> PartialDependence:
    coding, roles = first.codings[moderator], ipd.roles
    grid = _grid(observed_part(imputations or ipd, first, moderator), moderator, points)
    rows, frame, parts = one_row_each(first, names)[1], ipd._coded.frame[first.kept], []
    frame = frame[[name for name in (roles.trial, roles.offset) if name is not None]]
    if roles.exposure is not None:
        frame = frame.assign(**{roles.exposure: 1.0})
    spread = rows[np.linspace(0, len(rows) - 1, max(min(_PEOPLE, len(rows)), len(stands))).astype(np.intp)]
    for index, stand in enumerate(stands):
        sample = first if imputations is None else completed_sample(imputations, index, first)
        some = np.tile(spread[index :: len(stands)], len(grid))
        values = np.array([sample.values[name][some] for name in names])
        values[names.index(moderator)] = np.repeat(grid, len(some) // len(grid))
        people, model = frame.iloc[some].assign(**stand.scores(values)), stand.model
        found = [model.predict_effect(people), *(model.predict(people, treated=arm) for arm in (False, True))]
        parts.append(np.reshape(found, (3, len(grid), -1)))
    labels = [coding.levels[int(code)] for code in grid] if coding.levels else list(grid)
    table = pd.DataFrame(
        np.concatenate(parts, axis=2).mean(2).T,
        pd.Index(labels, name=moderator),
        ["effect", "control", "treated"],
    )
    return PartialDependence(coding, roles.response, stands[0].model.ratio_name, table)


def _grid(sample: Sample, name: str, points: int) -> Floats:
    """Every value if there are few, and otherwise quantiles, which leave out the extremes."""
    observed = ~np.isnan(sample.values[name]) & (sample.weight > 0)
    values, weight = sample.values[name][observed], sample.weight[observed]
    if sample.codings[name].levels:
        return np.arange(float(len(sample.codings[name].levels)))
    if len(distinct := np.unique(values)) <= points:
        return distinct
    shares = (np.arange(points) + 0.5) / points
    return np.unique(np.quantile(values, shares, weights=weight, method="inverted_cdf"))
