"""The screen, the screened tree and a tree's stability."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.workflows.screening.stability import _weighted

NAMES = ["x", "z", "group"]


@pytest.fixture(scope="module")
def ipd():
    return ipd_of(four_trials(seed=1, size=150).assign(one=1.0))


@pytest.fixture(scope="module")
def screened(ipd):
    return mb.screened_tree(ipd, [*NAMES, "one"], trees=6)


def test_the_rule_and_its_reasons(screened):
    screening = screened.screening
    table = screening.table
    assert table["kept"].equals((table["importance"] > 0) | (table["p"] < 0.05))
    assert table.loc["x", "reason"] == "positive importance and significant interaction"
    assert table.loc["one", "reason"] == "it is constant"
    assert "Screening kept" in repr(screening)
    assert screening.plot().get_yticklabels()[0].get_text().startswith("x ")


def test_the_tests_count_every_candidate(ipd, screened):
    alone = mb.metamob(ipd, ["x"])
    assert isinstance(screened, mb.Tree)
    assert screened.splits["variable"][0] == "x"
    assert screened.splits["log_p"][0] == pytest.approx(alone.splits["log_p"][0] + np.log(4))
    assert "count all the candidates" in repr(screened)


def test_refit_screens_again(ipd, screened):
    frame = ipd.frame.rename(columns={"x": "one", "one": "x"})
    again = screened.refit(ipd_of(frame))
    assert again.splits["variable"][0] == "one"
    assert again.options == screened.options
    r2 = mb.bootstrap(screened, replicates=2).performance.loc["r2"]
    assert r2["apparent"] == pytest.approx(screened.r_squared["r2"])
    assert abs(r2["optimism"]) < 0.1


def test_a_screen_that_nothing_passes_gives_no_split():
    trees = (mb.screened_tree(ipd_of(four_trials(seed, effect=0)), ["z"], trees=4) for seed in range(20))
    tree = next(tree for tree in trees if not tree.screening.kept)
    assert len(tree.subgroups) == 1
    assert "So the tree has no split" in repr(tree)
    assert tree.refit(screen_alpha=1).screening.kept == ["z"]


def test_a_real_split_is_stable(ipd):
    tree = mb.metamob(ipd, NAMES)
    found = mb.stability(tree, replicates=30, workers=1)
    assert found.variables.loc["x"].tolist() == [1, 1, True]
    assert found.variables["chosen"].drop("x").max() < 0.2
    assert abs(found.cuts.query("depth == 0")["cut"].median()) < 0.1
    assert found.sizes[2] >= found.same_variables > 0.7
    assert found.together.to_numpy() == pytest.approx(np.eye(2), abs=0.1)
    near = (ipd.frame["x"] - tree.splits["cut"][0]).abs().nsmallest(5).index
    assert found.people["together"][near].mean() < found.people["together"].mean() - 0.1
    assert found.people.groupby("subgroup")["together"].mean().tolist() == pytest.approx(
        np.diag(found.together)
    )
    assert "Number of subgroups (now 2)" in repr(found)
    assert found.plot().get_yticklabels()[0].get_text() == "x (in the tree)"
    pd.testing.assert_frame_equal(mb.stability(tree, replicates=30, workers=2).cuts, found.cuts)


def test_stability_words_a_cut_of_labels_and_only_names_rare_variables(ipd):
    frame = ipd.frame.assign(high=lambda frame: frame["x"] > 0)
    found = mb.stability(mb.metamob(ipd_of(frame), ["high", "z", "group"]), replicates=4)
    variables = found.variables
    variables.loc[["z", "group"], ["chosen", "root"]] = [[0.004, 0], [0.2, 0.002]]
    text = repr(dataclasses.replace(found, _variables=variables))
    assert "100%  False against True\n" in text
    assert "20%      <1%" in text
    assert "Chosen in under 1%: z." in text
    assert "\nz " not in text


def test_halving_keeps_noise_from_splitting():
    tree = mb.metamob(ipd_of(four_trials(effect=0)), NAMES)
    halved, counted = (mb.stability(tree, 40, duplicates=way).sizes for way in ("halved", "counted"))
    assert halved[1] >= 0.85
    assert counted[1] < halved[1] - 0.2


def test_stability_repeats_the_screen(screened):
    variables = mb.stability(screened, replicates=3).variables
    assert variables.index.name == screened.screening.table.index.name == "moderator"
    assert variables["kept"][["x", "one"]].tolist() == [1, 0]


def test_resampled_imputations_keep_their_values(ipd):
    frames = [
        ipd.frame.assign(z=lambda frame, value=value: frame["z"].mask(frame.index < 9, value))
        for value in (0, 1)
    ]
    imputed = mb.Imputations.from_frames(frames, trial="trial", treatment="treat", outcome="y")
    weight = np.arange(600) % 3 / 2
    direct = mb.moderators(ipd_of(frames[1].assign(w=weight), weights="w"), ["z"])
    pd.testing.assert_frame_equal(
        mb.moderators(_weighted(imputed, weight, 600)[1], ["z"]).table, direct.table
    )


def test_bad_arguments_are_named(ipd, screened):
    with pytest.raises(mb.InputError, match="Did you mean 'alpha'"):
        mb.screened_tree(ipd, NAMES, alhpa=0.1)
    with pytest.raises(mb.InputError, match="needs a tree"):
        mb.stability(screened.screening.forest)
