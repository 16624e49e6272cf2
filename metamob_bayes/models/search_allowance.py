"""Widen a subgroup's interval to allow for the search that found it.

A split is made only if its statistic passes a threshold, so one that barely passed has probably overstated how
far its sides' effects differ. Given that it passed, a subgroup's estimate is a truncated normal, and inverting
that gives the limit on the side of the parent's effect. It needs no resampling, and leaves the interval as it is
under a split that is strong, or that prognosis alone would have made.
"""

import math
from collections.abc import Sequence

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.models.nodes import Node
from metamob_bayes.numerics.quadrature import NORMAL_QUANTILE

_TAIL = 0.025
_CUT_OVERSHOOT = 3.0
"""At the best of many cuts, the statistic exceeds its true value by about twice this."""
_FAR = 6.0


def widening(nodes: Sequence[Node], z: Floats, pull: Floats, alpha: float, margins: Floats) -> Floats:
    """What to add to `margins`, the distances down and up to each subgroup's limits, by [side, place].

    For each split in `nodes`, `z` compares the effect on the right with that on the left, and `pull`
    [side, split] is how far a side's estimate moves with one unit of it.
    """
    room, overshoot, whole = np.full(margins.shape, np.inf), np.zeros(margins.shape), np.zeros(margins.shape)
    for node, contrast, pulls in zip(nodes, z.tolist(), pull.T.tolist(), strict=True):
        split, size = node.split, abs(contrast)
        if split is None or not size > 0:
            continue
        slack = min(2 * (math.log(alpha) - split.log_p), split.margin)
        for child, is_right, moved in zip(node.children, (False, True), pulls, strict=True):
            # An effect that the split pushed up may really be lower.
            where = int(is_right != (contrast > 0)), list(child.places)
            whole[where] += moved * size
            overshoot[where] += (
                moved * _CUT_OVERSHOOT * size / max(split.statistic, size**2) * (not split.only_cut)
            )
            if slack < size**2:
                room[where] = np.minimum(room[where], (size - math.sqrt(size**2 - max(slack, 0.0))) / moved)
    se = margins / NORMAL_QUANTILE
    near = room * se < _FAR
    truncation = np.zeros(margins.shape)
    truncation[near] = [
        _truncated_margin(distance) - NORMAL_QUANTILE for distance in (room * se)[near].tolist()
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
