"""The sections on the prediction models, their validation and the treatment rule."""

import functools

import numpy as np

from metamob_bayes.models.risk import SCORE
from metamob_bayes.models.selection import SELECTING
from metamob_bayes.report.formatting import count
from metamob_bayes.report.html.parts import Section, Table, percent, picture
from metamob_bayes.report.html.rule_finding import rule_condition
from metamob_bayes.report.html.words import Words, cell
from metamob_bayes.report.validation_text import LABELS
from metamob_bayes.workflows.analysis.result import Analysis

_MEASURES = ("r2", "c_statistic", "calibration_slope", "benefit_slope", "benefit_qini")
_RULE_ROWS = {
    "effect_recommended": "Among those it treats",
    "effect_not_recommended": "Among the rest",
    "gap": "The gap between them",
    "gap_within_trials": "That gap within trials",
    "treat_all": "Among everyone",
}


def model_section(analysis: Analysis, words: Words) -> Section:
    steps = ("effect_model", "effect_posterior", "benefit", "risk_model", "risk_strata")
    section = Section("Predicting each person's effect", steps)
    if (fit := analysis.effect_model) is not None:
        table, selects = fit.coefficients, fit.method in SELECTING
        table = table[table.index.str.startswith("treatment:") & (table["estimate"] != 0)]
        section.add(
            "The effect model lets every covariate predict the outcome and change the effect. Each is centred in its "
            "trial, so that differences between trials cannot pass for differences between people."
        )
        if table.empty:
            scale = f", as its {words.ratio_name}" if words.ratio_name else ""
            section.add(f"It kept no interaction, so it gives everyone the same effect{scale}.")
        else:
            scale = f"log {words.ratio_name}" if words.ratio_name else words.measure
            rows = [[str(name).removeprefix("treatment:"), cell(row)] for name, row in table.iterrows()]
            section.add(
                Table(
                    "The effect model's interactions", ["Covariate", f"Change in the {scale}, per unit"], rows
                ),
                "These were selected and shrunk by the same data, so they have no intervals, and are no tests."
                if selects
                else "The 95% intervals are not adjusted for their number.",
            )
    post = analysis.effect_posterior
    if analysis.benefit is not None and post is not None and post.converged:
        rows = [[str(band), percent(share)] for band, share in analysis.benefit["share_of_people"].items()]
        benefit = rule_condition(analysis, words).replace("predicted ", "")
        section.add(
            f"Its posterior, with all interactions shrunk, gives each person a probability of {benefit} "
            "in the average trial.",
            Table("The probabilities of benefit", ["Probability", "Share of people"], rows),
        )
    risk, strata = analysis.risk_model, analysis.risk_strata
    if risk is not None and strata is not None:
        term = f"treatment:{SCORE}"
        slope = (
            f" The interaction is {cell(risk.coefficients.loc[term])}."
            if term in risk.coefficients.index
            else ""
        )
        names = [f"{number + 1}" for number in range(len(strata))]
        names[0], names[-1] = f"{names[0]} (lowest)", f"{names[-1]} (highest)"
        rows = [
            [name, count(round(row["n"])), *words.effect_cells(row)]
            for name, row in zip(names, strata.to_dict("records"), strict=True)
        ]
        section.add(
            f"The risk model asks less of the data. It predicts {words.outcome} blind to the arm, and lets the "
            f"effect change with that one score.{slope}"
            + " With one ratio for all, the absolute difference still depends on the risk."
            * words.is_risk,
            Table("The effect by risk score", ["Group", "People", *words.effect_header], rows),
        )
    return section


def validation_section(analysis: Analysis, words: Words) -> Section:
    section = Section("Validation", ("effect_bootstrap", "risk_bootstrap", "held_out"))
    columns = {}
    for title, result in (
        ("Effect model", analysis.effect_bootstrap),
        ("Risk model", analysis.risk_bootstrap),
    ):
        if result is not None:
            columns[f"{title}, new people"] = result.intervals.rename(columns={"corrected": "estimate"})
    if (held_out := analysis.held_out) is not None:
        columns["Effect model, a trial left out"] = held_out.pooled
    if not columns:
        return section
    names = [name for name in _MEASURES if all(name in table.index for table in columns.values())]
    rows = [[LABELS[name], *(cell(table.loc[name]) for table in columns.values())] for name in names]
    section.add(
        "A model looks better in the people who shaped it than it will in others. The bootstrap corrects for that, "
        "and leaving each trial out shows how well the model travels.",
        Table("Performance, with 95% intervals", ["Measure", *columns], rows),
        "The upper rows are about the outcome, and the last two about the effect. Slopes are ideally 1. The benefit "
        "slope and the Qini area are near 0 if the predicted differences in effect are noise. A dash marks a measure "
        "with no value, as when everyone gets the same effect.",
    )
    measure = "c_statistic" if words.is_risk else "r2"
    if held_out is not None and np.isfinite(held_out.performance[measure]).any():
        caption = "Each trial, predicted by an effect model of the others."
        section.add(picture(caption, functools.partial(held_out.plot, measure=measure)))
    return section


def rule_section(analysis: Analysis, words: Words) -> Section:
    section = Section("A treatment rule", ("rule",))
    if (rule := analysis.rule) is None:
        return section
    effects, factor = rule.effects, 100 if words.is_risk else 1
    share = effects["estimate"]["share_treated"]
    section.add(
        f"The rule treats those with {rule_condition(analysis, words)} in the effect model: {percent(share)} of "
        "people. Each person is judged by a rule that was learnt without them (cross-fitting). The intervals are for "
        "people like those in these trials, so they are narrower than those for the average over all trials."
    )
    rows = [
        [label, cell(row, factor=factor), f"{factor * row['apparent']:z.3g}"]
        for name, label in _RULE_ROWS.items()
        if np.isfinite((row := effects.loc[name])["apparent"])
    ]
    caption = (
        f"The difference in {words.outcome}, treated less control" + ", in percentage points" * words.is_risk
    )
    section.add(Table(caption, ["", "Cross-fitted (95% interval)", "Before correction"], rows))
    if 0 < share < 1 or rule.curve.xs("share_treated", level="quantity")["estimate"].nunique() > 2:
        caption = (
            "The rule at other thresholds. One that is picked from this curve will look better than it is."
        )
        section.add(picture(caption, rule.plot))
    return section
