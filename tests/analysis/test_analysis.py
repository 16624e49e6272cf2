"""One analysis from a file to its report. The tests share it, since it compiles many programs."""

import base64
import csv
import dataclasses
import html.parser
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_command
from matplotlib.figure import Figure
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.report.html import folder as folders
from metamob_bayes.report.html.findings import findings
from metamob_bayes.report.html.glossary import measure_meaning
from metamob_bayes.report.html.page import render
from metamob_bayes.report.html.words import Words, estimate_text
from metamob_bayes.workflows.analysis import steps

SCRIPT, MATH, FORMULA = "<script>alert(1)</script>", "$x^$", "=1+1"
COVARIATES = [SCRIPT, MATH, FORMULA]
ROLES = ["--trial", "trial", "--treatment", "treat", "--outcome", "y"]
AVERAGE_ONLY = ["screen", "tree", "models", "posterior", "validation", "rule"]


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def frame():
    """The effect is -1 up to SCRIPT = 0, and 1.5 above. MATH follows the trials' effects, but no person's."""
    frame, rng = four_trials(size=150, effect=2.5), np.random.default_rng(1)
    level = frame["trial"].str[1].astype(int) - 1.5
    frame["y"] += frame["treat"] * (0.6 * level - 1)
    frame["z"] += 2 * level
    frame[FORMULA] = rng.choice(["@a", "b"], len(frame))
    frame.loc[::15, "y"] = frame.loc[::17, "z"] = np.nan
    frame["trial"] = frame["trial"].replace({"T0": "+T0", "T1": "$a^$"})
    frame["patient"] = [f"{row:05}" for row in frame.index]
    return frame.rename(columns={"x": SCRIPT, "z": MATH}).round(6)


@pytest.fixture(scope="module")
def done(frame, tmp_path_factory):
    """The command's result, the folder and the analysis."""
    home, made, analyze = tmp_path_factory.mktemp("analysis"), [], steps.analyze
    frame.to_csv(home / "trials.csv", index=False)
    (home / "settings.toml").write_text(
        'files = "trials.csv"\nout = "out"\nbetter = "higher"\nimputations = 2\nreplicates = 20\nseed = 1\n'
        'alpha = 0.01\nmethod = "mpl"\n'
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps, "analyze", lambda *a, **k: made.append(analyze(*a, **k)) or made[0])
        options = ["--covariates", ",".join(COVARIATES), "--config", home / "settings.toml", "--seed", 7]
        result = run_command("analyze", *ROLES, *options, "--better", "lower")
    return result, home / "out", made[0]


@pytest.fixture
def analysis(done):
    return done[2]


@pytest.fixture
def page(done):
    return Page((done[1] / "report.html").read_text("utf-8"))


def headlines(analysis):
    return " ".join(finding.headline for finding in findings(analysis))


def test_every_step_runs_with_options_over_the_file_s_settings(done, analysis):
    (code, output, errors), out, _ = done
    assert (code, analysis.not_run) == (0, {})
    assert "[20/20] " in errors
    assert "] Treatment rule" in errors
    assert output.endswith(f"The report is {out / 'report.html'}\n")
    assert (analysis.settings.seed, analysis.settings.better, len(analysis.imputations)) == (7, "lower", 2)
    assert {path.relative_to(out) for path in out.rglob("*.*")} == set(folders._OURS)


def test_the_findings_are_the_truth(analysis):
    assert f"differs between subgroups defined by {SCRIPT}." in headlines(analysis)
    assert "A treatment rule does better than treating everyone or nobody." in headlines(analysis)
    assert MATH not in headlines(analysis)
    assert analysis.tree.splits["cut"][0] == pytest.approx(0, abs=0.1)
    ecological = analysis.effect_model.coefficients.loc[f"treatment:{MATH}"]
    assert ecological["lower"] < 0 < ecological["upper"]
    assert analysis.effect_model.options["within_trial"]
    assert analysis.risk_model.options["within_trial"]


