"""Trees for binary, count and survival outcomes: what they find, what they refuse, and what cannot matter."""

import numpy as np
import pandas as pd
import pytest
from event_trials import FAMILIES, event_ipd, event_trials, plain_glm, stratified_design

import metamob_bayes as mb
from benchmarks import exact_cuts
from metamob_bayes.models import growth


def tree_of(frame, family, weights=None, **options):
    return mb.metamob(event_ipd(frame, family, weights=weights), ["x", "z"], **options)


def assert_same_tree(first, second):
    assert len(first.splits) > 0
    pd.testing.assert_frame_equal(first.splits, second.splits, rtol=1e-3, atol=1e-4)
    pd.testing.assert_frame_equal(first.subgroups, second.subgroups, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_planted_subgroup_is_recovered(family):
    trees = [tree_of(event_trials(family, seed, effect=-1.0, planted=2.0), family) for seed in range(200)]
    roots = pd.concat([tree.splits[:1] for tree in trees])
    assert roots[["variable", "kind"]].to_numpy().tolist() == [["x", "effect"]] * 200
    assert roots["cut"].abs().median() < 0.05
    exact = [tree.subgroups["effect"] for tree in trees if len(tree.splits) == 1]
    assert len(exact) >= 167  # Each of the two leaves splits falsely in 5% of runs.
    np.testing.assert_allclose(np.mean(exact, axis=0), [-1, 1], atol=0.12)


@pytest.mark.parametrize("family", FAMILIES)
def test_subgroups_count_people_and_agree_with_predictions(family):
    frame = event_trials(family, effect=-1.0, planted=2.0)
    tree = tree_of(frame, family)
    subgroups = tree.subgroups
    assert subgroups["n"].tolist() == np.bincount(tree.apply()).tolist()
    assert tree.n == len(frame)
    np.testing.assert_allclose(tree.predict_effect(scale="ratio"), subgroups["ratio"][tree.apply()])


@pytest.mark.parametrize("family", FAMILIES)
def test_false_splits_are_rare_with_few_events_and_unequal_case_mix(family):
    false = 0
    for seed in range(100):
        frame = event_trials(family, seed, level=-2.0, tau=0.5)
        frame["x"] += frame.groupby("trial")["y"].transform("mean").rank(method="dense")
        false += len(tree_of(frame, family).splits) > 0
    assert false <= 11  # At a true rate of 5%, more has a chance of 0.4%.


@pytest.mark.parametrize("setting", exact_cuts.SETTINGS)
def test_the_cut_is_the_best_of_all_exact_refits(setting):
    found = [exact_cuts.shortfall(exact_cuts.SETTINGS[setting], seed, 300, quadrature=1) for seed in range(3)]
    assert np.nanmax(found) < exact_cuts.TIED


@pytest.mark.parametrize("seed", range(3))
def test_a_cut_s_fall_in_deviance_is_exact_where_centres_have_no_events(seed, monkeypatch):
    frame = event_trials("binomial", seed, trials=16, size=60, level=-2.5, effect=0.0, planted=1.0, slope=0.5)
    frame["x"] = frame["x"].mask(frame["z"] > 1.5)
    searches, pruned = [], growth.pruned
    monkeypatch.setattr(growth, "pruned", lambda *given: searches.append(given[1]) or pruned(*given))
    (cut,) = tree_of(frame, "binomial", max_depth=1).splits["cut"]
    (found,), known = searches, frame.dropna()
    sides = [side for _, side in known.groupby(known["x"] <= cut)]
    assert any((side.groupby("trial")["y"].sum() == 0).any() for side in sides)

    def fit(people):
        """Each person's linear predictor and the log-likelihood, in the centres whose outcomes vary."""
        people = people[people.groupby("trial")["y"].transform("nunique") == 2]
        design = stratified_design(people, terms=["treat"])
        offset = people["treat"] * found.estimates.random_effects[people["trial"], 0]
        beta, _, loglik = plain_glm(design, people["y"], offset=offset)
        return design @ beta + offset, loglik

    eta = fit(frame)[0]
    uncut = (frame["y"] * eta - np.logaddexp(0, eta)).reindex(known.index).sum()
    assert found.splits.gain[1] == pytest.approx(2 * (sum(fit(side)[1] for side in sides) - uncut), abs=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_leaf_is_without_events(family):
    frame = event_trials(family, level=0.0)
    column = "event" if family == "survival" else "y"
    frame.loc[frame["x"] < 0, column] = 0
    tree = tree_of(frame, family)
    assert len(tree.splits) > 0
    assert (np.bincount(tree.apply(), frame[column]) > 0).all()
    assert np.isfinite(tree.subgroups.drop(columns="rule")).all(axis=None)


def test_min_size_counts_people_and_not_their_periods():
    frame = event_trials("survival", effect=-1.0, planted=2.0)
    frame["x"] = frame["x"] > 0
    smaller = frame["x"].value_counts().min()
    assert tree_of(frame, "survival", min_size=smaller).splits["variable"].tolist() == ["x"]
    assert "x" not in tree_of(frame, "survival", min_size=smaller + 1).splits["variable"].tolist()


def test_periods_without_events_add_no_evidence():
    frame = event_trials("survival", effect=-1.0, planted=2.0)
    assert_same_tree(tree_of(frame, "survival"), tree_of(frame.assign(y=frame["y"] + 3), "survival"))


@pytest.mark.parametrize("family", FAMILIES)
def test_integer_weights_equal_repeated_rows(family):
    frame = event_trials(family, size=140, effect=-1.0, planted=2.0)
    frame["w"] = np.random.default_rng(0).choice([0, 1, 2, 3], len(frame))
    repeated = frame.loc[frame.index.repeat(frame["w"])].reset_index(drop=True)
    assert_same_tree(tree_of(frame, family, weights="w"), tree_of(repeated, family))


@pytest.mark.parametrize("family", FAMILIES)
def test_row_order_and_labels_do_not_matter(family):
    frame = event_trials(family, effect=-1.0, planted=2.0)
    changed = frame.sort_values("y").assign(trial=lambda rows: rows["trial"].map(dict(enumerate("dbac"))))
    if family != "poisson":
        column = "event" if family == "survival" else "y"
        changed[column] = changed[column].map({0: "no", 1: "yes"})
    assert_same_tree(tree_of(frame, family), tree_of(changed, family))
