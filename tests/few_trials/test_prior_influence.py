"""Comparisons of fits, sensitivity to the prior, the profile over tau, and conflict with the prior."""

import re

import numpy as np
import pandas as pd
import pytest
from dense import DenseModel
from matplotlib.figure import Figure
from scipy import optimize, special, stats
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.report.prior_text import conflict_notes
from metamob_bayes.workflows.few_trials.conflict import chances_of_more


@pytest.fixture(scope="module")
def fit():
    return mb.mixed_model(ipd_of(four_trials(size=50, tau1=0.6)), ["x"])


def prose(result):
    return " ".join(str(result).split())


def test_compare_holds_each_fits_own_numbers(fit):
    fits = {"mpl": fit, "$x^$": fit.refit(method="reml")}
    found = mb.compare(**fits)
    for name, one in fits.items():
        row, effect = found.table.loc[name], one.average_effect
        assert (row["effect"], row["width"]) == (effect["effect"], effect["upper"] - effect["lower"])
        assert (row["tau1"], row["method"], row["n"]) == (one.tau1, one.method, 200)
    assert not found.notes
    assert "Prior of mpl: HalfCauchy(scale=0.5)" in str(found)
    ax = found.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), found.table["effect"])


def test_a_column_has_one_number_of_decimals(fit):
    found = mb.compare(a=fit, b=fit.refit(prior=mb.priors.HalfNormal(0.05)), c=fit.refit(effect="common"))
    rows = re.findall(r"^[abc] +(\S+) +(\S+) to (\S+) +(\S+) +([\d.]*)", str(found), re.MULTILINE)
    decimals = [
        {len(cell.partition(".")[2]) for cell in column if cell} for column in zip(*rows, strict=True)
    ]
    assert len(rows) == 3
    assert [len(each) for each in decimals] == [1] * 5


def test_the_same_subgroups_of_trees_are_side_by_side():
    tree = mb.metamob(ipd_of(four_trials()), ["x"])
    found = mb.compare(mpl=tree, reml=tree.refit(method="reml"))
    ax = found.plot(Figure().subplots())
    (first, second), names = ax.get_legend_handles_labels()
    assert names == ["mpl", "reml"]
    assert first.get_color() != second.get_color()
    assert len(ax.get_yticks()) == len(tree.subgroups) > 1
    assert (first.get_ydata() < second.get_ydata()).all()
    for line, name in zip((first, second), names, strict=True):
        np.testing.assert_array_equal(line.get_ydata().round(), ax.get_yticks())
        np.testing.assert_array_equal(line.get_xdata(), found.table.loc[name, "effect"])


def test_sensitivity_repeats_neither_the_fitted_prior_nor_an_effect_that_stays():
    frame = four_trials(trials=1)
    fit = mb.mixed_model(ipd_of(pd.concat([frame.assign(trial=name) for name in "abc"])), ["x"])
    found = mb.prior_sensitivity(fit)
    assert found.table["prior"].is_unique
    assert "HalfCauchy(scale=1)" in found.fits
    assert re.search(r"The effect is [\d.]+ in every fit, and the interval's width ranges from", prose(found))


def test_compare_takes_a_posterior(fit):
    posterior = mb.posterior(fit)
    found = mb.compare(mpl=fit, bayes=posterior)
    row = found.table.loc["bayes"]
    assert (row["lower"], row["tau1"]) == (posterior.average_effect["lower"], posterior.tau1)
    assert row["width"] == pytest.approx(found.table.loc["mpl", "width"], rel=0.15)
    assert not found.notes
    assert "posterior" in str(found)
    with pytest.raises(mb.InputError, match=r"pass its \.fit"):
        mb.tau_profile(posterior)


def test_compare_says_how_fits_differ(fit):
    frame = fit.ipd.frame

    def notes(data, **roles):
        return " ".join(mb.compare(a=fit, b=fit.refit(ipd_of(data, **roles), method="reml")).notes)

    assert not notes(frame.iloc[::-1])
    assert "different rows" in notes(frame.iloc[1:])
    assert "different outcomes" in notes(frame, outcome="z")
    assert "different comparisons of arms" in notes(frame, control=1)
    assert "different scales" in notes(frame.assign(y=(frame["y"] > 0) * 1))


def test_bad_arguments_are_refused(fit):
    common = fit.refit(effect="common")
    for call, message in [
        (mb.compare, "each with a name"),
        (lambda: mb.compare(a=fit, b=fit.ipd), r"compare\(b=...\) needs a fitted model"),
        (lambda: mb.trial_effects(fit.ipd), "needs a fitted model"),
        (lambda: mb.prior_sensitivity(fit, [0.5]), "not a prior"),
        (lambda: mb.prior_sensitivity(fit, []), "empty"),
        (lambda: mb.prior_sensitivity(common), "no prior bears on it"),
        (lambda: mb.tau_profile(common), "has no tau"),
        (lambda: mb.tau_profile(fit, "tau0"), "only tau1 is random"),
    ]:
        with pytest.raises(mb.InputError, match=message):
            call()