def test_the_page_is_self_contained_and_names_stay_text(page):
    assert page.tags.isdisjoint({"script", "link", "iframe", "object"})
    assert all(link.startswith(("#", "data:image/")) for link in page.links)
    assert not re.search(r"url\(|@import|\bnan\b", page.text)
    pictures = [Page(base64.b64decode(link.split(",")[1]).decode()) for link in page.links if link[0] != "#"]
    assert not any("script" in picture.tags for picture in pictures)
    for name in COVARIATES:
        assert name in page.text
        assert any(name in picture.text for picture in pictures)


def test_the_page_leads_with_findings_and_ends_with_methods(page):
    order = [
        "Findings",
        "differs between subgroups",
        "REML",
        "The seed was 7.",
        "HalfCauchy",
        "Versions: Python",
    ]
    positions = [page.text.index(order[0])]
    for words in order[1:]:
        positions.append(page.text.index(words, positions[-1]))
    assert len(page.text) - positions[-1] < 300


def test_tables_hold_the_numbers_and_no_formula_or_person(done, analysis, frame, page):
    cells = {
        cell
        for path in done[1].rglob("*.csv")
        for row in csv.reader(io.StringIO(path.read_text()))
        for cell in row
    }
    assert {f"'{FORMULA}", "'+T0", SCRIPT, MATH} <= cells
    assert all(float(cell) <= 0 for cell in cells if cell.startswith(tuple("=+-@")))
    subgroups = pd.read_csv(done[1] / "tables/subgroups.csv")
    assert subgroups["effect"].tolist() == pytest.approx(
        analysis.tree.subgroups["effect"].tolist(), rel=1e-12
    )
    outcomes = {str(value) for value in frame["y"].dropna()}
    assert outcomes.isdisjoint(cells | set(re.findall(r"-?[\d.]+", page.text)))


def test_every_result_plots_odd_names(analysis):
    results = [getattr(analysis, field.name) for field in dataclasses.fields(analysis)]
    plots = [
        result.plot for result in results if hasattr(result, "plot") and type(result) is not pd.DataFrame
    ]
    assert len(plots) == 18
    for plot in (*plots, analysis.plot):
        ax = Figure().subplots()
        assert plot(ax=ax) is ax
        ax.figure.savefig(io.BytesIO(), format="svg")  # A name that is read as a formula fails here.


def test_a_loaded_tree_draws_its_splits_and_leaves_without_overlap(done, analysis):
    ax = mb.load(done[1] / "models/tree.metamob").plot(Figure(figsize=(7, 4)).subplots())
    texts = [text.get_text() for text in ax.texts]
    assert {SCRIPT, "effect differs, p < 0.001", f"> {analysis.tree.root.split.wording.cut}"} <= set(texts)
    assert sum(" to " in text for text in texts) == len(analysis.tree.subgroups)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent().padded(-1) for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_tree_without_a_split_in_effect_is_no_evidence(analysis, monkeypatch):
    stump = dataclasses.replace(analysis, tree=analysis.tree.refit(alpha=1e-300), stability=None)
    assert "There is no evidence of subgroups" in headlines(stump)
    prognostic = analysis.tree.splits.assign(kind="prognosis")
    monkeypatch.setattr(mb.Tree, "splits", property(lambda _: prognostic))
    assert "There is no evidence of subgroups" in headlines(analysis)


def test_a_gap_that_lies_between_trials_is_no_useful_rule(analysis):
    effects = analysis.rule._effects.copy()
    effects.loc[(0.0, "gap_within_trials"), "upper"] = 0.1
    between = dataclasses.replace(analysis, rule=dataclasses.replace(analysis.rule, _effects=effects))
    assert "not shown to be useful. A rule by subgroup may be." in headlines(between)
    alone = dataclasses.replace(between, tree=analysis.tree.refit(alpha=1e-300), stability=None)
    assert "There is no evidence of a useful treatment rule." in headlines(alone)


def test_a_limit_shows_its_side_of_no_effect(analysis):
    words = Words.of(analysis)
    assert words.span(-0.67, 0.0044) == "-0.67 to 0.004"
    assert dataclasses.replace(words, ratio_name="odds ratio").span(-0.148, -0.003) == "0.86 to 0.997"
    assert estimate_text(-0.33, -0.66, -0.003) == "-0.33 (-0.66 to -0.003)"


