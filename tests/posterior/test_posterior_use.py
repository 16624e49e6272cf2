"""A posterior as users meet it: tables, predictions, ArviZ, imputations and refusals."""

import copy
import warnings

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from trials import four_trials, ipd_of

import metamob_bayes as mb
from benchmarks import posterior_checks
from metamob_bayes.models.posterior import for_arviz
from metamob_bayes.models.posterior.tables import effect_table

mpl.use("Agg")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import arviz as az


@pytest.fixture(scope="module")
def post():
    return mb.posterior(mb.mixed_model(ipd_of(four_trials(tau1=0.3)), moderators=["x"]))


def test_tables_match_the_fit(post):
    ours, theirs = post.coefficients, post.fit.coefficients
    assert ours.index.equals(theirs.index)
    for column in ("estimate", "lower", "upper"):
        assert ((ours[column] - theirs[column]).abs() < 0.25 * ours["se"]).all()
    assert list(post.heterogeneity.index) == ["tau1", "sigma"]
    assert post.trials["average_effect"].mean() == pytest.approx(post.average_effect["effect"], abs=0.02)
    assert "0 divergences" in repr(post)


def test_a_presets_name_serves_as_the_prior(post):
    named = mb.posterior(post.fit, prior="weakly-informative")
    assert named.prior.source.name == "weakly-informative"


def test_each_persons_interval_and_probability_follow_from_the_draws(post):
    new = pd.DataFrame({"x": [-1.0, 0.2]}, index=["b", "a"])
    effects = post.draws["coefficient[treatment]"].to_numpy() + np.outer(
        new["x"], post.draws["coefficient[treatment:x]"]
    )
    table = post.effect_intervals(new, level=0.8)
    assert list(table.index) == ["b", "a"]
    np.testing.assert_allclose(
        table, np.column_stack([effects.mean(1), *np.quantile(effects, [0.1, 0.9], axis=1)])
    )
    np.testing.assert_allclose(post.prob_benefit(new, 1.0, better="higher"), (effects > 1).mean(1))
    np.testing.assert_allclose(post.prob_benefit(new, better="lower"), (effects < 0).mean(1))
    with pytest.warns(UserWarning, match="probability of harm.*better='higher'"):
        assert post.prob_benefit(new).name == "P(effect < 0)"
    with pytest.raises(mb.InputError, match="Say which is good"):
        post.prob_benefit(new, 1.0)
    with pytest.warns(UserWarning, match="a benefit of that size is threshold=-1"):
        post.prob_benefit(new, 1.0, better="lower")
    np.testing.assert_allclose(
        post.predict(new, treated=True) - post.predict(new, treated=False), post.predict_effect(new)
    )
    assert (post.effect_intervals(new, level=0.8, target="new-trial")["upper"] > table["upper"]).all()
    np.testing.assert_allclose(post.predict(target="trial"), post.fit.predict(target="trial"), atol=0.03)


def test_arviz_summarises_plots_and_cross_validates(post):
    idata, frame = post.idata, post.ipd.frame
    assert list(idata.posterior["coefficient"].coords["term"].values) == list(post.coefficients.index)
    summary = az.summary(idata, round_to="none").loc[post.diagnostics.index].astype(float)
    np.testing.assert_allclose(summary["r_hat"], post.diagnostics["r_hat"], atol=1e-3)
    np.testing.assert_allclose(summary["ess_bulk"], post.diagnostics["ess_bulk"], rtol=0.1)
    loo = az.loo(idata, pointwise=True)
    plug_in = stats.norm.logpdf(frame["y"], post.predict(target="trial"), post.sigma).sum()
    assert 2 < plug_in - (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) < 15
    assert float(idata.posterior_predictive["outcome"].std()) == pytest.approx(frame["y"].std(), rel=0.03)
    az.plot_trace(idata, var_names=["tau1"])
    if az.__version__.startswith("0."):
        az.plot_ppc(idata, num_pp_samples=5)
    else:
        az.plot_ppc_dist(idata, num_samples=5)
    assert "with 95% interval" in post.plot().get_xlabel()


