"""Each measure against an oracle that shares no code with it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit, xlogy

from metamob_bayes.engine.validation.combining import TAU_SCALE, over_imputations, over_trials
from metamob_bayes.engine.validation.measures import calibration_groups, measure, names_of
from metamob_bayes.engine.validation.outcomes import Forecast, Outcomes, censoring_factor
from metamob_bayes.engine.validation.rules import QUANTITIES, rule_effects


def people(kind, seed=0, size=300):
    """Three trials with unequal arms. The true effect is half the predicted one, plus the trial's."""
    rng = np.random.default_rng(seed)
    trial = np.arange(size) % 3
    arm = (rng.random(size) < np.array([0.3, 0.5, 0.7])[trial]).astype(np.intp)
    x, z = rng.normal(size=(2, size)).round(1)
    control, effect = 0.3 + 0.1 * x.clip(-2, 2) + 0.1, 0.06 * z.clip(-2, 2) + 0.02 * trial
    truth = control + 0.05 * trial + arm * (effect / 2 + 0.03 * trial)
    exposure = rng.uniform(1, 5, size) if kind == "count" else np.ones(size)
    draws = {"real": lambda: rng.normal(truth, 0.2), "binary": lambda: rng.binomial(1, truth)}
    value = draws.get(kind, lambda: rng.poisson(truth * exposure))().astype(float)
    return Outcomes(kind, 3, trial, arm, value, exposure), Forecast(control, effect, effect)


def measured(outcomes, forecast, weight=None, field=0):
    weight = np.ones(len(outcomes.arm)) if weight is None else weight
    return pd.Series(measure(outcomes, forecast, weight, True)[:, field], names_of(outcomes.kind, True))


def maximise(log_likelihood, size):
    return optimize.minimize(lambda at: -log_likelihood(at).mean(), np.zeros(size), jac="3-point", tol=1e-9).x


def test_measures_of_a_continuous_outcome():
    outcomes, forecast = people("real")
    y, predicted, found = outcomes.value, forecast.in_arm(outcomes.arm), measured(outcomes, forecast)
    error = y - predicted
    expected = [1 - np.mean(error**2) / y.var(), np.mean(error**2) ** 0.5, np.polyfit(predicted, y, 1)[0]]
    assert_allclose(found[:4], [*expected, error.mean()])


def test_measures_of_a_binary_outcome():
    outcomes, forecast = people("binary")
    y, risk, found = outcomes.value, forecast.in_arm(outcomes.arm), measured(outcomes, forecast)
    pairs = np.sign((risk[y == 1][:, None] - risk[y == 0]).round(12))
    assert (pairs == 0).any()
    slope = maximise(lambda at: stats.bernoulli.logpmf(y, expit(at[0] + at[1] * logit(risk))), 2)[1]
    (intercept,) = maximise(lambda at: stats.bernoulli.logpmf(y, expit(at[0] + logit(risk))), 1)
    names = ["c_statistic", "brier", "calibration_slope", "calibration_intercept"]
    assert_allclose(
        found[names], [(pairs.mean() + 1) / 2, np.mean((y - risk) ** 2), slope, intercept], atol=1e-6
    )


def test_measures_of_a_count():
    outcomes, forecast = people("count")
    y, rate, found = outcomes.value, forecast.in_arm(outcomes.arm), measured(outcomes, forecast)
    mean = rate * outcomes.exposure
    slope = maximise(
        lambda at: stats.poisson.logpmf(y, np.exp(at[0]) * rate ** at[1] * outcomes.exposure), 2
    )[1]
    expected = [2 * np.mean(xlogy(y, y / mean) - y + mean), slope, np.log(y.sum() / mean.sum())]
    assert_allclose(found[["deviance", "calibration_slope", "calibration_intercept"]], expected, atol=1e-6)


def scores_of(outcomes, forecast):
    """The textbook augmented inverse-probability score, with each arm's model shifted to its trial."""
    table = pd.DataFrame({"trial": outcomes.trial, "arm": outcomes.arm, "predicted": forecast.difference})
    table["error"] = outcomes.value - forecast.in_arm(outcomes.arm)
    shift = table.groupby(["trial", "arm"])["error"].mean().unstack().loc[table["trial"]].to_numpy()
    control, treated = forecast.control + shift[:, 0], forecast.control + forecast.difference + shift[:, 1]
    chance, arm, y = table.groupby("trial")["arm"].transform("mean"), outcomes.arm, outcomes.value
    return table.assign(
        score=treated - control + arm * (y - treated) / chance - (1 - arm) * (y - control) / (1 - chance)
    )


