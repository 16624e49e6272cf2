"""Plots for judging multiple imputations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import Imputations
from metamob_bayes.data.columns import as_names, listing, shortened
from metamob_bayes.display import plot_of
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.report.drawing import (
    AS_TEXT,
    BLUE,
    GREY,
    VERMILION,
    axes,
    legend_above,
    missing_map,
    row_axes,
)

_ACROSS, _MOST_PANELS, _MOST_CHAINS = 3, 60, 20


@plot_of.register
def imputation_plot(imputations: Imputations, ax: Any, kind: str, columns: Sequence[str] | None) -> Any:
    require_choice("kind", kind, ("missing", "information", "traces", "distributions"))
    if kind == "missing":
        shares = imputations.missing_by_trial
        holed = [str(name) for name in shares.columns[shares.any()]]
        return missing_map(shares[_chosen(columns, list(shares.columns), holed or list(shares.columns))], ax)
    known = list(imputations._chains() if kind == "traces" else imputations._filled)
    names = _chosen(columns, known, known)
    if kind == "information":
        table = imputations.missing_information
        return _information(
            table[[row in names or row.rpartition("[")[0] in names for row in table.index]], ax
        )
    return _panels(_trace if kind == "traces" else _distribution, imputations, names, ax)


def _chosen(columns: Sequence[str] | None, known: list[str], default: list[str]) -> list[str]:
    names = default if columns is None else as_names(columns)
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"There is nothing to plot for {listing(unknown)}. Choose among {listing(known, 30)}."
        )
    if not names:
        raise InputError(
            "There is nothing to plot: no column was imputed by an equation, or none was chosen."
        )
    return names


def _information(table: pd.DataFrame, ax: Any) -> Any:
    ax, rows = row_axes(ax, list(table.index), 0.25)
    ax.barh(rows, 100 * table["fmi"], color=BLUE, height=0.6, label="Information about the mean")
    ax.plot(100 * table["missing"], rows, "o", color=VERMILION, label="Values", clip_on=False)
    ax.set_xlabel("Missing (%)")
    return legend_above(ax)


def _panels(
    panel: Callable[[Imputations, str, Any], None], imputations: Imputations, names: list[str], ax: Any
) -> Any:
    """One set of axes for one column, and else an array of them."""
    if len(names) > _MOST_PANELS:
        raise InputError(
            f"{len(names)} panels do not fit in a plot. Choose up to {_MOST_PANELS} with columns=."
        )
    if ax is None and len(names) > 1:
        from matplotlib import pyplot as plt

        down, across = -(-len(names) // _ACROSS), min(len(names), _ACROSS)
        figure = plt.figure(figsize=(7, 0.3 + 1.9 * down), layout="constrained")
        ax = [figure.add_subplot(down, across, place + 1) for place in range(len(names))]
    panels = np.array([axes(one, 3) for one in np.ravel(np.array(ax, dtype=object))])
    if len(panels) != len(names):
        raise InputError(
            f"There are {len(names)} columns to plot: give ax= as many axes, or choose columns=."
        )
    for name, one in zip(names, panels, strict=True):
        panel(imputations, name, one)
        one.tick_params(labelsize="small")
    panels[0].legend(frameon=False, fontsize="x-small")
    for one in panels[::_ACROSS]:
        one.set_ylabel("Mean imputed value" if panel is _trace else "Share (%)", fontsize="small")
    return panels if len(panels) > 1 else panels[0]


def _trace(imputations: Imputations, name: str, ax: Any) -> None:
    means = imputations._chains()[name][..., 0]
    cycles = np.arange(1, means.shape[1] + 1)
    ax.plot(cycles, means[:_MOST_CHAINS].T, color=GREY, linewidth=0.6)
    ax.plot(cycles, means.mean(axis=0), color=BLUE, linewidth=1.8, label="All chains")
    ax.set_title(f"{shortened(name, 20)}, R-hat {imputations.r_hat[name]:.2f}", fontsize="medium", **AS_TEXT)
    ax.set_xlabel("Cycle", fontsize="small")
    ax.xaxis.get_major_locator().set_params(integer=True)


def _distribution(imputations: Imputations, name: str, ax: Any) -> None:
    shares = 100 * imputations.distribution(name)
    if isinstance(shares.index, pd.IntervalIndex):
        edges = np.append(shares.index.left, shares.index.right[-1])
        ax.stairs(shares["observed"], edges, fill=True, color=GREY, label="Observed")
        ax.stairs(shares["imputed"], edges, color=VERMILION, linewidth=1.4, label="Imputed")
    else:
        places, every = np.arange(len(shares)), -(-len(shares) // 10)
        ax.bar(places - 0.2, shares["observed"], 0.4, color=GREY, label="Observed")
        ax.bar(places + 0.2, shares["imputed"], 0.4, color=VERMILION, label="Imputed")
        labels = [shortened(label, 14) for label in shares.index[::every]]
        ax.set_xticks(places[::every], labels, rotation=90 * (sum(map(len, labels)) > 20), **AS_TEXT)
    ax.set_title(shortened(name, 28), fontsize="medium", **AS_TEXT)
