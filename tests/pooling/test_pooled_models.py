"""Mixed, effect and risk models of imputations."""

import numpy as np
import pandas as pd
import pytest
from holes import ROLES, copies, redrawn
from scipy import stats
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.data import Imputations
from metamob_bayes.models import pooled_fits
from metamob_bayes.numerics.status import Status

COLUMNS = ["x", "z", "group"]


@pytest.fixture(scope="module")
def frame():
    frame = four_trials()
    return frame.assign(y=frame["y"] + frame["z"])


@pytest.fixture(scope="module")
def imputed(frame):
    return redrawn(frame, ["x", "group", "y"])


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (mb.mixed_model, {}),
        (mb.mixed_model, {"method": "reml", "within_trial": True, "splines": ["x"]}),
        (mb.effect_model, {"method": "lasso", "tuning": "leave-trials-out"}),
        (mb.risk_model, {}),
    ],
)
def test_with_nothing_missing_pooled_is_plain(frame, model, options):
    pooled, plain = (model(data, ["x", "z"], **options) for data in (copies(frame), ipd_of(frame)))
    assert type(pooled) is type(plain)
    tables = ["coefficients", "trials", *["path"] * ("tuning" in options)]
    for name in tables:
        pd.testing.assert_frame_equal(
            getattr(pooled, name), getattr(plain, name), rtol=1e-9, check_dtype=False
        )
    pd.testing.assert_series_equal(pooled.average_effect, plain.average_effect, rtol=1e-9)
    pd.testing.assert_series_equal(pooled.r_squared, plain.r_squared, rtol=1e-9)
    assert pooled.predict(frame, target="trial") == pytest.approx(plain.predict(target="trial"))
    assert (pooled.n, pooled.tau1, pooled.loglik) == (plain.n, plain.tau1, plain.loglik)


def test_an_interval_keeps_the_width_that_tau_gives_it(imputed):
    fit = mb.mixed_model(imputed, COLUMNS)
    each = pd.DataFrame([mb.mixed_model(ipd, COLUMNS).coefficients.loc["treatment"] for ipd in imputed])
    row, between = fit.coefficients.loc["treatment"], 1.25 * each["estimate"].var()
    assert row["estimate"] == pytest.approx(each["estimate"].mean())
    assert row["se"] ** 2 == pytest.approx((each["se"] ** 2).mean() + between)
    assert fit.covariance.loc["treatment", "treatment"] == pytest.approx(row["se"] ** 2)
    widths = each["upper"] - each["lower"]
    assert (row["upper"] - row["lower"]) ** 2 > (widths**2).mean() + 0.99 * (2 * 1.96) ** 2 * between
    pd.testing.assert_frame_equal(fit.per_imputation(-1).coefficients, fit.refit(imputed[3]).coefficients)
    assert fit.refit().imputations is imputed
    assert "Pooled over 4 imputations" in repr(fit)


@pytest.mark.parametrize("method", ["mpl", "reml"])
def test_a_plain_wald_test_matches_the_interval(frame, method):
    fit = mb.mixed_model(ipd_of(frame), COLUMNS, method=method)
    for name in ("treatment", "z"):
        test, row = fit.wald_test([name]), fit.coefficients.loc[name]
        assert test["statistic"] == pytest.approx((row["estimate"] / row["se"]) ** 2)
        assert 2 * stats.t.ppf(0.975, test["df2"]) * row["se"] == pytest.approx(
            row["upper"] - row["lower"], rel=0.01
        )
    with pytest.raises(mb.InputError, match="no term 'grop'"):
        fit.wald_test(["grop"])


def test_terms_mean_the_same_in_every_imputation(frame, imputed):
    fit = mb.mixed_model(imputed, ["x"], splines=["x"])
    observed = imputed.incomplete.frame["x"].dropna()
    knots = np.quantile(observed, [0.05, 0.35, 0.65, 0.95], method="inverted_cdf")
    assert all(
        ", ".join(f"{knot:.6g}" for knot in knots[:2]) in repr(fit.per_imputation(i)) for i in range(4)
    )

    frames = [frame.assign(twin=frame["x"]) for _ in range(3)]
    frames[1].loc[:5, "twin"] += 1
    fit = mb.mixed_model(Imputations.from_frames(frames, **ROLES), ["x", "twin"])
    assert fit.dropped == fit.per_imputation(1).dropped == ("twin",)
    pd.testing.assert_frame_equal(fit.coefficients, mb.mixed_model(ipd_of(frame), ["x"]).coefficients)


def test_the_risk_score_is_one_equation(imputed):
    fit = mb.risk_model(imputed, ["x", "z"])
    slopes = fit.first_stage.coefficients["estimate"]
    second = []
    for index, ipd in enumerate(imputed):
        score = slopes["intercept"] + ipd.frame[["x", "z"]] @ slopes[["x", "z"]]
        assert fit.per_imputation(index).risk_score() == pytest.approx(score)
        scored = ipd_of(ipd.frame.assign(score=score))
        second.append(mb.effect_model(scored, ["score"]).coefficients["estimate"].to_numpy())
    assert fit.coefficients["estimate"].to_numpy() == pytest.approx(np.mean(second, axis=0))
    strata = fit.strata()
    assert strata["n"].to_numpy() == pytest.approx(100, abs=1)
    mean_score, (_, effect, _, change) = fit.risk_score().mean(), fit.coefficients["estimate"]
    assert np.average(strata["effect"], weights=strata["n"]) == pytest.approx(effect + change * mean_score)


