"""The summary and the plot of fits side by side."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.display import plot_of, summary_of
from metamob_bayes.report.drawing import AS_TEXT, forest, grouped_forest, use_ratio_axis
from metamob_bayes.report.formatting import (
    count,
    decimals_for,
    fixed,
    noted,
    paragraphs,
    span,
    table,
    wrapped,
)
from metamob_bayes.report.model_plots import effect_axis_label, wrapped_rule
from metamob_bayes.workflows.few_trials.comparison import EVERYONE, Comparison
from metamob_bayes.workflows.few_trials.conflict import conflicts
from metamob_bayes.workflows.few_trials.sensitivity import Sensitivity
from metamob_bayes.workflows.fits import arms_of, model_of, outcome_of, scale_of


@summary_of.register
def comparison_summary(comparison: Comparison) -> str:
    return _summary(comparison, "Comparison of fits", _prior_lines(comparison))


@summary_of.register
def sensitivity_summary(sensitivity: Sensitivity) -> str:
    rows = sensitivity.table
    lines = [f"The prior as fitted: {prior}." for prior in rows["prior"].iloc[:1].dropna()]
    if (rows["subgroup"] == EVERYONE).all():
        decimals, clear = decimals_for(rows["se"].min()), int((rows["lower"] * rows["upper"] > 0).sum())
        lines.append(
            f"The effect {_variation(rows['effect'], decimals)}, and the interval's width "
            f"{_variation(rows['width'], decimals)}. "
            f"The interval excludes zero in {clear} of the {len(rows)} fits."
        )
    lines += [f"Refused, {name}: {reason}" for name, reason in sensitivity.refused.items()]
    return _summary(sensitivity, "Sensitivity to the prior", lines)


def _variation(values: "pd.Series[float]", decimals: int) -> str:
    lowest, highest = fixed(values.min(), decimals), fixed(values.max(), decimals)
    return f"is {lowest} in every fit" if lowest == highest else f"ranges from {lowest} to {highest}"


def _summary(comparison: Comparison, title: str, lines: list[str]) -> str:
    columns = {name: cells for name, cells in _columns(comparison.table).items() if any(cells)}
    header = list(columns)
    left = [position for position, name in enumerate(header) if name in ("Fit", "Subgroup", "Method")]
    notes = [*comparison.notes] + [
        f"{name}: the data conflict with the prior on tau{term}. The trials differ "
        f"{'more' if more else 'less'} than it expects."
        for name, fit in comparison.fits.items()
        for term, more, _ in conflicts(model_of(fit), fit.prior)
    ]
    if any(fit is not model_of(fit) for fit in comparison.fits.values()):
        notes.append("A posterior's tau is its median, where MPL's is a mode.")
    subject = _subject(comparison)
    return paragraphs(
        wrapped(title, *[f"Effects are for {subject}."] * bool(subject)),
        table(header, zip(*columns.values(), strict=True), left),
        wrapped(*lines),
        noted(notes),
    )


def _columns(rows: pd.DataFrame) -> dict[str, list[str]]:
    decimals = decimals_for(rows["se"].min())
    return {
        "Fit": list(rows.index),
        "Subgroup": [] if (rows["subgroup"] == EVERYONE).all() else list(rows["subgroup"]),
        "Effect": [fixed(value, decimals) for value in rows["effect"]],
        "95% interval": [
            span(lower, upper, decimals) for lower, upper in rows[["lower", "upper"]].to_numpy()
        ],
        "Width": [fixed(value, decimals) for value in rows["width"]],
        **{
            title: _aligned(rows[name])
            for name, title in (("ratio", "Ratio"), ("tau1", "tau1"), ("tau0", "tau0"))
            if name in rows
        },
        "Method": list(rows["method"]),
        "People": [count(round(people)) for people in rows["n"]],
    }


def _aligned(values: "pd.Series[float]") -> list[str]:
    """With the same decimals: enough for three digits of the largest, and two of the smallest above zero."""
    decimals = decimals_for(min(values[values > 0].min(), values.max() / 10))
    return ["" if np.isnan(value) else fixed(value, decimals) for value in values]


def _prior_lines(comparison: Comparison) -> list[str]:
    priors = comparison.table["prior"].dropna()
    return [
        f"Prior of {', '.join(priors.index[priors == text].unique())}: {text}." for text in priors.unique()
    ]


def _subject(comparison: Comparison) -> str:
    """What all the fits estimate, if that is one thing."""
    found = {f"{outcome_of(fit)} ({scale_of(fit)}; {arms_of(fit)})" for fit in comparison.fits.values()}
    return found.pop() if len(found) == 1 else ""


@plot_of.register
def comparison_plot(comparison: Comparison, ax: Any) -> Any:
    rows, subject = comparison.table, _subject(comparison)
    names = [
        textwrap.fill(name, 45) + f"\n({outcome_of(fit)}, {scale_of(fit)})" * (not subject)
        for name in rows.index
        for fit in [comparison.fits[name]]
    ]
    as_ratios = bool(subject) and "ratio" in rows
    values = rows[["ratio", "ratio_lower", "ratio_upper"] if as_ratios else ["effect", "lower", "upper"]]
    if (rows["subgroup"] == EVERYONE).all():
        ax = forest(ax, names, values, float(as_ratios))
    else:
        ax = grouped_forest(ax, _subgroup_labels(rows), names, values, float(as_ratios))
    if as_ratios:
        use_ratio_axis(ax)
    first = next(iter(comparison.fits.values()))
    ax.set_xlabel(
        effect_axis_label(first) if subject else "Effect, with 95% interval\n(not comparable)", **AS_TEXT
    )
    return ax


def _subgroup_labels(rows: pd.DataFrame) -> pd.Categorical:
    """Ordered by their places in their trees, so that subgroups whose cuts differ a little are neighbours."""
    labels, by_fit = rows["subgroup"].map(wrapped_rule).to_numpy(), rows.groupby(level="fit")["subgroup"]
    place = (by_fit.cumcount().to_numpy() + 0.5) / by_fit.transform("size").to_numpy()
    place[rows["subgroup"].to_numpy() == EVERYONE] = 0
    return pd.Categorical(labels, pd.unique(labels[np.argsort(place, kind="stable")]))
