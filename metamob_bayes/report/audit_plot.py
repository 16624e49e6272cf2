"""Plots of the audit: the sizes of the arms, how far they differ in each covariate, and what is missing."""

from typing import Any

import numpy as np

from metamob_bayes.data.audit import Audit
from metamob_bayes.data.columns import shortened
from metamob_bayes.display import plot_of
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.report.drawing import AS_TEXT, BLUE, GREY, VERMILION, axes
from metamob_bayes.report.formatting import count
from metamob_bayes.report.imputation_plots import _missing
from metamob_bayes.report.plots import TALLEST


@plot_of.register
def audit_plot(audit: Audit, ax: Any, kind: str) -> Any:
    require_choice("kind", kind, ("arms", "missing", "balance"))
    if kind == "missing":
        return _missing(audit.missing, ax)
    return _arms(audit, ax) if kind == "arms" else _balance(audit, ax)


def _arms(audit: Audit, ax: Any) -> Any:
    trials = audit.trials
    ax, rows = axes(ax, min(1.3 + 0.24 * len(trials), TALLEST)), np.arange(len(trials))
    ax.barh(rows - 0.19, trials["control"], 0.38, color=GREY, label=f"Control ({audit.arms.control})")
    ax.barh(rows + 0.19, trials["treated"], 0.38, color=BLUE, label=f"Treated ({audit.arms.treated})")
    labels = [
        shortened(str(name), 40) + (f" ({count(lacking)} without outcome)" if lacking else "")
        for name, lacking in trials["missing_outcome"].items()
    ]
    ax.set_yticks(rows, labels, fontsize="small", **AS_TEXT)
    ax.set(ylim=(len(rows) - 0.4, -0.6), xlabel="Rows")
    return _legend(ax)


def _balance(audit: Audit, ax: Any) -> Any:
    balance = audit.balance
    if balance.columns.empty:
        raise InputError("There is no balance to plot, since the audit covers no covariate.")
    ax, rows = axes(ax, min(1.3 + 0.22 * balance.shape[1], TALLEST)), np.arange(balance.shape[1])
    sizes = audit.trials["rows"].to_numpy(float)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.scatter(
        balance.to_numpy(float).ravel(),
        np.tile(rows, len(balance)),
        np.repeat(4 + 36 * sizes / sizes.max(), len(rows)),
        facecolors="none",
        edgecolors=BLUE,
        linewidths=0.7,
        label="Each trial, by size",
    )
    weighted = balance.mul(sizes, axis=0).sum() / balance.notna().mul(sizes, axis=0).sum()
    ax.plot(weighted, rows, "D", color=VERMILION, markersize=4, label="Average")
    ax.set_yticks(rows, [shortened(name, 40) for name in balance.columns], fontsize="small", **AS_TEXT)
    ax.set(ylim=(len(rows) - 0.4, -0.6), xlabel="Treated less control, in SDs of the trial")
    return _legend(ax)


def _legend(ax: Any) -> Any:
    legend = ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    for text in legend.get_texts():
        text.set(**AS_TEXT)
    return ax
