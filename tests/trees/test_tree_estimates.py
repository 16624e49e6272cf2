"""A tree's estimates against the dense likelihood, and its predictions against its tables."""

import numpy as np
import pandas as pd
import pytest
from awkward import MODERATORS, TREES, awkward_trials, trial_sigmas
from dense import DenseModel
from split_oracles import indicators
from trials import four_trials, ipd_of

import metamob_bayes as mb

pytestmark = pytest.mark.optimized


@pytest.fixture(scope="module")
def frame():
    return awkward_trials(10)


@pytest.fixture(scope="module", params=TREES)
def tree(request, frame):
    grown = mb.metamob(ipd_of(frame), MODERATORS, alpha=0.3, **TREES[request.param])
    assert len(grown.subgroups) >= 3
    return grown


def dense_of(tree, frame):
    """Baselines, then the subgroups' effects, then the adjustment."""
    leaves = indicators(tree.apply(frame))
    strata = frame["trial"] if tree.options["model"] == "metamob-si" else ""
    baselines = indicators(strata + pd.Series(tree.apply(frame)).astype(str))
    terms = np.hstack([leaves * frame[["treat"]].to_numpy(), frame[list(tree.options["adjust"])].to_numpy()])
    dense = DenseModel(frame, [], stratified=False)
    dense.x = np.hstack([baselines, terms])
    return dense, baselines.shape[1]


def test_effects_standard_errors_and_likelihood_are_the_dense_model_s(tree, frame):
    dense, first = dense_of(tree, frame)
    loglik, beta, covariance = dense.solve(tree.tau0 or 0, tree.tau1 or 0, 0, trial_sigmas(tree))
    table = pd.concat([tree.subgroups.rename(columns={"effect": "estimate"}), tree.coefficients])
    assert tree.converged
    assert tree.loglik == pytest.approx(loglik, abs=1e-7)
    np.testing.assert_allclose(table["estimate"], beta[first:], atol=1e-8)
    np.testing.assert_allclose(table["se"], np.sqrt(np.diag(covariance))[first:], rtol=1e-7)
    assert (table["lower"] < table["estimate"] - 1.9 * table["se"]).all()
    assert (table["upper"] > table["estimate"] + 1.9 * table["se"]).all()


def test_variance_components_maximise_the_penalized_dense_likelihood(tree, frame):
    dense, _ = dense_of(tree, frame)

    def objective(point):
        taus, sigmas = point[:2], point[2:]
        relative = taus / np.exp(np.log(dense.dummies @ sigmas).mean()) / [1.0, 0.5]
        return dense.solve(*taus, 0, sigmas)[0] + sum(np.log(r / (1 + r**2)) for r in relative if r)

    found = np.array([tree.tau0 or 0, tree.tau1 or 0, *trial_sigmas(tree)])
    by_trial = tree.options["residual"] == "by-trial"
    directions = np.eye(6) if by_trial else [*np.eye(6)[:2], np.arange(6) >= 2]
    best = objective(found)
    for direction in directions:
        assert all(objective(found * (1 + step * direction)) <= best for step in (-0.01, 0.01))


def test_apply_gives_the_subgroups_sizes(tree, frame):
    sizes = pd.crosstab(tree.apply(frame), frame["treat"])
    np.testing.assert_array_equal(sizes, tree.subgroups[["n_control", "n_treated"]])
    assert tree.subgroups["n"].sum() == tree.splits["n"][0] == tree.n == len(frame)
    assert tree.subgroups["n"].min() >= 20


def test_predictions_follow_from_the_tables(tree, frame):
    own = tree.subgroups.iloc[tree.apply(frame)].reset_index()
    slopes = tree.coefficients["estimate"]
    control = own["baseline"] + frame[list(slopes.index)].to_numpy(float) @ slopes.to_numpy()
    np.testing.assert_array_equal(tree.predict_effect(frame), own["effect"])
    np.testing.assert_allclose(tree.predict(frame, treated=False), control, atol=1e-10)
    np.testing.assert_allclose(tree.predict(frame), control + frame["treat"] * own["effect"], atol=1e-10)


def meets(condition, frame):
    """Read one condition of a rule as a person would."""
    text = condition.removeprefix("(").removesuffix(" or missing)")
    name, relation, rest = text.split(" ", 2)
    if relation in ("=", "in"):
        inside = frame[name].astype(str).isin(rest.strip("{}").split(", "))
    else:
        name = rest.split()[0] if relation == "<" else name
        inside = frame.eval(text)
    return inside | (frame[name].isna() & (text != condition))


def assert_rules_select_the_subgroups(tree, frame):
    for position, rule in enumerate(tree.subgroups["rule"]):
        selected = np.all([meets(condition, frame) for condition in rule.split(" and ")], axis=0)
        np.testing.assert_array_equal(selected, tree.apply(frame) == position, err_msg=rule)


@pytest.mark.parametrize("seed", range(5))
def test_rules_select_the_subgroups(seed):
    frame = awkward_trials(seed).round({"x": 3})
    assert_rules_select_the_subgroups(mb.metamob(ipd_of(frame), MODERATORS, alpha=0.9), frame)


def test_rules_select_the_subgroups_of_an_unrounded_moderator():
    """Such as a body mass index worked out from weight and height."""
    for seed in range(5):
        frame = four_trials(seed)
        assert_rules_select_the_subgroups(mb.metamob(ipd_of(frame), ["x"]), frame)


def test_cohen_s_d_is_on_the_outcome_s_scale_whatever_the_adjustment():
    frame = four_trials(size=500)
    frame["y"] += 2 * frame["z"]
    tree = mb.metamob(ipd_of(frame), ["x"], **TREES["random-adjusted"])
    cells = frame.groupby([tree.apply(), "trial", "treat"])["y"]
    sd = np.sqrt(((frame["y"] - cells.transform("mean")) ** 2).sum() / (len(frame) - cells.ngroups))
    assert tree.sigma < sd / 2
    np.testing.assert_allclose(tree.subgroups["smd"], tree.subgroups["effect"] / sd, rtol=0.02)
