"""Which groups are too small for their figures to be saved or written in a report."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, Mask

FEWEST_FOR_A_MEAN = 3
"""The mean and SD, or the baseline and effect, of fewer people would give their outcomes away."""
_SIZES = ("n", "n_control", "n_treated", "rows", "control", "treated", "missing_outcome")


def too_few(people: Floats, withheld: Mask | bool = False) -> Mask:
    """The cells to withhold, by trial or by [subgroup, trial], with those that are `withheld` already.

    A total less the other cells gives what is withheld. So along each axis the next smallest cell goes too,
    until those withheld are several, and have enough people between them.
    """
    hidden, before = (people > 0) & (people < FEWEST_FOR_A_MEAN) | withheld, 0
    while before < (count := int(hidden.sum())):
        before = count
        for axis in range(people.ndim):
            cells, held = (part.sum(axis, keepdims=True) for part in (hidden, people * hidden))
            exposed = (cells == 1) | ((cells > 1) & (held < FEWEST_FOR_A_MEAN))
            rest = np.where(hidden | (people == 0), np.inf, people)
            smallest = np.indices(people.shape)[axis] == rest.argmin(axis, keepdims=True)
            hidden |= exposed & smallest & np.isfinite(rest)
    return hidden


def blanked(table: pd.DataFrame, trials: Collection[str]) -> pd.DataFrame:
    """A table by trial, in which those `trials` keep only their sizes."""
    hidden = table.index.isin(trials)
    return table.assign(**{name: table[name].mask(hidden) for name in table.columns if name not in _SIZES})
