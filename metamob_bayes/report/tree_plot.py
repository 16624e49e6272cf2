"""A tree drawn sideways, with its leaves lined up beside a forest plot of their effects.

Every split has a row of its own, between its two sides. Nothing else lies to its right in that row, so a long
name needs no room in the branches, and a deep tree stays narrow.
"""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import shortened
from metamob_bayes.display import plot_of
from metamob_bayes.models.nodes import Node, Split
from metamob_bayes.models.tree import Tree
from metamob_bayes.report.drawing import AS_TEXT, BLUE, GREY, VERMILION, axes
from metamob_bayes.report.formatting import count, decimals_for, fixed, p_value, short_ratio
from metamob_bayes.report.model_plots import effect_axis_label

# Lengths are in points, at full size.
_FONT, _LINE, _GAP, _FOREST, _HEADER = 8.0, 10.0, 7.0, 120.0, 16.0
_PAGE = 6.6 * 72
_KINDS = {
    "effect": ("effect differs", "D", VERMILION),
    "prognosis": ("prognosis only", "o", "white"),
    "unclear": ("unclear if effect differs", "o", GREY),
}
"""Words, marker and fill. The colour is never the only sign."""


@dataclass
class _Row:
    """A node, with the branch that leads to it from `start`."""

    branch: str
    start: float
    end: float
    name: str = ""
    kind: str = ""
    verdict: str = ""
    children: tuple["_Row", ...] = ()
    y: float = 0.0

    def in_order(self) -> Iterator["_Row"]:
        for row in self.children[:1]:
            yield from row.in_order()
        yield self
        for row in self.children[1:]:
            yield from row.in_order()

    @property
    def height(self) -> float:
        breaks = max(self.branch.count("\n"), self.name.count("\n") + bool(self.children))
        return _LINE * (breaks + 1) + 3

    @property
    def reach(self) -> float:
        return self.end + _GAP + max(_width(self.name, "bold"), _width(self.verdict))


@plot_of.register
def tree_plot(tree: Tree, ax: Any) -> Any:
    subgroups = tree.subgroups
    root = _arranged(tree.root, "Everyone", 0.0, iter(tree.splits.to_dict("records")))
    rows, height = list(root.in_order()), 0.0
    for row in rows:
        row.y, height = height + row.height / 2, height + row.height
    leaves = [row for row in rows if not row.children]
    values, texts = _effects(subgroups, tree.ratio_name)
    sizes, title = (
        [count(round(n)) for n in subgroups["n"]],
        f"{(tree.ratio_name or 'effect').capitalize()} (95%)",
    )

    # A split's words may run on over the column of sizes, which is empty in its row.
    counts = max(map(_width, sizes))
    first = max(max(row.end for row in leaves) + _GAP + counts, *(row.reach for row in rows)) + _GAP
    words = max(_width(title, "bold"), *map(_width, texts)) + _GAP
    width = max(first + _FOREST + words, _PAGE)
    fits_itself = ax is None
    ax = axes(ax, (height + _HEADER) / 72 + 0.9, width / 72 + 0.4)
    room = ax.get_position().size * ax.figure.bbox.size * 72 / ax.figure.dpi
    zoom = 1.0 if fits_itself else min(1.0, room[0] / width, room[1] / (height + _HEADER))

    at = [row.y for row in leaves]
    _forest(ax, at, values, bool(tree.ratio_name), (first / width, 1 - words / width), zoom)
    ax.set_xlabel(effect_axis_label(tree, 55), fontsize=_FONT * zoom, ha="right", x=1, **AS_TEXT)
    ax.set_ylim(height + 3, -_HEADER)
    ax.yaxis.tick_right()
    ax.set_yticks(at, [f"#{number}" for number in subgroups.index], fontsize=_FONT * zoom, color="0.4")
    ax.tick_params(axis="y", length=0)

    canvas = _Canvas(ax, width, zoom)
    for row in rows:
        _draw_node(canvas, row, first - 2 * _GAP - counts)
    for y, size, text in [(-_HEADER / 2, "n", title), *zip(at, sizes, texts, strict=True)]:
        weight = "bold" if y < 0 else "normal"
        canvas.text(first - _GAP, y, size, ha="right", weight=weight)
        canvas.text(width, y, text, ha="right", weight=weight)
    return ax