def test_sensitivity_refits_and_lists_what_is_refused():
    fit = mb.mixed_model(ipd_of(four_trials(trials=2, tau1=0.5)), ["x"], method="reml")
    found = mb.prior_sensitivity(fit)
    assert list(found.refused) == ["chung-2013"]
    assert "Refused, chung-2013: With 2 trials" in prose(found)
    assert {"as fitted", "rhodes-2015", "reml"} < set(found.table.index)
    assert found.table.filter(like="HalfCauchy", axis=0)["width"].diff().iloc[1:].gt(0).all()
    own = mb.prior_sensitivity(fit, {"wide": mb.priors.HalfCauchy(2), "odds": "turner-2015"})
    assert own.table.loc["wide", "tau1"] == fit.refit(method="mpl", prior=mb.priors.HalfCauchy(2)).tau1
    assert "log odds ratios" in own.refused["odds"]


def test_the_profile_is_the_dense_likelihood_and_the_log_prior(fit):
    profile, frame = mb.tau_profile(fit, points=8), fit.ipd.frame
    dense = DenseModel(frame, [frame["treat"], frame["x"]], stratified=True)
    for row in profile.table.iloc[::3].itertuples():
        ratio = optimize.brentq(
            lambda ratio, row=row: ratio * sigma_at(dense, ratio) - row.tau,
            row.tau / 3,
            row.tau * 3,
            xtol=1e-8,
        )
        assert row.likelihood == pytest.approx(dense.solve(0, row.tau, 0, row.tau / ratio)[0], abs=1e-5)
        assert row.penalty == pytest.approx(np.log(ratio / (1 + 4 * ratio**2)), abs=1e-5)
    peaks = profile.table.set_index("tau")[["sum", "likelihood"]].idxmax()
    np.testing.assert_allclose(peaks, [fit.tau1, fit.refit(method="reml").tau1], rtol=1e-5)
    np.testing.assert_allclose(peaks, [profile.mpl, profile.reml], rtol=1e-5)
    assert f"MPL: {fit.tau1:.3g}" in profile.plot(Figure().subplots()).get_legend_handles_labels()[1]


def sigma_at(dense, ratio):
    df = len(dense.y) - dense.x.shape[1]
    at_one, at_two = (dense.solve(0, ratio * unit, 0, unit)[0] for unit in (1, 2))
    return np.sqrt((at_two - at_one + df * np.log(2)) * 8 / 3 / df)


def test_with_no_heterogeneity_reml_is_zero_and_the_sum_still_peaks():
    frame = four_trials(trials=1)
    fit = mb.mixed_model(
        ipd_of(pd.concat([frame.assign(trial=name) for name in "abc"])), ["x"], method="reml"
    )
    profile = mb.tau_profile(fit, points=10)
    assert profile.reml == 0 < profile.mpl
    assert profile.table["likelihood"].is_monotonic_decreasing
    assert "used no prior" in prose(profile)


def test_a_binary_profile_is_laplaces_integral_over_all_coefficients(load_data):
    frame = load_data("effect_binary")
    fit = mb.mixed_model(ipd_of(frame), ["x1", "x2"], method="reml")
    profile, trials = mb.tau_profile(fit, points=5), pd.get_dummies(frame["trial"]).to_numpy(float)
    design = np.column_stack([trials * frame[["treat"]].to_numpy(), trials, frame[["treat", "x1", "x2"]]])
    y, random = frame["y"].to_numpy(), np.arange(design.shape[1]) < 6

    def laplace(tau):
        beta = np.zeros(design.shape[1])
        for _ in range(20):
            risk = special.expit(design @ beta)
            hessian = design.T * (risk * (1 - risk)) @ design + np.diag(random / tau**2)
            beta += np.linalg.solve(hessian, design.T @ (y - risk) - random * beta / tau**2)
        joint = stats.bernoulli.logpmf(y, risk).sum() + stats.norm.logpdf(beta[random], 0, tau).sum()
        return joint - np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2

    # The two take the coefficients at slightly different points.
    np.testing.assert_allclose(profile.table["likelihood"], profile.table["tau"].map(laplace), atol=0.02)
    assert profile.reml == pytest.approx(fit.tau1, rel=1e-4)


def test_a_conflict_is_reported_in_either_direction(fit):
    frame = fit.ipd.frame
    assert conflict_notes(fit) == conflict_notes(fit.refit(method="reml")) == []
    wild = ipd_of(frame.assign(y=frame["y"] + 9 * frame["treat"] * (frame["trial"] == "T0")))
    (more,) = conflict_notes(fit.refit(wild, prior=mb.priors.HalfNormal(0.2)))
    (less,) = conflict_notes(fit.refit(prior=mb.priors.HalfNormal(200)))
    assert "tau1: the trials' effects differ more" in more
    assert "tau1: the trials' effects differ less" in less


def test_the_conflict_p_value_is_uniform_when_tau_comes_from_the_prior():
    rng, trial, chances = np.random.default_rng(0), np.repeat(np.arange(3), [40, 100, 200]), []
    treat = np.arange(trial.size) % 2
    for taus in np.abs(rng.standard_cauchy((400, 2))).clip(max=200) * [1, 0.5]:
        baselines, effects = rng.normal(0, taus, (3, 2))[trial].T
        x, noise = rng.normal(size=(2, trial.size))
        frame = pd.DataFrame(
            {"trial": trial, "treat": treat, "x": x, "y": 5 * (baselines + effects * treat + x + noise)}
        )
        chances.append(chances_of_more(mb.effect_model(ipd_of(frame), ["x"])))
    for values in pd.DataFrame(chances).to_numpy().T:
        assert stats.kstest(values, "uniform").pvalue > 0.01
