"""Whether the treatment effect differs across a split, or only the prognosis."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.estimates import Estimates
from metamob_bayes.models.nodes import Node, Split
from metamob_bayes.models.rubin import combine

_SHRINKAGE_DF = 10.0
_CUTS_SEARCHED = 5
"""The choice of a cut counts as this many tests. Simulation of smooth prognostic effects sets it."""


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
    nodes: Sequence[Node], found: Estimates, unit_variance: bool, random_effect: bool
) -> Differences:
    """The sides are compared inside each trial, from the effects in their leaves. Trials are pooled by precision."""
    cells = found.cells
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
        overall, between = information.sum(1), np.zeros(len(nodes))
        if found.by_subgroup is not None and random_effect:
            spread = (
                sides
                @ (np.asarray(found.by_subgroup.covariance)[:, -1, -1:] * precision.sum(2) ** 2)
                / total**2
            )
            between = np.where(information > 0, information**2 * spread.sum(0), 0).sum(1) / overall**2
        return Differences(difference, 1 / overall, 1 / total.sum(2), between, (information > 0).sum(1))


def contrasts(each: Sequence[Differences]) -> Contrasts:
    """From the differences in one fit, or in each imputation."""
    mean = Differences._make(np.mean(parts, axis=0) for parts in zip(*each, strict=True))
    variance, df = mean.variance, np.full(len(mean.estimate), np.inf)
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
            mean.sides / mean.variance * np.sqrt(variance),
        )


def _as_normal(t: Floats, df: Floats) -> Floats:
    if not np.isfinite(df).any():
        return t
    from scipy.special import ndtri, stdtr  # Slow to import, and a plain tree does without it.

    return np.sign(t) * np.minimum(-ndtri(stdtr(df, -np.abs(t))), np.abs(t))


def judge_splits(
    splits: Sequence[Split], found: Contrasts, options: Mapping[str, Any]
) -> tuple[Floats, NDArray[np.str_]]:
    """Each split's p-value for a difference in effect, and its kind.

    A cut tends to fall where the difference is large by chance, so the p-value allows for the search over
    cuts, and for the number of splits. If prognosis alone would not have made the split, it also allows
    for the search over moderators.
    """
    log_p, alpha = np.array([split.log_p for split in splits]), options["alpha"]
    if not splits or (options["split_on"] == "effect" and options["heterogeneity"] == "shared"):
        return np.exp(log_p), np.full(len(splits), "effect")
    z = found.z
    plain, general = (
        np.array([math.erfc(abs(value) / math.sqrt(2)) for value in one]) for one in (z, found.general_z)
    )
    searched = general * [1 if split.only_cut else _CUTS_SEARCHED for split in splits]
    by_prognosis = log_p + z**2 / 2 <= math.log(alpha)
    candidates = len(options["moderators"]) + options["screened_out"]
    p = holm(np.where(by_prognosis, searched, np.maximum(searched * candidates, np.exp(log_p))))
    return p, np.select([p <= alpha, plain > alpha], ["effect", "prognosis"], "unclear")


def holm(p: Floats) -> Floats:
    """P-values adjusted for their number. NaN stays NaN."""
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(
        np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p)))), 1
    )
    return adjusted
