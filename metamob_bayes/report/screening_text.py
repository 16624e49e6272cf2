"""The printed summaries of interactions, screens and stability."""

import numpy as np
import pandas as pd

from metamob_bayes.data import Coding
from metamob_bayes.display import summary_of
from metamob_bayes.models.nodes import is_unordered
from metamob_bayes.report.formatting import (
    MOST_ROWS,
    count,
    decimals_for,
    fixed,
    long_table,
    p_cell,
    paragraphs,
    percent,
    plural,
    some,
    span,
    table,
    untested_lines,
    wrapped,
)
from metamob_bayes.report.sections import left_out_lines
from metamob_bayes.workflows.screening.chain import ScreenedTree, Screening
from metamob_bayes.workflows.screening.interaction_table import Details, Interactions
from metamob_bayes.workflows.screening.stability import Stability

_RARE = 0.01
"""A variable chosen in a smaller share of resamples is only named: so few cuts say nothing."""


def scale_name(details: Details) -> str:
    return f"log {details.ratio_name}" if details.ratio_name else "mean difference"


@summary_of.register
def interactions_summary(result: Interactions) -> str:
    details, found = getattr(result, "_details", None), result.table
    # It is a DataFrame, so a user may have changed it in place.
    if (
        details is None
        or list(found.columns) != details.columns
        or not found.index.isin(details.codings).all()
    ):
        return repr(found)
    within, across = [], []
    for name, row in found.drop(index=list(details.untested), errors="ignore").iterrows():
        coding = details.codings[str(name)]
        label = f"{name}[{coding.levels[1]}]" if len(coding.levels) == 2 else str(name)
        cells = [f"({len(coding.levels)} labels)", ""] if is_unordered(coding) else _estimate(row)
        within.append([label, count(row["n"]), *cells, p_cell(row["p"]), p_cell(row["p_adjusted"])])
    for name, row in details.across_trials.dropna().iterrows():
        across.append([str(name), *_estimate(row), p_cell(row["p"])])
    lacking = list(details.across_trials.index[details.across_trials["p"].isna()])
    undefined = (
        f"It takes three trials with both arms, and there {'is' if details.trials == 1 else 'are'} {details.trials}."
        if details.trials < 3
        else f"There is no slope for {some(lacking)}. A slope needs a numeric or two-label column, whose mean "
        "differs among three trials or more."
    )
    return paragraphs(
        wrapped(
            f"Interactions with the treatment, one at a time, for {details.outcome}",
            f"From comparisons within {plural(details.trials, 'trial')}"
            + f", adjusted for {some(details.adjust)}" * bool(details.adjust)
            + f", pooled over {details.imputations} imputations" * bool(details.imputations)
            + f". An estimate is the change in the {scale_name(details)} for one unit or level more.",
            *left_out_lines(details.left_out),
        ),
        table(["Column", "People", "Estimate", "95% interval", "p", "Holm's p"], within) * bool(within),
        wrapped(
            "Across trials: how the effect goes with a trial's mean. Whatever else differs between trials "
            "confounds this, so it is no evidence about people.",
            *[undefined] * bool(lacking),
        )
        + table(["Column", "Slope", "95% interval", "p"], across) * bool(across),
        wrapped(
            *untested_lines(details.untested),
            *(
                f"{name} is missing for the whole of trial {some(trials)}, which adds nothing to its analysis."
                for name, trials in details.absent.items()
                if name not in details.untested
            ),
        ),
    )


@summary_of.register
def screening_summary(screening: Screening) -> str:
    found = screening.table
    decimals = decimals_for(found["importance"].abs().max()) + 2
    rows = [
        [
            str(name),
            fixed(row["importance"], decimals),
            p_cell(row["p"]),
            "yes" if row["kept"] else "no",
            row["reason"],
        ]
        for name, row in found.iterrows()
    ]
    return paragraphs(
        wrapped(_rule(screening)),
        table(["Candidate", "Importance", "p", "Kept", "Reason"], rows, left=(0, 3, 4)),
    )


