"""The risk model against its two stages, done one after the other."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dense import DenseModel
from numpy.testing import assert_allclose
from prediction_trials import COVARIATES, six_trials, terms_of
from trials import ipd_of

import metamob_bayes as mb
from metamob_bayes.numerics.status import Status


@pytest.fixture(scope="module")
def fit():
    return mb.risk_model(ipd_of(six_trials()), COVARIATES)


def test_the_score_is_a_mixed_model_without_the_arm(fit):
    frame, first = six_trials(), fit.first_stage
    dense = DenseModel(frame, pd.concat(terms_of(frame)[:5], axis=1).to_numpy().T, stratified=False)
    _, beta, _ = dense.solve(first.tau0, 0, 0, first.sigma)
    assert_allclose(first.coefficients["estimate"], beta, atol=1e-7)
    assert_allclose(fit.risk_score(), dense.x @ beta, atol=1e-7)


def test_the_score_is_blind_to_the_arm(fit):
    frame = six_trials()
    shuffled = frame.assign(treat=np.random.default_rng(0).permutation(frame["treat"]))
    assert_allclose(fit.refit(ipd_of(shuffled)).risk_score(), fit.risk_score(), atol=1e-9)


def test_the_second_stage_is_an_effect_model_of_the_score(fit):
    frame = six_trials()
    second = mb.effect_model(ipd_of(frame.assign(risk_score=fit.risk_score())), ["risk_score"])
    assert_allclose(fit.coefficients, second.coefficients, atol=1e-7)
    assert_allclose(fit.predict(frame, target="trial"), second.predict(target="trial"), atol=1e-7)


def test_without_the_main_effect(fit):
    frame, bare = six_trials(), fit.refit(main_effect=False)
    dense = DenseModel(frame, [frame["treat"], frame["treat"] * fit.risk_score()], stratified=False)
    assert list(bare.coefficients.index) == ["intercept", "treatment", "treatment:risk_score"]
    beta = dense.solve(bare.tau0, bare.tau1, bare.rho, bare.sigma)[1]
    assert_allclose(bare.coefficients["estimate"], beta, atol=1e-7)


def test_strata_average_the_effects_of_their_people(fit):
    strata = fit.strata(4)
    people = pd.DataFrame({"score": fit.risk_score(), "effect": fit.predict_effect()})
    groups = people.groupby(pd.qcut(people["score"], 4, labels=False))
    assert list(strata["n"]) == [60] * 4
    assert_allclose(strata["effect"], groups["effect"].mean())
    assert_allclose(strata[["score_from", "score_to"]], groups["score"].agg(["min", "max"]))
    contrasts = np.column_stack([np.zeros(4), np.ones(4), np.zeros(4), groups["score"].mean()])
    assert_allclose(strata["se"] ** 2, np.diag(contrasts @ fit.covariance.to_numpy() @ contrasts.T))
    assert_allclose(fit.strata(1).loc[0, fit.average_effect.index], fit.average_effect)


def test_it_has_converged_only_if_both_stages_have(fit):
    unsettled = fit.first_stage._estimates._replace(status=Status.NOT_CONVERGED)
    with pytest.warns(UserWarning, match="did not converge"):
        broken = replace(fit, first_stage=replace(fit.first_stage, _estimates=unsettled))
    assert (fit.converged, broken.converged) == (True, False)
    assert not mb.compare(risk=broken).table["converged"].any()


def test_changing_a_table_of_strata_changes_no_later_one(fit):
    changed = fit.strata()
    changed["effect"] = np.nan
    assert fit.strata()["effect"].notna().all()
    assert len(fit.strata(2)) == 2
