"""The metaMOB paper's Figures 2 to 6, and one for few trials, from benchmarks/results. It rewrites docs/figures."""

from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from benchmarks.paper_grid import SPLITTING

ROOT = Path(__file__).resolve().parent.parent
STYLES = (("#E69F00", "v"), ("#CC79A7", "^"), ("#009E73", "s"), ("#0072B2", "o"))
LABELS = {"tau0": "τ₀", "tau1": "τ₁", "tau_gamma": "Intercepts' SD", "n": "people", "trials": "trials"}
TITLES = {
    "split": "False splits",
    "accurate": "Accurate trees",
    "correlation": "Correlation of effects",
    "coverage": "Coverage",
    "tau1_zero": "τ₁ estimated as 0",
}
NOMINAL = {"split": 0.05, "coverage": 0.95}


class Figure(NamedTuple):
    where: str
    metric: str
    x: str
    rows: str
    columns: list[str]


_B0_UNRELATED = "correlated_effect != 'baseline'"
FIGURES = {
    2: Figure(
        "scenario == 'null' and correlated_effect == 'baseline'", "split", "tau0", "tau1", ["n", "trials"]
    ),
    3: Figure(
        "scenario == 'null' and correlated_effect == 'effect'", "split", "tau1", "tau0", ["n", "trials"]
    ),
    4: Figure(f"scenario == 'a' and {_B0_UNRELATED}", "accurate", "tau1", "tau0", ["b1"]),
    5: Figure("scenario == 'b'", "accurate", "tau1", "tau_gamma", ["b1"]),
    6: Figure(f"scenario == 'a' and {_B0_UNRELATED}", "correlation", "tau1", "tau0", ["b1"]),
}


def results(name):
    """A row for each setting and method."""
    table = pd.read_csv(
        ROOT / "benchmarks" / "results" / f"{name}.csv", keep_default_na=False, na_values=[""]
    )
    follows = np.where(
        table["correlated_with"] == SPLITTING, "follows a splitting variable", "follows another covariate"
    )
    return table.assign(
        b1=np.where(table["correlated_effect"] == "effect", follows, "unrelated to covariates")
    )


def pool(table, by, metric):
    """Means over settings, with their Monte Carlo errors."""
    groups = table.assign(variance=table[f"{metric}_se"] ** 2).groupby(by, sort=False)
    return pd.DataFrame(
        {"mean": groups[metric].mean(), "se": groups["variance"].sum() ** 0.5 / groups.size()}
    )


def _panel(ax, table, metric, x):
    for number, (method, own) in enumerate(table.groupby("method", sort=False)):
        points, (colour, marker) = pool(own, x, metric).sort_index(), STYLES[number]
        # Side by side, since methods often coincide.
        at = points.index + 0.2 * (number - 1.5)
        ax.errorbar(
            at, points["mean"], 1.96 * points["se"], color=colour, marker=marker, ms=4, lw=1, label=method
        )
    if metric in NOMINAL:
        ax.axhline(NOMINAL[metric], color="grey", linestyle=":")
    if metric != "correlation":
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set_xticks(sorted(table[x].unique()), [f"{value:g}" for value in sorted(table[x].unique())])
    ax.spines[["top", "right"]].set_visible(False)


def _finish(figure, x):
    figure.supxlabel(LABELS[x], fontsize=10)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure


def paper_figure(number, table=None):
    where, metric, x, rows, columns = FIGURES[number]
    table = (results("paper") if table is None else table).query(where)
    by_row, by_column = table.groupby(rows), table.groupby(columns, sort=False)
    figure, axes = plt.subplots(
        len(by_row),
        len(by_column),
        figsize=(9, 1 + 1.5 * len(by_row)),
        sharex=True,
        sharey=True,
        layout="constrained",
    )
    for line, (value, in_row) in zip(axes, by_row, strict=True):
        line[0].set_ylabel(f"{LABELS[rows]} = {value:g}", fontsize=9)
        for ax, (key, own) in zip(line, in_row.groupby(columns, sort=False), strict=True):
            _panel(ax, own, metric, x)
            names = [
                f"b₁ {part}" if name == "b1" else f"{part:,} {LABELS[name]}"
                for name, part in zip(columns, key, strict=True)
            ]
            ax.set_title("\n".join(names) * (line[0] is axes[0, 0]), fontsize=9)
    figure.supylabel(TITLES[metric], fontsize=10)
    return _finish(figure, x)


def few_trials_figure(table=None):
    table = results("few_trials") if table is None else table
    panels = {
        "split": ("scenario == 'null' and correlated_effect == 'effect'", ",\nif b₁ follows a covariate"),
        "accurate": ("scenario != 'null'", ""),
        "tau1_zero": ("tau1 >= 0", ""),
        "coverage": ("tau1 >= 0", ""),
    }
    figure, axes = plt.subplots(
        2, len(panels), figsize=(9, 4.6), sharex=True, sharey="col", layout="constrained"
    )
    for line, (trials, own) in zip(axes, table.groupby("trials"), strict=True):
        line[0].set_ylabel(f"{trials} trials", fontsize=9)
        for ax, (metric, (where, note)) in zip(line, panels.items(), strict=True):
            _panel(ax, own.query(where), metric, "tau1")
            ax.set_title((TITLES[metric] + note) * (line[0] is axes[0, 0]), fontsize=9)
    return _finish(figure, "tau1")


def main():
    figures = {f"figure-{number}": paper_figure(number) for number in FIGURES} | {
        "few-trials": few_trials_figure()
    }
    for name, figure in figures.items():
        figure.savefig(ROOT / "docs" / "figures" / f"{name}.png", dpi=90)


if __name__ == "__main__":
    main()
