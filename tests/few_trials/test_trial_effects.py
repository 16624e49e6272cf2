"""Each trial's effects, the two-stage analysis and the prediction interval."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dense import DenseModel
from matplotlib.figure import Figure
from scipy import optimize, stats
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.report.drawing import off_screen

METAFOR = json.loads((Path(__file__).parents[1] / "reference" / "two_stage.json").read_text())["data"]
LIMITS = ["effect", "se", "lower", "upper"]


@pytest.mark.parametrize(
    ("data", "method"),
    [("effect", "reml"), ("effect", "ml"), ("effect_two_trials", "reml"), ("effect_binary", "reml")],
)
def test_the_two_stages_equal_lm_glm_and_metafor(load_data, data, method):
    found = mb.trial_effects(mb.mixed_model(ipd_of(load_data(data)), ["x1", "x2"], method=method))
    for column in ("effect", "se"):
        np.testing.assert_allclose(found.table[column], METAFOR[data][column], rtol=1e-5)
    assert found.pooled.loc["two-stage", list(METAFOR[data][method])].to_dict() == pytest.approx(
        METAFOR[data][method], rel=1e-4
    )


def test_at_two_trials_the_prediction_integrates_over_tau():
    frame = four_trials(trials=2, size=60, tau1=0.5)
    found = mb.trial_effects(mb.mixed_model(ipd_of(frame), ["x"]))
    dense, df = DenseModel(frame, [frame["treat"], frame["x"]], stratified=True), len(frame) - 4
    log_weights, means, spreads = [], [], []
    for tau in np.exp(np.linspace(-8, 6, 140)):
        (at_one, beta, covariance), (at_two, *_) = (dense.solve(0, tau * unit, 0, unit) for unit in (1, 2))
        rss = (at_two - at_one + df * np.log(2)) * 8 / 3
        log_weights.append(at_one + rss / 2 - df / 2 * np.log(rss) + np.log(tau / (0.25 + tau**2)))
        means.append(beta[2])
        spreads.append(np.sqrt(rss / df * (covariance[2, 2] + tau**2)))
    weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))
    limits = [
        optimize.brentq(lambda x, level=level: weights @ stats.t.cdf(x, df, means, spreads) - level, -50, 50)
        for level in (0.025, 0.975)
    ]
    np.testing.assert_allclose(found.prediction[["lower", "upper"]], limits, atol=0.003 * np.ptp(limits))


@pytest.mark.parametrize("method", ["mpl", "reml"])
def test_it_agrees_with_the_fit(method):
    fit = mb.mixed_model(ipd_of(four_trials(tau1=0.5)), ["z"], ["x"], method=method)
    found, frame = mb.trial_effects(fit), fit.ipd.frame
    np.testing.assert_allclose(found.pooled.loc["one-stage", LIMITS], fit.average_effect[LIMITS], rtol=1e-4)
    by_person = pd.Series(fit.predict_effect(target="trial"))
    np.testing.assert_allclose(found.table["shrunk"], by_person.groupby(frame["trial"]).mean())
    assert found.prediction["se"] == pytest.approx(np.hypot(fit.average_effect["se"], fit.tau1))
    assert abs(found.pooled["effect"].diff().iloc[1]) < 0.2 * fit.average_effect["se"]


def test_units_and_row_order_do_not_matter():
    frame = four_trials(tau1=0.5)
    plain, changed = (
        mb.trial_effects(mb.mixed_model(ipd_of(data), ["x"]))
        for data in (frame, frame.assign(y=1000 * frame["y"] + 7).sample(frac=1, random_state=0))
    )
    np.testing.assert_allclose(changed.pooled, 1000 * plain.pooled, rtol=1e-5)
    np.testing.assert_allclose(changed.table.iloc[:, 2:10], 1000 * plain.table.iloc[:, 2:10], rtol=1e-5)


def test_trials_with_no_effect_of_their_own_are_named(load_data):
    frame = load_data("effect_binary")
    frame.loc[frame["trial"] == "T01", "y"] = 0
    frame.loc[frame["trial"] == "T02", "treat"] = 1
    frame.loc[(frame["trial"] == "T03") & (frame["treat"] == 1), "y"] = 0
    frame = frame.replace({"trial": {"T06": "$x^$"}})
    found = mb.trial_effects(mb.mixed_model(ipd_of(frame), ["x1", "x2"], method="reml"))
    table = found.table
    assert list(table.loc[["T01", "T02", "T03"], "note"]) == ["no events", "one arm", "separated"]
    assert list(table.index[table["effect"].isna()]) == ["T01", "T02"]
    assert np.isfinite(table.filter(like="shrunk")).all(axis=None)
    text = " ".join(str(found).split())
    assert all(
        part in text for part in ("No events in: T01", "Only one arm in: T02", "own effects of 4 trials")
    )
    ax = found.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()][-1] == "A new trial"
    assert ax.get_xscale() == "log"


def test_a_tiny_trial_borrows_the_slopes_and_the_residual_sd():
    frame = four_trials(tau1=0.5)
    tiny = pd.DataFrame({"trial": "tiny", "treat": [0, 1], "y": [1.0, 3.0], "x": [0.5, -1.0]})
    fit = mb.mixed_model(ipd_of(pd.concat([frame, tiny], ignore_index=True)), ["x"])
    row = mb.trial_effects(fit).table.loc["tiny"]
    assert row["note"] == "borrowed"
    assert row["effect"] == pytest.approx(2 + 1.5 * fit.coefficients.loc["x", "estimate"])
    assert row["se"] == pytest.approx(fit.sigma * np.sqrt(2))


def test_a_tree_predicts_for_each_subgroup_and_allows_for_case_mix():
    frame = four_trials(size=300, effect=0, tau1=0.0)
    frame["x"] += frame["trial"].map({"T0": -1, "T1": -0.5, "T2": 0.5, "T3": 1})
    frame["y"] += 3 * frame["treat"] * (frame["x"] > 0)
    tree = mb.metamob(ipd_of(frame), ["x"], max_depth=1)
    found = mb.trial_effects(tree)
    new, subgroups = found.subgroup_predictions, tree.subgroups.set_index("rule")
    np.testing.assert_allclose(new["effect"], subgroups["effect"])
    np.testing.assert_allclose(new["se"], np.hypot(subgroups["se"], tree.tau1))
    assert np.ptp(found.table["effect"]) > 1.5
    assert found.pooled.loc["two-stage", "tau1"] == pytest.approx(tree.tau1, abs=0.05)
    compared = mb.compare(tree=tree, flat=mb.mixed_model(ipd_of(frame), ["x"]))
    assert list(compared.table["subgroup"]) == [*subgroups.index, "everyone"]
    assert "conflict" not in str(mb.trial_effects(tree.refit(prior=mb.priors.HalfCauchy(0.02))))


def test_imputations_are_combined_by_rubins_rules():
    frame, rng = four_trials(tau1=0.5), np.random.default_rng(0)
    frames = [frame.assign(y=frame["y"] + (frame.index % 3 == 0) * rng.normal(size=400)) for _ in range(4)]
    imputed = mb.Imputations.from_frames(frames, trial="trial", treatment="treat", outcome="y")
    fit = mb.mixed_model(imputed, ["x"])
    found, each = (
        mb.trial_effects(fit),
        [mb.trial_effects(mb.mixed_model(ipd_of(one), ["x"])) for one in frames],
    )
    effects, errors = (np.array([one.table[column] for one in each]) for column in ("effect", "se"))
    np.testing.assert_allclose(found.table["effect"], effects.mean(0))
    np.testing.assert_allclose(found.table["se"] ** 2, (errors**2).mean(0) + 1.25 * effects.var(0, ddof=1))
    np.testing.assert_allclose(found.pooled.loc["one-stage", LIMITS], fit.average_effect[LIMITS], atol=0.01)
    assert mb.tau_profile(fit, points=5).mpl == pytest.approx(fit.tau1, rel=0.01)


def test_many_trials_are_drawn_in_order_and_the_flagged_are_named():
    """Four trials' results stand for eighty, which would need programs of their own."""
    found = mb.trial_effects(mb.mixed_model(ipd_of(four_trials()), ["x"]))
    table = pd.concat([found.table] * 20).set_axis([f"S{k}" for k in range(80)])
    table["effect"] = np.linspace(2, 0, 80)
    table.loc["S40", "note"] = "separated"
    with off_screen():
        ax = dataclasses.replace(found, _table=table).plot()
    named = [label.get_text().split()[0] for label in ax.get_yticklabels()]
    assert named[:-3] == ["S0", "S1", "S2", "S40", "S77", "S78", "S79"]
    assert np.diff(np.sort(ax.get_yticks())).min() >= 1
    assert (np.diff(ax.get_legend_handles_labels()[0][0].get_ydata()) < 0).all()
    assert ax.figure.get_figheight() < 9
