"""The forest: what it finds, what must not change it, and its place among the other models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.engine.forests.blending import Working, ridge
from metamob_bayes.models.forests.fitting import one_row_each
from metamob_bayes.models.forests.grove import Ground

NAMES = ["x", "z", "group"]


@pytest.fixture(scope="module")
def frame():
    """x moderates, and z is strongly prognostic."""
    frame = four_trials(size=200)
    return frame.assign(y=frame["y"] + 3 * frame["z"])


@pytest.fixture(scope="module")
def fitted(frame):
    return mb.forest(ipd_of(frame), NAMES, trees=30)


def test_moderators_lead_for_the_effect_and_prognosis_for_the_outcome(fitted):
    assert fitted.importance.is_monotonic_decreasing
    assert fitted.importance["x"] > 5 * fitted.importance.drop("x").abs().max()
    assert fitted.importances["outcome"].idxmax() == "z"
    assert "x" in repr(fitted).split("Outcome\n")[1].splitlines()[0]
    assert fitted.plot().get_yticklabels()[0].get_text() == "x"


def test_effects_are_right_out_of_bag_and_for_new_people(frame, fitted):
    new = four_trials(seed=1)
    assert np.mean((fitted.effects - 2 * (frame["x"] > 0)) ** 2) < 0.2
    assert np.mean((fitted.predict_effect(new) - 2 * (new["x"] > 0)) ** 2) < 0.2
    assert fitted.predict(new, treated=True) - fitted.predict(new, treated=False) == pytest.approx(
        fitted.predict_effect(new)
    )
    assert np.std(frame["y"] - fitted.predict(target="trial")) < 1.25
    assert fitted.predict_effect(new.iloc[7]) == pytest.approx(fitted.predict_effect(new)[7])
    with pytest.warns(UserWarning, match="Extrapolation: column 'z'"):
        assert np.isfinite(fitted.predict_effect({"x": None, "z": 1e9, "group": None})).all()


def test_partial_dependence_shows_the_step(fitted):
    dependence = fitted.partial_dependence(points=4)
    assert dependence.table["effect"].tolist() == pytest.approx([0, 0, 2, 2], abs=0.45)
    assert dependence.plot().get_xlabel() == "x"
    assert list(fitted.partial_dependence("group").table.index) == list("abcd")
    assert "each value of x" in repr(dependence)


def test_the_trials_effects_stay_out_of_the_individual_ones():
    frame = four_trials(size=200, effect=0)
    k = frame["trial"].str[1].astype(int)
    frame = frame.assign(y=frame["y"] + 3 * k * frame["treat"], x=frame["x"] + k, site=k)
    forest = mb.forest(ipd_of(frame), [*NAMES, "site"], trees=20)
    assert forest.effects.std() < 0.3
    assert forest.importance["site"] == 0
    assert "constant within every trial" in forest.untested["site"]


def test_weights_order_labels_units_and_workers_change_nothing_else():
    frame = four_trials().assign(w=np.arange(400) % 2 + 1)
    frame["z"] = frame["z"].mask(frame.index % 5 == 0)
    weighted = mb.forest(ipd_of(frame, weights="w"), NAMES, trees=6, workers=1)
    other = frame.loc[frame.index.repeat(frame["w"])].sample(frac=1, random_state=0)
    other = other.assign(
        y=10 * other["y"] + 5, z=3 * other["z"] - 7, trial=other["trial"].replace("T0", "T9")
    )
    repeated = mb.forest(ipd_of(other), NAMES[::-1], trees=6, workers=2)
    pd.testing.assert_frame_equal(repeated.importances, 100 * weighted.importances, rtol=1e-5)
    assert repeated.predict_effect(other) == pytest.approx(
        10 * weighted.predict_effect(frame.loc[other.index]), abs=1e-4
    )
    assert not weighted.refit(seed=1).importance.equals(weighted.importance)


def test_nodes_draw_their_candidates_and_routes_reach_leaves_of_the_least_size(fitted):
    people, _, cell = one_row_each(fitted._sample, sorted(NAMES))
    ground = Ground.of(people, cell, sorted(NAMES), 1)
    working = Working.of(people.outcome, np.ones(len(cell)), cell)
    roots = {}
    for tried in (1, 3):
        grown = ground.grow(working, False, 12, tried, 15, (0,))
        roots[tried] = {int(member.routes.variable[1]) for member in grown.members}
        assert (np.sum(grown.held, axis=0) == 6).all()
        for member, held in zip(grown.members, grown.held, strict=True):
            assert np.bincount(member.leaf[: len(held)][~held]).min() >= 15
    assert roots == {1: {0, 1, 2}, 3: {2}}


def test_ridge_leaves_each_person_out():
    rng = np.random.default_rng(0)
    columns, information, cell = rng.normal(size=(60, 3)), rng.uniform(1, 2, 60), np.zeros(60, int)
    working = Working.of(information * (columns[:, 0] + rng.normal(size=60)), information, cell)
    columns = working.centred(columns)
    slopes, left_out = ridge(working, columns, np.ones(60), np.zeros(60))
    gram = (columns.T * information) @ columns
    penalty = (working.score @ columns - gram @ slopes[:3]) / slopes[:3]
    without = gram + np.diag(penalty) - information[0] * np.outer(columns[0], columns[0])
    assert left_out[0] == pytest.approx(
        columns[0] @ np.linalg.solve(without, working.score[1:] @ columns[1:])
    )


@pytest.mark.parametrize("family", ["binomial", "survival"])
def test_events(family):
    frame, rng = four_trials(size=250), np.random.default_rng(2)
    effect = 2.0 * (frame["x"] > 0) - 1
    time = rng.geometric(expit(frame["z"] + effect * frame["treat"] - (family == "survival")))
    if family == "survival":
        ipd = ipd_of(frame.assign(y=np.minimum(time, 3), event=time <= 3), event="event")
    else:
        ipd = ipd_of(frame.assign(y=time == 1))
    forest = mb.forest(ipd, NAMES, trees=20)
    assert forest.importance.index[0] == "x"
    assert np.mean((forest.effects - effect) ** 2) < 0.35
    assert forest.predict(target="trial").mean() == pytest.approx(
        np.mean(time <= (forest.horizon or 1)), abs=0.02
    )
    assert forest.predict_effect(scale="ratio") == pytest.approx(np.exp(forest.effects))


def test_imputations_share_the_trees(frame):
    rng = np.random.default_rng(0)
    frames = [frame.assign(z=frame["z"].mask(frame.index < 40, rng.normal(size=800))) for _ in range(2)]
    imputed = mb.Imputations.from_frames(frames, trial="trial", treatment="treat", outcome="y")
    forest = mb.forest(imputed, NAMES, trees=8)
    assert (forest.trees, forest.importance.index[0]) == (16, "x")
    assert np.corrcoef(forest.predict_effect(imputed), frame["x"] > 0)[0, 1] > 0.85
    assert forest.per_imputation(1).imputations is None


def test_validation_repeats_the_forest(fitted):
    forest = fitted.refit(trees=4)
    assert mb.bootstrap(forest, replicates=3).performance.loc["r2", "optimism"] > 0
    assert (mb.leave_one_trial_out(forest).performance["benefit_slope"] > 0.5).all()
    rule = mb.treatment_rule(forest, 0.5, "higher", scale="standardized", folds=2, repeats=1, replicates=2)
    assert list(rule.recommend()) == list(forest.predict_effect(forest.ipd, scale="standardized") > 0.5)
    assert "Treat if" in repr(rule)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"moderators": []}, "at least one"),
        ({"moderators": ["trial"]}, "constant within every trial"),
        ({"moderators": ["y"]}, "is the outcome"),
        ({"trees": 1}, "trees=1"),
        ({"tried": 4}, "from 1 to 3"),
        ({"seed": -1}, "seed=-1"),
    ],
)
def test_bad_arguments_are_named(fitted, changes, message):
    with pytest.raises(mb.InputError, match=message):
        fitted.refit(**changes)
