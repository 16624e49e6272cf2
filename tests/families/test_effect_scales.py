"""Ratios, absolute differences and predictions, against calculations by hand."""

import numpy as np
import pandas as pd
import pytest
from event_trials import COMMON_ML, event_ipd, event_trials
from scipy import stats
from scipy.special import expit

import metamob_bayes as mb


def repeated_table(control, treated, size=100):
    """Four identical trials with the given totals by arm, and an x that is balanced against everything."""
    y = np.concatenate([np.arange(size // 2) < total // 2 for total in (control, treated)]).astype(int)
    half = pd.DataFrame({"treat": np.repeat([0, 1], size // 2), "y": y})
    return pd.concat([half.assign(trial=k, x=x) for k in range(4) for x in (-1, 1)], ignore_index=True)


def test_a_two_by_two_table_gives_woolfs_and_walds_intervals():
    fit = mb.mixed_model(event_ipd(repeated_table(40, 24)), ["x"], **COMMON_ML)
    found, signs = fit.average_effect, np.array([0, -1.96, 1.96])
    log_se = np.sqrt(1 / 160 + 1 / 240 + 1 / 96 + 1 / 304)
    se = np.sqrt((0.4 * 0.6 + 0.24 * 0.76) / 400)
    assert fit.ratio_name == "odds ratio"
    np.testing.assert_allclose(
        found[["ratio", "ratio_lower", "ratio_upper"]], 24 / 76 * 60 / 40 * np.exp(signs * log_se), rtol=1e-3
    )
    np.testing.assert_allclose(found[["control", "treated"]], [0.4, 0.24], atol=1e-5)
    np.testing.assert_allclose(
        found[["difference", "difference_lower", "difference_upper"]], -0.16 + signs * se, atol=3e-3
    )


def test_rates_are_events_over_time_at_risk():
    frame = repeated_table(40, 24)
    frame["years"] = 2.0 + frame["treat"]
    fit = mb.mixed_model(event_ipd(frame, "poisson"), ["x"], **COMMON_ML)
    assert fit.ratio_name == "rate ratio"
    np.testing.assert_allclose(
        fit.average_effect[["control", "treated", "ratio", "difference"]], [0.2, 0.08, 0.4, -0.12], atol=1e-5
    )
    assert fit.predict({"treat": 0, "x": 0, "years": 10}) == pytest.approx(2.0, abs=1e-4)
    shifted = fit.refit(event_ipd(frame.assign(shift=1.5), "poisson", offset="shift"))
    np.testing.assert_allclose(shifted.average_effect[["control", "treated"]], [0.2, 0.08], atol=1e-5)


@pytest.fixture(scope="module")
def varied():
    frame = event_trials("binomial", trials=8, size=100, slope=0.7, tau=0.8)
    return frame, mb.mixed_model(event_ipd(frame), ["x"], baseline="random")


@pytest.mark.parametrize("target", ["population", "trial"])
def test_predictions_follow_from_the_coefficients(varied, target):
    frame, fit = varied
    baseline, effect, slope = fit.coefficients["estimate"]
    if target == "trial":
        baseline, effect = fit.trials[["baseline", "effect"]].to_numpy()[frame["trial"]].T
    control, treated = (expit(baseline + slope * frame["x"] + arm * effect) for arm in (0, 1))
    np.testing.assert_allclose(fit.predict(target=target), np.where(frame["treat"], treated, control))
    for scale, wanted in {"link": effect, "ratio": np.exp(effect), "difference": treated - control}.items():
        np.testing.assert_allclose(fit.predict_effect(scale=scale, target=target), wanted)


def test_a_new_trial_averages_over_the_random_effects(varied):
    _, fit = varied
    baseline, effect, slope = fit.coefficients["estimate"]
    treated_sd = np.sqrt(fit.tau0**2 + 2 * fit.rho * fit.tau0 * fit.tau1 + fit.tau1**2)
    control = stats.norm(baseline + slope, fit.tau0).expect(expit)
    treated = stats.norm(baseline + slope + effect, treated_sd).expect(expit)
    assert fit.predict({"x": 1, "treat": 1}, target="new-trial") == pytest.approx(treated)
    difference = fit.predict_effect({"x": 1}, scale="difference", target="new-trial")
    assert difference == pytest.approx(treated - control)


def test_the_risk_difference_averages_over_the_people_in_the_trials(varied):
    frame, fit = varied
    _, effect, slope = fit.coefficients["estimate"]
    eta = fit.trials["baseline"].to_numpy()[frame["trial"]] + slope * frame["x"]
    found = fit.average_effect
    assert found["difference"] == pytest.approx(np.mean(expit(eta + effect) - expit(eta)))
    assert found["difference_lower"] < found["difference"] < found["difference_upper"]
    assert (found["difference_upper"] < 0) == (found["ratio_upper"] < 1)
