"""Leaving trials out, and external validation."""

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


def effect_model(frame, method="mpl", **options):
    return mb.effect_model(ipd_of(frame), COVARIATES, method, **options)


def with_holes(frame):
    """Imputed, with holes in the outcome and a covariate of every trial."""
    holes = frame.assign(y=frame["y"].mask(frame.index % 11 == 0), x=frame["x"].mask(frame.index % 5 == 0))
    return mb.effect_model(mb.impute(ipd_of(holes), COVARIATES, m=2, cycles=2), COVARIATES)


def test_each_trial_is_scored_by_a_plain_fit_of_the_others():
    frame = six_trials()
    result = mb.leave_one_trial_out(effect_model(frame))
    assert list(result.performance.index) == sorted(set(frame["trial"]))
    for trial, held in frame.groupby("trial"):
        predicted = effect_model(frame.drop(held.index)).predict(held)
        assert_allclose(result.predictions["predicted"][held.index], predicted)
        row = result.performance.loc[trial]
        assert row["r2"] == pytest.approx(1 - ((held["y"] - predicted) ** 2).mean() / held["y"].var(ddof=0))
        assert row["r2_lower"] < row["r2"] < row["r2_upper"]
    pooled = result.pooled
    assert (
        pooled[["new_lower", "lower", "estimate", "upper", "new_upper"]].diff(axis=1).iloc[:, 1:] > 0
    ).all(axis=None)
    labels = [
        label.get_text() for label in result.plot(Figure().subplots(), "benefit_slope").get_yticklabels()
    ]
    assert labels[5:7] == ["T5 (n = 40)", "Pooled"]


@pytest.mark.parametrize(
    "analyse",
    [
        lambda frame: effect_model(frame, "lasso"),
        lambda frame: mb.risk_model(ipd_of(frame), COVARIATES),
        lambda frame: mb.metamob(ipd_of(frame), COVARIATES),
        with_holes,
    ],
    ids=["lasso", "risk", "tree", "imputations"],
)
def test_a_held_out_trials_outcomes_do_not_change_the_predictions_for_it(analyse):
    frame = six_trials()
    changed = frame.assign(y=frame["y"].mask(frame["trial"] == "T2", 9 * frame["u"] - frame["y"]))
    before, after = (mb.leave_one_trial_out(analyse(data)).predictions for data in (frame, changed))
    held = before["trial"] == "T2"
    assert before[held].equals(after[held])
    assert (before["predicted"] != after["predicted"])[~held].all()


def test_with_imputations_the_observed_outcomes_are_scored_whatever_covariates_are_missing():
    frame = six_trials()
    result = mb.leave_one_trial_out(with_holes(frame))
    assert result.predictions.index.equals(frame.index[frame.index % 11 != 0])
    assert result.predictions.notna().all(axis=None)


@pytest.mark.parametrize(
    ("analyse", "changes"),
    [
        (lambda frame: effect_model(frame, prior=None), {"baseline": "stratified", "effect": "common"}),
        (lambda frame: mb.metamob(ipd_of(frame), COVARIATES), {"model": "mob", "test": "within-trial"}),
    ],
    ids=["effect", "tree"],
)
def test_with_two_trials_the_random_terms_are_dropped(analyse, changes):
    frame = six_trials(size=80)[:160]
    fit = analyse(frame)
    result = mb.leave_one_trial_out(fit)
    alone = fit.refit(ipd_of(frame[80:]), **changes)
    assert_allclose(result.predictions["predicted"][:80], alone.predict(frame[:80]))
    assert "too few trials are left for random terms" in result.notes[0]
    assert np.isfinite(result.pooled.loc["r2"]).all()


def test_tiny_and_one_arm_trials_and_their_own_labels_are_stated():
    frame = six_trials().iloc[:-38]
    frame = frame[(frame["trial"] != "T0") | (frame["treat"] == 1)]
    frame = frame.assign(group=frame["group"].mask(frame["trial"] == "T5", "own").replace("a", "b"))
    result = mb.leave_one_trial_out(effect_model(frame))
    notes = "\n".join(result.notes)
    assert "Without 'T5', a label of 'group' is never seen" in notes
    assert "for having one arm: 'T0'" in notes
    assert "Too few people or events" in notes
    assert result.performance["r2"].notna().all()
    assert list(result.pooled["trials"][["r2", "benefit_qini"]]) == [5, 4]
    assert "nan" not in str(result)


def test_a_trial_that_the_model_cannot_do_without_is_stated():
    frame = event_trials("binomial")
    frame = frame.assign(y=frame["y"] * (frame["trial"] == 0))
    result = mb.leave_one_trial_out(mb.mixed_model(event_ipd(frame), ["x"], **COMMON_ML))
    assert list(result.failures) == ["0"]
    assert "Without '0' the model could not be fitted. The outcome 'y' is constant" in result.notes[0]
    assert result.performance["brier"].isna().tolist() == [True, False, False, False]
    assert "No value, since it needs people with and without the event" in str(result)


def test_one_trial_cannot_be_left_out():
    with pytest.raises(mb.InputError, match="one trial"):
        mb.leave_one_trial_out(effect_model(six_trials(size=80)[:80], baseline="stratified", effect="common"))


