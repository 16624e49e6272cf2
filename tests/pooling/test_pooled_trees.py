"""One tree across imputations."""

import numpy as np
import pandas as pd
import pytest
from holes import ROLES, copies, redrawn
from scipy import stats
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.data import Imputations

COLUMNS = ["x", "z", "group"]


def test_with_nothing_missing_pooled_is_plain():
    frame = four_trials()
    frame.loc[:30, "x"] = np.nan  # Not imputed, so the tree's own rule places them.
    pooled, plain = (mb.metamob(data, COLUMNS) for data in (copies(frame), ipd_of(frame)))
    assert len(plain.splits) > 0
    pd.testing.assert_frame_equal(pooled.splits, plain.splits, rtol=1e-6)
    pd.testing.assert_frame_equal(pooled.subgroups, plain.subgroups, rtol=1e-6)
    assert (pooled.apply(frame) == plain.apply()).all()


def score_statistics(imputed, name):
    """Each imputation's sums of centred outcomes by arm and group, whitened by their permutation variance."""
    long = pd.concat([ipd.frame for ipd in imputed], keys=range(len(imputed)), names=["m", None]).reset_index(
        "m"
    )
    long = long.reset_index(drop=True)
    sides = pd.get_dummies(long[name], drop_first=True).astype(float)
    white = []
    for _, arm in long.groupby("treat"):
        residual = arm["y"] - arm.groupby(["m", "trial"])["y"].transform("mean")
        scores = sides.loc[arm.index].mul(residual, axis=0).groupby(arm["m"]).sum()
        centred = sides.loc[arm.index] - sides.loc[arm.index].groupby(arm["trial"]).transform("mean")
        variance = centred.T @ centred / len(imputed) * residual.var()
        white.append(np.linalg.solve(np.linalg.cholesky(variance), scores.T))
    return np.vstack(white)


@pytest.mark.parametrize("name", ["side", "group"])
def test_the_statistic_is_d1_of_the_scores(name):
    """The trials have equal variances, so the oracle need not weight them."""
    frame = four_trials(effect=0.0).assign(side=lambda frame: 1.0 * (frame["x"] > 0))
    frame["y"] += 0.5 * (frame["side"] if name == "side" else frame["group"] == "a")
    imputed = redrawn(frame, [name, "y"], m=8, share=0.2)
    scores = score_statistics(imputed, name)
    df, increase = len(scores), (1 + 1 / 8) * scores.var(axis=1, ddof=1).mean()
    statistic, t = (scores.mean(1) ** 2).sum() / (1 + increase), df * 7
    p = stats.f.sf(statistic / df, df, 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2)
    split = mb.metamob(imputed, [name], alpha=1, max_depth=1).splits.iloc[0]
    assert increase > 0.2
    assert split["statistic"] == pytest.approx(stats.chi2.isf(p, df), rel=0.06)


def test_people_follow_their_own_values_and_estimates_are_pooled():
    imputed = redrawn(four_trials(effect=3.0), ["x", "z"], share=0.15)
    tree = mb.metamob(imputed, COLUMNS, max_depth=1)
    ((variable, cut, kind),) = tree.splits[["variable", "cut", "kind"]].to_numpy()
    assert (variable, kind) == ("x", "effect")
    assert abs(cut) < 0.15
    each = [tree.per_imputation(index) for index in range(4)]
    for ipd, own in zip(imputed, each, strict=True):
        assert (own.apply() == (ipd.frame["x"] > cut)).all()
        assert own.subgroups["n"].tolist() == np.bincount(own.apply()).tolist()
    effects, errors, sizes = (
        np.array([own.subgroups[name] for own in each]) for name in ("effect", "se", "n")
    )
    subgroups = tree.subgroups
    assert subgroups["effect"].to_numpy() == pytest.approx(effects.mean(0))
    assert subgroups["se"].to_numpy() ** 2 == pytest.approx(
        (errors**2).mean(0) + 1.25 * effects.var(0, ddof=1)
    )
    assert subgroups["n"].to_numpy() == pytest.approx(sizes.mean(0))
    assert tree.membership().sum().to_numpy() == pytest.approx(sizes.mean(0))
    assert "sizes are averages" in repr(tree)

    new = {"x": [None, 2.0], "z": [0.0, 0.0]}
    chances = tree.membership(new).to_numpy()
    assert chances[0] == pytest.approx(sizes.mean(0) / 400, abs=0.05)
    assert tree.apply(new).tolist() == [chances[0].argmax(), 1]
    assert tree.predict_effect(new) == pytest.approx(chances @ subgroups["effect"].to_numpy())


def test_every_subgroup_has_both_arms_in_every_imputation():
    """The one control among the lowest values of x is there in only one imputation."""
    frame = four_trials(effect=0.0)
    low = frame.index[(frame["trial"] == "T0") & (frame["treat"] == 1)][:30]
    frame.loc[low, "x"] -= 10
    frame.loc[low, "y"] += 5
    control = frame.index[(frame["trial"] == "T0") & (frame["treat"] == 0)][0]
    other = frame.assign(x=frame["x"].mask(frame.index == control, -20.0))
    tree = mb.metamob(Imputations.from_frames([other, frame, frame], **ROLES), ["x"], max_depth=1)
    assert len(tree.splits) == 1
    assert all((tree.per_imputation(index).subgroups["n_control"] > 0).all() for index in range(3))
