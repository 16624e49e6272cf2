"""Coverage of a tree's subgroup intervals when interactions are weak, and recovery of each subgroup's own tau."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import metamob_bayes as mb
from benchmarks.monte_carlo import replicate
from benchmarks.options import print_tables
from benchmarks.tables import verdict

NAMES = [f"x{number}" for number in range(1, 11)]
ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}
SHAPES = {
    "step": lambda x: (x[:, 0] > 0) - 0.5,
    "slope": lambda x: x[:, 0] / 2,
    "two steps": lambda x: (x[:, 0] > 0) * np.where(x[:, 1] > 0, 1.0, -1.0),
}
SETTINGS = [
    # shape, size of the interaction, prognostic slope, trials, tau, and further arguments
    ("step", 0.0, 0.0, 10, 0.1, {}),
    ("step", 0.2, 0.0, 10, 0.1, {}),
    ("step", 0.35, 0.0, 10, 0.1, {}),
    ("step", 0.5, 0.0, 10, 0.1, {}),
    ("step", 1.0, 0.0, 10, 0.1, {}),
    ("slope", 0.35, 0.0, 10, 0.1, {}),
    ("two steps", 0.35, 0.0, 10, 0.1, {}),
    ("step", 0.2, 0.3, 10, 0.1, {}),
    ("step", 0.35, 0.0, 3, 0.25, {}),
    ("step", 0.35, 0.0, 10, 0.1, {"split_on": "effect"}),
    ("step", 0.35, 0.0, 10, 0.1, {"test": "classic", "method": "reml"}),
    ("step", 0.7, 0.0, 10, 0.1, {"binary": True}),
]


def trials_with(shape, size, slope, trials, tau, binary, seed, n=1000):
    rng = np.random.default_rng(seed)
    trial, treat, x = np.arange(n) % trials, rng.integers(0, 2, n), rng.normal(size=(n, len(NAMES)))
    baselines, effects = rng.normal(size=(2, trials))[:, trial] * [[0.5], [tau]]
    effect = -0.3 + size * SHAPES[shape](x)
    eta = baselines + slope * x[:, :3].sum(1) + treat * (effect + effects)
    y = rng.binomial(1, expit(eta)) if binary else eta + rng.normal(size=n)
    return pd.DataFrame(x, columns=NAMES).assign(trial=trial, treat=treat, y=y, effect=effect)


def covered(setting, seed):
    """The leaves of a tree that split; then, by each kind of interval, those covered and their summed width."""
    *scenario, options = setting
    options = dict(options)
    frame = trials_with(*scenario, options.pop("binary", False), seed)
    tree = mb.metamob(mb.IPD(frame, **ROLES), NAMES, **options)
    if tree.root.split is None:
        return [0] * 5
    truth, found = frame["effect"].groupby(tree.apply()).mean(), []
    for table in (tree.subgroups, tree.refit(intervals="plain").subgroups):
        found += [
            truth.between(table["lower"], table["upper"]).sum(),
            (table["upper"] - table["lower"]).sum(),
        ]
    return [len(truth), *found]


def coverage(pool, runs):
    for setting in SETTINGS:
        shape, size, slope, trials, tau, options = setting
        leaves, inside, width, plain, plain_width = replicate(pool, partial(covered, setting), runs, shape).T
        share = inside.sum() / leaves.sum()
        error = np.sqrt(((inside - share * leaves) ** 2).sum()) / leaves.sum()
        extras = [f"prognostic slopes of {slope}"] * bool(slope) + [
            f"{name}={value}" for name, value in options.items()
        ]
        yield {
            "Interaction": ", ".join([f"{shape} of {size}", *extras]),
            "Trials, tau": f"{trials}, {tau}",
            "Trees that split": np.count_nonzero(leaves),
            "Plain": f"{plain.sum() / leaves.sum():.1%}",
            "Default": f"{share:.1%} ± {100 * error:.1f} ({verdict('92%', share >= 0.92)})",
            "Width over plain": f"{width.sum() / plain_width.sum():.2f}",
        }


def _own_taus(seed, trials=10, n=2000):
    rng = np.random.default_rng(seed)
    trial, treat, x = np.arange(n) % trials, rng.integers(0, 2, n), rng.normal(size=(n, 3))
    side = (x[:, 0] > 0).astype(int)
    effects = rng.normal(size=(2, trials)) * [[0.1], [1.0]]
    y = rng.normal(size=trials)[trial] + side + treat * (side + effects[side, trial]) + rng.normal(size=n)
    ipd = mb.IPD(pd.DataFrame(x, columns=NAMES[:3]).assign(trial=trial, treat=treat, y=y), **ROLES)
    own = mb.metamob(ipd, NAMES[:3], heterogeneity="by-subgroup", max_depth=1)
    shared = own.refit(heterogeneity="shared").subgroups
    inside = [(table["lower"] < [0, 1]) & (table["upper"] > [0, 1]) for table in (own.subgroups, shared)]
    return np.array([own.subgroups["tau1"], *inside], float).T


def own_taus(pool, runs):
    found = replicate(pool, _own_taus, runs // 4, "tau")
    for side, truth in enumerate((0.1, 1.0)):
        taus, own, shared = found[:, side].T
        low, median, high = np.quantile(taus, [0.1, 0.5, 0.9])
        yield {
            "True tau": truth,
            "Runs": len(taus),
            "Median estimate (10% to 90%)": f"{median:.2f} ({low:.2f} to {high:.2f})",
            "Coverage of the effect, by subgroup": f"{own.mean():.1%}",
            "With shared heterogeneity": f"{shared.mean():.1%}",
        }


TABLES = {
    "coverage": ("Coverage of each leaf's mean true effect, in the trees that split", coverage),
    "own-taus": ("Ten trials of 200, where tau differs between two subgroups", own_taus),
}


if __name__ == "__main__":
    note = "1,000 people and ten moderators. Sizes are in residual SDs, or log odds ratios.\n"
    print_tables(__doc__, "Subgroup intervals", TABLES, 2000, "; a quarter of that for tau", note)
