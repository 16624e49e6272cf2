"""A user's own density, the plots of priors, and priors as NumPyro distributions."""

import operator
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.numerics import store
from metamob_bayes.priors import Custom

LEVELS = np.array([0.025, 0.5, 0.975])
OF_TAU = [
    (mb.priors.HalfCauchy(0.5), stats.halfcauchy(scale=0.5)),
    (mb.priors.Gamma(2, 3), stats.gamma(2, scale=1 / 3)),
    (mb.priors.LogNormal(-1, 0.7), stats.lognorm(0.7, scale=np.exp(-1))),
    (mb.priors.Wishart(4.5, 0.3).marginal(), stats.chi(4.5, scale=0.3**0.5)),
    (Custom(lambda tau: jnp.log(jnp.exp(-2 * tau))), stats.expon(scale=0.5)),
]


def test_own_densities_fit_as_the_built_in_ones_and_share_no_program(monkeypatch):
    ipd, scale, owns = ipd_of(four_trials(tau1=0.4)), [0.0], {}

    def density(tau):
        return -jnp.log1p((tau / scale[0]) ** 2)

    for scale[0] in (0.1, 2.0):
        owns[scale[0]] = Custom(density)
    known = {value: mb.mixed_model(ipd, ["x"], prior=mb.priors.HalfCauchy(value)) for value in owns}
    for name in ("load", "save"):
        monkeypatch.setattr(store, name, lambda *_: pytest.fail("A user's function reached the store."))
    for value, own in owns.items():
        fit = mb.mixed_model(ipd, ["x"], prior=own)
        assert fit.tau1 == pytest.approx(known[value].tau1, rel=1e-6)
        np.testing.assert_allclose(fit.coefficients, known[value].coefficients, rtol=1e-5)
        assert "Custom(density) on tau1 (mode of log tau1)" in str(fit)
    assert known[0.1].tau1 < 0.9 * known[2.0].tau1


def test_an_own_density_knows_its_range_and_the_scale_of_its_mode():
    prior, gamma = Custom(lambda tau: jnp.log(tau) - 2 * tau, mode_of="tau"), mb.priors.Gamma(2, 2)
    np.testing.assert_allclose(prior.quantiles(LEVELS), gamma.quantiles(LEVELS), rtol=1e-4)
    assert str(prior).splitlines()[1] == str(gamma).splitlines()[1]
    at = jnp.array([-2.0, 0.5])
    np.testing.assert_allclose(prior.penalty(at), gamma.penalty(at), rtol=1e-5)
    assert str(pickle.loads(pickle.dumps(Custom(operator.neg)))) == str(Custom(operator.neg))


def test_own_densities_meet_the_same_refusals():
    ipd, rising = ipd_of(four_trials(trials=2)), Custom(lambda tau: 1.5 * jnp.log(tau), mode_of="tau")
    assert "improper" in str(rising)
    with pytest.raises(mb.InputError, match="no maximum"):
        mb.mixed_model(ipd, prior=rising)
    with pytest.raises(mb.InputError, match="away from zero"):
        mb.mixed_model(ipd, prior=Custom(lambda tau: -tau, mode_of="tau"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (0.5, "must be a function"),
        (lambda: 0.0, "fails: TypeError"),
        (lambda tau: -np.log(tau), "jax.numpy"),
        (lambda tau: -tau if tau > 1 else 0.0, "jnp.where"),
        (lambda tau: None, "fails"),
        (lambda tau: jnp.stack([tau, tau]), "one real number"),
        (lambda tau: jnp.log(-tau), "no finite value"),
        (lambda tau: jnp.where(tau < 2, 0.0, -jnp.inf), "is -inf at tau = 2"),
        (lambda tau: jnp.where(tau < 2, 0.0, -3.0) - tau, "jumps at tau = 2"),
    ],
)
def test_a_faulty_density_is_named(function, message):
    with pytest.raises(mb.InputError, match=message):
        Custom(function)


@pytest.mark.parametrize(("prior", "truth"), OF_TAU, ids=lambda value: type(value).__name__)
def test_plots_and_distributions_have_the_true_density(prior, truth):
    taus, height = prior.plot(Figure().subplots()).lines[0].get_data()
    np.testing.assert_allclose(height, truth.pdf(taus), rtol=2e-3)
    scaled, at = prior.to_numpyro(sigma=3.0), truth.ppf(LEVELS)
    np.testing.assert_allclose(scaled.log_prob(3 * at), truth.logpdf(at) - np.log(3), atol=2e-3)
    assert stats.kstest(scaled.sample(jax.random.key(0), (4000,)) / 3, truth.cdf).pvalue > 0.01


def test_a_matrix_prior_is_a_density_of_the_covariance():
    scale = np.array([[0.5, 0.1], [0.1, 0.3]])
    matrices = stats.wishart(4, np.eye(2)).rvs(5, random_state=0)
    for prior, truth in (
        (mb.priors.InverseWishart(4, scale), stats.invwishart(4, 4 * scale)),
        (mb.priors.Wishart(5, scale), stats.wishart(5, 4 * scale)),
    ):
        assert np.ptp(prior.to_numpyro(2.0).log_prob(matrices) - truth.logpdf(matrices.T)) < 1e-3
    labels = mb.priors.Wishart().plot(Figure().subplots()).get_legend_handles_labels()[1]
    assert [label[:4] for label in labels if "improper" in label] == ["tau1", "tau0"]


def test_a_numpyro_model_can_use_them():
    import numpyro
    from numpyro.infer.util import initialize_model

    def model():
        sigma = numpyro.sample("sigma", mb.priors.HalfNormal(1).to_numpyro())
        numpyro.sample("tau", mb.priors.HalfCauchy(0.5).to_numpyro(sigma))
        numpyro.sample("covariance", mb.priors.Separate().to_numpyro(sigma))

    potential = jax.jit(initialize_model(jax.random.key(0), model, validate_grad=False).potential_fn)
    low, high = (potential({"sigma": 0.5, "tau": at, "covariance": jnp.zeros(3)}) for at in (-1.0, 1.0))
    log_density = stats.halfcauchy(scale=0.5 * np.exp(0.5)).logpdf(np.exp([-1, 1])) + np.array([-1, 1])
    assert high - low == pytest.approx(log_density[0] - log_density[1], abs=1e-4)