@pytest.mark.parametrize(("votes", "stays"), [(2, False), (3, True)])
def test_the_majority_rule_drops_a_term_and_stays_calibrated(frame, votes, stays):
    """`u` is far from zero, and changes the effect only in the first imputations."""
    noise = np.random.default_rng(1).normal(size=(2, len(frame)))
    frame = frame.assign(y=frame["y"] + 2 * noise[0] * (frame["treat"] - 0.5))
    explained = np.column_stack([frame["y"], frame["y"] * frame["treat"]])
    noise[1] -= explained @ np.linalg.lstsq(explained, noise[1])[0]
    frames = [frame.assign(u=50 + noise[int(index >= votes)]) for index in range(4)]
    imputed = Imputations.from_frames(frames, **ROLES)
    fit = mb.effect_model(imputed, ["z", "u"], "lasso")
    each = pd.DataFrame(
        [mb.effect_model(ipd, ["z", "u"], "lasso").coefficients["estimate"] for ipd in imputed]
    )
    assert fit.pooling.loc["treatment:u", "selected"] == (each["treatment:u"] != 0).mean() == votes / 4
    estimate = fit.coefficients["estimate"]
    assert estimate["treatment:u"] == pytest.approx(each["treatment:u"].mean() * stays)
    assert stays or estimate["u"] == 0
    new = frames[0]
    terms = {"intercept": 1, "treatment": new["treat"], "z": new["z"], "u": new["u"]}
    terms |= {f"treatment:{name}": new["treat"] * new[name] for name in ("z", "u")}
    assert fit.predict(new) == pytest.approx(sum(estimate[name] * terms[name] for name in terms))
    residual = frame["y"] - fit.predict(target="trial")
    assert residual.groupby(frame["treat"]).mean().abs().max() < 0.01
    assert ("treatment:u" in repr(fit).split("Not selected")[0]) == stays
    refitted = fit.refit(refit_selected=True).coefficients["estimate"]
    assert (refitted["treatment:u"] != 0) == stays


def test_risks_are_predicted_and_then_combined(frame):
    imputed = redrawn(frame.assign(y=(frame["y"] > 0).astype(int)), ["x", "y"])
    fit = mb.mixed_model(imputed, ["z"], ["x"], effect="common", method="ml")
    each = [fit.refit(ipd) for ipd in imputed]
    assert fit.predict(frame) == pytest.approx(np.mean([one.predict(frame) for one in each], axis=0))
    assert fit.predict() == pytest.approx(np.mean([one.predict() for one in each], axis=0))
    risks = np.mean([one.average_effect[["control", "treated"]] for one in each], axis=0)
    assert fit.average_effect[["control", "treated"]].to_numpy() == pytest.approx(risks, abs=0.005)


def test_a_period_with_events_in_only_one_imputation_counts(frame):
    rng = np.random.default_rng(0)
    frame = frame.assign(y=rng.integers(1, 4, len(frame)), event=rng.integers(0, 2, len(frame)))
    without = frame.assign(event=frame["event"] * (frame["y"] != 2))
    imputed = Imputations.from_frames([without, frame], **ROLES, event="event")
    fit = mb.mixed_model(imputed, ["x"], effect="common", method="ml")
    plain = [fit.refit(ipd).predict_survival(frame) for ipd in imputed]
    pd.testing.assert_frame_equal(fit.predict_survival(frame), sum(plain) / 2, atol=0.01)


@pytest.mark.parametrize("column", ["z", "y"])
def test_holes_that_were_not_imputed_are_refused(frame, column):
    imputed = redrawn(frame.assign(**{column: frame[column].mask(frame.index < 7)}), ["x"])
    with pytest.raises(mb.InputError, match=f"'{column}' is still missing in 7 .* Impute it"):
        mb.mixed_model(imputed, ["x", "z"])


def test_failed_imputations_are_counted(frame):
    frames = [frame.assign(u=frame["y"] if index in (1, 2) else frame["z"]) for index in range(4)]
    with pytest.raises(mb.FitError, match=r"failed in 2 of 4 imputations.*imputation 1: .* exactly"):
        mb.mixed_model(Imputations.from_frames(frames, **ROLES), ["u"])


def test_unconverged_imputations_are_counted(imputed, monkeypatch):
    fit_sample, first = pooled_fits.fit_sample, imputed[0].frame["x"].to_numpy()

    def failing_once(specification, rows, sample, *rest):
        fitted = fit_sample(specification, rows, sample, *rest)
        status = np.int32(Status.NOT_CONVERGED * (sample.values["x"] == first).all())
        return fitted._replace(estimates=fitted.estimates._replace(status=status))

    monkeypatch.setattr(pooled_fits, "fit_sample", failing_once)
    with pytest.warns(UserWarning, match="did not converge in 1 of 4 imputations"):
        fit = mb.mixed_model(imputed, ["x"])
    assert not fit.converged
    assert "in 1 of 4 imputations" in repr(fit)
