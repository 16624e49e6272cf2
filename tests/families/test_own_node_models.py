"""Likelihoods and penalties that users write."""

import jax.numpy as jnp
import numpy as np
import pytest
from event_trials import COMMON_ML, event_ipd, event_trials, stratified_design
from jax.scipy.stats import norm, t
from scipy import optimize, stats
from trials import four_trials, ipd_of

import metamob_bayes as mb

NORMAL = mb.NodeModel(lambda y, eta, log_sd: norm.logpdf(y, eta, jnp.exp(log_sd)), parameters={"log_sd": 0.0})
STUDENT = mb.NodeModel(
    lambda y, eta, log_scale: t.logpdf(y, 4, eta, jnp.exp(log_scale)), parameters={"log_scale": 0.0}
)


def heavy_tailed():
    """An effect of 1, a slope of 0.5 and a scale of 2."""
    frame = four_trials(size=200)
    noise = np.random.default_rng(1).standard_t(4, len(frame))
    return frame.assign(y=frame["treat"] + 0.5 * frame["x"] + 2 * noise)


def student_fit(frame):
    return mb.mixed_model(ipd_of(frame, trusted=["y"]), ["x"], node_model=STUDENT, **COMMON_ML)


@pytest.mark.parametrize("seed", range(3))
def test_a_gaussian_likelihood_gives_the_built_in_tree(seed):
    ipd = ipd_of(four_trials(seed, tau1=0.5))
    built_in, own = (mb.metamob(ipd, ["x", "z", "group"], node_model=model) for model in (None, NORMAL))
    assert own.converged
    assert own.subgroups["rule"].tolist() == built_in.subgroups["rule"].tolist()
    np.testing.assert_allclose(own.subgroups["effect"], built_in.subgroups["effect"], atol=0.01)
    assert np.exp(own.parameters["log_sd"]) == pytest.approx(built_in.sigma, rel=0.02)


@pytest.mark.parametrize(("origin", "unit"), [(3000, 500), (0, 0.01)])
def test_a_gaussian_likelihood_gives_the_built_in_tree_in_any_units(origin, unit):
    frame = four_trials(tau1=0.5)
    ipd = ipd_of(frame.assign(y=origin + unit * frame["y"]))
    built_in, own = (mb.metamob(ipd, ["x", "z", "group"], node_model=model) for model in (None, NORMAL))
    assert own.converged
    assert own.subgroups["rule"].tolist() == built_in.subgroups["rule"].tolist()
    np.testing.assert_allclose(own.subgroups["se"], built_in.subgroups["se"], rtol=0.1)


def test_student_t_is_the_maximum_likelihood_fit_and_recovers_the_truth():
    frame = heavy_tailed()
    design, y = stratified_design(frame), frame["y"].to_numpy()
    best = optimize.minimize(
        lambda values: -stats.t.logpdf(y, 4, design @ values[:-1], np.exp(values[-1])).sum(), np.zeros(7)
    )
    fit = student_fit(frame)
    table = fit.coefficients.loc[["treatment", "x"]]
    np.testing.assert_allclose(table["estimate"], best.x[:2], atol=2e-3)
    assert fit.parameters["log_scale"] == pytest.approx(best.x[-1], abs=2e-3)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-2)
    assert (abs(table["estimate"] - [1, 0.5]) < 3 * table["se"]).all()
    assert np.exp(fit.parameters["log_scale"]) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("wild", [100.0, 99_999.0])
def test_student_t_resists_outliers(wild):
    frame = heavy_tailed()
    spoiled = frame.copy()
    spoiled.loc[frame.index[frame["treat"] == 1][::50], "y"] = wild
    clean, fit = student_fit(frame).average_effect, student_fit(spoiled)
    assert fit.converged
    assert fit.average_effect["effect"] == pytest.approx(clean["effect"], abs=0.1)
    assert fit.average_effect["se"] == pytest.approx(clean["se"], rel=0.15)


def test_a_student_t_tree_says_that_a_large_difference_in_effect_is_one():
    frame = four_trials()
    frame["y"] += np.random.default_rng(0).standard_t(4, len(frame))
    tree = mb.metamob(ipd_of(frame), ["x", "z"], node_model=STUDENT)
    root, (left, right) = tree.splits.iloc[0], tree.subgroups["effect"]
    assert root["variable"] == "x"
    assert root["effect_difference"] == pytest.approx(right - left, abs=0.1)
    assert root["kind"] == "effect"


def test_a_quadratic_penalty_gives_the_ridge_solution():
    frame, strength = heavy_tailed(), 150.0
    ridge = mb.NodeModel(lambda y, eta: -((y - eta) ** 2) / 2, lambda effect: strength * effect**2 / 2)
    design = stratified_design(frame)
    beta = np.linalg.solve(design.T @ design + np.diag([strength, 0, 0, 0, 0, 0]), design.T @ frame["y"])
    fit = mb.mixed_model(ipd_of(frame), ["x"], node_model=ridge, **COMMON_ML)
    np.testing.assert_allclose(fit.coefficients.loc[["treatment", "x"], "estimate"], beta[:2], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        pytest.param(lambda y, eta: -((y - eta) ** 2), "Wrap a function", id="bare function"),
        pytest.param(mb.NodeModel(lambda y, eta: -np.square(y - eta)), "jax.numpy", id="numpy"),
        pytest.param(mb.NodeModel(lambda y, eta: eta if y > 0 else -eta), "jnp.where", id="if"),
        pytest.param(mb.NodeModel(STUDENT.log_likelihood), "log_scale", id="undeclared parameter"),
        pytest.param(mb.NodeModel(lambda y, eta: jnp.stack([y, eta])), "one number", id="vector"),
        pytest.param(mb.NodeModel(lambda y, eta: None), "node model", id="no return"),
        pytest.param(mb.NodeModel(lambda y, eta: (y, eta)), "node model", id="tuple"),
        pytest.param(
            mb.NodeModel(NORMAL.log_likelihood, lambda effect: effect**2, NORMAL.parameters),
            "penalty",
            id="penalty without the parameters",
        ),
    ],
)
def test_a_faulty_node_model_is_explained(model, message):
    with pytest.raises(mb.InputError, match=message):
        mb.mixed_model(ipd_of(four_trials()), node_model=model)


def test_a_likelihood_that_is_not_a_number_is_refused():
    undefined_below_zero = mb.NodeModel(lambda y, eta: -jnp.log(y) - (y - eta) ** 2 / 2)
    with pytest.raises(mb.MetamobError, match="node model"):
        mb.mixed_model(ipd_of(four_trials()), node_model=undefined_below_zero, **COMMON_ML)


def test_parameters_need_starting_values():
    with pytest.raises(mb.InputError, match="starting values"):
        mb.NodeModel(NORMAL.log_likelihood, parameters=["log_sd"])


def test_a_node_model_takes_no_link_and_no_survival_outcome():
    with pytest.raises(mb.InputError, match="link="):
        mb.mixed_model(event_ipd(event_trials("binomial")), node_model=NORMAL, link="logit")
    with pytest.raises(mb.InputError, match="event="):
        mb.mixed_model(event_ipd(event_trials("survival"), "survival"), node_model=NORMAL)
