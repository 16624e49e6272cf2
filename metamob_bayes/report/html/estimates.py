"""The sections on the data, the average effect and the subgroups."""

import functools

import numpy as np

from metamob_bayes.report.formatting import count, p_cell, plain_rule, plural, untested_lines
from metamob_bayes.report.html.glossary import plain_flag
from metamob_bayes.report.html.parts import Section, Table, chance, joined, percent, picture, sentences
from metamob_bayes.report.html.words import Words, cell
from metamob_bayes.report.prior_text import conflict_sentences
from metamob_bayes.workflows.analysis.result import Analysis
from metamob_bayes.workflows.analysis.steps import MANY_TRIALS

_KINDS = {"effect": "The effect differs", "prognosis": "Prognosis only", "unclear": "Unclear"}
_MOST_FLAGS = 25
_TRIAL_COLUMNS = {
    "rows": "Rows",
    "control": "Control",
    "treated": "Treated",
    "missing_outcome": "No outcome",
    "events": "Events",
    "outcome_mean": "Outcome, mean",
    "outcome_sd": "Outcome, SD",
}


def average_section(analysis: Analysis, words: Words) -> Section:
    section = Section(
        "The average effect", ("average", "average_reml", "average_common", "trial_effects", "posterior")
    )
    if (fit := analysis.average) is None:
        return section
    adjust, post = analysis.settings.adjust, analysis.posterior
    section.add(
        sentences(
            f"The effect is adjusted for {joined(adjust)}."
            if adjust
            else "The effect is not adjusted for covariates.",
            "With one trial to compare the arms, nothing is known of how it would vary between trials."
            if fit.tau1 is None
            else "MPL, on which the findings rest, has a weak prior on how much it varies between trials (tau). "
            "REML has none."
            if analysis._plan.trials > MANY_TRIALS
            else "Few trials say little on how much it varies between them (tau). REML often puts tau at zero, "
            "and MPL, on which the findings rest, uses a weak prior to avoid that. If the two differ much, "
            "the interval depends on the prior.",
        )
    )
    fits = {"MPL" if fit.tau1 is not None else "One common effect": fit, "REML": analysis.average_reml}
    fits["These trials alone (common effect)"] = analysis.average_common
    rows = [
        [name, *words.effect_cells(one.average_effect), "-" if one.tau1 is None else f"{one.tau1:.2g}"]
        for name, one in fits.items()
        if one is not None
    ]
    if post is not None and post.converged:
        blank = [""] * (len(words.effect_header) - 1)
        tau = "-" if post.tau1 is None else f"{post.tau1:.2g}"
        rows.append(["Posterior", words.cell(post.average_effect), *blank, tau])
    section.add(Table("The average effect, by each method", ["", *words.effect_header, "Tau"], rows))
    if post is not None and post.converged:
        lower = float(np.mean(post._average_draws < 0))
        section.add(
            f"The posterior probability that the treatment {words.direction(-1 if lower >= 0.5 else 1)}"
            f"{',' * bool(words.better)} is {chance(max(lower, 1 - lower))}, for the average trial."
        )
    section.add(*conflict_sentences(fit))
    if analysis.trial_effects is not None:
        caption = (
            "Each trial's own effect, and that effect shrunk towards the others'. The last line is the range in "
            "which the true effect of a new trial would fall."
        )
        section.add(picture(caption, analysis.trial_effects.plot))
    return section


