"""The effect model's terms, and its predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prediction_trials import (
    COVARIATES,
    binary_trials,
    random_design,
    relative_covariance,
    six_trials,
    terms_of,
)
from scipy.special import expit
from trials import four_trials, ipd_of

import metamob_bayes as mb


def linear_predictor(fit, frame):
    columns = pd.concat(terms_of(frame), axis=1).assign(intercept=1.0, treatment=frame["treat"])
    return (columns @ fit.coefficients["estimate"]).to_numpy()


def test_a_spline_recovers_a_curve_and_is_straight_in_the_tails():
    frame = six_trials()
    noise = np.random.default_rng(1).normal(0, 0.1, len(frame))
    frame["y"] = frame["treat"] * 2 * np.tanh(frame["x"]) + noise
    fit = mb.effect_model(ipd_of(frame), ["x", "z"], splines={"x": 5})

    def effect(x):
        return fit.predict_effect(pd.DataFrame({"x": x, "z": 0.0}))

    inside = np.linspace(-1.5, 1.5, 13)
    assert_allclose(effect(inside), 2 * np.tanh(inside), atol=0.15)
    for tail in (np.arange(3.0, 9), -np.arange(3.0, 9)):
        assert_allclose(np.diff(effect(tail), 2), 0, atol=1e-9)


def test_within_trial_is_not_misled_by_an_association_across_trials():
    frame = six_trials()
    level = frame["trial"].str[1].astype(int)
    frame = frame.assign(u=frame["u"] / 10 + level, y=frame["y"] + frame["treat"] * level)
    pooled, within = (
        mb.effect_model(ipd_of(frame), COVARIATES, within_trial=choice).coefficients.loc["treatment:u"]
        for choice in (False, True)
    )
    assert pooled["lower"] > 0
    assert within["lower"] < 0 < within["upper"]
    centred = frame.assign(u=frame["u"] - level)
    unshifted = mb.effect_model(ipd_of(centred), COVARIATES, within_trial=True)
    assert within["estimate"] == pytest.approx(unshifted.coefficients["estimate"]["treatment:u"], abs=1e-6)


def test_interim_columns_are_further_terms():
    ipd = ipd_of(six_trials())
    update = mb.effect_model(ipd, COVARIATES[:-1], interim=COVARIATES[-1:])
    assert_allclose(update.predict(), mb.effect_model(ipd, COVARIATES).predict())


@pytest.mark.parametrize("method", ["mpl", "lasso", "boosting"])
def test_continuous_predictions_on_each_target_and_scale(method):
    frame = six_trials()
    fit, random = mb.effect_model(ipd_of(frame), COVARIATES, method), random_design(frame)
    population = linear_predictor(fit, frame)
    between = np.kron(np.eye(6), relative_covariance(fit.tau0, fit.tau1, fit.rho, fit.sigma))
    shared = random @ between @ random.T
    own = shared @ np.linalg.solve(shared + np.eye(len(frame)), frame["y"] - population)
    for target, expected in {"population": 0, "new-trial": 0, "trial": own}.items():
        assert_allclose(fit.predict(target=target), population + expected, atol=1e-6)
        effect = fit.predict(treated=True, target=target) - fit.predict(treated=False, target=target)
        for scale in ("link", "difference"):
            assert_allclose(fit.predict_effect(scale=scale, target=target), effect, atol=1e-9)
    sd = np.sqrt(frame.groupby(["trial", "treat"])["y"].var().mean())
    assert_allclose(fit.predict_effect(scale="standardized"), fit.predict_effect() / sd, rtol=0.1)
    assert fit.predict(frame.iloc[5].to_dict()) == pytest.approx(population[5])


@pytest.mark.parametrize("method", ["mpl", "lasso"])
def test_binary_predictions_on_each_target_and_scale(method):
    frame = binary_trials()
    fit = mb.effect_model(ipd_of(frame), COVARIATES, method)
    control, treated = (linear_predictor(fit, frame.assign(treat=arm)) for arm in (0, 1))
    assert_allclose(fit.predict(treated=True), expit(treated))
    assert_allclose(fit.predict_effect(scale="ratio"), np.exp(treated - control))
    assert_allclose(fit.predict_effect(scale="difference"), expit(treated) - expit(control))
    assert_allclose(fit.predict_effect(scale="standardized"), (treated - control) * np.sqrt(3) / np.pi)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    sd = np.sqrt(relative_covariance(fit.tau0, fit.tau1, fit.rho).sum())
    averaged = expit(treated[:, None] + sd * nodes) @ weights / weights.sum()
    assert_allclose(fit.predict(treated=True, target="new-trial"), averaged, atol=1e-6)


def test_within_trials_a_label_of_one_arm_gets_no_interaction():
    frame = four_trials()
    frame["rare"] = ((frame["treat"] == 1) & (frame["z"] > 1.5)).astype(int)
    fit = mb.effect_model(ipd_of(frame), ["x", "rare"], within_trial=True)
    assert fit.dropped == ("treatment:rare",)
    assert fit.coefficients.loc["rare", "se"] < 0.4
