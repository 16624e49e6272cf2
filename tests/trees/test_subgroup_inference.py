"""Each subgroup's own heterogeneity, pruning, intervals that allow for the search, and re-estimation."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from trials import four_trials, ipd_of

import metamob_bayes as mb
from benchmarks.subgroup_intervals import SETTINGS, covered


def unlike_subgroups(seed=0, trials=10, size=120):
    """Where x > 0 the effect is 1 and varies with SD 1. Elsewhere it is 0, with SD 0.1."""
    frame = four_trials(seed, size, trials, effect=1.0)
    side, trial = (frame["x"] > 0).to_numpy(int), frame["trial"].factorize()[0]
    own = stats.zscore(np.random.default_rng(seed).normal(size=(2, trials)), axis=1, ddof=1) * [[0.1], [1.0]]
    return frame.assign(y=frame["y"] + 2 * side + frame["treat"] * own[side, trial])


@pytest.fixture(scope="module")
def own():
    return mb.metamob(ipd_of(unlike_subgroups()), ["x", "z"], heterogeneity="by-subgroup", max_depth=1)


def test_own_variances_maximise_the_dense_penalized_likelihood(own):
    frame, leaf = own.ipd.frame, own.apply()
    cell = np.eye(20)[10 * leaf + frame["trial"].factorize()[0]]
    z = cell * frame[["treat"]].to_numpy()
    both = np.column_stack([cell, z[:, :10].sum(1), z[:, 10:].sum(1), frame["y"]])
    df = len(frame) - 22

    def solve(log_ratios):
        scaled = z * np.repeat(np.exp(log_ratios), 10)
        inner = np.eye(20) + scaled.T @ scaled
        cross = both.T @ both - both.T @ scaled @ np.linalg.solve(inner, scaled.T @ both)
        beta = np.linalg.solve(cross[:-1, :-1], cross[:-1, -1])
        variance = (cross[-1, -1] - beta @ cross[:-1, -1]) / df
        determinants = np.linalg.slogdet(inner)[1] + np.linalg.slogdet(cross[:-1, :-1])[1]
        return -(determinants + df * (1 + np.log(2 * np.pi * variance))) / 2, beta[-2:], variance**0.5

    def loss(log_ratios):
        return (
            -solve(log_ratios)[0]
            - (stats.halfcauchy.logpdf(np.exp(log_ratios), scale=0.5) + log_ratios).sum()
        )

    best = optimize.minimize(loss, [-1, -1], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-11}).x
    loglik, effects, sigma = solve(best)
    np.testing.assert_allclose(own.subgroups["tau1"], sigma * np.exp(best), rtol=1e-4)
    np.testing.assert_allclose(
        [*own.subgroups["effect"], own.sigma, own.loglik], [*effects, sigma, loglik], atol=1e-4
    )
    assert own.subgroups["tau1"][0] < 0.25 < 0.75 < own.subgroups["tau1"][1]


def test_own_effects_reach_predictions_and_the_summary(own):
    spread = pd.Series(own.predict_effect(target="trial")).groupby(own.apply()).std()
    assert spread[0] < 0.2 < 0.6 < spread[1]
    assert "tau1  Rule" in repr(own)
    shared = own.refit(heterogeneity="shared")
    assert own.splits["p_effect"][0] > 100 * shared.splits["p_effect"][0]
    with pytest.raises(mb.InputError, match="heterogeneity='shared'"):
        mb.trial_effects(own)
    with pytest.raises(mb.InputError, match="no random effects"):
        own.refit(model="mob")


def test_the_posterior_has_a_tau_for_each_subgroup(own):
    post, plain = mb.posterior(own), own.refit(intervals="plain").subgroups
    for end in ("lower", "upper"):
        assert ((post.subgroups[end] - plain[end]).abs() < 0.2 * plain["se"]).all()
    assert post.heterogeneity.loc["tau1[0]", "upper"] < post.heterogeneity.loc["tau1[1]", "lower"]
    np.testing.assert_allclose(
        post.predict_effect(target="trial"), own.predict_effect(target="trial"), atol=0.08
    )


def subtrees(node):
    """The leaves of each tree that pruning could give."""
    below = itertools.product(*map(subtrees, node.children)) if node.split else []
    return [[node], *(left + right for left, right in below)]


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_pruning_finds_the_best_subtree(criterion):
    ipd = ipd_of(four_trials(3, effect=1.5))
    grown = mb.metamob(ipd, ["x", "z", "group"], alpha=0.9, max_depth=4)
    frame, place = ipd.frame, np.array(grown.root.places)[grown.apply()]
    response = frame["y"] - frame["treat"] * (grown.predict_effect(target="trial") - grown.predict_effect())

    def score(leaves):
        rss = parameters = 0
        for inside in (np.isin(place, leaf.places) for leaf in leaves):
            design = np.column_stack([pd.get_dummies(frame["trial"][inside]), frame["treat"][inside]]).astype(
                float
            )
            rss, parameters = (
                rss + np.linalg.lstsq(design, response[inside])[1].item(),
                parameters + design.shape[1] + 1,
            )
        return rss / grown.sigma**2 + parameters * (2 if criterion == "aic" else np.log(len(frame)))

    best, tree = min(subtrees(grown.root), key=score), grown.refit(prune=criterion)
    assert 1 < len(best) < len(grown.subgroups)
    assert list(tree.subgroups["rule"]) == [leaf.rule for leaf in best]
    assert tree.pruned == len(grown.subgroups) - len(best)
    assert list(tree.subgroups["n"]) == list(np.bincount(tree.apply()))


def test_default_intervals_cover_where_plain_ones_do_not():
    leaves, default, _, plain, _ = np.sum([covered(SETTINGS[5], seed) for seed in range(150)], axis=0)
    assert plain / leaves < 0.9 < 0.94 < default / leaves


def test_intervals_widen_only_towards_the_other_side():
    tree = mb.metamob(ipd_of(four_trials(effect=0.9)), ["x"], max_depth=1)
    adjusted, plain = tree.subgroups, tree.refit(intervals="plain").subgroups
    change = adjusted[["effect", "lower", "upper"]] - plain[["effect", "lower", "upper"]]
    assert np.sign(change).to_numpy().tolist() == [[0, 0, 1], [0, -1, 0]]


def test_reestimation_is_the_model_with_the_subgroups_given():
    frame, new = four_trials(), four_trials(seed=1)
    for table in (frame, new):
        table["y"] += 3 * table["group"].isin(["a", "c"])
    tree = mb.metamob(ipd_of(frame), ["group"], max_depth=1)
    # Without "a", the new data would number their labels differently.
    new = new[new["group"] != "a"].assign(right=tree.apply)
    again = mb.reestimate(tree, ipd_of(new))
    assert list(again.subgroups["n"]) == list(np.bincount(new["right"]))
    expected = mb.metamob(ipd_of(new), ["right"], alpha=1, intervals="plain").subgroups
    np.testing.assert_allclose(
        again.subgroups[["effect", "lower", "upper"]], expected[["effect", "lower", "upper"]], atol=1e-4
    )
    assert again.subgroups["original"].equals(tree.subgroups["effect"].rename("original"))

    one_side = mb.reestimate(tree, ipd_of(new[new["right"] == 1]))
    assert one_side.subgroups["effect"].isna().tolist() == [True, False]
    assert "Subgroup 0 has no estimate" in repr(one_side)
    with pytest.raises(mb.InputError, match="has no rule"):
        mb.reestimate(tree, ipd_of(new.assign(group=new["group"].where(new["z"] > 0))))
    with pytest.raises(mb.InputError, match="the same name"):
        mb.reestimate(tree, ipd_of(new, outcome="z"))
    with pytest.raises(mb.InputError, match="turn every effect round"):
        mb.reestimate(tree, ipd_of(new, control=1))
    with pytest.raises(mb.InputError, match="the model's offset=None"):
        mb.reestimate(tree, ipd_of(new, offset="z"))
