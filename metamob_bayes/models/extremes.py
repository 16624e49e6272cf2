"""Values so far from the fitted data that they are likelier a code for missing, or a slip of units."""

import math
from typing import NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.data.flags import is_code

_FARTHEST, _FARTHEST_CODE = 10, 5
"""In SDs from the mean: of any value, and of one that is a customary code for missing."""


class Extent(NamedTuple):
    """Where a numeric column's fitted values lie."""

    mean: float
    sd: float
    reach: int = 0  # in SDs, of the farthest one. It is rounded up, since a saved model holds it.

    @staticmethod
    def of(values: Floats) -> "Extent | None":
        known = values[~np.isnan(values)]
        if len(known) <= 2:
            return None
        mean, sd = float(known.mean()), float(known.std())
        farthest = max(known.max() - mean, mean - known.min())
        return Extent(mean, sd, math.floor(farthest / sd) + 1 if sd else 0)

    def excludes(self, values: Floats) -> Mask:
        """Never a value within the fitted range, however rare or skewed the column."""
        distance = np.abs(values - self.mean) / (self.sd or np.inf)
        beyond = distance > max(_FARTHEST_CODE, self.reach)
        if not beyond.any():
            return beyond
        codes = [value for value in np.unique(values[beyond]) if is_code(f"{value:g}")]
        return np.isin(values, codes) | (distance > max(_FARTHEST, 2 * self.reach))

    def __str__(self) -> str:
        return f"far from the fitted data, whose mean is {self.mean:.3g} and SD {self.sd:.3g}"
