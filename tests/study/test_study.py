"""Simulation studies: their scores, their resumption, and the command."""

import gc
import sqlite3

import numpy as np
import pandas as pd
import pytest
from commands import run_command
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal

import metamob_bayes as mb
from metamob_bayes.workflows.accuracy import is_accurate
from metamob_bayes.workflows.study import batch, blocks, running

GRID = {"scenario": ["null", "a"], "n": 400, "trials": [2, 3]}
METHODS = {"MPL": {}, "$x^$": {"method": "reml", "test": "classic"}}


def untimed(study):
    return study.runs.drop(columns="seconds")


@pytest.fixture(scope="module")
def study():
    return mb.simulation_study(GRID, METHODS, runs=6)


def test_a_run_is_a_plain_fit_of_the_data_that_its_seed_gives(study):
    for run in study.runs.iloc[::5].itertuples():
        setting = study.settings.loc[run.setting, ["scenario", "n", "trials"]]
        frame = mb.simulate(**setting, seed=run.seed)
        ipd = mb.IPD(frame, trial="trial", treatment="treat", outcome="y")
        tree = mb.metamob(ipd, [f"x{number}" for number in range(1, 16)], **METHODS[run.method])
        leaves, truth = tree.subgroups, frame["true_effect"].groupby(tree.apply(frame)).mean()
        assert run.subgroups == len(leaves)
        assert run.accurate == (is_accurate(tree) if setting["scenario"] == "a" else len(leaves) == 1)
        assert run.coverage == truth.between(leaves["lower"], leaves["upper"]).mean()
        assert run.tau1_bias == pytest.approx(tree.tau1 - 2.5, abs=1e-7)
        if setting["scenario"] == "a":
            others = mb.simulate("a", n=20_000, seed=run.seed)
            effect, true = tree.predict_effect(others), others["true_effect"]
            of_leaf = true.groupby(tree.apply(others)).transform("mean")
            assert run.correlation == pytest.approx(np.corrcoef(effect, of_leaf)[0, 1], abs=0.03)
            assert run.person_correlation == pytest.approx(np.corrcoef(effect, true)[0, 1], abs=0.05)
            assert run.effect_error == pytest.approx(np.sqrt(np.mean((effect - true) ** 2)), rel=0.1)


def test_trees_grown_together_score_as_those_grown_one_by_one(monkeypatch):
    """With trials so small that some have one arm, and trees so large that some outgrow the batch's table."""
    settings = [
        {"scenario": ["null", "b"], "n": 300, "trials": 4, "tau1": [0, 5], "correlated_effect": "effect"},
        {"scenario": "one-split", "sizes": [3, 150, 200], "interaction": 4},
    ]
    methods = METHODS | {"loose": {"alpha": 0.8, "min_size": 12, "moderators": ["x10", "x2", "x1"]}}
    alone, score_alone = [], blocks._score_alone
    monkeypatch.setattr(blocks, "_score_alone", lambda *case: alone.append(case) or score_alone(*case))
    together = mb.simulation_study(settings, methods, runs=8)
    assert 5 < len(alone) < len(together.runs) / 3
    assert together.runs["subgroups"].max() > 12
    monkeypatch.setattr(batch, "_set_up", lambda *_: None)
    assert_frame_equal(untimed(together), untimed(mb.simulation_study(settings, methods, runs=8)), atol=1e-6)


def test_the_table_has_means_and_monte_carlo_errors(study):
    table, runs = study.table, study.runs
    assert table[["scenario", "trials", "method"]].iloc[5].tolist() == ["a", 2, "$x^$"]
    own = runs.query("setting == 2 and method == '$x^$'")["tau1_bias"].to_numpy()
    assert table["tau1_bias"][5] == pytest.approx(own.mean())
    assert table["tau1_bias_se"][5] == pytest.approx(own.std(ddof=1) / 6**0.5)
    assert table["detected"].isna().tolist() == [True] * 4 + [False] * 4
    pooled = study.summary(where="scenario == 'a'")
    assert pooled["runs"].tolist() == [12, 12]
    assert pooled["accurate"][0] == pytest.approx(table["accurate"][[4, 6]].mean())
    assert_frame_equal(study.summary(["trials", "method"]), study.summary("trials"))
    for where in ("trials = 2", "method == 'MPL'", "trials > 9"):
        with pytest.raises(mb.InputError, match="where="):
            study.summary(where=where)
    assert study.plot(Figure().subplots(), x="trials").get_title() == "Pooled over scenario"
    (none, upper), *_ = study.plot(Figure().subplots(), "failed", "trials").collections[0].get_segments()
    assert (none[1], upper[1]) == pytest.approx(
        (0, 3.8415 / (study.summary("trials")["runs"][0] + 3.8415)), 1e-4
    )
    assert "No fit failed" in str(study)
    assert "nan" not in str(study)
    for x in ("trials", "scenario", "correlated_effect", "effects"):
        study.plot(Figure().subplots(), "coverage", x).figure.draw_without_rendering()


def test_a_data_set_depends_on_neither_the_other_settings_nor_the_workers(study):
    alone = mb.simulation_study({"trials": 3.0, "n": np.int64(400)}, METHODS, runs=6, workers=1)
    expected = untimed(study).query("setting == 3").assign(setting=0).reset_index(drop=True)
    assert_frame_equal(untimed(alone), expected)
    other = mb.simulation_study({"trials": 3, "n": 400}, runs=6, seed=1)
    assert set(other.runs["seed"]).isdisjoint(study.runs["seed"])


