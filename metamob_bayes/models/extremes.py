"""Values so far from the fitted data that they are likelier a code for missing, or a slip of units."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.data.flags import is_code
from metamob_bayes.notices import warn

_FARTHEST, _FARTHEST_CODE = 10, 5
"""In SDs from the mean: of any value, and of one that is a customary code for missing."""
_RANGES, _RANGES_FOR_CODE = 1, 1 / 3
"""The same, in widths of the fitted range from its nearer end. For a normal column, the two rules nearly agree."""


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
        return _far(values, distance, max(_FARTHEST_CODE, self.reach), max(_FARTHEST, 2 * self.reach))

    def __str__(self) -> str:
        return f"far from the fitted data, whose mean is {self.mean:.3g} and SD {self.sd:.3g}"


class Range(NamedTuple):
    """An `Extent` for a forest, which keeps each column's ends but not its SD."""

    lowest: float
    highest: float

    def excludes(self, values: Floats) -> Mask:
        outside = np.maximum(self.lowest - values, values - self.highest)
        return _far(values, outside / (self.highest - self.lowest or np.inf), _RANGES_FOR_CODE, _RANGES)

    def __str__(self) -> str:
        return f"far from the fitted data, which range from {self.lowest:.3g} to {self.highest:.3g}"


def _far(values: Floats, distance: Floats, most_for_code: float, most: float) -> Mask:
    beyond = distance > most_for_code
    if not beyond.any():
        return beyond
    codes = [value for value in np.unique(values[beyond]) if is_code(f"{value:g}")]
    return np.isin(values, codes) | (distance > most)


def warn_of_extremes(
    extents: Mapping[str, Extent | Range], values: Mapping[str, Floats], index: pd.Index
) -> None:
    for name, extent in extents.items():
        if name in values and (far := extent.excludes(values[name])).any():
            row = int(far.argmax())
            warn(
                f"Extrapolation: column {name!r} has {values[name][row]:g} at index {index[row]}, "
                f"{extent}. Check its units. If it is a code for a missing value, make it missing.",
                stacklevel=1,
            )