def test_too_many_rows_for_arviz_are_named_with_the_way_forward(post, monkeypatch):
    monkeypatch.setattr(for_arviz, "MAX_POINTWISE", 500_000)
    with pytest.raises(mb.InputError, match="thin=4"):
        post.to_arviz()
    assert post.to_arviz(thin=4).log_likelihood["outcome"].shape == (4, 250, 400)


def test_a_seed_fixes_the_draws_whatever_the_cores(post, monkeypatch):
    monkeypatch.setattr("metamob_bayes.numerics.batches.cores", lambda: 1)
    pd.testing.assert_frame_equal(mb.posterior(post.fit).draws, post.draws)
    assert not mb.posterior(post.fit, seed=1).draws.equals(post.draws)


def test_units_and_weights_change_only_what_they_should(post):
    frame = post.ipd.frame
    moved = mb.posterior(
        post.fit.refit(ipd_of(frame.assign(y=1e6 + 1e3 * frame["y"], x=1e5 + frame["x"] / 50)))
    )
    assert moved.tau1 / 1e3 == pytest.approx(post.tau1, rel=0.1)
    slopes = (one.coefficients.loc["treatment:x", ["estimate", "se"]] for one in (moved, post))
    np.testing.assert_allclose(next(slopes) / 5e4, next(slopes), rtol=0.06)
    weighted = mb.posterior(post.fit.refit(ipd_of(frame.assign(w=2), weights="w")))
    repeated = mb.posterior(post.fit.refit(ipd_of(pd.concat([frame, frame]))))
    np.testing.assert_allclose(weighted.coefficients["se"][2:], repeated.coefficients["se"][2:], rtol=0.06)
    assert weighted.to_arviz(thin=50).log_likelihood["outcome"].shape == (4, 20, 800)


def test_a_trees_subgroups_keep_their_order():
    tree = mb.metamob(ipd_of(four_trials()), ["x", "z"])
    post = mb.posterior(tree, draws=4000)  # With the default, a limit has a Monte Carlo error of 0.02.
    assert len(post.subgroups) > 1
    assert post.subgroups["rule"].equals(tree.subgroups["rule"])
    np.testing.assert_allclose(
        post.subgroups[["lower", "upper"]], tree.subgroups[["lower", "upper"]], atol=0.06
    )
    np.testing.assert_allclose(post.predict_effect(), post.subgroups["effect"][tree.apply()])
    assert "search that found them" in repr(post)


def test_survival_risks_and_pointwise_terms():
    frame, long = posterior_checks.trials_of("survival", 3, 200, seed=0)
    fit = mb.mixed_model(posterior_checks.ipd_of(frame, "survival"), ["a"])
    post = mb.posterior(fit, chains=2, draws=750)
    for asked in ({}, {"time": 1}, {"target": "trial"}):
        np.testing.assert_allclose(post.predict(**asked), fit.predict(**asked), atol=0.02)
    np.testing.assert_allclose(
        post.predict_effect(scale="difference"), fit.predict_effect(scale="difference"), atol=0.02
    )
    np.testing.assert_allclose(post.predict_survival(), fit.predict_survival(), atol=0.02)
    absolute = ["control", "treated", "difference"]
    np.testing.assert_allclose(post.average_effect[absolute], fit.average_effect[absolute], atol=0.015)
    idata = post.to_arviz(thin=5)
    assert idata.log_likelihood["outcome"].shape == (2, 150, len(frame))
    assert float(idata.posterior_predictive["event"].mean()) == pytest.approx(long["y"].mean(), abs=0.005)


