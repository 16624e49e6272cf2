"""A simulation study as text and as a plot."""

import math
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.display import plot_of, summary_of
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.numerics.quadrature import NORMAL_QUANTILE
from metamob_bayes.report.drawing import AS_TEXT, COLOURS, axes
from metamob_bayes.report.formatting import count, decimals_for, fixed, paragraphs, plural, table, wrapped
from metamob_bayes.workflows.study.result import METRICS, Study

_SHARES = {
    "split": "Trees with a split",
    "effect_split": "Trees with a split in the effect",
    "detected": "Trees that detect a true moderator",
    "accurate": "Accurate trees",
    "coverage": "Coverage of the subgroups' intervals",
    "tau1_zero": "Fits with tau1 = 0",
    "failed": "Failed fits",
}
_TITLES = _SHARES | {
    "subgroups": "Subgroups",
    "correlation": "Correlation with the subgroups' true effects",
    "person_correlation": "Correlation with people's true effects",
    "effect_error": "Error in individual effects",
    "tau1_bias": "Bias of tau1",
    "rounds": "Rounds",
    "seconds": "Seconds a tree",
}
_PRINTED = ("split", "detected", "accurate", "subgroups", "effect_error", "coverage")
_MOST_ROWS = 40
_MARKERS = "os^Dv"


def _label(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_label, value))
    return "none" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)


def _with_error(row: Any, metric: str) -> str:
    mean, error = row[metric], row[f"{metric}_se"]
    if math.isnan(mean):
        return "-"
    if metric in _SHARES:
        return f"{mean:.1%} ({100 * error:.1f})"
    decimals = min(decimals_for(error), 3)
    return f"{fixed(mean, decimals)} ({'-' if math.isnan(error) else fixed(error, decimals)})"


def _shared(study: Study) -> str:
    """The main arguments that every setting has alike."""
    first, varied = study._settings.iloc[0], study.varied
    names = ["scenario", "n", "trials", "sizes", "covariates", "sigma", "tau0", "tau1", "correlated_effect"]
    names += {"b": ["tau_gamma"], "one-split": ["interaction"]}.get(first["scenario"], [])
    return "; ".join(
        f"{name} {_label(first[name])}"
        for name in names
        if name not in varied and _label(first[name]) != "none"
    )


@summary_of.register
def study_summary(study: Study) -> str:
    runs, settings, by = study._runs, len(study._settings), study.varied
    methods, notes = runs["method"].nunique(), []
    if settings * methods > _MOST_ROWS:
        by = ["scenario"]
        notes.append("Each row pools a scenario's settings. See table, and summary(by).")
    found = study.summary(by)
    metrics = [name for name in _PRINTED if found[name].notna().any()]
    rows = [
        [*(_label(row[name]) for name in by), row["method"], *(_with_error(row, name) for name in metrics)]
        for row in found.to_dict("records")
    ]
    failures = runs["reason"].value_counts()
    notes += [f"Left out, {plural(number, 'failed fit')}: {why}" for why, number in failures.head(3).items()]
    notes += [f"In all, {count(failures.sum())} fits failed."] * (len(failures) > 3)
    each = plural(len(runs) // (settings * methods), "data set")
    return paragraphs(
        wrapped(
            f"Simulation study: {plural(settings, 'setting')}, with {each} each.",
            f"In all: {_shared(study)}.",
        ),
        table([*by, "method", *metrics], rows, left=range(len(by) + 1)),
        wrapped("Monte Carlo standard errors are in brackets." + " No fit failed." * failures.empty, *notes),
    )


@plot_of.register
def study_plot(study: Study, ax: Any, metric: str | None, x: str | None, where: str | None) -> Any:
    x = x or (study.varied or ["scenario"])[-1]
    require_choice("x", x, list(study._settings.columns))
    found, within_x = (
        study.summary(x, where),
        study._passing(where).astype(str).groupby(x, dropna=False).nunique(dropna=False),
    )
    metric = metric or ("detected" if found["detected"].notna().any() else "split")
    require_choice("metric", metric, METRICS)
    ax, labels = axes(ax, 3.5), list(dict.fromkeys(map(_label, found[x])))
    numeric = found[x].dtype.kind in "if"
    for number, (method, own) in enumerate(found.groupby("method", sort=False)):
        rows = own.sort_values(x) if numeric else own
        mean, margin = rows[metric].to_numpy(), NORMAL_QUANTILE * rows[f"{metric}_se"].to_numpy()
        if metric in _SHARES:
            # A share of none or all has no spread, but is not known exactly. This is Wilson's limit for it.
            margin = np.maximum(margin, 1 / (1 + rows["runs"].to_numpy() / NORMAL_QUANTILE**2))
        lowest, highest = (
            (0, 1) if metric in _SHARES else (-1, 1) if metric.endswith("correlation") else (-np.inf, np.inf)
        )
        ax.errorbar(
            rows[x] if numeric else [labels.index(_label(value)) for value in rows[x]],
            mean,
            np.minimum(margin, np.abs([mean - lowest, highest - mean])),
            color=COLOURS[number % len(COLOURS)],
            marker=_MARKERS[number % len(_MARKERS)],
            markersize=4,
            linestyle="-" if numeric else "none",
            label=f" {method}",  # A legend drops a label that starts with an underscore.
        )
    if not numeric:
        ax.set_xticks(np.arange(len(labels)), labels)
    elif len(labels) <= 8:
        ax.set_xticks(found[x].unique(), labels)
    if metric in _SHARES:
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set(xlabel=x, ylabel=_TITLES[metric])
    if pooled := [str(name) for name, counts in within_x.items() if counts.max() > 1]:
        ax.set_title(f"Pooled over {', '.join(pooled)}", fontsize="small")
    for text in ax.legend(frameon=False).get_texts():
        text.update(AS_TEXT)
    return ax
