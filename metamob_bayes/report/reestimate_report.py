"""The summary and the plot of a tree's subgroups in new data."""

from typing import Any

import numpy as np

from metamob_bayes.display import plot_of, summary_of
from metamob_bayes.report.drawing import VERMILION, legend_above
from metamob_bayes.report.formatting import p_value, paragraphs, table
from metamob_bayes.report.model_plots import effects_plot, wrapped_rule
from metamob_bayes.report.sections import heading, note_lines, variation_lines
from metamob_bayes.report.tree_text import subgroup_lines
from metamob_bayes.workflows.reestimation import Reestimate

_DIFFERENCES = "Differences in effect, taken within trials, with more weight on the precise ones:"


@summary_of.register
def reestimate_summary(result: Reestimate) -> str:
    again, subgroups = result._again, result.subgroups
    lacking = subgroups["effect"].isna()
    notes = [
        f"Subgroup {number} has no estimate, since no trial has both its arms."
        for number in subgroups.index[lacking]
    ]
    if again.options["model"] != result.tree.options["model"]:
        notes.append(
            "Only one trial has both arms, so the intervals do not allow for effects that vary between trials."
        )
    position = {place: number for number, place in enumerate(again.root.places)}
    rows = [
        [
            *(", ".join(str(position[place]) for place in child.places) for child in node.children[::-1]),
            f"{row['original']:.3g}",
        ]
        + ([f"{row['effect_difference']:.3g}", p_value(row["p"])] if row["p"] >= 0 else ["none", ""])
        for node, row in zip(again._split_nodes, result.splits.to_dict("records"), strict=True)
    ]
    return paragraphs(
        heading(again, "Re-estimated subgroups"),
        subgroup_lines(again, subgroups[~lacking]),
        [
            _DIFFERENCES,
            *table(["Subgroups", "Less subgroups", "Original", "Now", "Holm's test"], rows, left=(0, 1)),
        ]
        if rows
        else [],
        variation_lines(again),
        note_lines(again, *notes),
    )


@plot_of.register
def reestimate_plot(result: Reestimate, ax: Any) -> Any:
    subgroups, again = result.subgroups, result._again
    ax = effects_plot(again, ax, [wrapped_rule(rule) for rule in subgroups["rule"]], subgroups)
    original = np.exp(subgroups["original"]) if again.ratio_name else subgroups["original"]
    ax.plot(
        original,
        subgroups.index - 0.2,
        "o",
        color=VERMILION,
        markerfacecolor="none",
        label="Original estimate",
    )
    return legend_above(ax)