def _arranged(node: Node, branch: str, start: float, splits: Iterator[dict[Any, Any]]) -> _Row:
    branch = textwrap.fill(branch, 14 if node.split else 34, max_lines=6, placeholder=" ...")
    row = _Row(branch, start, start + _width(branch) + 2.5 * _GAP)
    if node.split:
        found = next(splits)
        row.name, row.kind = textwrap.fill(shortened(node.split.coding.name, 120), 32), found["kind"]
        p = found["p"] if row.kind == "prognosis" else found["p_effect"]
        row.verdict = _KINDS[row.kind][0] + (f", {p_value(p)}" if p >= 0 else "")
        row.children = tuple(
            _arranged(child, _side(node.split, child, left), row.end, splits)
            for child, left in zip(node.children, (True, False), strict=True)
        )
    return row


def _side(split: Split, child: Node, left: bool) -> str:
    condition, (cut, only_above) = child.conditions[split.coding.name], split.wording
    if split.coding.kind != "numeric":
        text = ", ".join(condition.levels)
    elif only_above:
        text = f"= {cut if left else only_above}"
    else:
        text = f"\N{LESS-THAN OR EQUAL TO} {cut}" if left else f"> {cut}"
    return text + " or missing" * condition.or_missing


def _effects(subgroups: pd.DataFrame, ratio_name: str | None) -> tuple[Any, list[str]]:
    """Estimates and limits on the link scale, and as text on the reader's."""
    values, decimals = (
        subgroups[["effect", "lower", "upper"]].to_numpy(float),
        decimals_for(subgroups["se"].min()),
    )
    cells = [[short_ratio(one) if ratio_name else fixed(one, decimals) for one in row] for row in values]
    return values, ["{} ({} to {})".format(*row) for row in cells]


def _forest(
    ax: Any, at: list[float], values: Any, ratios: bool, extent: tuple[float, float], zoom: float
) -> None:
    """In the part `extent` of the axes' width. The limits are stretched to leave the rest free."""
    from matplotlib import ticker

    shown: Any = np.exp if ratios else np.asarray
    values = values.clip(-15, 15) if ratios else values
    finite = np.append(values[np.isfinite(values)], 0)
    margin = 0.05 * (np.ptp(finite) or 1)
    low, high = finite.min() - margin, finite.max() + margin
    estimate, lower, upper = shown(values.clip(low, high).T)
    ax.hlines(at, lower, upper, color=BLUE, linewidth=1.4 * zoom)
    ax.plot(estimate, at, "s", color=BLUE, markersize=4.5 * zoom)
    ax.axvline(shown(0), color=GREY, linewidth=0.8, zorder=0)
    ticks: Any = ticker.MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(shown(low), shown(high))
    if ratios:
        ax.set_xscale("log")
        if high - low > 1.2:
            base: Any = 2.0 if high - low < 3.5 else 10.0
            ticks = base ** ticker.MaxNLocator(5, integer=True).tick_values(
                *np.array([low, high]) / np.log(base)
            )
    ticks = ticks[(ticks >= shown(low)) & (ticks <= shown(high))]
    ax.set_xticks(ticks, [f"{tick:zg}" for tick in ticks], fontsize=_FONT * zoom)
    ax.minorticks_off()
    whole = (high - low) / (extent[1] - extent[0])
    ax.set_xlim(shown(low - extent[0] * whole), shown(high + (1 - extent[1]) * whole))
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(shown(low), shown(high))


@dataclass(frozen=True)
class _Canvas:
    """The axes, in points across."""

    ax: Any
    width: float
    zoom: float

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        style = {"va": "center", "fontsize": _FONT * self.zoom, **style, **AS_TEXT}
        self.ax.text(x / self.width, y, text, transform=self.ax.get_yaxis_transform(), **style)

    def line(self, x: list[float], y: list[float], **style: Any) -> None:
        style = {"color": "0.25", "linewidth": 0.8 * self.zoom, **style}
        self.ax.plot(np.array(x) / self.width, y, transform=self.ax.get_yaxis_transform(), **style)


def _draw_node(canvas: _Canvas, row: _Row, leaves_end: float) -> None:
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1.5 * canvas.zoom}
    begin = row.start or _width(row.branch) + _GAP
    canvas.line([begin, row.end if row.children else leaves_end], [row.y, row.y])
    canvas.text(row.start + _GAP, row.y, row.branch, bbox=backing)
    if row.children:
        _, marker, fill = _KINDS[row.kind]
        canvas.line([row.end, row.end], [child.y for child in row.children])
        canvas.line([row.end], [row.y], marker=marker, markerfacecolor=fill, markersize=6 * canvas.zoom)
        half = _LINE * (row.name.count("\n") + 1) / 2
        canvas.text(row.end + _GAP, row.y - _LINE / 2, row.name, weight="bold")
        canvas.text(row.end + _GAP, row.y + half, row.verdict, color="0.3")


def _width(text: str, weight: Any = "normal") -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=_FONT, weight=weight)
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n"))
