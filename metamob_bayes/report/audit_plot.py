"""Plots of the audit: the sizes of the arms, how far they differ in each covariate, and what is missing."""

from typing import Any

import numpy as np

from metamob_bayes.data.audit import Audit
from metamob_bayes.data.columns import shortened
from metamob_bayes.display import plot_of
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.report.drawing import (
    BLUE,
    GREY,
    TALLEST,
    VERMILION,
    TrialRows,
    axes,
    legend_above,
    missing_map,
    reference_line,
    row_axes,
)
from metamob_bayes.report.formatting import count


@plot_of.register
def audit_plot(audit: Audit, ax: Any, kind: str) -> Any:
    require_choice("kind", kind, ("arms", "missing", "balance"))
    if kind == "missing":
        return missing_map(audit.missing, ax)
    return _arms(audit, ax) if kind == "arms" else _balance(audit, ax)


def _arms(audit: Audit, ax: Any) -> Any:
    trials = audit.trials
    labels = [
        shortened(str(name), 40) + (f" ({count(lacking)} without outcome)" if lacking else "")
        for name, lacking in trials["missing_outcome"].items()
    ]
    layout = TrialRows.of(trials["rows"].to_numpy(float), audit._flagged)
    ax, rows, bar = axes(ax, min(1.3 + 0.24 * layout.height, TALLEST)), layout.centres, 0.38 * layout.heights
    ax.barh(rows - bar / 2, trials["control"], bar, color=GREY, label=f"Control ({audit.arms.control})")
    ax.barh(rows + bar / 2, trials["treated"], bar, color=BLUE, label=f"Treated ({audit.arms.treated})")
    layout.label(ax, labels, "size")
    ax.set_xlabel("Rows")
    return legend_above(ax)


def _balance(audit: Audit, ax: Any) -> Any:
    balance = audit.balance
    if balance.columns.empty:
        raise InputError("There is no balance to plot, since the audit covers no covariate.")
    ax, rows = row_axes(ax, [shortened(name, 40) for name in balance.columns])
    sizes = audit.trials["rows"].to_numpy(float)
    reference_line(ax, 0)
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
    ax.set_xlabel("Treated less control, in SDs of the trial")
    return legend_above(ax)
