"""Whether the treatment effect differs across a split, or only the prognosis.

Every array may have further axes in front, for a batch of trees.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.engine.estimates import Estimates
from metamob_bayes.models.nodes import Node
from metamob_bayes.models.rubin import combine

_SHRINKAGE_DF = 10.0
_CUTS_SEARCHED = 5
"""The choice of a cut counts as this many tests. Simulation of smooth prognostic effects sets it."""
_erfc = np.vectorize(math.erfc, otypes=[float])  # SciPy is slow to import, and a plain tree does without it.


class SplitFacts(NamedTuple):
    """By split."""

    sides: Mask  # [2, splits, places]: the leaves on the left and on the right
    log_p: Floats
    statistic: Floats
    margin: Floats  # the deviance by which it outlasted pruning
    only_cut: Mask  # the moderator has just two values

    @staticmethod
    def of(root: Node, places: int) -> "SplitFacts":
        """Depth first, left first."""
        nodes = [node for node in root.walk() if node.split]
        sides = np.zeros((2, len(nodes), places), bool)
        for index, node in enumerate(nodes):
            for side, child in enumerate(node.children):
                sides[side, index, child.places] = True
        fields = (np.array([getattr(node.split, name) for node in nodes]) for name in SplitFacts._fields[1:])
        return SplitFacts(sides, *fields)


class Differences(NamedTuple):
    """For each split, the effect on the right less that on the left. All is NaN if no trial spans it."""

    estimate: Floats
    variance: Floats  # given the trials
    sides: Floats  # [2, splits]: the part of it that is each side's
    between: Floats  # what the subgroups' own heterogeneity adds
    trials: Floats


class Contrasts(NamedTuple):
    """The same, pooled over any imputations."""

    estimate: Floats
    z: Floats  # in these trials
    general_z: Floats  # in the average trial. It is `z` where the subgroups share their heterogeneity.
    pull: Floats  # [2, splits]: how far a side's effect moves with one unit of `z`


def effect_differences(
    splits: SplitFacts, found: Estimates, unit_variance: bool, random_effect: bool
) -> Differences:
    """The sides are compared inside each trial, from the effects in their leaves. Trials are pooled by precision."""
    _, weight, response, size, squares, _ = map(np.asarray, found.cells)
    squares, df = (part.sum((-4, -2), keepdims=True) for part in (squares, np.maximum(size - 1, 0)))
    pooled = squares.sum(-3, keepdims=True) / np.maximum(df.sum(-3, keepdims=True), 1)
    variance = 1.0 if unit_variance else (squares + _SHRINKAGE_DF * pooled) / (df + _SHRINKAGE_DF)
    sides = splits.sides.astype(float)

    def by_side(by_leaf: Floats) -> Floats:
        """[2, splits, trials]."""
        return sides @ by_leaf[..., None, :, :]

    with np.errstate(divide="ignore", invalid="ignore"):
        spread = variance / weight
        precision = 1 / (spread[..., 0] + spread[..., 1])
        precision[~np.isfinite(precision)] = 0
        total = by_side(precision.sum(-1))
        effect = by_side((precision * (response[..., 1] - response[..., 0])).sum(-1)) / total
        information = 1 / (1 / total).sum(-3)
        overall, spanning = information.sum(-1), information > 0
        gap = effect[..., 1, :, :] - effect[..., 0, :, :]
        difference, between = (information * gap).sum(-1, where=spanning) / overall, np.zeros(overall.shape)
        if found.by_subgroup is not None and random_effect:
            own = (
                by_side(np.asarray(found.by_subgroup.covariance)[..., -1, -1:] * precision.sum(-1) ** 2)
                / total**2
            )
            between = (information**2 * own.sum(-3)).sum(-1, where=spanning) / overall**2
        return Differences(difference, 1 / overall, 1 / total.sum(-1), between, spanning.sum(-1))


def contrasts(each: Sequence[Differences]) -> Contrasts:
    """From the differences in one fit, or in each imputation."""
    mean = Differences._make(sum(parts) / len(each) for parts in zip(*each, strict=True))
    variance, df = mean.variance, np.full(mean.estimate.shape, np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        if len(each) > 1:
            rubin = combine([one.estimate for one in each], [one.variance for one in each], math.inf)
            variance, df = rubin.se**2, rubin.df
        general = variance + mean.between
        general_df = general**2 / (variance**2 / df + mean.between**2 / np.maximum(mean.trials - 1, 1))
        return Contrasts(
            mean.estimate,
            _as_normal(mean.estimate / np.sqrt(variance), df),
            _as_normal(mean.estimate / np.sqrt(general), general_df),
            mean.sides * (np.sqrt(variance) / mean.variance)[..., None, :],
        )


def _as_normal(t: Floats, df: Floats) -> Floats:
    if not np.isfinite(df).any():
        return t
    from scipy.special import ndtri, stdtr  # Slow to import, and a plain tree does without it.

    return np.sign(t) * np.minimum(-ndtri(stdtr(df, -np.abs(t))), np.abs(t))


def judge_splits(
    splits: SplitFacts, found: Contrasts, options: Mapping[str, Any]
) -> tuple[Floats, NDArray[np.str_]]:
    """Each split's p-value for a difference in effect, and its kind.

    A cut tends to fall where the difference is large by chance, so the p-value allows for the search over
    cuts, and for the number of splits. If prognosis alone would not have made the split, it also allows
    for the search over moderators.
    """
    log_p, alpha = splits.log_p, options["alpha"]
    if not alpha or (options["split_on"] == "effect" and options["heterogeneity"] == "shared"):
        return np.exp(log_p), np.full(log_p.shape, "effect")
    z = found.z
    plain, general = (_erfc(np.abs(one) / math.sqrt(2)) for one in (z, found.general_z))
    searched = general * np.where(splits.only_cut, 1, _CUTS_SEARCHED)
    by_prognosis = log_p + z**2 / 2 <= math.log(alpha)
    candidates = len(options["moderators"]) + options["screened_out"]
    p = holm(np.where(by_prognosis, searched, np.maximum(searched * candidates, np.exp(log_p))))
    return p, np.select([p <= alpha, plain > alpha], ["effect", "prognosis"], "unclear")


def holm(p: Floats) -> Floats:
    """P-values adjusted for their number. NaN stays NaN."""
    order, adjusted = np.argsort(p), np.empty_like(p)
    scaled = np.take_along_axis(p, order, -1) * (
        np.isfinite(p).sum(-1, keepdims=True) - np.arange(p.shape[-1])
    )
    np.put_along_axis(adjusted, order, np.minimum(np.maximum.accumulate(scaled, -1), 1), -1)
    return adjusted
