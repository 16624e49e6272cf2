"""The posterior against quadrature, a plain NumPyro model, and its own prior."""

import numpy as np
import pytest
from scipy import stats
from trials import four_trials, ipd_of

import metamob_bayes as mb
from benchmarks import calibration
from benchmarks.posterior_checks import beside_numpyro
from metamob_bayes.numerics import compilation

pytestmark = pytest.mark.optimized

LOG_RATIOS = np.linspace(-9, 7, 400)


def by_quadrature(frame, columns):
    """At each log(tau / sigma): its weight, and the last column's t distribution, from dense matrices."""
    indicators = np.eye(frame["trial"].nunique())[frame["trial"].factorize()[0]]
    x, z, y = (
        np.column_stack([indicators, *columns]),
        indicators * frame[["treat"]].to_numpy(),
        frame["y"].to_numpy(),
    )
    both, df, table = np.column_stack([x, y]), len(y) - x.shape[1], []
    for ratio in np.exp(LOG_RATIOS):
        inner = np.eye(z.shape[1]) + ratio**2 * z.T @ z
        cross = both.T @ both - ratio**2 * (both.T @ z) @ np.linalg.solve(inner, z.T @ both)
        covariance = np.linalg.inv(cross[:-1, :-1])
        beta = covariance @ cross[:-1, -1]
        rss = cross[-1, -1] - beta @ cross[:-1, -1]
        log_density = (np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(inner)[1] - df * np.log(rss)) / 2
        log_prior = stats.halfcauchy.logpdf(ratio, scale=0.5) + np.log(ratio)
        table.append((log_density + log_prior, beta[-1], np.sqrt(covariance[-1, -1] * rss / df)))
    log_weight, centre, scale = np.transpose(table)
    weight = np.exp(log_weight - log_weight.max())
    return weight / weight.sum(), stats.t(df, centre, scale)


def assert_share(found, level, ess):
    assert abs(found - level) < 4 * np.sqrt(level * (1 - level) / ess)


@pytest.mark.parametrize(("trials", "tau1"), [(2, 0.0), (2, 1.0), (5, 0.5)])
def test_agrees_with_quadrature(trials, tau1):
    frame = four_trials(trials=trials, tau1=tau1)
    post = mb.posterior(mb.mixed_model(ipd_of(frame), ["z"]))
    weight, effect = by_quadrature(frame, [frame["z"], frame["treat"]])
    draws, ess = post.draws, post.diagnostics.min(numeric_only=True)["ess_tail"]
    assert (post.converged, post.divergences, post.checks["target_accept"].item()) == (True, 0, 0.9)
    for level in (0.025, 0.25, 0.5, 0.75, 0.975):
        assert_share(weight @ effect.cdf(draws["coefficient[treatment]"].quantile(level)), level, ess)
        cut = np.log(draws["tau1"] / draws["sigma"]).quantile(level)
        assert_share(np.interp(cut, LOG_RATIOS, np.cumsum(weight) - weight / 2), level, ess)


def test_a_variational_fit_is_close_to_quadrature():
    frame = four_trials(trials=3, tau1=0.5)
    post = mb.posterior(mb.mixed_model(ipd_of(frame), ["z"]), method="variational")
    weight, effect = by_quadrature(frame, [frame["z"], frame["treat"]])
    lower, upper = (weight @ effect.cdf(post.average_effect[end]) for end in ("lower", "upper"))
    assert upper - lower == pytest.approx(0.95, abs=0.02)
    assert post.converged
    assert "Pareto k" in repr(post)


def test_a_risk_model_mixes_its_second_stage_over_its_first():
    """With one covariate, the score's scale is all that the first stage can change."""
    frame = four_trials()
    frame["y"] += 0.5 * frame["x"]
    post = mb.posterior(mb.risk_model(ipd_of(frame), ["x"], baseline="stratified"))
    weight, interaction = by_quadrature(frame, [frame["x"], frame["treat"], frame["x"] * frame["treat"]])
    draws = post.draws
    product = draws["coefficient[treatment:risk_score]"] * draws["first_stage[x]"]
    for level in (0.05, 0.5, 0.95):
        assert_share(weight @ interaction.cdf(product.quantile(level)), level, 2000)
    given = post.fit.coefficients.loc["treatment:risk_score", "se"]
    first = post.first_stage.loc["x"]
    carried = post.coefficients.loc["treatment:risk_score", "estimate"] * first["se"] / first["estimate"]
    assert post.coefficients.loc["treatment:risk_score", "se"] == pytest.approx(
        np.hypot(given, carried), rel=0.06
    )
    assert carried > 0.4 * given
    np.testing.assert_allclose(post.strata()[["n", "effect"]], post.fit.strata()[["n", "effect"]], atol=0.02)


@pytest.mark.parametrize(
    "case", [("gaussian", "stratified", "laplace"), ("binomial", "stratified", "plain")], ids=str
)
def test_agrees_with_an_unmarginalized_model(case):
    gaps = beside_numpyro(*case, draws=1000)
    assert gaps.abs().max() < 4
    assert (gaps**2).mean() < 2.5


def test_is_calibrated_and_a_loop_compiles_once(monkeypatch):
    short = {"draws": 250, "warmup": 250}
    found = [calibration.ranks("gaussian", 2, 0, **short)[0]]
    monkeypatch.setattr(compilation, "_obtain", lambda *_: pytest.fail("A new program was needed."))
    found += [calibration.ranks("gaussian", 2, seed, **short)[0] for seed in range(1, 100)]
    for name in found[0]:
        assert calibration.uniformity([ranks[name] for ranks in found]) > 0.002