def subgroup_section(analysis: Analysis, words: Words) -> Section:
    section = Section("Subgroups", ("tree", "stability"))
    if (tree := analysis.tree) is None:
        return section
    section.add(
        "The tree splits people only where a test within trials is significant, after allowing for every covariate "
        "and cut that was tried. A covariate that merely differs between trials cannot make a split."
    )
    section.add(untested_lines(tree.untested))
    if tree.root.split is None:
        section.add("It made no split.")
        return section
    subgroups = [
        [str(number), plain_rule(row["rule"]), count(round(row["n"])), *words.effect_cells(row)]
        for number, row in enumerate(tree.subgroups.to_dict("records"))
    ]
    splits = [
        [
            row["variable"],
            count(round(row["n"])),
            p_cell(row["p"], "-"),
            p_cell(row["p_effect"], "-"),
            _KINDS[row["kind"]],
        ]
        for row in tree.splits.to_dict("records")
    ]
    section.add(
        picture(
            "The tree. Its intervals allow for the search, but its estimates tend to lie too far apart.",
            tree.plot,
        ),
        Table("The subgroups", ["#", "Who", "People", *words.effect_header], subgroups, (0, 1)),
        "Do not compare subgroups by the overlap of their intervals. These share the variation between trials, which "
        "cancels from a difference. The splits' tests make that comparison.",
        Table(
            "The splits", ["Covariate", "People", "p, split", "p, effect differs", "Verdict"], splits, (0, 4)
        ),
    )
    if (found := analysis.stability) is not None:
        section.add(
            f"In {plural(found.replicates, 'resample')}, {percent(found.same_variables)} of the trees split on the "
            "same covariates in the same places. A resample's tests have the power of half the data."
        )
    return section


def screen_section(analysis: Analysis, words: Words) -> Section:
    section = Section("Covariates, one at a time", ("interactions", "screening"))
    if (found := analysis.interactions) is None:
        return section
    screening, scale = analysis.screening, f"log {words.ratio_name}" if words.ratio_name else words.measure
    section.add(
        f"Each covariate's interaction is the change in the {scale} for one unit or level more, among people of the "
        "same trial. Go by Holm's p, which allows for the number of tests."
        + " The screen is lenient, and passing it is no evidence: it only picks the tree's candidates."
        * (screening is not None)
    )
    rows = [
        [
            str(name),
            f"{row['df'] + 1:.0f} labels" if row["df"] > 1 else cell(row),
            p_cell(row["p"], "-"),
            p_cell(row["p_adjusted"], "-"),
        ]
        + ([] if screening is None else ["passed" if name in screening.kept else ""])
        for name, row in found.table.sort_values("p", kind="stable").iterrows()
    ]
    header = [
        "Covariate",
        "Interaction (95% interval)",
        "p",
        "Holm's p",
        *["Screen"] * (screening is not None),
    ]
    section.add(Table("Interactions with the treatment", header, rows))
    section.add(untested_lines(found.untested))
    if found["p"].notna().any():
        section.add(
            picture(
                "The same interactions, for one SD of a number. Open marks compare trials, and are no evidence.",
                found.plot,
            )
        )
    return section


def data_section(analysis: Analysis, _: Words) -> Section:
    section, plan = Section("The data", ("audit", "imputations")), analysis._plan
    section.add([f"{name} was set aside, since {reason}." for name, reason in plan.set_aside.items()])
    if (audit := analysis.audit) is not None:
        flags = [plain_flag(flag.message) for flag in audit.flags]
        if len(flags) > _MOST_FLAGS:
            flags = [*flags[:_MOST_FLAGS], f"{len(flags) - _MOST_FLAGS} more are in tables/audit_flags.csv."]
        section.add("The audit raised these points." if flags else "The audit raised no flags.", flags)
        trials = audit.trials
        rows = [
            [
                str(name),
                *(
                    "-" if np.isnan(v) else f"{v:.4g}" if "outcome_" in str(c) else count(v)
                    for c, v in row.items()
                ),
            ]
            for name, row in trials.to_dict("index").items()
        ]
        section.add(
            Table(
                "The trials", [analysis.ipd.roles.trial, *trials.rename(columns=_TRIAL_COLUMNS).columns], rows
            )
        )
        if audit.balance.notna().any(axis=None):
            caption = "How far the arms differ at baseline. Small trials differ more by chance."
            section.add(picture(caption, functools.partial(audit.plot, kind="balance")))
    if (imputed := analysis.imputations) is not None:
        holes = joined((f"{name} ({count(number)})" for name, number in plan.holes.items()), 20)
        section.add(
            f"Missing values were imputed {len(imputed)} times, in {holes}. That assumes that they are missing at "
            "random, given the trial, the arm, the outcome and the covariates.",
            picture("The share of values that is missing, by trial.", imputed.plot),
        )
    if analysis.average is not None and (left_out := analysis.average.left_out).total:
        reasons = joined(f"{name} ({count(number)})" for name, number in left_out.by_column.items())
        section.add(f"The average effect leaves out {plural(left_out.total, 'row')}, for want of {reasons}.")
    return section
