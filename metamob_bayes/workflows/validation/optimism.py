"""Performance corrected for optimism, by Harrell's bootstrap."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.engine.validation.measures import measure, names_of
from metamob_bayes.numerics.cluster import on_cluster
from metamob_bayes.workflows.fits import AnyFit
from metamob_bayes.workflows.validation.people import People, Target
from metamob_bayes.workflows.validation.replicates import estimate_optimism, way_of_counting
from metamob_bayes.workflows.validation.results import (
    Result,
    interval,
    people_notes,
    pool_measures,
    undefined_notes,
)


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Result):
    """The result of `bootstrap`."""

    replicates: int
    """In each imputation."""
    duplicates: str
    failures: Mapping[str, int]
    """How many replicates were left out, by reason."""
    _table: pd.DataFrame

    @property
    def performance(self) -> pd.DataFrame:
        """A row per measure: apparent, optimism, corrected."""
        return self._table[["apparent", "optimism", "corrected"]].copy()

    @property
    def from_imputation(self) -> "pd.Series[float]":
        """The part of the optimism that comes from fitting imputed values. The rest is Harrell's."""
        return self._table["from_imputation"].copy()

    @property
    def intervals(self) -> pd.DataFrame:
        """The corrected values with 95% intervals, and the Monte Carlo error of the optimism."""
        return self._table[["corrected", "lower", "upper", "optimism_se"]].copy()


def bootstrap(
    fit: AnyFit,
    replicates: int = 100,
    seed: int = 0,
    *,
    time: float | None = None,
    duplicates: str | None = None,
    workers: int | None = None,
    client: Any = None,
    device: str | None = None,
) -> Bootstrap:
    """The performance to expect in new people from the same trials.

    People are resampled within trial and arm, inside each imputation, and the whole analysis is repeated.
    Optimism is how much better such a model does in its resample than in the original data.

    Args:
        fit: Any fitted model or tree.
        replicates: Resamples of each imputation.
        seed: The same seed gives the same result, for any number of workers.
        time: For survival, the end of the period by which events count. By default the model's `horizon`.
        duplicates: "counted" is Harrell's plain resample. "avoided", the default for trees and forests, leaves
            out a tenth of the people in its place. "discounted" and "halved" count each draw as two thirds
            or half of a person.
        workers: Threads. By default, one for each core.
        client: A Dask client, whose cluster then gets the data and does the work.
        device: For the resamples, "cpu" or "gpu". By default, 10,000 fits of a mixed model use a GPU if there is one.
    """
    target = Target.of(fit, time)
    duplicates, names = way_of_counting(fit, duplicates, "avoided"), names_of(target.kind, target.causal)
    measuring = functools.partial(measure, benefit=target.causal)
    with on_cluster(client):
        found = estimate_optimism(fit, target, measuring, replicates, seed, duplicates, workers, device)
    apparent, se, df = pool_measures(found.apparent)
    optimism = np.where(np.isnan(apparent), np.nan, found.optimism)
    error = np.where(np.isnan(optimism) | (replicates == 1), np.nan, found.optimism_se)
    corrected, se = apparent - optimism, np.sqrt(se**2 + found.instability + found.optimism_se**2)
    lower, upper = np.array([interval(*entry) for entry in zip(names, corrected, se, df, strict=True)]).T
    notes = people_notes(People.fitted(fit, target)) + undefined_notes(names, apparent)
    notes += [
        f"{name} has a value in {share:.0%} of the replicates, and its optimism comes from those."
        if share
        else f"{name} has a value in no replicate, so it cannot be corrected."
        for name, value, share in zip(names, apparent, found.defined, strict=True)
        if share < 0.995 and np.isfinite(value)
    ]
    columns = {"apparent": apparent, "optimism": optimism, "corrected": corrected}
    columns["from_imputation"] = found.from_imputation
    table = pd.DataFrame(columns | {"lower": lower, "upper": upper, "optimism_se": error}, list(names))
    return Bootstrap(
        fit,
        target,
        tuple(notes),
        int(replicates),
        duplicates,
        found.failures,
        table,
    )
