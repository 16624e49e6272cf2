"""The plots of interactions, forests, screens and stability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.display import plot_of
from metamob_bayes.models.forests.dependence import PartialDependence
from metamob_bayes.models.forests.result import Forest
from metamob_bayes.models.nodes import is_unordered
from metamob_bayes.report.drawing import (
    AS_TEXT,
    BLUE,
    GREY,
    VERMILION,
    axes,
    forest,
    legend_above,
    reference_line,
    row_axes,
    use_ratio_axis,
)
from metamob_bayes.report.formatting import p_value
from metamob_bayes.report.screening_text import scale_name
from metamob_bayes.workflows.screening.chain import Screening
from metamob_bayes.workflows.screening.interaction_table import Interactions
from metamob_bayes.workflows.screening.stability import Stability

_INTERVAL = ["estimate", "lower", "upper"]


@plot_of.register
def interactions_plot(result: Interactions, ax: Any) -> Any:
    """Numbers are drawn for one SD more, so that columns in any unit share an axis."""
    details, labels, within, across = result._details, [], [], []
    for name, row in result.table.dropna(subset="p").sort_values("p", kind="stable").iterrows():
        coding, evidence = details.codings[str(name)], f"adjusted {p_value(row['p_adjusted'])}"
        if is_unordered(coding):
            terms = details.contrasts.index.intersection([f"{name}[{level}]" for level in coding.levels])
            labels += [f"{term} (joint {evidence})" for term in terms]
            within += details.contrasts.loc[terms, _INTERVAL].to_numpy().tolist()
            across += [np.nan] * len(terms)
            continue
        unit = details.spreads.get(str(name))
        label = f"{name}, per SD" if unit else f"{name}[{coding.levels[-1]}]" if coding.levels else name
        labels.append(f"{label} ({evidence})")
        within.append(row[_INTERVAL].to_numpy(float) * (unit or 1))
        across.append(details.across_trials["estimate"][str(name)] * (unit or 1))
    ax = forest(ax, labels, pd.DataFrame(within, columns=_INTERVAL), 0)
    if np.isfinite(across).any():
        # The trials' slopes are often wild, and must not set the scale.
        low, high = ax.get_xlim()
        slopes, rows = np.array(across), np.arange(len(across)) + 0.25
        style: dict[str, Any] = {"color": VERMILION, "markersize": 4, "fillstyle": "none", "clip_on": False}
        for shown, marker in (
            ((slopes >= low) & (slopes <= high), "o"),
            (slopes < low, "<"),
            (slopes > high, ">"),
        ):
            label = "Across trials (confounded; arrows are off the scale)" if marker == "o" else None
            ax.plot(slopes[shown].clip(low, high), rows[shown], marker, label=label, **style)
        ax.set_xlim(low, high)
        legend_above(ax)
    ax.set_xlabel(
        f"Change in the {scale_name(details)} for {details.outcome}\nwithin trials, with 95% interval",
        **AS_TEXT,
    )
    return ax


@plot_of.register
def forest_plot(result: Forest, ax: Any) -> Any:
    importances = result.importances
    shares = importances / importances.abs().max().replace(0, 1)
    ax, rows = _rows(ax, list(shares.index))
    ax.barh(rows, shares["effect"], 0.6, color=BLUE, label="For the treatment effect")
    ax.plot(shares["outcome"], rows, "o", color=VERMILION, markersize=4, label="For the outcome")
    ax.set_xlabel("Out-of-bag permutation importance, as a share of the largest of its kind")
    return legend_above(ax)


@plot_of.register
def dependence_plot(dependence: PartialDependence, ax: Any) -> Any:
    effect, coding, ratio = dependence.table["effect"], dependence.coding, dependence.ratio_name
    values, where = np.exp(effect) if ratio else effect, np.arange(len(effect))
    label = f"{(ratio or 'effect').capitalize()} for {dependence.outcome}"
    if coding.levels:
        ax, where = _rows(ax, list(effect.index), 1 if ratio else 0)
        ax.plot(values, where, "s", color=BLUE)
        if ratio:
            use_ratio_axis(ax)
    else:
        ax = axes(ax, 3.5)
        ax.axhline(1 if ratio else 0, color=GREY, linewidth=0.8)
        ax.plot(effect.index, values, "o-", color=BLUE, markersize=3)
    across, up = (label, coding.name) if coding.levels else (coding.name, label)
    ax.set_xlabel(across, **AS_TEXT)
    ax.set_ylabel(up, **AS_TEXT)
    return ax


@plot_of.register
def screening_plot(screening: Screening, ax: Any) -> Any:
    table = screening.table
    labels = [f"{name} ({p_value(p)})" if p >= 0 else str(name) for name, p in table["p"].items()]
    ax, rows = _rows(ax, labels)
    for chosen, colour, label in ((table["kept"], BLUE, "Kept"), (~table["kept"], GREY, "Set aside")):
        ax.plot(table["importance"][chosen], rows[chosen], "s", color=colour, markersize=5, label=label)
    ax.set_xlabel(f"Importance for the {screening.importance} (p: of the interaction)")
    return legend_above(ax)


@plot_of.register
def stability_plot(result: Stability, ax: Any) -> Any:
    variables = result.variables
    ax, rows = _rows(ax, [f"{name}{' (in the tree)' * used}" for name, used in variables["in_tree"].items()])
    ax.barh(rows, 100 * variables["chosen"], 0.7, color=GREY, label="Anywhere")
    ax.barh(rows, 100 * variables["root"], 0.7, color=BLUE, label="At the root")
    ax.set(xlim=(0, 100), xlabel="Resamples in which the tree splits on it (%)")
    return legend_above(ax)


def _rows(ax: Any, labels: Sequence[str], neutral: float = 0) -> tuple[Any, Any]:
    ax, rows = row_axes(ax, labels)
    reference_line(ax, neutral)
    return ax, rows
