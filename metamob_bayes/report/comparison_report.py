"""The summary and the plot of fits side by side."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from metamob_bayes.display import plot_of, summary_of
from metamob_bayes.report.drawing import AS_TEXT, forest, use_ratio_axis
from metamob_bayes.report.formatting import (
    count,
    decimals_for,
    fixed,
    noted,
    paragraphs,
    short,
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
            f"The effect ranges from {span(rows['effect'].min(), rows['effect'].max(), decimals)}, and the "
            f"interval's width from {span(rows['width'].min(), rows['width'].max(), decimals)}. "
            f"The interval excludes zero in {clear} of the {len(rows)} fits."
        )
    lines += [f"Refused, {name}: {reason}" for name, reason in sensitivity.refused.items()]
    return _summary(sensitivity, "Sensitivity to the prior", lines)


def _summary(comparison: Comparison, title: str, lines: list[str]) -> str:
    rows = comparison.table
    cells = [_cells(row) for row in rows.reset_index().to_dict("records")]
    needless = {"Subgroup"} if (rows["subgroup"] == EVERYONE).all() else set()
    header = [name for name in cells[0] if name not in needless and any(row[name] for row in cells)]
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
        table(header, [[row[name] for name in header] for row in cells], left),
        wrapped(*lines),
        noted(notes),
    )


def _cells(row: Mapping[Any, Any]) -> dict[str, str]:
    decimals, has_ratio = decimals_for(row["se"]), not np.isnan(row.get("ratio", np.nan))
    return {
        "Fit": row["fit"],
        "Subgroup": row["subgroup"],
        "Effect": fixed(row["effect"], decimals),
        "95% interval": span(row["lower"], row["upper"], decimals),
        "Width": fixed(row["width"], decimals),
        "Ratio": short(row["ratio"]) if has_ratio else "",
        **{name: "" if np.isnan(row[name]) else f"{row[name]:.3g}" for name in ("tau1", "tau0")},
        "Method": row["method"],
        "People": count(row["n"]),
    }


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
    rows, subject, labels = comparison.table, _subject(comparison), []
    for name, rule in zip(rows.index, rows["subgroup"], strict=True):
        fit = comparison.fits[name]
        unlike = [f"({outcome_of(fit)}, {scale_of(fit)})"] * (not subject)
        labels.append(
            "\n".join([textwrap.fill(name, 45), *[wrapped_rule(rule)] * (rule != EVERYONE), *unlike])
        )
    if subject and "ratio" in rows:
        ax = forest(ax, labels, rows[["ratio", "ratio_lower", "ratio_upper"]], 1)
        use_ratio_axis(ax)
    else:
        ax = forest(ax, labels, rows[["effect", "lower", "upper"]], 0)
    first = next(iter(comparison.fits.values()))
    ax.set_xlabel(
        effect_axis_label(first) if subject else "Effect, with 95% interval\n(not comparable)", **AS_TEXT
    )
    return ax
