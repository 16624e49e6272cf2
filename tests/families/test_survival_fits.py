"""Discrete survival against binomial fits of person-periods, and against life tables."""

import numpy as np
import pandas as pd
import pytest
from event_trials import (
    COMMON_ML,
    PERIODS,
    event_ipd,
    event_trials,
    person_periods,
    plain_glm,
    stratified_design,
)

import metamob_bayes as mb


def common_effect(frame, **roles):
    return mb.mixed_model(event_ipd(frame, "survival", **roles), ["x"], **COMMON_ML)


def life_table(frame):
    hazards = person_periods(frame).groupby("period")["y"].mean()
    return (1 - hazards).cumprod().to_numpy()


@pytest.mark.parametrize("shortest", [PERIODS, 2])
def test_stratified_baselines_equal_a_glm_of_person_periods(shortest):
    frame = event_trials("survival", slope=0.4)
    frame.loc[(frame["trial"] == 0) & (frame["y"] > shortest), ["y", "event"]] = shortest, 0
    long = person_periods(frame)
    beta, se, loglik = plain_glm(stratified_design(long, ["trial", "period"]), long["y"])
    fit = common_effect(frame)
    np.testing.assert_allclose(fit.coefficients["estimate"], beta[:2], atol=1e-4)
    np.testing.assert_allclose(fit.coefficients["se"], se[:2], rtol=1e-3)
    assert fit.loglik == pytest.approx(loglik, abs=1e-4)
    assert fit.n == len(frame)
    assert str(fit).splitlines()[0].endswith(" of event")
    assert (fit.trials[["n_control", "n_treated"]] == 100).all(axis=None)


def test_random_baselines_equal_a_binomial_fit_of_person_periods():
    frame = event_trials("survival", trials=8, size=100, tau=0.5)
    long = person_periods(frame)
    long["period"] = "period " + long["period"].astype(str)
    survival = mb.mixed_model(event_ipd(frame, "survival"), baseline="random", **COMMON_ML)
    binomial = mb.mixed_model(event_ipd(long), ["period"], baseline="random", **COMMON_ML)
    assert survival.loglik == pytest.approx(binomial.loglik, abs=1e-3)
    assert survival.tau0 == pytest.approx(binomial.tau0, abs=1e-3)
    np.testing.assert_allclose(
        survival.coefficients.loc["treatment"], binomial.coefficients.loc["treatment"], atol=1e-3
    )
    hazards = binomial.predict(long.drop_duplicates("period").sort_values("period"), treated=True)
    np.testing.assert_allclose(
        survival.predict_survival({"treat": 1}).iloc[0], np.cumprod(1 - hazards), atol=1e-3
    )


def test_with_no_effects_each_trials_curve_is_its_life_table():
    people = event_trials("survival", size=50)
    frame = pd.concat([people.assign(treat=arm, x=x) for arm in (0, 1) for x in (-1, 1)], ignore_index=True)
    fit = common_effect(frame)
    for trial, rows in frame.groupby("trial"):
        curve = fit.predict_survival({"trial": trial, "x": 0}, treated=False, target="trial")
        np.testing.assert_allclose(curve.iloc[0], life_table(rows), atol=1e-4)


def test_risks_are_read_off_the_curves():
    frame = event_trials("survival", slope=0.4)
    fit, new = common_effect(frame), frame.iloc[[7, 2, 500]]
    control, treated = (fit.predict_survival(new, treated=arm) for arm in (False, True))
    assert list(control.index) == [7, 2, 500]
    assert fit.horizon == PERIODS
    for time in range(1, PERIODS + 1):
        np.testing.assert_allclose(fit.predict(new, treated=True, time=time), 1 - treated[time])
        np.testing.assert_allclose(
            fit.predict_effect(new, scale="difference", time=time), control[time] - treated[time]
        )
    with pytest.raises(mb.InputError, match="end of a survival period"):
        fit.predict(new, time=2.5)


def test_cut_points_group_times_and_periods_without_events_are_flat():
    frame = event_trials("survival")
    days = frame.assign(y=30 * frame["y"] - 10 * frame["event"])
    whole, grouped = common_effect(frame), common_effect(days, periods=[5, 30, 60, 65, 90, 120, 150])
    np.testing.assert_allclose(grouped.average_effect, whole.average_effect, atol=1e-5)
    assert grouped.ipd.period_ends[-1] == 120  # Nobody entered the last period.
    curve = whole.predict_survival(frame[:1]).iloc[0]
    np.testing.assert_allclose(
        grouped.predict_survival(frame[:1]).iloc[0], [1, *curve[[1, 2, 2, 3, 4]]], atol=1e-5
    )


def test_grouping_times_does_not_inflate_the_risk():
    """Censoring within a period is the rule in real follow-up."""
    frame, rng, curves = event_trials("survival"), np.random.default_rng(0), []
    for _ in range(30):
        time, end = rng.exponential(2.0, len(frame)), rng.uniform(0, 3, len(frame))
        fit = common_effect(frame.assign(y=np.minimum(time, end), event=time <= end), periods=[1, 2])
        curves.append(fit.predict_survival({"x": 0}, treated=False).iloc[0])
    np.testing.assert_allclose(np.mean(curves, axis=0), np.exp([-0.5, -1.0]), atol=0.03)
