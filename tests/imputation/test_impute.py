"""Chained equations on known truths. Most tests have at most 7 terms, and so share one compiled program."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.data import select
from metamob_bayes.data.imputation_checks import highest_r_hat, r_hats


def linear_trials(seed=0, size=240):
    """The slope of y on x is 1 in the control arm and 2 in the other. Trials differ much in level."""
    frame = four_trials(seed, size, effect=0.0).drop(columns="group")
    frame["k"] = frame["trial"].str[1].astype(int)
    frame["y"] += frame["x"] * (1 + frame["treat"]) + 3 * frame["k"] + frame["treat"] * frame["k"]
    return frame


def holed(frame, seed=1, **holes):
    """Each hole is a share or a mask."""
    rng = np.random.default_rng(seed)
    masks = {name: rng.random(len(frame)) < where for name, where in holes.items()}
    return frame.assign(**{name: frame[name].mask(mask) for name, mask in masks.items()})


def draws(imputed, name):
    return np.array([ipd.frame[name].to_numpy(float) for ipd in imputed])


def slope(x, y, groups):
    x, y = (values - values.groupby(groups).transform("mean") for values in (x, y))
    return x @ y / (x @ x)


def interaction(frame):
    control, treated = (slope(arm["x"], arm["y"], arm["trial"]) for _, arm in frame.groupby("treat"))
    return treated - control


def test_interaction_and_heterogeneity_survive_missingness_at_random():
    frame = linear_trials()
    lacks_y = (frame["z"] > 0.6).to_numpy()
    high = frame["y"] > frame.groupby(["trial", "treat"])["y"].transform("median")
    data = holed(frame, y=lacks_y, x=0.8 * (high & ~lacks_y & (frame["treat"] == 1)))
    frames = [ipd.frame for ipd in mb.impute(ipd_of(data), ["x", "z"], m=10)]

    def effects(table):
        return table.groupby(["trial", "treat"])["y"].mean().unstack().diff(axis=1)[1].to_numpy()

    assert np.mean([interaction(table) for table in frames]) == pytest.approx(interaction(frame), abs=0.12)
    np.testing.assert_allclose(np.mean([effects(table) for table in frames], 0), effects(frame), atol=0.3)
    assert np.abs(effects(data.dropna()) - effects(frame)).min() > 0.3


def test_imputations_carry_the_uncertainty_of_the_parameters():
    """With h of n values missing, the mean of the imputed ones has a variance of 1/h + 1/(n - h)."""
    frame = four_trials(size=300, trials=2, effect=0.0)
    missing = np.arange(600) % 5 > 0
    imputed = mb.impute(ipd_of(holed(frame, y=missing)), [], m=150, cycles=3)
    residual = frame[~missing].groupby(["trial", "treat"])["y"].var().mean()
    expected = residual * (1 / 480 + 1 / 120)
    assert draws(imputed, "y")[:, missing].mean(1).var() == pytest.approx(expected, rel=0.3)
    row = imputed.missing_information.loc["y"]
    assert (row["missing"], row["fmi"]) == pytest.approx((0.8, 0.8), abs=0.06)


@pytest.fixture(scope="module")
def mixed_kinds():
    frame, rng = four_trials(size=150), np.random.default_rng(2)
    latent = frame["x"] + 0.5 * rng.normal(size=600)
    frame["grade"] = pd.cut(latent, [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"])
    frame["likert"] = pd.cut(-latent + frame["z"], 7, labels=list("gfedcba"))
    frame["visits"] = np.round(np.exp(frame["x"] + frame["z"] / 2)).astype("Int64")
    frame["smoker"] = (frame["z"] + rng.normal(size=600) > 0).astype("boolean")
    frame["group"] = frame["group"].mask(frame["z"] > 0.7, "a")
    frame["x"] = frame["x"].astype(np.float32)
    columns = ["x", "z", "group", "grade", "likert", "visits", "smoker"]
    data = holed(frame, **dict.fromkeys(["y", "x", "group", "grade", "likert", "visits"], 0.2))
    return frame, data, columns, mb.impute(ipd_of(data), columns, m=6, workers=1)


def test_every_kind_of_column_keeps_its_type_range_and_relations(mixed_kinds):
    frame, data, columns, imputed = mixed_kinds
    for ipd in imputed:
        completed = ipd.frame
        assert completed.notna().all().all()
        pd.testing.assert_frame_equal(completed.mask(data.isna()), data)
        for name in ("y", "x", "visits"):
            assert completed[name].between(data[name].min(), data[name].max()).all()
        assert select(ipd, columns).codings == select(imputed[0], columns).codings
        np.testing.assert_array_equal(select(ipd).outcome, completed["y"])
    for name, sign in (("grade", 1), ("likert", -1)):
        rows = data[name].isna()
        assert sign * completed[name][rows].cat.codes.corr(frame["x"][rows]) > 0.4
    rows = data["group"].isna()
    is_a = np.mean([ipd.frame["group"] == "a" for ipd in imputed], 0)
    assert is_a[rows & (frame["z"] > 1)].mean() > 0.6 > 0.3 > is_a[rows & (frame["z"] < 0)].mean()


def test_order_labels_units_and_workers_change_nothing(mixed_kinds):
    _, data, columns, imputed = mixed_kinds
    groups = dict(zip("abcd", "zxwy", strict=True))
    changed = data.assign(
        trial=data["trial"].map({"T0": 9, "T1": 2, "T2": 7, "T3": 1}),
        group=data["group"].map(groups),
        smoker=~data["smoker"],
        y=1000 * data["y"] - 5,
    ).rename(columns={"z": "a"})
    changed = changed.sample(frac=1, random_state=0).iloc[:, ::-1]
    before = changed.copy()
    again = mb.impute(ipd_of(changed), [{"z": "a"}.get(n, n) for n in columns[::-1]], m=3, workers=2)
    found, expected = again[2].frame.sort_index(), imputed[2].frame
    np.testing.assert_allclose((found["y"] + 5) / 1000, expected["y"], atol=1e-6)
    assert found["group"].equals(expected["group"].map(groups))
    assert found[["grade", "likert", "visits"]].equals(expected[["grade", "likert", "visits"]])
    pd.testing.assert_frame_equal(changed, before)
    assert not imputed.redo(imputed.incomplete, m=2, seed=1)[0].frame.equals(imputed[0].frame)


def test_a_trial_with_one_value_or_none_borrows_with_honest_uncertainty():
    frame = linear_trials(size=120).pipe(
        lambda f: pd.concat([f, linear_trials(1, 120).assign(trial=f["trial"] + "b")])
    )
    frame = frame.reset_index(drop=True)
    none, one, some = (frame["trial"] == name for name in ("T0", "T3", "T1"))
    data = holed(frame, x=none | (one & one.duplicated()) | (some & (frame["z"] > 0)))
    imputed = mb.impute(ipd_of(data), ["x", "z"], m=30)
    x = draws(imputed, "x")
    for rows in (none, one):
        # These trials' outcomes are the lowest and highest, for reasons that have nothing to do with x.
        assert abs(x[:, rows].mean() - frame["x"][rows].mean()) < 0.3
        assert x[:, rows].mean(1).std() > 1.5 * x[:, some].mean(1).std()
        assert x[:, rows].std(1).mean() == pytest.approx(1, abs=0.2)
        assert np.corrcoef(x[:, rows].mean(0), frame["x"][rows])[0, 1] > 0.6
    assert "x is missing for the whole of trial T0" in repr(imputed)


def test_each_trial_follows_its_own_prevalence():
    frame, prevalence = linear_trials(), np.array([0.0, 0.1, 0.5, 0.95])
    frame["b"] = 1.0 * (np.random.default_rng(3).random(len(frame)) < prevalence[frame["k"]])
    data = holed(frame, b=0.4)
    shares = draws(mb.impute(ipd_of(data), ["b", "x"], m=20), "b").mean(0)
    found = pd.Series(shares)[data["b"].isna()].groupby(frame["k"]).mean()
    np.testing.assert_allclose(found, data.groupby("k")["b"].mean(), atol=0.04)


def test_each_trial_keeps_its_own_spread():
    frame = linear_trials()
    frame["x"] *= np.array([1, 1, 0.02, 0])[frame["k"]]
    frame["y"] = frame["x"] + frame["z"] * np.array([1, 1, 1, 100])[frame["k"]]
    completed = mb.impute(ipd_of(holed(frame, x=0.3, y=0.3)), ["x"], m=2)[0].frame
    found, expected = (table.groupby("k")[["x", "y"]].std() for table in (completed, frame))
    np.testing.assert_allclose(found, expected, rtol=0.15, atol=0.003)
    wide = completed[frame["k"] < 2]
    assert slope(wide["x"], wide["y"], wide["trial"]) == pytest.approx(1, abs=0.2)


def test_two_nearly_equal_scores_stay_so_and_their_slow_mixing_is_reported():
    frame = linear_trials().assign(twin=lambda f: f["x"] + 0.02 * f["z"])
    both = np.arange(len(frame)) % 3 == 0
    imputed = mb.impute(ipd_of(holed(frame, x=both, twin=both)), ["x", "twin"], m=5)
    completed = imputed[0].frame
    assert completed["x"].corr(completed["twin"]) > 0.999
    assert interaction(completed) == pytest.approx(interaction(frame), abs=0.2)
    assert "Slow mixing: " in repr(imputed)
    assert imputed.r_hat.min() > 3


def test_chance_alone_seldom_passes_for_slow_mixing():
    imputed, rng = mb.impute(ipd_of(holed(linear_trials(), x=0.2)), ["x"], m=2), np.random.default_rng(0)
    for m, cycles in [(2, 10), (3, 10), (3, 5), (10, 10)]:
        independent = r_hats({str(column): rng.normal(size=(m, cycles, 2)) for column in range(500)})
        assert (independent > highest_r_hat(m, cycles)).mean() < 0.025
    noise, apart = rng.normal(size=(2, 10, 2)), np.array([-1, 1])[:, None, None]
    assert "chance can explain" in repr(dataclasses.replace(imputed, _traces={"x": noise + 0.8 * apart}))
    assert "Slow mixing" in repr(dataclasses.replace(imputed, _traces={"x": noise + 5 * apart}))


def test_a_total_follows_its_items_even_in_a_trial_without_it():
    frame = linear_trials()
    frame = frame.assign(a=np.round(2 * frame["x"]) + frame["k"], b=np.round(2 * frame["z"]))
    frame["total"] = frame["a"] + frame["b"]
    third = np.arange(len(frame)) % 3
    data = holed(frame, a=(third == 0) & (frame["k"] < 3), total=(third == 1) | (frame["k"] == 3))
    completed = mb.impute(ipd_of(data), ["a", "b", "total"], m=2)[1].frame
    assert (completed["total"] == completed["a"] + completed["b"]).mean() > 0.99


def test_constant_duplicated_and_trial_level_columns_are_completed():
    frame = linear_trials().assign(one=1.0, copy=lambda f: f["x"], year=lambda f: 2000.0 + f["k"])
    data = holed(frame, one=0.3, x=0.3, year=np.where(frame["k"] == 0, 1, 0.3))
    for ipd in mb.impute(ipd_of(data), ["one", "x", "copy", "year"], m=3):
        completed = ipd.frame
        assert (completed["one"] == 1).all()
        np.testing.assert_allclose(
            completed["x"], frame["x"].clip(data["x"].min(), data["x"].max()), atol=0.01
        )
        assert completed["year"][frame["k"] > 0].equals(frame["year"][frame["k"] > 0])
        assert completed["year"][frame["k"] == 0].nunique() == 1


def test_more_columns_than_people():
    frame, names = four_trials(size=6, trials=2), [f"c{j}" for j in range(13)]
    frame[names] = np.random.default_rng(0).normal(size=(12, 13))
    frame["c0"] = 1.0 * (frame["c0"] > 0)
    data = holed(frame, **dict.fromkeys(names[:9], 0.25))
    assert all(ipd.frame.notna().all().all() for ipd in mb.impute(ipd_of(data), names, m=5))


def test_many_tiny_centres_keep_the_slope_and_the_spread():
    frame = linear_trials().assign(trial=lambda f: np.arange(len(f)) // 4)
    frames = [ipd.frame for ipd in mb.impute(ipd_of(holed(frame, x=0.3)), ["x"], m=4)]
    assert np.mean([table["x"].std() for table in frames]) == pytest.approx(frame["x"].std(), abs=0.05)
    found = np.mean([slope(table["x"], table["y"], table["trial"]) for table in frames])
    assert found == pytest.approx(slope(frame["x"], frame["y"], frame["trial"]), abs=0.12)


def test_a_rare_labelled_outcome_is_not_inflated():
    frame = linear_trials()
    frame["y"] = np.where(np.random.default_rng(5).random(len(frame)) < 0.03, "died", "alive")
    data = holed(frame, y=0.4)
    imputed = mb.impute(ipd_of(data, event_value="died"), ["x", "z"], m=40)
    events = np.array([select(ipd).outcome for ipd in imputed])
    np.testing.assert_array_equal(events[-1], imputed[-1].frame["y"] == "died")
    assert events[:, data["y"].isna()].mean() == pytest.approx((data["y"].dropna() == "died").mean(), rel=0.2)


def test_counts_follow_their_exposure_and_stay_whole():
    frame, rng = linear_trials(), np.random.default_rng(4)
    frame["time"] = rng.choice([1.0, 8.0], len(frame))
    expected = frame["time"] * np.exp(0.3 * frame["x"] + 0.4 * frame["treat"] - 0.5)
    frame["y"] = rng.poisson(expected)
    data = holed(frame, y=0.4)
    counts = draws(mb.impute(ipd_of(data, exposure="time"), ["x"], m=10), "y")
    assert np.all((counts == np.round(counts)) & (counts >= 0))
    for time in (1, 8):
        rows = data["y"].isna() & (frame["time"] == time)
        assert counts[:, rows].mean() == pytest.approx(expected[rows].mean(), rel=0.15)


def test_an_offset_is_part_of_the_imputed_outcome():
    frame = linear_trials().assign(known=lambda f: 20 * f["z"], y=lambda f: f["y"] + 20 * f["z"])
    data = holed(frame, y=0.3 * (frame["z"].abs() < 2))
    y = draws(mb.impute(ipd_of(data, offset="known"), ["x"], m=10), "y").mean(0)
    assert (y - frame["y"])[data["y"].isna()].std() < 1.25


def test_survival_predicts_covariates_by_event_and_time():
    frame, rng = linear_trials(), np.random.default_rng(6)
    time = 4 * rng.exponential(np.exp(-frame["x"] * frame["treat"]))
    frame = frame.assign(y=np.minimum(np.ceil(time), 8), died=time < 8)
    data = holed(frame, x=0.4, y=np.arange(len(frame)) < 5)
    imputed = mb.impute(ipd_of(data, event="died"), ["x"], m=10)
    x = pd.Series(draws(imputed, "x").mean(0))
    assert x.notna().all()
    rows = data["x"].isna() & frame["died"]
    control, treated = (
        slope(frame["y"][r], x[r], frame["k"][r]) for r in (rows & (frame["treat"] == a) for a in (0, 1))
    )
    assert abs(control) < 0.05
    assert treated < -0.12
    assert "without a usable y (5)" in repr(imputed)
    assert select(imputed[0], ["x"]).left_out.total == 5


def test_weights_count_people_and_rows_without_a_design_are_reported():
    frame = linear_trials().assign(w=1.0)
    frame.loc[frame["z"] > 0, "w"] = 9
    frame["z"] = 1.0 * (frame["z"] > 0)
    missing = (np.arange(len(frame)) % 4 == 0) & (frame["w"] == 1)
    data = holed(frame, z=missing, trial=frame.index == 1, treat=frame.index.isin([2, 3]))
    imputed = mb.impute(ipd_of(data, weights="w"), ["z"], m=10)
    expected = np.average(frame["z"][~missing], weights=frame["w"][~missing])
    assert np.nanmean(draws(imputed, "z")[:, missing]) == pytest.approx(expected, abs=0.03)
    assert len(imputed[0].frame) == len(frame)
    assert "usable trial (1), treat (2)" in repr(imputed)
    with pytest.raises(mb.InputError, match=r"'w' has 9.*lacks 'x'"):
        mb.impute(ipd_of(holed(frame, x=0.2), weights="w"), ["x"])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (["xx"], {}, "no column 'xx'"),
        (["empty"], {}, "'empty' has no observed value"),
        (["id"], {}, "'id'.*participant id"),
        (["x"], {"m": 1}, "m=1"),
        (["x"], {"cycles": 0}, "cycles=0"),
        (["x"], {"seed": -1}, "seed=-1"),
        (["x", "site0", "site1", "site2"], {}, "272 terms.*'site"),
    ],
)
def test_bad_input_is_named(columns, options, message):
    frame = four_trials().assign(empty=np.nan, id=[f"p{j}" for j in range(400)])
    frame = frame.assign(**{f"site{j}": [f"s{(i + j) % 90}" for i in range(400)] for j in range(3)})
    with pytest.raises(mb.InputError, match=message):
        mb.impute(ipd_of(holed(frame, x=0.2)), columns, **options)


def test_diagnostics_match_the_completed_tables(mixed_kinds):
    _, data, _, imputed = mixed_kinds
    shares = data[["y", "group"]].isna().groupby(data["trial"]).mean()
    np.testing.assert_allclose(imputed.missing_by_trial[["y", "group"]], shares)
    y, missing = draws(imputed, "y"), data["y"].isna()
    np.testing.assert_allclose(
        imputed.traces.xs(("y", 10), level=["column", "cycle"])["mean"], y[:, missing].mean(1)
    )

    within = np.mean([pd.Series(row).groupby(data["trial"]).var().mean() / len(row) for row in y])
    added = (1 + 1 / 6) * y.mean(1).var(ddof=1) / within
    df = 5 * (1 + 1 / added) ** 2
    row = imputed.missing_information.loc["y"]
    assert row["fmi"] == pytest.approx((added + 2 / (df + 3)) / (1 + added))
    assert row["se"] == pytest.approx(np.sqrt(within * (1 + added)))

    table = imputed.distribution("grade")
    assert list(table.index) == ["low", "mid", "high"]
    np.testing.assert_allclose(table["observed"], data["grade"].value_counts(normalize=True, sort=False))
    np.testing.assert_allclose(imputed.distribution("x").sum(), 1)


def test_plots_show_the_chosen_columns(mixed_kinds):
    from matplotlib.figure import Figure

    imputed = mixed_kinds[-1]
    heat = imputed.plot(ax=Figure().subplots())
    assert heat.images[0].get_array().shape == (4, 6)
    assert len(imputed.plot("information", ["group", "y"], Figure().subplots()).patches) == 5
    for kind in ("traces", "distributions"):
        panels = imputed.plot(kind, ["x", "grade"], Figure().subplots(2))
        assert [panel.get_title().split(",")[0] for panel in panels] == ["x", "grade"]
    with pytest.raises(mb.InputError, match="nothing to plot for 'z'"):
        imputed.plot("traces", ["z"])


def test_the_default_cycles_are_enough_for_a_real_trial(load_data):
    frame = load_data("../data/opt")
    ipd = mb.IPD(frame, trial="clinic", treatment="treat", outcome="pd_v5")
    imputed = mb.impute(ipd, list(frame.columns), m=20)
    assert imputed[0].frame.notna().all().all()
    assert "No column mixes slowly" in repr(imputed)


def test_a_fit_refuses_a_column_that_the_imputations_ignored():
    frame = four_trials()
    imputed = mb.impute(ipd_of(frame.assign(y=frame["y"].where(frame["z"] > -1))), ["z"], m=2)
    with pytest.raises(mb.InputError, match="imputed without 'x'"):
        mb.mixed_model(imputed, moderators=["x"])
