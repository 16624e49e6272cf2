"""What all plots share. matplotlib is slow to import, so that waits until something is drawn."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import Floats, Mask, shortened
from metamob_bayes.errors import InputError
from metamob_bayes.report.formatting import MOST_ROWS

BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#B0B0B0"
"""From Okabe and Ito's palette, which colour-blind readers can tell apart."""
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text with a user's names in it, where a dollar sign would otherwise start a formula."""
TALLEST = 40
"""Inches. Past it rows crowd, but the picture can still be saved."""

_MOST_LABELS = 100
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "black")
_MARKERS = "so^Dv"
_NAMED_ENDS, _THIN_ROW, _ROOM_FOR_THIN_ROWS = 3, 0.25, 12
_unseen = ContextVar("unseen", default=False)


def axes(ax: Any, height: float, width: float = 7) -> Any:
    """The given axes, or new ones, by default as wide as a journal's page. Sizes are in inches."""
    if ax is None:
        ax = _figure_maker()(figsize=(width, height), layout="constrained").subplots()
    if not hasattr(ax, "spines"):
        raise InputError(f"{ax!r} is not a matplotlib axes. Give a plot's other arguments by name.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _figure_maker() -> Any:
    if _unseen.get():
        from matplotlib.figure import Figure

        return Figure
    from matplotlib import pyplot as plt

    return plt.figure


@contextlib.contextmanager
def off_screen() -> Iterator[None]:
    """New axes are then kept from pyplot, so that no window opens and no notebook shows them."""
    token = _unseen.set(True)
    try:
        yield
    finally:
        _unseen.reset(token)


def row_axes(ax: Any, labels: Sequence[str], row_height: float = 0.22) -> tuple[Any, Any]:
    """Axes with a labelled row for each of `labels`, from the top down, and the rows' positions."""
    ax, rows = axes(ax, min(1.3 + row_height * len(labels), TALLEST)), np.arange(len(labels))
    ax.set_yticks(rows, labels, fontsize="small", **AS_TEXT)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax, rows


class TrialRows(NamedTuple):
    """Where each trial goes, from the top down. A row with a name is 1 high."""

    centres: Floats
    heights: Floats
    named: Mask

    @staticmethod
    def of(values: Floats, flagged: Mask) -> "TrialRows":
        """Many trials go in order of `values`, and only the flagged and those at either end keep a whole row."""
        count = len(values)
        if count <= MOST_ROWS:
            return TrialRows(np.arange(float(count)), np.ones(count), np.ones(count, bool))
        order, named = np.argsort(values, kind="stable"), flagged.copy()
        known = order[~np.isnan(values[order])]
        named[known[:_NAMED_ENDS]] = named[known[-_NAMED_ENDS:]] = True
        heights = np.where(named, 1, min(_THIN_ROW, _ROOM_FOR_THIN_ROWS / max((~named).sum(), 1)))
        bottoms = np.cumsum(heights[order])[np.argsort(order)]
        return TrialRows(bottoms - heights / 2 - 0.5, heights, named)

    @property
    def height(self) -> float:
        return float(self.heights.sum())

    def label(self, ax: Any, names: Sequence[str], order: str, more: Sequence[str] = ()) -> None:
        """`more` are rows below the trials, at `below`."""
        ticks = [*self.centres[self.named], *self.below(len(more))]
        ax.set_yticks(ticks, [*itertools.compress(names, self.named), *more], fontsize="small", **AS_TEXT)
        ax.set_ylim(max(ticks) + 0.6, -0.6)
        if not self.named.all():
            ax.set_ylabel(f"{len(names):,} trials, in order of {order}")

    def marker_size(self, usual: float) -> float:
        return usual if self.named.all() else usual / 2

    def below(self, count: int) -> Floats:
        return np.arange(count, dtype=np.float64) + self.height + 0.5


def reference_line(ax: Any, at: float) -> None:
    ax.axvline(at, color=GREY, linewidth=0.8, zorder=1)


def legend_above(ax: Any) -> Any:
    legend = ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    for text in legend.get_texts():
        text.set(**AS_TEXT)
    return ax


def forest(ax: Any, labels: Sequence[str], values: pd.DataFrame, neutral: float) -> Any:
    """A row for each estimate, lower and upper limit."""
    lines = max((label.count("\n") + 1 for label in labels), default=1)
    ax, rows = row_axes(ax, labels, 0.08 + 0.17 * lines)
    estimate, lower, upper = values.to_numpy(float).T
    reference_line(ax, neutral)
    ax.hlines(rows, lower, upper, color=BLUE, linewidth=1.4)
    ax.plot(estimate, rows, "s", color=BLUE, markersize=5)
    return ax


def grouped_forest(
    ax: Any, groups: pd.Categorical, series: Sequence[str], values: pd.DataFrame, neutral: float
) -> Any:
    """As `forest`, but the estimates of a group share its row, and each series has a colour and a marker."""
    labels, (codes, names) = list(groups.categories), pd.factorize(np.array(series, object))
    members = pd.Series(codes).groupby(groups.codes)
    sizes = members.transform("size").to_numpy()
    at = groups.codes + (members.cumcount().to_numpy() - (sizes - 1) / 2) / (sizes.max() + 1.5)
    lines = max(label.count("\n") + 1 for label in labels)
    ax, _ = row_axes(ax, labels, max(0.08 + 0.17 * lines, 0.13 * (sizes.max() + 1.5)))
    reference_line(ax, neutral)
    styles = zip(names, itertools.cycle(COLOURS), itertools.cycle(_MARKERS))
    for code, (name, colour, marker) in enumerate(styles):
        own = codes == code
        estimate, lower, upper = values.to_numpy(float)[own].T
        ax.hlines(at[own], lower, upper, color=colour, linewidth=1.4)
        ax.plot(estimate, at[own], marker, color=colour, markersize=5, label=name)
    return legend_above(ax)


def missing_map(shares: pd.DataFrame, ax: Any) -> Any:
    """The share of each column that each trial lacks."""
    ax = axes(ax, min(1.8 + 0.2 * len(shares), TALLEST / 2))
    image = ax.imshow(100 * shares.to_numpy(), cmap="Blues", vmin=0, vmax=100, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Missing (%)")
    names, every = [shortened(name, 24) for name in shares.columns], -(-len(shares) // _MOST_LABELS)
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", **AS_TEXT)
    ax.set_yticks(range(0, len(shares), every), shares.index[::every], fontsize="small", **AS_TEXT)
    ax.set_ylabel("Trial")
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
