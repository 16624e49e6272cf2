"""A replicate is a plain refit on the resampled rows, and the correction is Harrell's."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from families.event_trials import COMMON_ML, event_ipd, event_trials
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from prediction.prediction_trials import COVARIATES, binary_trials, six_trials
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.numerics.batches import stream
from metamob_bayes.workflows.validation.people import Target
from metamob_bayes.workflows.validation.replicates import Resampled


def resampled(fit, duplicates="counted"):
    return Resampled(fit, Target.of(fit, None), duplicates)


def forecast_of(model, weight):
    """Done in a block, behind another resample."""
    forecasts, failures = model.forecasts(np.array([model.population.resample(stream(4)), weight]))
    assert 1 not in failures
    return forecasts.at(1)


def assert_replicate_is_a_refit(frame, analyse, *, lean=True, weight=None):
    """`analyse` goes from a frame to a fit."""
    fit = analyse(frame)
    model = resampled(fit)
    weight = model.population.resample(stream(3)) if weight is None else weight
    assert (model.shortcut is not None and model.shortcut.forecasts(weight[None])[1][0]) == lean
    plain = analyse(frame.loc[frame.index.repeat(weight.round().astype(int))])
    assert not np.allclose(plain.predict(frame), fit.predict(frame))
    new = frame.assign(years=1.0)
    expected = [
        plain.predict(new, treated=False, time=fit.horizon),
        plain.predict_effect(new, scale="difference", time=fit.horizon),
        plain.predict_effect(new),
    ]
    assert_allclose(forecast_of(model, weight), expected, atol=1e-6)
    assert_allclose(model.apparent(fit, model.people), model.people.forecast(fit), atol=1e-12)
    return fit, plain


@pytest.mark.parametrize(
    ("method", "options", "lean"),
    [
        ("mpl", {}, True),
        ("reml", {}, True),
        ("ml", {}, True),
        ("lasso", {}, True),
        ("boosting", {}, True),
        ("boosting", {"refit_selected": True}, True),
        ("lasso", {"tuning": "leave-trials-out"}, False),
        ("mpl", {"within_trial": True}, False),
        ("mpl", {"splines": ["x"]}, False),
    ],
)
def test_a_replicate_of_an_effect_model_is_a_plain_refit(method, options, lean):
    fit, plain = assert_replicate_is_a_refit(
        six_trials(), lambda frame: mb.effect_model(ipd_of(frame), COVARIATES, method, **options), lean=lean
    )
    if method in ("lasso", "boosting"):
        assert fit.path["chosen"].idxmax() != plain.path["chosen"].idxmax()


def test_a_replicate_of_a_binary_outcome_is_a_plain_refit():
    assert_replicate_is_a_refit(
        binary_trials(), lambda frame: mb.effect_model(ipd_of(frame), COVARIATES, "pql")
    )


def test_a_replicate_repeats_both_stages_of_the_risk_model():
    assert_replicate_is_a_refit(six_trials(), lambda frame: mb.risk_model(ipd_of(frame), COVARIATES))


@pytest.mark.parametrize("family", ["poisson", "survival"])
def test_offsets_and_periods_follow_their_person(family):
    frame = event_trials(family, slope=0.5).assign(shift=lambda table: table["z"] / 4)
    assert_replicate_is_a_refit(
        frame, lambda frame: mb.mixed_model(event_ipd(frame, family, offset="shift"), ["x"], **COMMON_ML)
    )


def test_a_resample_without_a_periods_only_event_is_refitted_without_that_period():
    frame = event_trials("survival")
    second = np.flatnonzero((frame["y"] == 2) & (frame["event"] == 1))
    frame.loc[second[1:], "event"] = 0
    assert_replicate_is_a_refit(
        frame,
        lambda frame: mb.mixed_model(event_ipd(frame, "survival"), ["x"], **COMMON_ML),
        lean=False,
        weight=1.0 * (frame.index != second[0]),
    )


def test_a_replicate_of_a_tree_is_a_plain_refit_and_places_those_not_drawn():
    frame = four_trials().assign(x=lambda table: table["x"].mask(table.index % 9 == 0))
    assert_replicate_is_a_refit(frame, lambda frame: mb.metamob(ipd_of(frame), ["x", "z", "group"]))


@pytest.mark.parametrize("larger", "ab")
def test_a_label_that_a_node_of_a_resample_lacks_goes_with_its_larger_side(larger):
    frame = four_trials(effect=8)
    above, other = frame["x"] > 0, {"a": "b", "b": "a"}[larger]
    frame["group"] = np.where(frame.index % 5 == 0, other, larger)
    frame["y"] += 2.5 * above * (frame["group"] == other)
    frame.loc[frame.index % 23 == 0, "group"] = "rare"
    assert_replicate_is_a_refit(
        frame,
        lambda frame: mb.metamob(ipd_of(frame), ["x", "z", "group"]),
        weight=1.0 - (above & (frame["group"] == "rare")).to_numpy(),
    )


def test_a_replicate_of_a_pruned_tree_is_pruned():
    _, plain = assert_replicate_is_a_refit(
        four_trials(), lambda frame: mb.metamob(ipd_of(frame), ["x", "z"], alpha=0.3, prune="bic"), lean=False
    )
    assert plain.pruned > 0


def test_a_discounted_replicate_is_a_plain_refit_with_smaller_weights():
    frame = four_trials()
    model = resampled(mb.metamob(ipd_of(frame), ["x", "z", "group"]), "discounted")
    weight = model.population.resample(stream(1))
    plain = mb.metamob(
        ipd_of(frame.assign(w=weight * 2 / 3), weights="w"), ["x", "z", "group"], min_size=40 / 3
    )
    assert len(plain.subgroups) > 1
    assert_allclose(forecast_of(model, weight).difference, plain.predict_effect(frame))


def test_a_replicate_that_outgrows_its_table_is_grown_in_full():
    frame = four_trials(size=170)
    fit, plain = assert_replicate_is_a_refit(
        frame, lambda frame: mb.metamob(ipd_of(frame), ["x", "z"], alpha=0.6, min_size=6), lean=False
    )
    assert len(fit.subgroups) <= 32 < len(plain.subgroups)


@pytest.mark.parametrize("rare", ["a", "zzz"])
def test_a_label_absent_from_the_resample_counts_as_the_commonest(rare):
    frame = six_trials()
    frame["group"] = frame["group"].replace("a", "b").mask(frame.index == 0, rare)
    weight = 1.0 * (frame.index > 0)
    found = forecast_of(resampled(mb.effect_model(ipd_of(frame), COVARIATES)), weight)
    plain = mb.effect_model(ipd_of(frame[1:]), COVARIATES)
    assert_allclose(found.control, plain.predict(frame.replace({"group": {rare: "b"}}), treated=False))


def test_resamples_keep_each_trials_arms_and_draw_everyone_alike():
    frame = four_trials(size=10)
    population = resampled(mb.mixed_model(ipd_of(frame))).population
    weights = pd.DataFrame([population.resample(stream(0, index)) for index in range(2000)]).T
    cells = [frame["trial"], frame["treat"]]
    assert weights.groupby(cells).sum().eq(frame.groupby(cells).size(), axis=0).all(axis=None)
    assert_allclose(weights.mean(axis=1), 1, atol=0.08)
    assert_allclose(weights.var(axis=1), 1 - 1 / frame.groupby(cells)["y"].transform("size"), atol=0.12)


def r2(fit, frame):
    return 1 - ((frame["y"] - fit.predict(frame)) ** 2).mean() / frame["y"].var(ddof=0)


def test_optimism_is_harrells_inside_each_imputation_plus_the_loss_in_another():
    frame = six_trials()
    frames = [frame.assign(x=frame["x"].mask(frame.index % 7 == 0, value)) for value in (-1.0, 1.0)]
    imputed = mb.Imputations.from_frames(frames, trial="trial", treatment="treat", outcome="y")
    gaps, apparent, elsewhere = [], [], []
    for number, completed in enumerate(frames):
        fit = mb.effect_model(ipd_of(completed), COVARIATES)
        apparent.append(r2(fit, completed))
        elsewhere.append(r2(fit, frames[1 - number]))
        for index in range(4):
            weight = resampled(fit).population.resample(stream(7, number, index))
            resample = completed.loc[completed.index.repeat(weight.astype(int))]
            refit = fit.refit(ipd_of(resample))
            gaps.append(r2(refit, resample) - r2(refit, completed))
    pooled = np.tanh(np.arctanh(np.sqrt(apparent)).mean()) ** 2
    result = mb.bootstrap(mb.effect_model(imputed, COVARIATES), replicates=4, seed=7)
    table, of_imputing = result.performance, np.mean(apparent) - np.mean(elsewhere)
    optimism = np.mean(gaps) + of_imputing
    assert result.from_imputation["r2"] == pytest.approx(of_imputing)
    assert list(table.columns) == ["apparent", "optimism", "corrected"]
    assert_allclose(table.loc["r2"], [pooled, optimism, pooled - optimism], atol=1e-7)


def test_results_depend_on_neither_workers_nor_row_order_nor_labels_nor_how_people_are_counted():
    frame = six_trials().assign(w=lambda table: 1 + table.index % 3)
    repeated = frame.loc[frame.index.repeat(frame["w"])].sample(frac=1, random_state=0)
    repeated["trial"] = repeated["trial"].map(dict(zip(sorted(set(frame["trial"])), "fbdace", strict=True)))
    first = mb.bootstrap(mb.effect_model(ipd_of(frame, weights="w"), COVARIATES), 8, workers=1)
    other = mb.effect_model(ipd_of(repeated), COVARIATES[::-1])
    assert_frame_equal(first.performance, mb.bootstrap(other, 8, workers=3).performance, atol=1e-6)
    assert mb.bootstrap(other, 8, workers=1).intervals.equals(mb.bootstrap(other, 8, workers=4).intervals)
    assert not np.allclose(first.performance, mb.bootstrap(other, 8, seed=1).performance)


def test_discounting_keeps_a_tree_without_subgroups_from_a_false_optimism():
    frame = mb.simulate("null", n=500, tau0=1, seed=1)
    tree = mb.metamob(ipd_of(frame), [name for name in frame if name.startswith("x")])
    ways = "halved", "discounted", "counted", None
    halved, discounted, counted, default = (mb.bootstrap(tree, 40, duplicates=way) for way in ways)
    # An intercept and an effect overfit by about 2 * 2 / n.
    assert abs(halved.performance["optimism"]["r2"] - 0.008) < 0.01
    assert abs(discounted.performance["optimism"]["r2"] - 0.008) < 0.02
    assert abs(default.performance["optimism"]["r2"] - 0.008) < 0.01
    assert counted.performance["optimism"]["r2"] > 0.04
    assert np.isnan(discounted.performance["corrected"]["benefit_slope"])
    assert "benefit_slope has no value: the predicted effect is the same" in str(discounted)


def with_further_step(fit, step):
    """A model of a kind that validation has never met."""

    def analyse(ipd, **options):
        step(ipd)
        return fit.refit(ipd, **options)

    return dataclasses.replace(fit, _fit_again=analyse)


def test_an_analysis_with_further_steps_is_repeated_whole_and_its_failures_are_counted():
    fit, calls = mb.effect_model(ipd_of(six_trials()), COVARIATES), []

    def fail_once(ipd):
        calls.append(ipd)
        if len(calls) == 12:
            raise mb.FitError("Nothing passed the screening.")

    result = mb.bootstrap(with_further_step(fit, fail_once), 12, workers=1)
    assert result.failures == {"Nothing passed the screening.": 1}
    assert "1 fit left out. Nothing passed" in str(result)
    assert_frame_equal(result.performance, mb.bootstrap(fit, 11).performance, atol=1e-7)
    with pytest.raises(mb.FitError, match=r"more than 10%.*There is no column 'gone'"):
        mb.bootstrap(with_further_step(fit, lambda ipd: mb.mixed_model(ipd, ["gone"])), 12)


@pytest.mark.parametrize(
    "arguments",
    [
        {"replicates": 0},
        {"replicates": 10**6},
        {"seed": -1},
        {"workers": 0},
        {"duplicates": "no"},
        {"time": 2},
    ],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(mb.InputError, match=f"{next(iter(arguments))}="):
        mb.bootstrap(mb.mixed_model(ipd_of(four_trials())), **arguments)


def test_a_trees_optimism_is_its_loss_in_the_people_left_out():
    frame = mb.simulate("a", n=500, seed=3)
    names = ["x1", "x2", "x5"]
    tree = mb.metamob(ipd_of(frame), names)
    population, gaps = resampled(tree).population, []
    for fold in range(10):
        held = population.fold(stream(0, 0, 0), 10, fold)[1] > 0
        errors = (frame["y"] - mb.metamob(ipd_of(frame[~held]), names).predict(frame)) ** 2
        gaps.append(errors[held].mean() - errors[~held].mean())
    expected = np.mean(gaps) / frame["y"].var(ddof=0)
    assert mb.bootstrap(tree, 10).performance["optimism"]["r2"] == pytest.approx(expected, abs=0.002)
    assert expected > 0.004
