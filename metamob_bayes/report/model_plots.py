"""Each kind of model's main result as a plot."""

import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd

from metamob_bayes.display import plot_of
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import RiskModel
from metamob_bayes.report.drawing import (
    AS_TEXT,
    forest,
    use_ratio_axis,
)
from metamob_bayes.report.formatting import count, decimals_for, plain_rule, span
from metamob_bayes.report.path_plot import path_plot
from metamob_bayes.workflows.fits import arms_of, outcome_of

_RULE_WIDTH = 40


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


def wrapped_rule(rule: str) -> str:
    """Broken between conditions, where it can be."""
    first, *others = plain_rule(rule).split(" and ")
    lines = [first]
    for condition in others:
        if len(lines[-1]) + len(condition) < _RULE_WIDTH:
            lines[-1] += f" and {condition}"
        else:
            lines.append(f"and {condition}")
    return "\n".join(textwrap.fill(line, _RULE_WIDTH + 5) for line in lines)


def effects_plot(fit: Model, ax: Any, labels: Sequence[str], effects: pd.DataFrame) -> Any:
    labels = [
        f"{label}\n(n = {count(round(people))})" for label, people in zip(labels, effects["n"], strict=True)
    ]
    if fit.ratio_name is None:
        ax = forest(ax, labels, effects[["effect", "lower", "upper"]], 0)
    else:
        ax = forest(ax, labels, effects[["ratio", "ratio_lower", "ratio_upper"]], 1)
        use_ratio_axis(ax)
    ax.set_xlabel(effect_axis_label(fit), **AS_TEXT)
    return ax


def effect_axis_label(fit: Any, width: int = 70) -> str:
    lines = (
        f"{(fit.ratio_name or 'effect').capitalize()} for {outcome_of(fit)}, with 95% interval",
        f"({arms_of(fit)})",
    )
    return "\n".join(textwrap.fill(line, width) for line in lines)
