"""One-at-a-time interactions, against dense oracles and by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.engine.forests.meta_regression import meta_regression
from metamob_bayes.workflows.screening.interactions import holm

NAMES = ["x", "z", "group"]


def dense_design(frame):
    cells = pd.get_dummies(frame["trial"] + frame["treat"].astype(str)).to_numpy(float)
    treat, x = (frame[name] - frame.groupby("trial")[name].transform("mean") for name in ("treat", "x"))
    return np.column_stack([cells, x, treat * x])


def test_one_trial_gives_least_squares():
    frame = four_trials(trials=1, size=300)
    design = dense_design(frame)
    slopes = np.linalg.lstsq(design, frame["y"])[0]
    influence = np.linalg.pinv(design)
    hc2 = influence[-1] ** 2 @ ((frame["y"] - design @ slopes) ** 2 / (1 - np.diag(design @ influence)))
    found = mb.moderators(ipd_of(frame), ["x"])
    assert found.loc["x", "estimate"] == pytest.approx(slopes[-1])
    assert found.loc["x", "se"] == pytest.approx(np.sqrt(hc2), rel=0.03)
    assert found.across_trials.isna().all(axis=None)
    assert "It takes three trials" in repr(found)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_events_maximise_firths_likelihood(family):
    frame = four_trials(size=60, effect=1.0)
    frame["y"] = (frame["y"] > 0.5) * 1 if family == "binomial" else np.floor(np.exp(frame["y"] / 2))
    design, y = dense_design(frame), frame["y"].to_numpy()

    def objective(slopes):
        eta = design @ slopes
        cumulant, variance = np.exp(eta), np.exp(eta)
        if family == "binomial":
            cumulant, variance = np.logaddexp(0, eta), expit(eta) * expit(-eta)
        return cumulant.sum() - y @ eta - np.linalg.slogdet((design.T * variance) @ design)[1] / 2

    best = minimize(objective, np.zeros(design.shape[1])).x
    assert mb.moderators(ipd_of(frame, family=family), ["x"])["estimate"]["x"] == pytest.approx(
        best[-1], abs=1e-4
    )


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_survival_recovers_a_log_hazard_ratio(link):
    frame, rng = four_trials(size=1000), np.random.default_rng(1)
    eta = -2 + frame["x"] * (0.3 + 0.5 * frame["treat"])
    time = rng.geometric(expit(eta) if link == "logit" else -np.expm1(-np.exp(eta)))
    ipd = ipd_of(frame.assign(y=np.minimum(time, 4), event=time <= 4), event="event")
    found = mb.moderators(ipd, ["x"], link=link).loc["x"]
    assert found["lower"] < 0.5 < found["upper"] < found["lower"] + 0.25


def test_a_moderator_that_separates_the_events_is_found():
    frame = four_trials(seed=2)
    assert mb.moderators(ipd_of(frame.assign(y=(frame["x"] > 0) * frame["treat"])), ["x"])["p"]["x"] < 0.01


def test_the_level_holds_when_trials_differ_in_effect_case_mix_and_noise():
    rejected = []
    for seed in range(200):
        frame = four_trials(seed, size=60, effect=0)
        k = frame["trial"].str[1].astype(int)
        frame["y"] = frame["y"] * 2.0**k + 3 * k * frame["treat"] + k * frame["x"]
        rejected.append(mb.moderators(ipd_of(frame.assign(x=frame["x"] + k)), ["x", "group"])["p"] < 0.05)
    assert (np.mean(rejected, axis=0) < 0.09).all()
    assert np.mean(rejected) > 0.02


def test_black_does_not_moderate_the_periodontal_trial(load_data):
    ipd = mb.IPD(load_data("../data/opt"), trial="clinic", treatment="treat", outcome="pd_v5")
    for adjust in ([], ["pd_base"]):
        found = mb.moderators(ipd, ["black"], adjust=adjust)
        assert abs(found.loc["black", "estimate"] - 0.04) < found.loc["black", "se"]
        assert found.loc["black", "p"] > 0.4
        assert found.across_trials.loc["black", "estimate"] > 0.26


def test_awkward_columns_are_counted_and_named():
    frame = four_trials()
    frame = frame.assign(
        site=frame["trial"].str[1].astype(int), z=frame["z"].mask(frame["trial"] == "T1"), one=1
    )
    found = mb.moderators(ipd_of(frame), ["z", "site", "one", "group"])
    alone = mb.moderators(ipd_of(frame.dropna()), ["z"])
    assert found.loc["z", ["estimate", "se"]].tolist() == pytest.approx(
        alone.loc["z", ["estimate", "se"]].tolist()
    )
    assert found.loc["z", ["n", "missing"]].tolist() == [300, 100]
    assert found.absent == {"z": ("T1",)}
    assert set(found.untested) == {"site", "one"}
    assert np.isfinite(found.across_trials.loc["site"]).all()
    assert found.loc["group", "df"] == len(found.contrasts) == 3
    assert "site was not tested: it is constant within every trial" in repr(found)
    assert len(found.plot().get_yticklabels()) == 4


def test_weights_order_labels_and_units_change_nothing_else():
    frame = four_trials().assign(w=np.arange(400) % 3 + 1)
    weighted = mb.moderators(ipd_of(frame, weights="w"), NAMES)
    other = frame.loc[frame.index.repeat(frame["w"])].sample(frac=1, random_state=0)
    other = other.assign(
        y=1e3 * other["y"] + 5, x=10 * other["x"] - 7, group=other["group"].replace("a", "q")
    )
    repeated = mb.moderators(ipd_of(other), NAMES)
    assert repeated["p"].tolist() == pytest.approx(weighted["p"].tolist(), rel=1e-6)
    assert repeated["estimate"]["x"] == pytest.approx(100 * weighted["estimate"]["x"])


def test_imputations_follow_rubins_rules():
    frame, rng = four_trials(), np.random.default_rng(0)
    frames = [frame.assign(x=frame["x"].mask(frame.index < 99, rng.normal(size=400))) for _ in range(4)]
    imputed = mb.Imputations.from_frames(frames, trial="trial", treatment="treat", outcome="y")
    each = pd.DataFrame([mb.moderators(one, ["x"]).loc["x"] for one in imputed])
    pooled = mb.moderators(imputed, NAMES)
    assert pooled.loc["x", "estimate"] == pytest.approx(each["estimate"].mean())
    assert pooled.loc["x", "se"] ** 2 == pytest.approx(
        (each["se"] ** 2).mean() + 1.25 * each["estimate"].var()
    )
    assert pooled["p"]["group"] == pytest.approx(mb.moderators(ipd_of(frame), ["group"])["p"]["group"])


def test_holm_and_the_meta_regression():
    assert holm(np.array([0.04, np.nan, 0.01, 0.03])) == pytest.approx(
        [0.06, np.nan, 0.03, 0.06], nan_ok=True
    )
    mean, effect = np.arange(5.0), np.array([0.0, 3, 1, 6, 4])
    (slope, _), covariance = np.polyfit(mean, effect, 1, cov=True)
    assert meta_regression(effect, np.full(5, 0.1), mean) == pytest.approx(
        (slope, np.sqrt(covariance[0, 0]), 3)
    )