@pytest.mark.parametrize(
    ("better", "words"),
    [
        (None, "lowers y."),
        ("lower", "lowers y, which is a benefit."),
        ("higher", "lowers y, which is a harm."),
    ],
)
def test_which_way_is_better_is_never_guessed(better, words):
    ipd = ipd_of(four_trials(effect=-3))
    analysis = mb.analyze(ipd, ["x", "z"], better=better, skip=AVERAGE_ONLY, progress=False)
    assert f"On average, the treatment {words}" in headlines(analysis)
    assert ("better='lower'" in Page(render(analysis, [])).text) == (better is None)
    assert analysis.imputations is None


def test_an_effect_that_is_clear_only_in_these_trials_is_said_to_be_so():
    frame = four_trials(effect=0)
    frame["y"] -= frame["treat"] * frame["trial"].map({"T0": 0, "T1": 0, "T2": 0.2, "T3": 3})
    analysis = mb.analyze(ipd_of(frame), ["x", "z"], skip=AVERAGE_ONLY, progress=False)
    assert headlines(analysis).startswith("In these trials the treatment lowers y. How far that generalizes")


def test_one_trial_gets_a_common_effect_and_reasons():
    frame = four_trials(trials=1).assign(same=1)
    analysis = mb.analyze(ipd_of(frame), ["x", "same"], skip=AVERAGE_ONLY, progress=False)
    design = np.column_stack([frame["treat"], frame["x"], frame["same"]])
    assert analysis.average.average_effect["effect"] == pytest.approx(
        np.linalg.lstsq(design, frame["y"])[0][0]
    )
    text = Page(render(analysis, [])).text
    assert "Only one trial" in text
    assert "same was set aside, since it is constant." in text


