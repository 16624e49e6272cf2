"""Whether a fitted tree recovered the subgroups that `simulate` planted."""

from collections.abc import Sequence
from typing import Any, Protocol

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
    return matches(list(tree.splits.astype({"cut": float}).itertuples()), TRUE_SPLITS)


def matches(splits: Sequence[Any], true_splits: Sequence[TrueSplit]) -> bool:
    """Each of `splits` has a variable, a depth and a cut, which is NaN if the variable has labels."""
    return len(splits) == len(true_splits) and all(
        found.variable == true.variable
        and found.depth == true.depth
        and abs(found.cut - true.cut) <= CUT_TOLERANCE
        for found, true in zip(splits, true_splits, strict=True)
    )
