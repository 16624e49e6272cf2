"""How often a tree of events cuts elsewhere than a refit at every cut would."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import metamob_bayes as mb
from benchmarks.monte_carlo import replicate, worker_pool
from benchmarks.options import simulation_parser
from benchmarks.tables import print_heading, print_table

MIN_SIZE = 20
TIED = 0.01


class Setting(NamedTuple):
    """On the link scale: the baseline, its slope in x, and the effect's step and slope in x."""

    family: str
    level: float = -0.5
    slope: float = 0.0
    step: float = 0.0
    effect_slope: float = 0.0
    trials: int = 4


SETTINGS = {
    "Binary, a step in the effect": Setting("binomial", step=1.5),
    "Binary, a slope in the effect": Setting("binomial", effect_slope=1.2),
    "Binary, a prognostic slope": Setting("binomial", slope=0.6),
    "Binary, rare and steep": Setting("binomial", level=-2.8, slope=1.0),
    "Binary, rare, a step in the effect, 12 trials": Setting("binomial", level=-2.5, step=2.0, trials=12),
    "Counts, a step in the effect": Setting("poisson", step=1.5),
    "Counts, a slope in the effect": Setting("poisson", effect_slope=0.8),
    "Counts, steep": Setting("poisson", slope=1.0),
    "Counts, rare and steep": Setting("poisson", level=-3.0, slope=1.0),
}


def trials_of(setting, seed, people):
    random = np.random.default_rng(seed)
    trial, treat, x = (
        np.arange(people) * setting.trials // people,
        np.arange(people) % 2,
        random.normal(size=people),
    )
    baseline, effect = random.normal(0, 0.3, (2, setting.trials))[:, trial]
    effect += setting.step * (x > 0) + setting.effect_slope * x - 0.5
    eta = setting.level + baseline + setting.slope * x + treat * effect
    y = random.binomial(1, expit(eta)) if setting.family == "binomial" else random.poisson(np.exp(eta))
    return pd.DataFrame({"trial": trial, "treat": treat, "x": x, "y": y})


def log_likelihoods(frame, binary, offset, members):
    """At the maximum over an effect and each trial's baseline, for each row of `members` [groups, people]."""
    y, treat, trial = (frame[name].to_numpy() for name in ("y", "treat", "trial"))
    by_trial, eta = np.eye(trial.max() + 1)[trial], offset + np.zeros(members.shape)
    for _ in range(30):
        mean = expit(eta) if binary else np.exp(eta)
        score, information = members * (y - mean), members * mean * (1 - binary * mean)
        total, mass, treated = (
            score @ by_trial,
            information @ by_trial + 1e-12,
            information * treat @ by_trial,
        )
        effect = (score @ treat - (treated * total / mass).sum(1)) / (
            (treated - treated**2 / mass).sum(1) + 1e-12
        )
        step = members * (effect[:, None] * treat + ((total - treated * effect[:, None]) / mass)[:, trial])
        # Shortened as a whole, since under separation the effect and the baselines must run off together.
        eta += step / np.maximum(np.abs(step).max(1, keepdims=True) / 2, 1)
    return (members * (y * eta - (np.logaddexp(0, eta) if binary else np.exp(eta)))).sum(1)


def shortfall(setting, seed, people=480, **options):
    """The deviance by which the best cut beats the tree's; NaN if the tree does not split."""
    frame, binary = trials_of(setting, seed, people), setting.family == "binomial"
    ipd = mb.IPD(frame, trial="trial", treatment="treat", outcome="y", family=setting.family)
    tree = mb.metamob(ipd, ["x"], max_depth=1, min_size=MIN_SIZE, **options)
    if tree.splits.empty:
        return np.nan
    offset = frame["treat"].to_numpy() * tree._estimates.random_effects[frame["trial"], 0]
    cuts = np.sort(frame["x"])[MIN_SIZE - 1 : -MIN_SIZE]
    left = frame["x"].to_numpy() <= cuts[:, None]
    kinds = [frame["y"].to_numpy() > 0] + [frame["y"].to_numpy() == 0] * binary
    admissible = np.all([(side & kind).any(1) for side in (left, ~left) for kind in kinds], axis=0)
    values = sum(log_likelihoods(frame, binary, offset, 1.0 * side) for side in (left, ~left))
    return 2 * (
        values[admissible].max() - values[np.searchsorted(cuts, tree.splits["cut"].iloc[0], "right") - 1]
    )


def row(pool, name, runs):
    found = replicate(pool, partial(shortfall, SETTINGS[name]), runs, name)
    found = found[~np.isnan(found)]
    return {
        "Setting": name,
        "Trees that split": len(found),
        "Another cut is better": (found > TIED).sum(),
        "By at most": f"{found.max():.2f}",
    }


def main():
    options = simulation_parser(__doc__, 50).parse_args()
    print_heading("Cuts beside an exhaustive search")
    with worker_pool(options.workers) as pool:
        print_table(row(pool, name, options.runs) for name in SETTINGS)


if __name__ == "__main__":
    main()