def test_a_step_that_fails_is_reported_and_the_rest_go_on(monkeypatch):
    def refuse(_):
        raise mb.FitError("Too few events.")

    monkeypatch.setattr(steps, "trial_effects", refuse)
    skip = [step for step in AVERAGE_ONLY if step != "tree"]
    analysis = mb.analyze(ipd_of(four_trials()), ["x", "z"], skip=skip, progress=False)
    assert (analysis.failed, analysis.tree.splits["variable"][0]) == (("trial_effects",), "x")
    assert "Could not be done: Effects by trial. Too few events." in Page(render(analysis, [])).text


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_report_is_replaced_only_when_asked_and_only_whole(tmp_path, monkeypatch):
    analysis = mb.analyze(ipd_of(four_trials()), ["x", "z"], skip=AVERAGE_ONLY, progress=False)
    for name in ("report.html", "tables/rule.csv", "tables/mine.csv", "models/average.metamob"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("earlier")
    before, replace = contents(tmp_path), Path.replace
    with pytest.raises(mb.InputError, match="already exists"):
        analysis.write(tmp_path)

    def interrupted(source, target):
        if source.parts[-2:] == ("new", "report.html"):
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            analysis.write(tmp_path, overwrite=True)
    assert contents(tmp_path) == before
    analysis.write(tmp_path, overwrite=True)
    assert [path.name for path, text in contents(tmp_path).items() if text == b"earlier"] == ["mine.csv"]
    assert not (tmp_path / "tables/rule.csv").exists()


@pytest.mark.parametrize("name", ["tree", "effect_model", "risk_model", "effect_posterior"])
def test_predict_scores_a_file_as_the_fit_does(done, analysis, frame, tmp_path, name):
    new = frame[["patient", *COVARIATES]].iloc[[40, 34, 2, 17]]
    new.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    model, fit = done[1] / f"models/{name}.metamob", getattr(analysis, name)
    better = ["--better", "lower"] * (name == "effect_posterior")
    code, output, errors = run_command("predict", model, tmp_path / "new.csv", "--id", "patient", *better)
    assert (code, errors) == (0, "")
    scored = pd.read_csv(io.StringIO(output), dtype={"patient": str})
    assert scored["patient"].tolist() == ["00040", "00034", "00002", "00017"]
    assert scored["effect"].to_numpy() == pytest.approx(fit.predict_effect(new))
    assert scored["control"].to_numpy() == pytest.approx(fit.predict(new, treated=False))
    if better:
        assert scored["prob_benefit"].to_numpy() == pytest.approx(
            fit.prob_benefit(new, better="lower").to_numpy()
        )


def test_predict_refuses_a_code_for_missing_until_told_what_it_is(done, frame, tmp_path):
    new, model = tmp_path / "new.csv", done[1] / "models/effect_model.metamob"
    frame[COVARIATES].head(2).assign(**{SCRIPT: [0.5, -99]}).to_csv(new, index=False)
    code, output, errors = run_command("predict", model, new)
    assert (code, output) == (1, "")
    assert all(part in errors for part in (SCRIPT, "-99", "row 2", "--missing"))
    filled, far = (
        pd.read_csv(io.StringIO(run_command("predict", model, new, *way)[1]))["effect"][1]
        for way in (["--missing", "-99"], ["--extrapolate"])
    )
    assert abs(filled) < 3 < abs(far)


def test_predict_writes_a_file_once_and_explains_mistakes(done, frame, tmp_path):
    model, new, out = done[1] / "models/tree.metamob", tmp_path / "new.parquet", tmp_path / "scored.csv"
    frame[COVARIATES].head(3).to_parquet(new)
    assert run_command("predict", model, new, "--out", out) == (0, "", "")
    assert pd.read_csv(out)["row"].tolist() == [1, 2, 3]
    frame[COVARIATES].rename(columns={MATH: "$x^"}).to_csv(tmp_path / "typo.csv", index=False)
    for arguments, words in [
        ((model, new, "--out", out), "--overwrite"),
        ((model, new, "--out", new, "--overwrite"), "is an input"),
        ((model, tmp_path / "typo.csv"), "Did you mean '$x^'"),
        ((model, new, "--better", "lower"), "needs a posterior"),
        ((new, new), "new.parquet"),
    ]:
        code, output, errors = run_command("predict", *arguments)
        assert (code, output, errors.count("\n")) == (1, "", 1)
        assert words in errors


def test_the_prose_explains_its_measure_and_holds_no_python(analysis):
    frame = four_trials()
    frame.loc[0, "z"] = 999
    frame.loc[frame["trial"] == "T0", "y"] *= 20
    frame["lacking"] = frame["x"].mask(frame["trial"] == "T1")
    audit = ipd_of(frame).audit()
    assert {flag.kind for flag in audit.flags} >= {"missing-code", "outcome-sd", "absent"}
    source = render(dataclasses.replace(analysis, audit=audit), [])
    prose = Page(re.sub(r"<(pre|style)>.*?</\1>", "", source, flags=re.DOTALL)).text
    assert "The mean difference is the average outcome with treatment, less that without." in prose
    assert not re.findall(r"\w=|mb\.|read_ipd|\(fit|\(tree", prose)
    survival = dataclasses.replace(Words.of(analysis), ratio_name="hazard odds ratio")
    assert "close to the hazard ratio" in measure_meaning(survival)


def test_a_report_withholds_a_tiny_trial_and_the_next_smallest(tmp_path):
    frame = four_trials()
    frame.loc[[0, 1], ["trial", "treat"]] = [["pair", 0], ["pair", 1]]
    found = mb.analyze(ipd_of(frame), ["x"], skip=AVERAGE_ONLY, progress=False)
    found = dataclasses.replace(found, held_out=mb.leave_one_trial_out(found.average))
    assert "Withheld here" in found.write(tmp_path).read_text("utf-8")
    for name, columns in {
        "audit_trials": ["outcome_mean", "outcome_sd"],
        "trial_effects": ["effect", "lower", "shrunk"],
        "held_out_trials": ["rmse", "calibration_intercept"],
    }.items():
        table = pd.read_csv(tmp_path / "tables" / f"{name}.csv", index_col="trial")[columns]
        assert set(table.index) - set(table.dropna(how="all").index) == {"pair", "T0"}
    assert found.trial_effects.table["effect"].notna().all()