def test_external_validation_scores_the_rows_that_it_can_and_counts_the_rest():
    fit, new = effect_model(six_trials()), six_trials(seed=1)
    new.loc[:2, "x"], new.loc[50, "y"] = np.nan, np.nan
    result, used = mb.performance(fit, new), new.dropna()
    error = used["y"] - fit.predict(used)
    assert result.performance["estimate"]["rmse"] == pytest.approx(np.sqrt((error**2).mean()))
    assert_allclose(result.by_trial["calibration_intercept"], error.groupby(used["trial"]).mean())
    assert result.notes[0].startswith("4 rows of the new data are left out")
    assert_frame_equal(result.performance, mb.performance(fit, ipd_of(new)).performance)
    fifths = used.groupby(pd.qcut(fit.predict(used), 5), observed=True)["y"].mean()
    assert_allclose(result.calibration["observed"], fifths, atol=0.1)
    points = result.plot(Figure().subplots(), benefit=True).lines[0].get_xydata()
    assert_allclose(points, result.benefit_calibration[["predicted", "observed"]])


def test_a_cohort_of_one_arm_validates_the_outcomes_alone():
    new = six_trials(seed=1).query("treat == 1").drop(columns="trial")
    result = mb.performance(effect_model(six_trials()), new)
    assert list(result.performance["estimate"].isna()) == [False] * 4 + [True] * 3
    assert "benefit_qini has no value: it needs both arms" in str(result)


def test_new_data_that_mean_something_else_are_refused():
    frame = four_trials()
    fit = mb.mixed_model(ipd_of(frame), ["group"])
    for new, message in [
        (ipd_of(frame, control=1), "is a treated arm in the model"),
        (ipd_of(frame.assign(y=frame["y"] > 0)), "is binomial"),
        (frame.assign(group="e"), "not among the known ones"),
        (frame.drop(columns="y"), "no column 'y'"),
    ]:
        with pytest.raises(mb.InputError, match=message):
            mb.performance(fit, new)
    events = event_trials("binomial")
    with pytest.raises(mb.InputError, match="event_value='1'"):
        mb.performance(
            mb.mixed_model(event_ipd(events), ["x"], **COMMON_ML), event_ipd(events, event_value=0)
        )
    with pytest.raises(mb.InputError, match="needs a fitted model"):
        mb.performance(ipd_of(frame))


@pytest.mark.parametrize("time", [1, 3])
def test_without_early_censoring_survival_is_scored_as_the_event_by_that_time(time):
    frame = event_trials("survival", slope=0.8)
    fit = mb.mixed_model(event_ipd(frame, "survival"), ["x"], **COMMON_ML)
    followed = frame[(frame["event"] == 1) | (frame["y"] >= time)]
    event, risk = followed["event"] * (followed["y"] <= time), fit.predict(followed, time=time)
    found = mb.performance(fit, followed, time=time).performance["estimate"]
    assert found["brier"] == pytest.approx(((event - risk) ** 2).mean())
    assert found["c_statistic"] == pytest.approx((risk[event == 1][:, None] > risk[event == 0]).mean())


def test_an_update_model_is_scored_on_outcomes_alone():
    fit = mb.effect_model(ipd_of(six_trials()), COVARIATES[:-1], interim=COVARIATES[-1:])
    for result in (mb.performance(fit), mb.bootstrap(fit, 3), mb.leave_one_trial_out(fit)):
        assert "not causal" in str(result)
        assert "Benefit" not in str(result)
    with pytest.raises(mb.InputError, match="after randomization"):
        mb.treatment_rule(fit, 0, "lower")


def test_binary_outcomes_that_cannot_be_scored_honestly_are_refused():
    frame = four_trials()
    frame["y"] = (frame["y"] > 0).astype(int)
    fit = mb.mixed_model(ipd_of(frame), ["x"])
    with pytest.raises(mb.InputError, match="Recode it to match"):
        mb.performance(fit, frame.assign(y=frame["y"] + 1))
    frames = [frame, frame.assign(y=frame["y"].where(frame.index > 20, 1 - frame["y"]))]
    imputed = mb.Imputations.from_frames(frames, trial="trial", treatment="treat", outcome="y")
    with pytest.raises(mb.InputError, match="incomplete="):
        mb.leave_one_trial_out(fit.refit(imputed))


def test_a_control_that_was_the_treated_arm_is_refused_however_it_is_spelt():
    frame = four_trials()
    named = ipd_of(frame.assign(treat=frame["treat"].map({0: "placebo", 1: "drug"})), control="placebo")
    swapped = ipd_of(frame.assign(treat=frame["treat"].map({0: "Placebo", 1: "Drug"})), control="Drug")
    tree = mb.metamob(named, ["x", "z"])
    for judge in (mb.reestimate, mb.performance):
        with pytest.raises(mb.InputError, match="turn every effect round"):
            judge(tree, swapped)
    with pytest.raises(mb.InputError, match=r"pass its \.fit"):
        mb.compare(judged=mb.performance(tree))