@summary_of.register
def screened_tree_summary(tree: ScreenedTree) -> str:
    screening = tree.screening
    outcome = (
        f"Kept: {some(screening.kept, MOST_ROWS)}. The split tests count all the candidates."
        if screening.kept
        else "So the tree has no split."
    )
    return paragraphs([summary_of(tree._as_tree())], wrapped(_rule(screening), outcome))


@summary_of.register
def stability_summary(result: Stability) -> str:
    variables, cuts, tree = result.variables, result.cuts, result.tree
    common, screened = (variables["chosen"] >= _RARE) | variables["in_tree"], "kept" in variables
    shown, rare = variables[common], list(variables.index[~common & (variables["chosen"] > 0)])
    rows = [
        [
            str(name),
            "yes" if row["in_tree"] else "no",
            *(percent(row[column]) for column in ("kept",) * screened + ("chosen", "root")),
            _where(
                cuts[cuts["variable"] == name]
                .sort_values("depth", kind="stable")
                .drop_duplicates("replicate"),
                tree._sample.codings[str(name)],
            ),
        ]
        for name, row in shown.iterrows()
    ]
    header = ["Variable", "In tree", *["Kept"] * screened, "Chosen", "At root", "First cut"]
    subgroups = [
        [
            str(position),
            count(round(row["n"], 1)),
            percent(row["together"]),
            percent(row["overlap"]),
            row["rule"],
        ]
        for position, row in result.subgroups.iterrows()
    ]
    notes = [f"{plural(number, 'resample')} failed. {reason}" for reason, number in result.failures.items()]
    notes.append(
        "Each draw counts as half a person, so the tests keep their level, with the power of half the data."
        if result.duplicates == "halved"
        else "Plain resamples double the test statistics, so their trees overgrow."
    )
    return paragraphs(
        wrapped(
            f"Stability of the tree of {tree.ipd.roles.response}, "
            f"in {plural(result.replicates, 'resample')} within trial and arm",
            f"Number of subgroups (now {len(subgroups)}): "
            + some([f"{size} in {percent(share)}" for size, share in result.sizes.items()])
            + ".",
            f"The same variables come in the same places in {percent(result.same_variables)}.",
        ),
        long_table(header, rows, (0, 1, len(header) - 1)) * bool(rows)
        + wrapped(f"Chosen in under {_RARE:.0%}: {some(rare)}.") * bool(rare)
        + ["No tree has a split."] * (not rows and not rare),
        table(["Subgroup", "People", "Together", "Overlap", "Rule"], subgroups, left=(0, 4)),
        wrapped(
            "Together: how often two of its people share a subgroup. Overlap also falls when others join them.",
            *notes,
        ),
    )


def _where(cuts: pd.DataFrame, coding: Coding) -> str:
    if cuts.empty:
        return ""
    if cuts["cut"].notna().all():
        low, middle, high = np.quantile(cuts["cut"], [0.1, 0.5, 0.9], method="inverted_cdf")
        return f"{middle:.4g}" + f" (80% from {low:.4g} to {high:.4g})" * bool(low < high)
    shares = cuts["left_levels"].map(tuple).value_counts(normalize=True)
    left = list(shares.index[0])
    sides = f"{some(left, 4)} against {some([level for level in coding.levels if level not in left], 4)}"
    return sides + f" (in {percent(shares.iloc[0])})" * (len(shares) > 1)


def _rule(screening: Screening) -> str:
    return (
        f"Screening kept {len(screening.kept)} of {plural(len(screening.table), 'candidate')}, for a positive "
        f"importance for the {screening.importance} or an interaction at p < {screening.alpha:g}."
    )


def _estimate(row: "pd.Series[float]") -> list[str]:
    decimals = decimals_for(row["se"])
    return [fixed(row["estimate"], decimals), span(row["lower"], row["upper"], decimals)]
