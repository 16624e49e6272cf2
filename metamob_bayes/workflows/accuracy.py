"""Whether a fitted tree recovered the subgroups that `simulate` planted."""

from collections.abc import Sequence
from typing import Protocol

import pandas as pd

from metamob_bayes.workflows.simulation import TRUE_SPLITS, TrueSplit

CUT_TOLERANCE = 5.0


class HasSplits(Protocol):
    @property
    def splits(self) -> pd.DataFrame: ...


def is_accurate(tree: HasSplits) -> bool:
    """The metaMOB paper's tree accuracy, for a tree grown on scenario "a" or "b".

    The tree must have the four true leaves and no more, each variable in its true place, and each cut
    within 5 of the true one.
    """
    return matches(tree.splits, TRUE_SPLITS)


def matches(splits: pd.DataFrame, true_splits: Sequence[TrueSplit]) -> bool:
    if len(splits) != len(true_splits):
        return False
    found = zip(true_splits, splits["variable"], splits["depth"], splits["cut"], strict=True)
    return all(
        variable == true.variable
        and depth == true.depth
        and pd.notna(cut)
        and abs(cut - true.cut) <= CUT_TOLERANCE
        for true, variable, depth, cut in found
    )
