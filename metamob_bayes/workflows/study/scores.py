"""Score trees against the truth."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.validation.outcomes import total_by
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
    person_correlation: Any = np.nan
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
    moderators, true_splits = truth.moderators, truth.splits
    differing = [{split.variable for split in splits if split.of_effect} for splits in found.splits]
    subgroups = np.array([len(splits) + 1 for splits in found.splits])
    people, total = _by_leaf(found.leaf, found.effect.shape, true_effects)
    new_people, new_total = _by_leaf(found.new_leaf, found.effect.shape, new_effects)
    size, true_mean = new_effects.shape[1], new_effects.mean(1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        covered = (found.lower <= total / people) & (total / people <= found.upper)
        # Moments over the new people, from each leaf's share of them, its effect and its mean true effect.
        share, effect, true = (
            np.where(new_people > 0, part, 0.0)
            for part in (new_people / size, found.effect, new_total / new_people)
        )
        ours, theirs = effect - np.vecdot(share, effect)[:, None], true - true_mean
        among_leaves, among_people = np.vecdot(share, theirs**2), new_effects.var(1)
        varies = ((new_people > 0).sum(1) > 1) & (np.ptp(new_effects, 1) > 0)
        explained = np.where(
            varies, np.vecdot(share, ours * theirs) / np.sqrt(np.vecdot(share, ours**2)), np.nan
        )
        correlations = explained / np.sqrt([among_leaves, among_people])
    scores = Scores(
        split=subgroups > 1,
        effect_split=list(map(bool, differing)),
        detected=[bool(own & moderators) for own in differing] if moderators else np.nan,
        subgroups=subgroups,
        accurate=[matches(splits, true_splits) for splits in found.splits],
        correlation=correlations[0],
        person_correlation=correlations[1],
        effect_error=np.sqrt(
            np.vecdot(share, (effect - true) ** 2) + np.maximum(among_people - among_leaves, 0)
        ),
        coverage=covered.sum(1) / subgroups,
        tau1_bias=found.tau1 - truth.tau1,
        tau1_zero=np.where(np.isnan(found.tau1), np.nan, found.tau1 == 0),
        rounds=found.rounds,
        failed=0.0,
    )
    return np.stack(np.broadcast_arrays(*scores), axis=1, dtype=float)


def _by_leaf(leaf: Indices, shape: tuple[int, ...], effects: Floats) -> tuple[Floats, ...]:
    """[trees, leaves]: the people, and the sum of their effects."""
    flat = (shape[1] * np.arange(shape[0])[:, None] + leaf).ravel()
    return tuple(total_by(flat, part, math.prod(shape)).reshape(shape) for part in (None, effects.ravel()))
