"""Score trees against the truth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.models.predictor import Indices
from metamob_bayes.workflows.accuracy import matches
from metamob_bayes.workflows.simulation import Scenario


class Scores(NamedTuple):
    """By tree. NaN where one does not apply, and in all but the last two for a fit that failed."""

    split: Any = np.nan
    effect_split: Any = np.nan
    detected: Any = np.nan
    subgroups: Any = np.nan
    accurate: Any = np.nan
    correlation: Any = np.nan
    effect_error: Any = np.nan
    coverage: Any = np.nan
    tau1_bias: Any = np.nan
    tau1_zero: Any = np.nan
    rounds: Any = np.nan
    failed: Any = 1.0
    seconds: Any = np.nan


class Scored(NamedTuple):
    """One method's trees on some data sets of one setting."""

    seeds: Sequence[int]
    scores: Floats  # [seeds, Scores]
    reasons: Sequence[str | None]


class FoundSplit(NamedTuple):
    variable: str
    cut: float
    depth: int
    of_effect: bool


class Findings(NamedTuple):
    """By tree."""

    splits: list[list[FoundSplit]]  # depth first, left first
    leaf: Indices  # [trees, people]
    new_leaf: Indices  # [trees, new people]
    effect: Floats  # [trees, at least the most leaves]
    lower: Floats
    upper: Floats
    tau1: Floats  # NaN where the effect is common
    rounds: Indices


def score(found: Findings, truth: Scenario, true_effects: Floats, new_effects: Floats) -> Floats:
    """[trees, Scores], from the true effects of the fitted people and of the new ones."""
    (trees, places), moderators, true_splits = found.effect.shape, truth.moderators, truth.splits
    first = places * np.arange(trees)[:, None]
    leaf, estimated = (first + found.leaf).ravel(), found.effect.ravel()[first + found.new_leaf]
    people, total = (
        np.bincount(leaf, part, trees * places).reshape(trees, -1) for part in (None, true_effects.ravel())
    )
    differing = [{split.variable for split in splits if split.of_effect} for splits in found.splits]
    subgroups = np.array([len(splits) + 1 for splits in found.splits])
    ours, true = (effects - effects.mean(1, keepdims=True) for effects in (estimated, new_effects))
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = np.vecdot(ours, true) / np.sqrt(np.vecdot(ours, ours) * np.vecdot(true, true))
        covered = (found.lower <= total / people) & (total / people <= found.upper)
    scores = Scores(
        split=subgroups > 1,
        effect_split=list(map(bool, differing)),
        detected=[bool(own & moderators) for own in differing] if moderators else np.nan,
        subgroups=subgroups,
        accurate=[matches(splits, true_splits) for splits in found.splits],
        correlation=np.where(np.ptp(estimated, 1) * np.ptp(new_effects, 1) > 0, correlation, np.nan),
        effect_error=np.sqrt(np.mean((estimated - new_effects) ** 2, 1)),
        coverage=covered.sum(1) / subgroups,
        tau1_bias=found.tau1 - truth.tau1,
        tau1_zero=np.where(np.isnan(found.tau1), np.nan, found.tau1 == 0),
        rounds=found.rounds,
        failed=0.0,
    )
    return np.stack(np.broadcast_arrays(*scores), axis=1, dtype=float)
