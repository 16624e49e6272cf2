"""Each kind of model's main result as a plot."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.display import plot_of
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import RiskModel
from metamob_bayes.report.drawing import AS_TEXT, BLUE, GREY, axes
from metamob_bayes.report.formatting import count, decimals_for, span
from metamob_bayes.report.path_plot import path_plot

TALLEST = 40
"""Inches. Past it rows crowd, but the picture can still be saved."""


@plot_of.register
def mixed_model_plot(fit: MixedModel, ax: Any) -> Any:
    if fit._estimates.path is not None:
        return path_plot(fit, ax)
    # The intercept is on another scale, and would squeeze the rest.
    coefficients = fit.coefficients.drop(index="intercept", errors="ignore")
    ax = forest(ax, list(coefficients.index), coefficients[["estimate", "lower", "upper"]], 0)
    scale = (
        f"log {fit.ratio_name}" if fit.ratio_name else fit.ipd.roles.outcome if fit._family else "link scale"
    )
    ax.set_xlabel(f"Coefficient ({scale}), with 95% interval", **AS_TEXT)
    return ax


@plot_of.register
def risk_model_plot(fit: RiskModel, ax: Any) -> Any:
    strata = fit.strata()
    decimals = decimals_for((strata["score_to"].max() - strata["score_from"].min()) / 10)
    labels = [span(row["score_from"], row["score_to"], decimals) for row in strata.to_dict("records")]
    ax = effects_plot(fit, ax, labels, strata)
    ax.set_ylabel("Risk score")
    return ax


def wrapped_rule(rule: str, width: int = 40) -> str:
    """Broken between conditions, where it can be."""
    first, *others = rule.replace(" <= ", " \N{LESS-THAN OR EQUAL TO} ").split(" and ")
    lines = [first]
    for condition in others:
        if len(lines[-1]) + len(condition) < width:
            lines[-1] += f" and {condition}"
        else:
            lines.append(f"and {condition}")
    return "\n".join(textwrap.fill(line, width + 5) for line in lines)


def effects_plot(fit: Model, ax: Any, labels: Sequence[str], effects: pd.DataFrame) -> Any:
    labels = [f"{label}\n(n = {count(people)})" for label, people in zip(labels, effects["n"], strict=True)]
    if fit.ratio_name is None:
        ax = forest(ax, labels, effects[["effect", "lower", "upper"]], 0)
    else:
        ax = forest(ax, labels, effects[["ratio", "ratio_lower", "ratio_upper"]], 1)
        use_ratio_axis(ax)
    ax.set_xlabel(effect_axis_label(fit), **AS_TEXT)
    return ax


def effect_axis_label(fit: Model, width: int = 70) -> str:
    roles, arms = fit.ipd.roles, fit.ipd.arms
    lines = (
        f"{(fit.ratio_name or 'effect').capitalize()} for {roles.event or roles.outcome}, with 95% interval",
        f"({roles.treatment} = {arms.treated} against {arms.control})",
    )
    return "\n".join(textwrap.fill(line, width) for line in lines)


def forest(ax: Any, labels: Sequence[str], values: pd.DataFrame, neutral: float) -> Any:
    """A row for each estimate, lower and upper limit, from the top down."""
    lines = max((label.count("\n") + 1 for label in labels), default=1)
    ax = axes(ax, min(1.1 + len(labels) * (0.08 + 0.17 * lines), TALLEST))
    (estimate, lower, upper), rows = values.to_numpy(float).T, np.arange(len(labels))
    ax.axvline(neutral, color=GREY, linewidth=0.8)
    ax.hlines(rows, lower, upper, color=BLUE, linewidth=1.4)
    ax.plot(estimate, rows, "s", color=BLUE, markersize=5)
    ax.set_yticks(rows, labels, fontsize="small", **AS_TEXT)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax


def use_ratio_axis(ax: Any) -> None:
    """Logarithmic, but labelled with plain numbers."""
    from matplotlib import ticker

    ax.set_xscale("log")
    lowest, highest = ax.get_xlim()
    if highest < 10 * lowest:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif highest < 1000 * lowest:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
