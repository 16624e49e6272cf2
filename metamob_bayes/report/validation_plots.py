"""Plots of calibration, of optimism, of performance by trial, and of a rule over its thresholds."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.display import plot_of
from metamob_bayes.report.drawing import (
    AS_TEXT,
    BLUE,
    GREY,
    TALLEST,
    VERMILION,
    TrialRows,
    axes,
    legend_above,
    reference_line,
    row_axes,
    use_ratio_axis,
)
from metamob_bayes.report.formatting import count
from metamob_bayes.report.validation_text import LABELS, effect_name, outcome_name, threshold_name
from metamob_bayes.workflows.validation.optimism import Bootstrap
from metamob_bayes.workflows.validation.performance import Performance
from metamob_bayes.workflows.validation.rules import TreatmentRule
from metamob_bayes.workflows.validation.transport import LeaveOneTrialOut

_UNITLESS = ("r2", "c_statistic", "calibration_slope", "benefit_slope")
_SMALLEST_GROUP = 0.03
"""The effect in a smaller share of people is so uncertain that it would squeeze the rest of the curve."""


@plot_of.register
def performance_plot(result: Performance, ax: Any, benefit: bool) -> Any:
    if benefit:
        return _calibration(ax, result.benefit_calibration, effect_name(result))
    return _calibration(ax, result.calibration, outcome_name(result))


def _calibration(ax: Any, groups: pd.DataFrame, subject: str) -> Any:
    ax = axes(ax, 4.5)
    ax.vlines(groups["predicted"], groups["lower"], groups["upper"], color=BLUE, linewidth=1.4)
    ax.plot(groups["predicted"], groups["observed"], "s", color=BLUE, markersize=5)
    ax.axline((groups["predicted"].mean(),) * 2, slope=1, color=GREY, linewidth=0.8, zorder=0)
    ax.set_xlabel(f"Predicted {subject}, in groups", **AS_TEXT)
    ax.set_ylabel("Observed, with 95% interval")
    return ax


@plot_of.register
def bootstrap_plot(result: Bootstrap, ax: Any) -> Any:
    table = result._table
    table = table[table.index.isin(_UNITLESS) & table["corrected"].notna()]
    ax, rows = row_axes(ax, [LABELS[name] for name in table.index], 0.4)
    for ideal in (0, 1):
        reference_line(ax, ideal)
    ax.hlines(rows, table["lower"], table["upper"], color=BLUE, linewidth=1.4)
    ax.plot(table["corrected"], rows, "s", color=BLUE, markersize=5, label="Corrected, with 95% interval")
    ax.plot(table["apparent"], rows - 0.2, "v", color=VERMILION, markersize=5, label="Apparent")
    ax.set_xlabel("Performance (1 is ideal)")
    legend_above(ax)
    return ax


@plot_of.register
def leave_one_trial_out_plot(result: LeaveOneTrialOut, ax: Any, measure: str) -> Any:
    name, trials, pooled = measure, result.performance, result.pooled.loc[measure]
    value, lower, upper = (trials[name + side].to_numpy(float) for side in ("", "_lower", "_upper"))
    layout = TrialRows.of(value, np.isnan(value))
    ax, rows = axes(ax, min(1.6 + 0.22 * layout.height, TALLEST)), layout.centres
    shown = np.isfinite(lower) if np.isfinite(lower).any() else np.isfinite(value)
    if name not in ("rmse", "brier", "deviance"):
        reference_line(ax, 1 if "slope" in name else 0.5 if name == "c_statistic" else 0)
    ax.hlines(rows, lower, upper, color=BLUE, linewidth=np.where(layout.named, 1.4, 0.6))
    ax.plot(value[shown], rows[shown], "s", color=BLUE, markersize=layout.marker_size(5))
    (last,) = layout.below(1)
    ax.hlines(last, pooled["lower"], pooled["upper"], color=VERMILION, linewidth=2)
    ax.plot(pooled["estimate"], last, "D", color=VERMILION)
    # A tiny trial or the range for a new one can lie far out, so they do not set the limits.
    ax.set_xlim(ax.get_xlim())
    ax.plot(value[~shown], rows[~shown], "s", color=BLUE, markersize=layout.marker_size(4), fillstyle="none")
    ax.hlines(last + 1, pooled["new_lower"], pooled["new_upper"], color=VERMILION, linestyle=":")
    labels = [f"{trial} (n = {count(people)})" for trial, people in trials["n"].items()]
    layout.label(ax, labels, "this measure", ["Pooled", "In a new trial"])
    ax.set_xlabel(f"{LABELS[name]} in the held-out trial, with 95% interval")
    return ax


@plot_of.register
def treatment_rule_plot(rule: TreatmentRule, ax: Any) -> Any:
    ax, curve = axes(ax, 4.5), rule.curve.unstack("quantity")
    curve = pd.DataFrame(curve)
    at, share = curve.index.to_numpy(), curve["estimate", "share_treated"].to_numpy()
    for name, colour, size in (
        ("effect_recommended", BLUE, share),
        ("effect_not_recommended", VERMILION, 1 - share),
    ):
        value, lower, upper = (
            curve[side, name].where(size >= _SMALLEST_GROUP) for side in ("estimate", "lower", "upper")
        )
        ax.fill_between(at, lower, upper, color=colour, alpha=0.15, linewidth=0)
        ax.plot(at, value, color=colour, label=LABELS[name].removeprefix("Effect, ").capitalize())
    ax.plot(
        at, curve["estimate", "overall_benefit"], color="black", linewidth=1, label=LABELS["overall_benefit"]
    )
    ax.plot(
        at,
        curve["estimate", "treat_all"],
        color="black",
        linewidth=1,
        linestyle="--",
        label=LABELS["treat_all"],
    )
    for threshold in rule.thresholds:
        if at[0] <= threshold <= at[-1]:
            reference_line(ax, threshold)
    if rule.scale == "ratio":
        use_ratio_axis(ax)
    marks = np.linspace(0, len(at) - 1, 7).round().astype(int)
    top = ax.secondary_xaxis("top")
    top.set_xticks(at[marks], [f"{value:.0%}" for value in share[marks]], fontsize="small")
    top.minorticks_off()
    top.set_xlabel("Share treated", fontsize="small")
    ax.set_xlabel(f"Threshold: predicted {threshold_name(rule)}", **AS_TEXT)
    subject = textwrap.fill(f"{rule.headline.capitalize()} {effect_name(rule)},", 45)
    ax.set_ylabel(f"{subject}\nwith 95% band", **AS_TEXT)
    ax.legend(frameon=False, fontsize="small")
    return ax
