"""Cut a grown tree back to the subtree with the best AIC or BIC."""

import math
from typing import NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.trees.alternation import TreeEstimates
from metamob_bayes.engine.trees.inputs import Search
from metamob_bayes.engine.trees.partitioning import Splits


class Pruned(NamedTuple):
    splits: Splits
    leaves: int
    margin: Floats  # by place: how much more deviance a split, with those below it, explains than it costs


def pruned(search: Search, found: TreeEstimates, criterion: str | None) -> Pruned:
    """A split costs its cut, an effect and, unless only effects are tested, each baseline that it doubles."""
    splits, leaves = found.splits, int(found.leaves)
    if criterion is None:
        return Pruned(splits, leaves, np.full(leaves, np.inf))
    people = np.asarray(found.estimates.people).sum(2)[:leaves]
    price = 2.0 if criterion == "aic" else math.log(people.sum())
    strata = people if search.structure.stratified else people.sum(1, keepdims=True)
    parents, margin, below = np.asarray(splits.parent)[:leaves], np.zeros(leaves), np.zeros(leaves)
    # A split comes after all those above it, and its left child keeps its parent's place.
    for place in range(leaves - 1, 0, -1):
        left = parents[place]
        baselines = 0 if search.effect_only else np.count_nonzero(strata[left] * strata[place])
        margin[place] = splits.gain[place] - price * (2 + baselines) + below[left] + below[place]
        below[left] = max(margin[place], 0.0)
        strata[left] += strata[place]
    kept, growing = np.ones(leaves, bool), np.ones(leaves, bool)
    for place in range(1, leaves):
        kept[place] = growing[place] = growing[parents[place]] = growing[parents[place]] and margin[place] > 0
    renumbered = splits._replace(parent=(np.cumsum(kept) - 1)[parents])
    return Pruned(Splits._make(field[:leaves][kept] for field in renumbered), int(kept.sum()), margin[kept])
