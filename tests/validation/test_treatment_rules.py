"""Treatment rules: whom they treat, what they claim, and whether the claim is honest."""

import numpy as np
import pandas as pd
import pytest
from families.event_trials import COMMON_ML, event_ipd, event_trials
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from prediction.prediction_trials import COVARIATES, six_trials
from trials import four_trials, ipd_of

import metamob_bayes as mb

pytestmark = pytest.mark.optimized

QUICK = {"replicates": 5, "folds": 4, "repeats": 1}


def effect_model(frame, **roles):
    return mb.effect_model(ipd_of(frame, **roles), COVARIATES)


def test_a_trees_rule_finds_the_effects_of_its_subgroups():
    frame = four_trials(size=400)
    rule = mb.treatment_rule(mb.metamob(ipd_of(frame), ["x", "z"]), 1, "higher", **QUICK)
    effects = rule.effects
    truth = pd.Series([0.5, 2, 0, 2, 2, 1, 1, 0], effects.index)
    assert ((effects["estimate"] - truth).abs() < 3 * effects["se"]).all()
    assert effects["se"].max() < 0.15
    assert effects["estimate"].equals(effects["cross_fitted"])
    assert rule.recommend({"x": [-1, 1], "z": [0, 0]}).tolist() == [False, True]
    assert rule.recommend().mean() == pytest.approx(effects["estimate"]["share_treated"])
    tables = [frame.assign(x=frame["x"].mask(frame.index == 0, value)) for value in (1.0, 2.0)]
    imputed = mb.Imputations.from_frames(tables, trial="trial", treatment="treat", outcome="y")
    assert rule.recommend(imputed).tolist() == rule.recommend(tables[0]).tolist()


def test_the_quantities_add_up_and_the_curve_runs_from_nobody_to_everyone():
    rule = mb.treatment_rule(effect_model(six_trials()), [0.5, 1.5], "higher", headline="corrected", **QUICK)
    for method in ("apparent", "corrected", "cross_fitted"):
        table = rule.effects[method].unstack()
        assert_allclose(table["gap"], table["effect_recommended"] - table["effect_not_recommended"])
        assert_allclose(table["overall_less_treat_all"], table["overall_benefit"] - table["treat_all"])
    table = rule.effects["apparent"].unstack()
    parts = (
        table["share_treated"] * table["effect_recommended"],
        (1 - table["share_treated"]) * table["effect_not_recommended"],
    )
    assert_allclose(table[["overall_benefit", "treat_all"]].T, [parts[0] - parts[1], parts[0] + parts[1]])
    assert rule.effects["estimate"].equals(rule.effects["corrected"])
    shares = rule.curve["estimate"].xs("share_treated", level="quantity")
    assert shares.is_monotonic_decreasing
    assert shares.iloc[0] > 0.98 > 0.02 > shares.iloc[-1]
    ax = rule.plot(Figure().subplots())
    assert ax.get_xlabel() == "Threshold: predicted difference in y"
    assert ax.get_ylabel().splitlines()[-1] == "with 95% band"
    assert rule.recommend(threshold=1.5).mean() == pytest.approx(table["share_treated"][1.5])
    with pytest.raises(mb.InputError, match="several thresholds"):
        rule.recommend()


def test_mirroring_the_outcome_mirrors_the_rule_and_workers_change_nothing():
    frame = six_trials()
    rule = mb.treatment_rule(effect_model(frame), 1, "higher", workers=1, **QUICK)
    mirrored = mb.treatment_rule(effect_model(frame.assign(y=5 - 2 * frame["y"])), -2, "lower", **QUICK)
    assert (rule.recommend() == mirrored.recommend()).all()
    assert_allclose(mirrored.effects["apparent"][1:], -2 * rule.effects["apparent"][1:], atol=1e-6)
    assert_frame_equal(rule.curve, mb.treatment_rule(rule.fit, 1, "higher", workers=3, **QUICK).curve)


def test_without_modification_cross_fitting_removes_the_gap_and_the_bootstrap_most_of_it():
    gaps = []
    for seed in range(60):
        frame = six_trials(seed)
        frame["y"] -= 1.2 * frame["treat"] * frame["x"]
        rule = mb.treatment_rule(effect_model(frame), 1, "higher", seed=seed, replicates=5, folds=4)
        gaps.append(rule.effects.loc["gap"])
    gaps = pd.DataFrame(gaps).dropna()
    assert gaps["apparent"].mean() > 8 * gaps["cross_fitted"].sem()
    assert gaps["corrected"].mean() < gaps["apparent"].mean() / 2
    assert abs(gaps["cross_fitted"].mean()) < 2 * gaps["cross_fitted"].sem()
    assert ((gaps["lower"] < 0) & (gaps["upper"] > 0)).mean() > 0.9


