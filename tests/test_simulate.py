"""The simulator draws from the stated model, and accuracy follows the paper's definition."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from metamob_bayes.errors import InputError
from metamob_bayes.workflows.accuracy import is_accurate
from metamob_bayes.workflows.simulation import simulate

NO_VARIATION = {"tau0": 0, "tau1": 0, "tau_gamma": 0, "sigma": 0}


def arm_means(frame):
    return frame.pivot_table(index="trial", columns="treat", values="y")


def test_columns_and_trial_sizes():
    frame = simulate(n=103, trials=4, covariates=6)
    covariates = [f"x{number}" for number in range(1, 7)]
    assert list(frame) == ["trial", "treat", "y", *covariates, "true_subgroup", "true_effect"]
    assert frame["trial"].value_counts().to_dict() == {"T01": 26, "T02": 26, "T03": 26, "T04": 25}
    assert set(frame["treat"]) == {0, 1}


def test_labels_of_many_trials_sort_in_order():
    assert simulate(trials=120)["trial"].is_monotonic_increasing


def test_the_seed_fixes_the_frame():
    pd.testing.assert_frame_equal(simulate(seed=3), simulate(seed=np.int64(3)))
    assert not np.allclose(simulate(seed=3)["y"], simulate(seed=4)["y"])


def test_whole_numbers_may_be_floats():
    pd.testing.assert_frame_equal(simulate(n=1000.0, trials=5.0, covariates=15.0, seed=0.0), simulate())
    pd.testing.assert_frame_equal(simulate(sizes=[20.0, 30.0]), simulate(sizes=[20, 30]))


def test_scenarios_share_their_draws():
    pd.testing.assert_frame_equal(simulate("a"), simulate("b", tau_gamma=0))
    pd.testing.assert_frame_equal(simulate("a").filter(like="x"), simulate("null").filter(like="x"))


def test_covariates_have_the_papers_distribution():
    frame = simulate(n=40_000)
    covariates = frame.filter(like="x")
    assert_allclose(covariates[["x1", "x2", "x4", "x5"]].mean(), [10, 30, -40, 70], atol=0.2)
    assert covariates.mean().abs().max() < 70.2
    assert_allclose(covariates.std(), 10, atol=0.15)
    assert_allclose(covariates.corr(), 0.3 + 0.7 * np.eye(15), atol=0.02)
    assert frame["treat"].mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "intercepts", "effects"),
    [
        ({}, [17.5, 30, 17.5, 42.5], [-5, 0, 5, 0]),
        ({"intercepts": [1, 2, 3, 4], "effects": np.arange(4)}, [1, 2, 3, 4], [0, 1, 2, 3]),
    ],
)
def test_the_outcome_follows_the_true_tree(arguments, intercepts, effects):
    frame = simulate("a", **NO_VARIATION, **arguments)
    rules = ["x2 <= 30 and x1 <= 17", "x2 <= 30 and x1 > 17", "x2 > 30 and x5 <= 63", "x2 > 30 and x5 > 63"]
    for position, rule in enumerate(rules):
        leaf = frame.query(rule)
        assert set(leaf["true_subgroup"]) == {position}
        assert set(leaf["true_effect"]) == {effects[position]}
        assert_allclose(leaf["y"], intercepts[position] + effects[position] * leaf["treat"])


def test_the_null_scenario_has_no_signal():
    frame = simulate("null", covariates=1, **NO_VARIATION)
    assert_array_equal(frame[["y", "true_subgroup", "true_effect"]], 0)


def test_tau_and_sigma_are_standard_deviations():
    means = arm_means(simulate("null", n=40_000, trials=1000, covariates=1, tau0=3, tau1=7, sigma=0))
    assert means[0].std() == pytest.approx(3, rel=0.1)
    assert (means[1] - means[0]).std() == pytest.approx(7, rel=0.1)
    assert simulate("null", n=10_000, tau0=0, tau1=0, sigma=4)["y"].std() == pytest.approx(4, rel=0.03)


def test_scenario_b_draws_an_intercept_for_each_subgroup_and_trial():
    frame = simulate("b", n=50_000, trials=500, covariates=5, **NO_VARIATION | {"tau_gamma": 4})
    cells = (frame["y"] - frame["true_effect"] * frame["treat"]).groupby(
        [frame["trial"], frame["true_subgroup"]]
    )
    assert cells.std().max() < 1e-10
    intercepts = cells.mean().unstack()
    assert_allclose(intercepts.mean(), [17.5, 30, 17.5, 42.5], atol=0.6)
    assert_allclose(intercepts.std(), 4, rtol=0.1)
    assert_allclose(intercepts.corr(), np.eye(4), atol=0.15)


@pytest.mark.parametrize("correlated_effect", [None, "baseline", "effect"])
def test_only_the_chosen_random_effect_follows_the_covariate(correlated_effect):
    frame = simulate(
        "null", n=20_000, trials=400, sigma=0, correlated_effect=correlated_effect, correlated_with="x3"
    )
    assert set(frame["trial"].value_counts()) == {50}
    means = arm_means(frame)
    for name, by_trial in {"baseline": means[0], "effect": means[1] - means[0]}.items():
        correlation = frame["x3"].corr(frame["trial"].map(by_trial))
        assert correlation == pytest.approx(0.44 if name == correlated_effect else 0, abs=0.06)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("scenario", "c"),
        ("n", 9),
        ("n", 100.5),
        ("trials", 0),
        ("trials", True),
        ("covariates", 4),
        ("tau0", -1),
        ("tau1", float("nan")),
        ("tau_gamma", None),
        ("sigma", "5"),
        ("correlated_effect", "slope"),
        ("correlated_with", "x16"),
        ("intercepts", [1, 2, 3]),
        ("effects", 5),
        ("effects", "abcd"),
        ("seed", -1),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name}[ =]"):
        simulate(**{name: value})


@pytest.mark.parametrize(
    ("splits", "accurate"),
    [
        pytest.param([("x2", 30.1, 0), ("x1", 16.2, 1), ("x5", 63.4, 1)], True, id="true tree"),
        pytest.param([("x2", 35, 0), ("x1", 12, 1), ("x5", 68, 1)], True, id="cuts at the limits"),
        pytest.param([("x2", 30, 0), ("x1", 11.9, 1), ("x5", 63, 1)], False, id="cut too far"),
        pytest.param([("x2", 30, 0), ("x3", 17, 1), ("x5", 63, 1)], False, id="wrong variable"),
        pytest.param([("x2", 30, 0), ("x5", 63, 1), ("x1", 17, 1)], False, id="sides swapped"),
        pytest.param([("x2", 30, 0), ("x1", 17, 1), ("x5", 63, 2)], False, id="wrong shape"),
        pytest.param([("x2", 30, 0), ("x1", None, 1), ("x5", 63, 1)], False, id="split on levels"),
        pytest.param([("x2", 30, 0), ("x1", 17, 1)], False, id="split missed"),
        pytest.param([("x2", 30, 0), ("x1", 17, 1), ("x5", 63, 1), ("x9", 0, 2)], False, id="extra split"),
        pytest.param([], False, id="no split"),
    ],
)
def test_tree_accuracy(splits, accurate):
    tree = SimpleNamespace(splits=pd.DataFrame(splits, columns=["variable", "cut", "depth"]))
    assert is_accurate(tree) is accurate
