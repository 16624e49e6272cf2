"""The limits on growth, the node table, and the reuse of tests between rounds."""

import importlib

import numpy as np
import pandas as pd
import pytest
from awkward import MODERATORS, awkward_trials
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.engine.trees import alternation, partitioning


def test_a_tree_that_outgrows_its_first_table_is_whole():
    frame = four_trials(size=500, effect=0)
    frame["step"] = np.arange(len(frame)) % 40
    frame["y"] += 30 * frame["step"] + frame["treat"] * (frame["step"] % 5) * 3
    tree = mb.metamob(ipd_of(frame), ["step"])
    assert tree.converged
    np.testing.assert_array_equal(tree.apply(), frame["step"])
    np.testing.assert_allclose(tree.subgroups["effect"], np.arange(40) % 5 * 3, atol=1.2)
    assert sorted(tree.splits["cut"]) == list(range(39))
    assert str(tree).count("-> subgroup") == 40


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_max_depth(depth):
    tree = mb.metamob(ipd_of(awkward_trials()), MODERATORS, alpha=1, max_depth=depth, min_size=5)
    assert len(tree.subgroups) == 2**depth


def test_a_split_needs_a_p_value_within_alpha():
    ipd = ipd_of(four_trials(effect=0))
    p = mb.metamob(ipd, ["x", "z"], alpha=1, max_depth=1).splits["p"][0]
    sizes = [len(mb.metamob(ipd, ["x", "z"], alpha=p * f, max_depth=1).subgroups) for f in (0, 0.999, 1.001)]
    assert sizes == [1, 1, 2]


def test_a_tree_without_splits_is_the_mixed_model():
    ipd = ipd_of(four_trials(tau1=0.5))
    tree, fit = mb.metamob(ipd, ["z"], max_depth=0), mb.mixed_model(ipd)
    assert tree.splits.empty
    assert tree.subgroups["rule"].tolist() == ["everyone"]
    found = tree.subgroups.loc[0, ["effect", "se", "lower", "upper"]].astype(float)
    np.testing.assert_allclose(found, fit.coefficients.loc["treatment"], rtol=1e-6)
    assert (tree.tau1, tree.loglik) == pytest.approx((fit.tau1, fit.loglik))


def test_a_moderator_with_no_admissible_cut_gives_way_to_the_next():
    frame = four_trials()
    frame["rare"] = np.select([frame.index % 50 == 0, frame.index % 50 == 1], ["b", "c"], "a")
    frame["y"] += 4 * (frame["rare"] != "a")
    assert mb.metamob(ipd_of(frame), ["rare", "x"], max_depth=1).splits["variable"].tolist() == ["x"]


def fit_tree_testing_every_round(*arguments):
    return alternation.fit_tree(*arguments)


def test_reusing_tests_between_rounds_changes_no_tree(monkeypatch):
    cases = []
    for seed in range(40):
        frame = awkward_trials(seed)
        frame["y"] += frame["treat"] * frame["trial"].map({"T0": -3, "T1": 0, "T2": 1, "T3": 3})
        frame["x"] += frame["trial"].isin(["T2", "T3"])
        # Rare levels can be significant with no admissible cut, which makes a node take another pass.
        frame["rare"] = np.select([frame.index % 20 == 0, frame.index % 20 == 1], ["b", "c"], "a")
        frame["y"] += 2 * (frame["rare"] != "a")
        cases.append(mb.metamob(ipd_of(frame), [*MODERATORS, "rare"], alpha=0.6))
    assert sum(tree.rounds > 2 for tree in cases) >= 5

    monkeypatch.setattr(alternation, "grow", lambda *arguments: partitioning.grow(*arguments[:-1], None))
    entry = importlib.import_module("metamob_bayes.models.growth")
    monkeypatch.setattr(entry, "fit_tree", fit_tree_testing_every_round)
    for tree in cases:
        afresh = tree.refit()
        pd.testing.assert_frame_equal(tree.splits, afresh.splits, rtol=1e-7)
        assert tree.untested == afresh.untested


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 5},
        {"alpha": "0.05"},
        {"min_size": 0.1},
        {"max_depth": -1},
        {"max_depth": 1.5},
        {"model": "metaMOB-SI"},
        {"method": "REML"},
        {"test": "within"},
        {"split_on": "treatment"},
        {"residual": "trial"},
        {"device": "tpu"},
    ],
    ids=str,
)
def test_an_unusable_option_is_refused_by_name(options):
    with pytest.raises(mb.InputError, match=f"{next(iter(options))}="):
        mb.metamob(ipd_of(four_trials()), ["x"], **options)
