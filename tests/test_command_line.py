"""The tree and demo commands, and the mistakes that stop an analysis before its work."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from awkward import GRADES, awkward_trials
from commands import run_command
from trials import four_trials, ipd_of

import metamob_bayes as mb

ROLES = ["--trial", "trial", "--treatment", "treat", "--outcome", "y"]


@pytest.fixture
def command():
    return run_command


@pytest.fixture
def file(tmp_path):
    frame = four_trials()
    frame["arm"] = frame["treat"].map({0: "None", 1: "CBT"})
    frame.assign(centre="only", patient=[f"P{row}" for row in frame.index]).to_csv(
        tmp_path / "t.csv", index=False
    )
    return tmp_path / "t.csv"


def test_options_reach_the_tree(command, tmp_path):
    frame = (
        awkward_trials().round(3).assign(w=lambda frame: 1 + frame.index % 2, known=lambda frame: frame["z"])
    )
    frame["treat"] = frame["treat"].map({0: "None", 1: "CBT"})
    frame.fillna({"gappy": -99}).to_csv(tmp_path / "t.csv", index=False)
    options = (
        "--moderators x,gappy,grade,tied --control None --weights w --offset known --missing -99 "
        f"--categorical tied --ordered grade={','.join(GRADES)} --model metamob-ri --adjust z "
        "--alpha 0.5 --min-size 25 --max-depth 4"
    )
    ipd = ipd_of(frame.astype({"tied": "category"}), control="None", weights="w", offset="known")
    settings = {"model": "metamob-ri", "adjust": ["z"], "alpha": 0.5, "min_size": 25, "max_depth": 4}
    tree = mb.metamob(ipd, ["x", "gappy", "grade", "tied"], **settings)
    assert set(tree.splits["variable"]) == {"x", "gappy", "grade", "tied"}
    assert command("tree", tmp_path / "t.csv", *ROLES, *options.split()) == (0, f"{tree}\n", "")


def test_the_demo_finds_the_tree_that_it_announces(command):
    code, output, errors = command("demo")
    assert (code, errors) == (0, "")
    assert re.findall(r"Split on (\w+)", output) == ["x2", "x1", "x5"]


def test_a_real_trial(command, load_data, tmp_path):
    load_data("../data/opt").to_csv(tmp_path / "opt.csv", index=False)
    options = (
        "--trial clinic --treatment treat --outcome pd_v5 "
        "--moderators age,black,education,bmi,tobacco,pd_base,bop_base"
    )
    code, output, errors = command("tree", tmp_path / "opt.csv", *options.split())
    assert (code, errors) == (0, "")
    assert "659 people in 4 trials (clinic). 164 rows left out." in output
    assert re.search(r"Split on (\w+)", output)[1] == "pd_base"
    # The share of black patients follows the clinics' effects, but says nothing of effects within them.
    assert "Split on black" not in output


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("--moderators x,gruop", ["'gruop'", "Did you mean 'group'"]),
        ("--moderators ,", ["--moderators"]),
        ("--moderators x,y", ["'y'", "outcome"]),
        ("--moderators patient", ["'patient'"]),
        ("--treatment arm", ["--control", "'CBT'", "'None'"]),
        ("--control placebo", ["--control", "'placebo'"]),
        ("--outcome group", ["'group'", "not a number"]),
        ("--trial centre", ["only one trial", "--model"]),
        ("--prior turner-2015", ["turner-2015", "log odds"]),
        ("--alpha 5", ["--alpha", "0 to 1"]),
        ("--min-size 0", ["--min-size"]),
        ("--max-depth -1", ["--max-depth"]),
        ("--model metaMOB-SI", ["--model", "Did you mean 'metamob-si'"]),
        ("--split-on treatment", ["--split-on", "'effect'"]),
        ("--ordered group", ["--ordered group="]),
        ("--encoding latin-99", ["--encoding"]),
        ("--sheet data", ["--sheet", "workbooks"]),
        ("--recode group", ["--recode", "incomplete"]),
    ],
)
def test_a_mistake_is_explained_in_the_command_s_terms(command, file, mistake, words):
    code, output, errors = command("tree", file, *ROLES, "--moderators", "x", *mistake.split())
    assert (code, output) == (1, "")
    assert errors.startswith("Error: ")
    assert [word for word in words if word not in errors] == []
    assert not re.search(r"\b(?!group=)\w+=", errors)


@pytest.mark.parametrize(("name", "code"), [("t.csv", 0), ("absent.csv", 1)])
def test_a_whole_process_ends_with_its_status_and_no_traceback(file, name, code):
    mb.metamob(ipd_of(four_trials()), ["x"])  # Leaves the compiled program for the process to load.
    process = subprocess.run(
        [sys.executable, "-m", "metamob_bayes", "tree", name, *ROLES, "--moderators", "x"],
        cwd=file.parent,
        env=os.environ | {"PYTHONPATH": str(Path(mb.__file__).parents[1])},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == code
    assert ("Split on x" in process.stdout) == (code == 0)
    assert re.fullmatch(r"Error: .*absent\.csv.*\n" if code else "", process.stderr)


def test_one_file_per_trial_in_mixed_formats(command, tmp_path):
    frame = four_trials()
    paths = [
        tmp_path / f"{name}.{'csv' if at % 2 else 'dta'}" for at, name in enumerate(frame["trial"].unique())
    ]
    for path, name in zip(paths, frame["trial"].unique(), strict=True):
        part = frame.loc[frame["trial"] == name, ["treat", "y", "x"]]
        if path.suffix == ".csv":
            part.rename(columns=str.upper).to_csv(path, index=False)
        else:
            part.to_stata(path, write_index=False)
    tree = mb.metamob(ipd_of(frame), ["x"])
    assert command("tree", *paths, *ROLES[2:], "--moderators", "x") == (0, f"{tree}\n", "")


@pytest.mark.parametrize(
    ("mistake", "settings", "words"),
    [
        ("--covariates x,gruop", "", ["'gruop'", "Did you mean 'group'"]),
        ("--covariates ,", "", ["--covariates"]),
        ("--covariates x,y", "", ["'y'", "outcome"]),
        ("--covariates patient", "", ["'patient'"]),
        ("--better less", "", ["--better", "'lower'"]),
        ("--threshold -2", "", ["--better 'lower' or --better 'higher'"]),
        ("--threshold 2 --better lower", "", ["--threshold -2"]),
        ("--imputations 1", "", ["--imputations"]),
        ("--skip trees", "", ["--skip", "Did you mean 'tree'"]),
        ("--prior rodes-2015", "", ["rhodes-2015"]),
        ("--link cloglog", "", ["--link"]),
        ("", "imputatons = 5", ["'imputatons'", "Did you mean 'imputations'"]),
        ("", "seed = 'one'", ["seed must be a number"]),
        ("", "ordered = ['a']", ["ordered must be a table"]),
        ("", "better = lower", ["not valid TOML", "line 1"]),
        ("", "[ordered]\ngroup = ['a', 'b']", ["'group'", "known ones: 'a', 'b'"]),
    ],
)
def test_a_mistake_stops_an_analysis_before_its_work(command, file, mistake, settings, words):
    config, out = file.with_name("settings.toml"), file.with_name("out")
    config.write_text(settings)
    options = ["--covariates", "x", "--out", out, "--config", config, *mistake.split()]
    code, output, errors = command("analyze", file, *ROLES, *options)
    assert (code, output, errors.count("\n")) == (1, "", 1)
    assert [word for word in words if word not in errors] == []
    assert sorted(path.name for path in file.parent.iterdir()) == ["settings.toml", "t.csv"]


def test_the_folder_is_checked_before_the_data_are_read(command, tmp_path):
    (tmp_path / "report.html").write_text("earlier")
    arguments = ["analyze", "absent.csv", *ROLES, "--covariates", "x"]
    assert "--overwrite" in command(*arguments, "--out", tmp_path)[2]
    assert "is a file" in command(*arguments, "--out", tmp_path / "report.html" / "inside")[2]
    assert command(*arguments)[0] == 2
    assert (tmp_path / "report.html").read_text() == "earlier"


def test_an_analysis_that_fits_no_model_leaves_no_report(command, tmp_path):
    frame = four_trials()
    frame.assign(treat=1 * (frame["trial"] < "T2")).to_csv(tmp_path / "t.csv", index=False)
    code, _, errors = command(
        "analyze", tmp_path / "t.csv", *ROLES, "--covariates", "x", "--out", tmp_path / "out"
    )
    assert (code, (tmp_path / "out").exists()) == (1, False)
    assert "Error: No model could be fitted. No trial in 'trial' has both arms" in errors
