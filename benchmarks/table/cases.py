"""The data of the table: unequal trials, with ties, categories and missing values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import metamob_bayes as mb
from benchmarks.datasets import covariate_names, expit

FAMILIES = ("gaussian", "binomial", "poisson", "survival")
TRIALS = {200: 2, 2_000: 6, 20_000: 20, 200_000: 80}
"""The number of trials that goes with each number of rows."""
PERIODS = 4


class Case(NamedTuple):
    family: str
    rows: int
    trials: int

    @property
    def roles(self):
        own = {"poisson": {"exposure": "years"}, "survival": {"event": "event"}}.get(self.family, {})
        return {"trial": "trial", "treatment": "treat", "outcome": "y", **own}

    def frame(self, seed=0):
        """x1 and x9 change the effect. x2, x3 and x7 are prognostic, and x3 and x4 have holes."""
        random, rows = np.random.default_rng([seed, self.rows]), self.rows
        shares = np.geomspace(1, 3 if self.trials == 2 else 8, self.trials)
        trial = np.sort(random.choice(self.trials, rows, p=shares / shares.sum()))
        treat = random.integers(0, 2, rows)
        baseline, effect, shift = random.normal(0, [[0.4], [0.2], [0.3]], (3, self.trials))[:, trial]
        z = 0.5 * random.normal(size=rows) + 0.85 * random.normal(size=(10, rows))
        frame = pd.DataFrame(
            {
                "trial": np.char.add("site ", (trial + 1).astype(str)).tolist(),
                "treat": treat,
                "x1": (55 + 12 * (z[0] + shift)).round(),
                "x2": (27 + 4 * z[1]).round(1),
                "x3": (130 + 15 * z[2]).round(),
                "x4": np.exp(z[3] / 2).round(2),
                "x5": z[4].round(6),
                "x6": z[5].round(6),
                "x7": np.digitize(z[6], [-1.2, -0.4, 0.4, 1.2]),
                "x8": (z[7] > 0.5).astype(int),
                "x9": np.where(z[8] > 0, "female", "male").tolist(),
                "x10": np.array(["north", "east", "south", "west"])[random.integers(0, 4, rows)].tolist(),
            }
        )
        benefit = effect - 0.2 - 0.8 * (frame["x1"].to_numpy() > 55) + 0.4 * (z[8] > 0)
        signal = baseline + 0.3 * z[1] + 0.2 * z[2] + 0.4 * (frame["x7"].to_numpy() > 2) + treat * benefit
        for name in ("x3", "x4"):
            frame[name] = frame[name].mask(random.random(rows) < 0.05)
        return frame.assign(**self._outcome(signal, random))

    def _outcome(self, signal, random):
        if self.family == "gaussian":
            return {"y": (20 + 5 * random.normal(signal)).round(1)}
        if self.family == "binomial":
            return {"y": random.binomial(1, expit(signal))}
        if self.family == "poisson":
            years = random.uniform(0.5, 2, self.rows).round(2)
            return {"y": random.poisson(years * np.exp(signal)), "years": years}
        period, last = random.geometric(expit(signal - 1.5)), random.integers(2, PERIODS + 1, self.rows)
        return {"y": np.minimum(period, last), "event": (period <= last).astype(int)}


@dataclass(frozen=True)
class Inputs:
    """One data set, in the forms that jobs and peers start from."""

    case: Case
    seed: int
    folder: Path
    make: Callable[[int], pd.DataFrame] | None = None  # from a seed, in place of the case's own data

    @cached_property
    def frame(self):
        return (self.make or self.case.frame)(self.seed)

    @cached_property
    def names(self):
        return covariate_names(self.frame)

    def ipd(self):
        return mb.IPD(self.frame, **self.case.roles)

    def file(self, name):
        path = self.folder / f"{self.seed}-{name}"
        if not path.exists():
            _WRITERS[name](self.frame, path)
        return str(path)


def _for_peers(frame, path):
    """The complete cases; for survival, with a binary row for each period at risk."""
    frame = frame.dropna()
    if "event" in frame:
        frame = frame.loc[frame.index.repeat(frame["y"])]
        period = frame.groupby(level=0).cumcount().to_numpy() + 1
        event = frame.pop("event").to_numpy() * (period == frame["y"].to_numpy())
        frame = frame.assign(period=[f"period {number}" for number in period], y=event)
    frame.to_csv(path, index=False)


def _as_spss(frame, path):
    import pyreadstat

    pyreadstat.write_sav(frame, str(path))


_WRITERS = {
    "complete.csv": _for_peers,
    "trials.csv": lambda frame, path: frame.to_csv(path, index=False),
    "trials.parquet": lambda frame, path: frame.to_parquet(path),
    "trials.dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "trials.sav": _as_spss,
}
