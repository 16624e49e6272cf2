"""Whether the treatment effect differs across a split, or only the prognosis."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.estimates import CellSummary
from metamob_bayes.models.nodes import Node, Split
from metamob_bayes.models.rubin import combine

_SHRINKAGE_DF = 10.0
_CUTS_SEARCHED = 5
"""The choice of a cut counts as this many tests. Simulation of smooth prognostic effects sets it."""


def effect_differences(
    nodes: Sequence[Node], cells: CellSummary, unit_variance: bool
) -> tuple[Floats, Floats]:
    """For each split: the effect on the right less that on the left, and its variance.

    The sides are compared inside each trial, from the effects in their leaves, and the trials are
    pooled by precision. Both are NaN if no trial has both arms on both sides.
    """
    weight, response = np.asarray(cells.informative_weight), np.asarray(cells.response)
    squares, df = (
        np.asarray(cells.squares).sum((0, 2)),
        np.maximum(np.asarray(cells.size) - 1, 0).sum((0, 2)),
    )
    pooled = squares.sum(0) / np.maximum(df.sum(0), 1)
    variance = 1.0 if unit_variance else ((squares + _SHRINKAGE_DF * pooled) / (df + _SHRINKAGE_DF))[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        precision = np.nan_to_num(1 / (variance / weight).sum(3), posinf=0)
        sides = np.zeros((2, len(nodes), len(weight)))
        for index, node in enumerate(nodes):
            for side, child in enumerate(node.children):
                sides[side, index, child.places] = 1
        total = sides @ precision.sum(2)
        effect = sides @ (precision * (response[..., 1] - response[..., 0])).sum(2) / total
        information = 1 / (1 / total).sum(0)
        difference = np.where(information > 0, information * (effect[1] - effect[0]), 0).sum(
            1
        ) / information.sum(1)
        return difference, 1 / information.sum(1)


def pooled_differences(each: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The differences and their z statistics, from the `effect_differences` of one fit or of each imputation."""
    differences, variances = zip(*each, strict=True)
    if len(each) == 1:
        return differences[0], differences[0] / np.sqrt(variances[0])
    from scipy.special import ndtri, stdtr

    with np.errstate(invalid="ignore"):
        rubin = combine(differences, variances, math.inf)
        t = rubin.estimate / rubin.se
    return rubin.estimate, np.sign(t) * np.minimum(-ndtri(stdtr(rubin.df, -np.abs(t))), np.abs(t))


def judge_splits(
    splits: Sequence[Split], z: Floats, options: Mapping[str, Any]
) -> tuple[Floats, NDArray[np.str_]]:
    """Each split's p-value for a difference in effect, and its kind.

    A cut tends to fall where the difference is large by chance, so the p-value allows for the search over
    cuts, and for the number of splits. If prognosis alone would not have made the split, it also allows
    for the search over moderators.
    """
    log_p, alpha = np.array([split.log_p for split in splits]), options["alpha"]
    if options["split_on"] == "effect" or not splits:
        return np.exp(log_p), np.full(len(z), "effect")
    plain = np.array([math.erfc(abs(value) / math.sqrt(2)) for value in z])
    searched = plain * [1 if split.only_cut else _CUTS_SEARCHED for split in splits]
    by_prognosis = log_p + z**2 / 2 <= math.log(alpha)
    candidates = len(options["moderators"]) + options["screened_out"]
    p = _holm(np.where(by_prognosis, searched, np.maximum(searched * candidates, np.exp(log_p))))
    return p, np.select([p <= alpha, plain > alpha], ["effect", "prognosis"], "unclear")


def _holm(p: Floats) -> Floats:
    """P-values adjusted for their number. NaN stays NaN."""
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(
        np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p)))), 1
    )
    return adjusted