def test_imputations_are_mixed_and_checked_one_by_one():
    frame, rng = four_trials(), np.random.default_rng(0)
    holes = (frame["treat"] == 1) & (frame.index % 2 == 0)
    frames = [frame.assign(y=frame["y"] + holes * (shift + rng.normal(0, 0.1, 400))) for shift in (-1, 0, 1)]
    fit = mb.mixed_model(
        mb.Imputations.from_frames(frames, trial="trial", treatment="treat", outcome="y"), moderators=["x"]
    )
    post = mb.posterior(fit)
    each = np.array([fit.per_imputation(index).average_effect["effect"] for index in range(3)])
    np.testing.assert_allclose(
        [post.draws["average_effect"].iloc[index::3].mean() for index in range(3)], each, atol=0.03
    )
    assert (len(post.checks), post.converged) == (3, True)
    assert post.to_arviz(thin=10).observed_data["outcome"].size == (~holes).sum()
    known, unknown = post.effect_intervals({"x": [0.0, None]}).itertuples()
    assert unknown.upper - unknown.lower > 2 * (known.upper - known.lower)
    np.testing.assert_allclose(post.predict_effect(), fit.predict_effect(), atol=0.04)


def test_short_chains_are_reported(post):
    with pytest.warns(UserWarning, match="effective sample size"):
        short = mb.posterior(post.fit, chains=1, draws=50)
    assert not short.converged
    assert "WARNING" in repr(short)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"draws": 0}, "draws=0"),
        ({"method": "vi"}, "variational"),
        ({"interactions": "horsehoe"}, "Did you mean 'horseshoe'"),
        ({"prior": mb.priors.Gamma(4, 0)}, "no proper posterior"),
        ({"prior": mb.priors.load("turner-2015")}, "log odds ratios"),
        ({"draws": 10**8}, "past the limit"),
    ],
)
def test_refusals(post, arguments, message):
    with pytest.raises(mb.InputError, match=message):
        mb.posterior(post.fit, **arguments)


def test_no_divergences_on_a_real_trial(load_data):
    ipd = mb.IPD(load_data("../data/opt"), trial="clinic", treatment="treat", outcome="pd_v5")
    post = mb.posterior(mb.mixed_model(ipd, ["pd_base"], ["black"]))
    assert (post.divergences, post.converged) == (0, True)


def test_effects_that_vary_leave_the_control_risk_alone():
    events = np.array([[138, 35], [145, 113], [121, 183]])
    trial, treat, person = np.indices((3, 2, 500)).reshape(3, -1)
    fit = mb.mixed_model(
        ipd_of(pd.DataFrame({"trial": trial, "treat": treat, "y": person < events[trial, treat]}))
    )
    post, risk = mb.posterior(fit), events[:, 0].sum() / 1500
    level = fit.coefficients.loc["intercept", "estimate"]
    assert 500 * expit(level + np.outer(fit.trials["effect"], [0, 1])).sum() == pytest.approx(
        events.sum(), rel=1e-4
    )
    expected = [level, (1500 * risk * (1 - risk)) ** -0.5]
    np.testing.assert_allclose(post.coefficients.loc["intercept", ["estimate", "se"]], expected, atol=0.01)
    np.testing.assert_allclose(post.average_effect["control"], risk, atol=0.003)
    assert -risk < post.average_effect["difference_lower"] < post.average_effect["difference"] < 0
    assert post.to_arviz(thin=100).observed_data["outcome"].dtype.kind == "i"
    with np.errstate(over="raise"):
        assert effect_table(fit, {0: np.array([0.0, 1000.0])})["ratio_upper"].item() == np.inf
    assert post.prob_benefit({"any": 0}, 0.8, scale="ratio").name == "P(odds ratio < 0.8)"
    with pytest.raises(mb.InputError, match="Say which"):
        post.prob_benefit(threshold=0.8)
    with pytest.raises(mb.InputError, match=r"give -0\.05"):
        post.prob_benefit(threshold=-5, scale="difference")
    pd.testing.assert_frame_equal(copy.deepcopy(post).coefficients, post.coefficients)
