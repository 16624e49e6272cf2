"""Widen a subgroup's interval to allow for the search that found it.

A split is made only if its statistic passes a threshold, so one that barely passed has probably overstated how
far its sides' effects differ. Given that it passed, a subgroup's estimate is a truncated normal, and inverting
that gives the limit on the side of the parent's effect. It needs no resampling, and leaves the interval as it is
under a split that is strong, or that prognosis alone would have made.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.models.split_kinds import Contrasts, SplitFacts
from metamob_bayes.numerics.quadrature import NORMAL_QUANTILE

_TAIL = 0.025
_CUT_OVERSHOOT = 3.0
"""At the best of many cuts, the statistic exceeds its true value by about twice this."""
_FAR = 6.0


def widening(splits: SplitFacts, found: Contrasts, options: Mapping[str, Any], margins: Floats) -> Floats:
    """What to add to `margins`, the distances down and up to each subgroup's limits, by [..., direction, place]."""
    size = np.abs(found.z)[..., None, :]
    if options["intervals"] == "plain" or not (size > 0).any():
        return np.zeros(margins.shape)
    # An effect that the split pushed up may really be lower.
    right_is_higher = (found.z > 0)[..., None, :]
    moved = np.where(right_is_higher, found.pull[..., ::-1, :], found.pull)
    sides = (
        np.where(right_is_higher[..., None], splits.sides[..., ::-1, :, :], splits.sides)
        & (size > 0)[..., None]
    )

    def over_splits(combine: np.ufunc, by_split: Floats, initial: float) -> Floats:
        return combine.reduce(
            np.broadcast_to(by_split[..., None], sides.shape), -2, where=sides, initial=initial
        )

    slack = np.minimum(2 * (math.log(options["alpha"]) - splits.log_p), splits.margin)[..., None, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        chance = np.where(splits.only_cut, 0.0, _CUT_OVERSHOOT / np.fmax(splits.statistic, found.z**2))[
            ..., None, :
        ]
        distance = np.where(
            slack < size**2, (size - np.sqrt(size**2 - np.maximum(slack, 0.0))) / moved, np.inf
        )
        whole, overshoot = (over_splits(np.add, moved * size * share, 0.0) for share in (1.0, chance))
        room = over_splits(np.minimum, distance, np.inf)
        se = margins / NORMAL_QUANTILE
        near = room * se < _FAR
    truncation = np.zeros(margins.shape)
    truncation[near] = [
        _truncated_margin(distance) - NORMAL_QUANTILE for distance in (room[near] * se[near]).tolist()
    ]
    # At worst, the whole of each difference was chance.
    return np.minimum(truncation * se + overshoot, whole)


def _truncated_margin(distance: float) -> float:
    """In SEs, the margin of an estimate that would not have been seen had it been `distance` smaller."""
    low, high = NORMAL_QUANTILE, 30.0
    for _ in range(24):
        margin = (low + high) / 2
        beyond = math.erfc(margin / math.sqrt(2)) / math.erfc((margin - distance) / math.sqrt(2))
        low, high = (margin, high) if beyond > _TAIL else (low, margin)
    return high