def test_measures_of_benefit():
    outcomes, forecast = people("real")
    table, found = scores_of(outcomes, forecast), measured(outcomes, forecast)
    design = np.column_stack([table["predicted"], np.eye(3)[table["trial"]]])
    assert found["benefit_slope"] == pytest.approx(np.linalg.lstsq(design, table["score"])[0][0])
    assert found["benefit_intercept"] == pytest.approx((table["score"] - table["predicted"]).mean())
    # The area under each trial's Qini curve, which runs straight through tied people.
    areas = []
    for _, trial in table.groupby("trial"):
        steps = (
            (trial["score"] - trial["score"].mean())
            .groupby(-trial["predicted"].round(12))
            .agg(["size", "sum"])
        )
        share, gain = np.vstack([[0, 0], steps.cumsum() / len(trial)]).T
        areas.append(np.trapezoid(gain, share))
    assert found["benefit_qini"] == pytest.approx(np.mean(areas))


@pytest.mark.parametrize("kind", ["real", "binary", "count"])
def test_the_benefit_slope_is_unbiased_and_standard_errors_match_the_spread(kind):
    runs = [people(kind, seed, 600) for seed in range(200)]
    values, errors = (pd.DataFrame([measured(*run, field=field) for run in runs]) for field in (0, 1))
    assert values["benefit_slope"].mean() == pytest.approx(0.5, abs=3 * values["benefit_slope"].sem())
    assert_allclose(errors.mean(), values.std(), rtol=0.15)


@pytest.mark.parametrize("kind", ["real", "binary", "count"])
def test_weights_equal_repeated_rows(kind):
    outcomes, forecast = people(kind)
    weight = np.random.default_rng(1).integers(0, 4, 300)
    rows = np.repeat(np.arange(300), weight)
    given, repeated = (
        (outcomes, forecast, 1.0 * weight),
        (outcomes.at(rows), forecast.at(rows), np.ones(len(rows))),
    )
    for compute in (
        lambda *data: measure(*data, True),
        lambda *data: calibration_groups(*data, 4, True),
        lambda *data: calibration_groups(*data, 4, False),
        lambda *data: rule_effects(*data, data[1].difference, np.array([-0.01, 0.05])),
    ):
        assert_allclose(compute(*given), compute(*repeated))


@pytest.mark.parametrize("kind", ["real", "binary", "count"])
def test_a_stack_is_measured_as_its_members_are_even_if_some_have_no_value(kind):
    outcomes, forecast = people(kind)
    weights = np.random.default_rng(1).integers(0, 4, (5, 300)).astype(float)
    weights[1], weights[2], weights[3] = 0, outcomes.value == outcomes.value[0], outcomes.arm
    forecasts = [forecast] * 4 + [forecast._make(np.full((3, 300), 0.2))]
    together = measure(outcomes, forecast._make(np.stack(forecasts, axis=1)), weights, True)
    alone = [measure(outcomes, *own, True) for own in zip(forecasts, weights, strict=True)]
    np.testing.assert_array_equal(together, alone)
    assert [np.isnan(own).any() for own in together] == [False, True, True, True, True]


def test_effects_that_differ_only_between_trials_give_no_slope_and_no_discrimination():
    outcomes, forecast = people("real")
    found = measured(outcomes, forecast._replace(difference=0.1 * outcomes.trial))
    assert np.isnan(found["benefit_slope"])
    assert found["benefit_qini"] == 0


def test_censoring_weights_give_the_life_table():
    # Period 1: one event and one leaves halfway, of six. Period 2: one event of four, and one leaves at the start.
    last, share = np.array([0, 0, 1, 1, 2, 2]), np.array([1, 0.5, 1, 0, 1, 1])
    event, zeros = np.array([1.0, 0, 1, 0, 0, 0]), np.zeros(6, np.intp)
    outcomes = Outcomes("binary", 1, zeros, zeros, event, np.ones(6), 2, last, share)
    factor = censoring_factor(outcomes, np.ones(6))
    assert factor.sum() == pytest.approx(6)
    assert factor @ event / 6 == pytest.approx(1 - (1 - 1 / 5.5) * (1 - 1 / 3))
    assert not censoring_factor(outcomes.at(np.array([0, 1, 3])), np.ones(3)).any()


