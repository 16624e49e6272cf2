"""How often a tree claims what is not there, and what it says of each split."""

import numpy as np
import pytest
from awkward import TREES
from scipy import stats
from trials import four_trials, ipd_of

import metamob_bayes as mb

pytestmark = pytest.mark.optimized

RUNS = 300
MOST = stats.binom.isf(0.001, RUNS, 0.05)
"""A test of level 0.05 rejects more often than this with probability below 0.001."""


def two_trials(seed):
    return four_trials(seed, effect=0, trials=2, tau1=0.5)


def many_small_trials(seed):
    return four_trials(seed, effect=0, trials=16, size=8, tau1=0.5)


def mean_follows_the_effect(seed):
    frame = four_trials(seed, effect=0, trials=3)
    effect = np.repeat(np.random.default_rng([seed, 1]).normal(size=3), 100)
    return frame.assign(y=frame["y"] + frame["treat"] * effect, x=frame["x"] + 2 * effect)


def one_trial_far_noisier(seed):
    frame = four_trials(seed, effect=0)
    noisy = frame["trial"] == "T0"
    return frame.assign(y=frame["y"] * np.where(noisy, 100, 1), x=frame["x"] + 2 * noisy)


def tied_and_sorted(seed):
    frame = four_trials(seed, effect=0).round({"x": 0}).sort_values("y")
    return frame.assign(z=(frame["z"] > 0).astype(int))


def missing_where_the_outcome_is_high(seed):
    frame = four_trials(seed, effect=0)
    frame.loc[frame["y"] > frame["y"].quantile(0.7), ["x", "group"]] = np.nan
    return frame


def only_prognostic(seed):
    frame = four_trials(seed, effect=0, tau1=0.5)
    return frame.assign(y=frame["y"] + 2 * (frame["x"] > 0) + (frame["group"] == "a"))


@pytest.mark.parametrize(
    ("name", "null"),
    [
        ("default", two_trials),
        ("default", many_small_trials),
        ("default", mean_follows_the_effect),
        ("default", one_trial_far_noisier),
        ("default", tied_and_sorted),
        ("default", missing_where_the_outcome_is_high),
        ("effect", only_prognostic),
        ("classic", tied_and_sorted),
    ],
)
def test_false_splits_stay_at_their_level(name, null):
    trees = (
        mb.metamob(ipd_of(null(seed)), ["x", "z", "group"], max_depth=1, **TREES[name])
        for seed in range(RUNS)
    )
    assert 2 <= sum(tree.root.split is not None for tree in trees) <= MOST


def test_rare_levels_and_a_skewed_outcome_keep_the_level():
    splits = 0
    for seed in range(2 * RUNS):
        frame, rng = four_trials(seed), np.random.default_rng([seed, 1])
        race = rng.choice(list("abcde"), len(frame), p=[0.5, 0.47, 0.01, 0.01, 0.01])
        ipd = ipd_of(frame.assign(y=rng.lognormal(size=len(frame)), race=race))
        splits += mb.metamob(ipd, ["race"], max_depth=1).root.split is not None
    assert splits <= stats.binom.isf(0.001, 2 * RUNS, 0.05)


def linear_prognosis(seed):
    frame = four_trials(seed, effect=0)
    return frame.assign(y=frame["y"] + frame["x"])


@pytest.mark.parametrize("null", [only_prognostic, linear_prognosis])
def test_a_prognostic_split_is_seldom_said_to_change_the_effect(null):
    kinds = [mb.metamob(ipd_of(null(seed)), ["x", "group"]).splits["kind"] for seed in range(RUNS)]
    assert all(len(found) for found in kinds)
    assert sum((found == "effect").any() for found in kinds) <= MOST


def test_each_split_says_whether_the_effect_differs():
    frame = four_trials(size=200, effect=0)
    frame["y"] += 8 * (frame["z"] > 0) + 3 * frame["treat"] * np.sign(frame["x"]) * (frame["z"] > 0)
    frame["y"] += frame["treat"] * (frame["trial"] == "T0")
    splits = mb.metamob(ipd_of(frame), ["x", "z"], alpha=0.001).splits
    assert splits["variable"].tolist() == ["z", "x"]
    assert splits["kind"].tolist() == ["prognosis", "effect"]
    np.testing.assert_allclose(splits["effect_difference"], [0, 6], atol=0.6)


def test_splitting_on_the_effect_passes_over_a_stronger_prognostic_moderator():
    frame = four_trials(size=300)
    ipd = ipd_of(frame.assign(y=frame["y"] + 3 * (frame["z"] > 0)))
    assert mb.metamob(ipd, ["x", "z"]).splits["variable"][0] == "z"
    splits = mb.metamob(ipd, ["x", "z"], split_on="effect").splits
    assert splits[["variable", "kind"]].to_numpy().tolist() == [["x", "effect"]]


def test_the_kind_is_unclear_when_a_split_parts_whole_trials():
    frame = four_trials(effect=0)
    frame["late"] = frame["trial"].isin(["T2", "T3"])
    tree = mb.metamob(ipd_of(frame.assign(y=frame["y"] + 5 * frame["late"])), ["late"], model="mob")
    assert tree.splits["kind"].tolist() == ["unclear"]
    assert "no trial spans it" in str(tree)