def test_a_gap_between_trials_is_told_from_one_within_them():
    frame = six_trials(size=300)
    second_half = frame["trial"] > "T2"
    frame["y"] += frame["treat"] * (3 * second_half - 1.2 * frame["x"])
    frame["u"] += 2 * second_half
    rule = mb.treatment_rule(
        mb.mixed_model(ipd_of(frame), ["x", "z"], ["u"], effect="common"), 2.5, "higher", **QUICK
    )
    assert rule.effects["lower"]["gap"] > 1
    assert rule.effects["lower"]["gap_within_trials"] < 0 < rule.effects["upper"]["gap_within_trials"]
    assert "part of the gap lies between trials" in rule.notes[0]


def test_an_empty_group_is_stated():
    rule = mb.treatment_rule(effect_model(six_trials()), 50, "higher", **QUICK)
    estimate = rule.effects["estimate"]
    assert list(estimate.index[estimate.isna()]) == ["effect_recommended", "gap", "gap_within_trials"]
    assert estimate["overall_benefit"] == pytest.approx(-estimate["treat_all"])
    assert "the rule treats nobody" in str(rule)
    assert "nan" not in str(rule)


@pytest.mark.parametrize("family", ["binomial", "poisson", "survival"])
def test_thresholds_for_events_are_on_the_stated_scale(family):
    frame = event_trials(family, slope=0.5, planted=-1)
    fit = mb.mixed_model(event_ipd(frame, family), moderators=["x"], **COMMON_ML)
    for scale, threshold in {"difference": -0.2, "ratio": 0.4, "standardized": -0.6}.items():
        rule = mb.treatment_rule(fit, threshold, "later" if fit.horizon else "lower", scale=scale, **QUICK)
        expected = fit.predict_effect(frame.assign(years=1), scale=scale) <= threshold
        assert 0 < expected.mean() < 1
        assert (rule.recommend(frame[["x"]]) == expected).all()
        assert rule.effects["estimate"]["share_treated"] == pytest.approx(expected.mean())
    everyone = rule.effects.loc["treat_all"]
    assert everyone["estimate"] == pytest.approx(fit.average_effect["difference"], abs=everyone["se"] / 2)


@pytest.mark.parametrize("better", ["lower", "higher"])
def test_for_survival_lower_and_higher_are_ambiguous(better):
    ipd = event_ipd(event_trials("survival", slope=0.5, planted=-1), "survival")
    with pytest.raises(mb.InputError, match="the time or the risk"):
        mb.treatment_rule(mb.mixed_model(ipd, moderators=["x"], **COMMON_ML), 0, better)
    with pytest.raises(mb.InputError, match="the time or the risk"):
        mb.analyze(ipd, ["x"], better=better)


def test_a_threshold_that_is_probably_a_slip_is_caught():
    fit = mb.mixed_model(event_ipd(event_trials("binomial")), moderators=["x"], **COMMON_ML)
    rule = mb.treatment_rule(fit, [0, 0.1], "lower", **QUICK)
    assert rule.recommend(threshold=0.1).any()
    with pytest.raises(mb.InputError, match="predicted to be harmed"):
        rule.recommend(threshold=0.2)
    for arguments, message in [
        ({"threshold": 0.1}, r"a benefit of that size is threshold=-0\.1"),
        ({"threshold": -1}, r"percentage points, give -0\.01"),
        ({"threshold": -5}, r"percentage points, give -0\.05"),
        ({"threshold": -0.2, "scale": "ratio"}, "is no ratio"),
        ({"threshold": []}, "must be a number"),
        ({"threshold": np.nan}, "must be a number"),
        ({"better": "less"}, "better='less'"),
        ({"folds": 1}, "folds=1"),
    ]:
        with pytest.raises(mb.InputError, match=message):
            mb.treatment_rule(fit, **({"threshold": 0, "better": "lower"} | arguments))


def test_a_rule_on_imputations_recommends_for_people_with_holes():
    frame = six_trials()
    holes = frame.assign(y=frame["y"].mask(frame.index % 11 == 0), x=frame["x"].mask(frame.index % 5 == 0))
    fit = mb.effect_model(mb.impute(ipd_of(holes), COVARIATES, m=2, cycles=2), COVARIATES)
    rule, whole = (mb.treatment_rule(model, 1, "higher", **QUICK) for model in (fit, effect_model(frame)))
    assert ((rule.effects["estimate"] - whole.effects["estimate"]).abs() < 2 * rule.effects["se"]).all()
    shares = [rule.recommend(completed).mean() for completed in fit.imputations]
    assert rule.effects["estimate"]["share_treated"] == pytest.approx(np.mean(shares))
    assert (rule.recommend(holes) == (fit.predict_effect(holes) >= 1)).all()


def test_the_reliable_change_index():
    assert mb.reliable_change(7.5, 0.8) == pytest.approx(1.96 * np.sqrt(2 * (7.5**2 * 0.2)), rel=1e-4)
    assert mb.reliable_change(pd.Series([1, None, 3, 5]), 0.5, level=0.9) == pytest.approx(
        2 * 1.6449, rel=1e-4
    )
    with pytest.raises(mb.InputError, match="reliability=80"):
        mb.reliable_change(7.5, 80)