def test_an_interrupted_study_resumes_with_the_same_answers(study, tmp_path, monkeypatch):
    begun = []

    def interrupted(task, *arguments):
        begun.extend(task)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return blocks.score_blocks(task, *arguments)

    monkeypatch.setattr(running, "score_blocks", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mb.simulation_study(GRID, METHODS, runs=4, out=tmp_path, workers=1)
    assert_frame_equal(untimed(mb.simulation_study(GRID, METHODS, runs=6, out=tmp_path)), untimed(study))
    assert sorted(len(block.seeds) for block in begun[3:]) == [2, 2, 6, 6]

    with sqlite3.connect(tmp_path / "runs.sqlite") as connection:
        connection.execute("UPDATE library SET version = '0.0'")
    connection.close()
    assert_frame_equal(untimed(mb.simulation_study(GRID, METHODS, runs=6, out=tmp_path)), untimed(study))
    with pytest.raises(mb.InputError, match=r"begun by version 0\.0"):
        mb.simulation_study(GRID, METHODS, runs=7, out=tmp_path)


def test_a_finished_batch_is_freed_without_a_search_for_garbage():
    gc.collect()
    gc.disable()
    try:
        mb.simulation_study({"n": 400}, runs=2)
        assert not [one for one in gc.get_objects() if type(one) is batch.Batch]
    finally:
        gc.enable()


def test_a_changed_method_is_not_mistaken_for_the_stored_one(tmp_path):
    loose, strict = (
        mb.simulation_study({"n": 400}, {"mine": {"alpha": alpha}}, runs=2, out=tmp_path).table["subgroups"][
            0
        ]
        for alpha in (0.05, 1e-300)
    )
    assert strict == 1 < loose


def test_failed_fits_are_counted_and_left_out(monkeypatch):
    def fragile(ipd, **options):
        if ipd.frame["treat"][0]:
            raise mb.FitError("No luck.")
        return mb.metamob(ipd, **options)

    monkeypatch.setattr(blocks, "metamob", fragile)
    found = mb.simulation_study({"n": 400}, {"pruned": {"prune": "bic"}}, runs=8)
    failed = found.runs["failed"] == 1
    assert 0 < found.table["failed"][0] == failed.mean() < 1
    assert found.table["subgroups"][0] == found.runs["subgroups"][~failed].mean()
    assert "No luck." in str(found)


def test_power_grows_with_the_interaction_in_trials_of_given_sizes():
    settings = {"scenario": "one-split", "sizes": [60, 140, 200], "interaction": [0, 1, 10]}
    found = mb.simulation_study(settings, {"mine": {"max_depth": "none"}}, runs=12)
    table = found.table
    assert "scenario one-split; n 400; trials 3; sizes 60, 140, 200" in str(found)
    assert np.isnan(table["detected"][0])
    assert table["detected"][1] < 0.4 < 0.9 < table["detected"][2]
    frame = mb.simulate("one-split", sizes=[60, 140, 200], interaction=3, correlated_effect="effect")
    assert frame["trial"].value_counts().sort_index().tolist() == [60, 140, 200]
    assert (frame["true_effect"] == 3 * (frame["x2"] > 30)).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"settings": {"trails": 2}}, "Did you mean 'trials'"),
        ({"settings": {"tau1": [1, -1]}}, "tau1 is a standard deviation"),
        ({"settings": {"n": []}}, "no value"),
        ({"settings": {"sizes": 100}}, "sizes must list"),
        ({"settings": {"interaction": [2, 8]}}, "no effect unless the scenario is 'one-split'"),
        ({"settings": {"sizes": [90, 90], "n": [300, 3000]}}, "no effect beside 'sizes'"),
        ({"settings": {"trials": [3, 1, 2]}}, "only one trial"),
        ({"settings": {"runs": 5}}, "whole study"),
        ({"settings": "a"}, "must be a dict"),
        ({"methods": ["metamob"]}, "Did you mean"),
        ({"methods": {"mine": {"alpa": 0.1}}}, "Did you mean 'alpha'"),
        ({"methods": {"mine": {"test": "clasic"}}}, "The method 'mine'"),
        ({"runs": 10**9}, "the limit"),
        ({"client": "localhost"}, "Client"),
        ({"device": "tpu"}, "not known"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(arguments, words, tmp_path):
    with pytest.raises(mb.InputError, match=words):
        mb.simulation_study(**({"settings": {}} | arguments), out=tmp_path / "study")
    assert not list(tmp_path.iterdir())


def test_the_command_writes_the_table_and_spares_other_folders(study, tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text(
        'runs = 6\n[methods."=MPL"]\n[settings]\nscenario = ["null", "a"]\nn = 400\ntrials = [2, 3]\n'
        'correlated_effect = "none"\n'
    )
    code, output, _ = run_command("study", plan, "--out", tmp_path / "study")
    assert code == 0
    assert "4 settings" in output
    written = pd.read_csv(tmp_path / "study/summary.csv")
    assert set(written["method"]) == {"'=MPL"}
    assert written["tau1_bias"].to_numpy() == pytest.approx(study.table["tau1_bias"][::2])
    assert (
        "Resuming: 24 of 28 runs" in run_command("study", plan, "--out", tmp_path / "study", "--runs", 7)[2]
    )
    code, _, errors = run_command("study", plan, "--out", tmp_path)
    assert code == 1
    assert "holds other files" in errors