def test_heavy_censoring_leaves_the_measures_where_they_were():
    rng, size = np.random.default_rng(0), 200_000
    arm, x = np.arange(size) % 2, rng.normal(size=size)
    hazard = expit(-1.5 + x - np.array([[0], [1]]) * (0.5 + 0.5 * x))
    control, treated = 1 - (1 - hazard) ** 3
    time, end = rng.geometric(hazard[arm, np.arange(size)]), rng.geometric(0.15 + 0.2 * arm)
    forecast = Forecast(control, treated - control, x)
    whole = Outcomes("binary", 1, 0 * arm, arm, 1.0 * (time <= 3), np.ones(size))
    event, outlasted = time <= np.minimum(end, 3), (time > 3) & (end >= 3)
    last = np.where(outlasted, 3, np.minimum(time, end) - 1)
    censored = whole._replace(value=1.0 * event, horizon=3, last_period=last, last_share=np.ones(size))
    errors = (measured(censored, forecast) - measured(whole, forecast)) / measured(
        censored, forecast, field=1
    )
    assert errors.abs().max() < 3


def test_a_rules_effects_are_means_of_the_scores():
    outcomes, forecast = people("real")
    table = scores_of(outcomes, forecast)
    score, chosen = table["score"], table["predicted"] <= 0.021
    found = rule_effects(outcomes, forecast, np.ones(300), forecast.difference, np.array([-9, 0.021]))
    design = np.column_stack([chosen, np.eye(3)[table["trial"]]])
    overall = score.where(chosen, -score)
    groups = score[chosen].mean(), score[~chosen].mean()
    gaps = groups[0] - groups[1], np.linalg.lstsq(design, score)[0][0]
    totals = overall.mean(), score.mean(), (overall - score).mean()
    assert_allclose(found[1, :, 0], [chosen.mean(), *groups, *gaps, *totals])
    assert_allclose(found[1, -3:, 1], [part.sem(ddof=0) for part in (overall, score, overall - score)])
    nobody = pd.Series(found[0, :, 0], QUANTITIES)
    assert list(nobody.index[nobody.isna()]) == ["effect_recommended", "gap", "gap_within_trials"]


def test_a_rules_standard_errors_match_the_spread():
    runs = (people("real", seed, 600) for seed in range(300))
    found = np.array(
        [rule_effects(*run, np.ones(600), run[1].difference, np.array([0.03]))[0] for run in runs]
    )
    assert_allclose(found[..., 1].mean(0), found[..., 0].std(0), rtol=0.15)


def test_trials_are_pooled_as_by_a_dense_posterior():
    values, se, size = np.array([0.2, 0.9]), np.array([0.1, 0.2]), np.array([300.0, 100.0])
    mean, log_tau = np.linspace(-40, 40, 16_001)[:, None], np.linspace(-8, 5, 261)
    tau, scale = np.exp(log_tau), TAU_SCALE * np.sqrt(size.sum() / (se**-2).sum())
    density = tau * stats.halfcauchy.pdf(tau, scale=scale)
    for value, error in zip(values, se, strict=True):
        density = density * stats.norm.pdf(value, mean, np.hypot(error, tau))

    def quantiles(mass, grid, levels):
        return np.interp(levels, (np.cumsum(mass) - mass / 2) / mass.sum(), grid)

    found = over_trials(values, se, size)
    assert_allclose(found[:3], quantiles(density.sum(1), mean[:, 0], [0.5, 0.025, 0.975]), atol=0.005)
    assert found.tau == pytest.approx(quantiles(density.sum(0), tau, 0.5), rel=0.005)
    assert (density * stats.norm.cdf(found.new_lower, mean, tau)).sum() / density.sum() == pytest.approx(
        0.025, abs=5e-4
    )


def test_rubins_rules():
    value, se, df = over_imputations(np.array([[1.0, 0.5], [2.0, 0.5], [3.0, 0.5], [np.nan, np.nan]]))
    assert_allclose([value, se**2, df], [2, 0.25 + 4 / 3, 2 * (1 + 0.25 * 3 / 4) ** 2])
