"""Data for the timings. Every frame has columns trial, treat and y, and covariates x1, x2 and so on."""

from pathlib import Path

import numpy as np
import pandas as pd

from metamob_bayes.workflows.simulation import simulate

ROOT = Path(__file__).resolve().parent.parent


def expit(log_odds):
    """SciPy's would spare a first call the cost of importing it."""
    return 1 / (1 + np.exp(-log_odds))


def covariate_names(frame):
    return [name for name in frame.columns if name.startswith("x")]


def reference(name):
    return pd.read_csv(ROOT / "tests" / "reference" / f"{name}.csv")


def four_subgroups(**settings):
    """The paper's Sim A."""
    return simulate("a", **settings).drop(columns=["true_subgroup", "true_effect"])


def smooth_prognosis(**settings):
    """Five smooth prognostic covariates. A tree approximates them by steps, so it grows with the data."""
    frame = four_subgroups(intercepts=(0, 0, 0, 0), **settings)
    prognostic = frame[["x6", "x7", "x8", "x9", "x10"]]
    first, second, third, fourth, fifth = ((prognostic - prognostic.mean()) / prognostic.std()).to_numpy().T
    prognosis = 4 * first + 3 * second - 2 * third + 3 * np.tanh(fourth) + fifth**2
    return frame.assign(y=frame["y"] + prognosis)


def binary_subgroups(**settings):
    """Sim A's tree on the logit scale."""
    frame = four_subgroups(
        intercepts=(-1.5, 0.5, -1.0, 1.0), effects=(-1, 0, 1, 0), tau0=0.4, tau1=0.25, sigma=0, **settings
    )
    return frame.assign(y=np.random.default_rng(1).binomial(1, expit(frame["y"])))


def with_holes(frame):
    """15% of the outcome and of ten covariates."""
    random, names = np.random.default_rng(0), ["y", *covariate_names(frame)[:10]]
    return frame.assign(**{name: frame[name].mask(random.random(len(frame)) < 0.15) for name in names})


def sparse_effect_of(frame):
    """Each person's true effect in `sparse_effects`, in a trial of average effect."""
    return -5 - 2 * frame["x1"] + 1.5 * frame["x6"]


def sparse_effects(n=1500, covariates=20, trials=6, seed=0):
    """Like effect.csv: covariates that correlate 0.3, of which x1 to x5 are prognostic."""
    rng = np.random.default_rng(seed)
    trial, treat = np.arange(n) % trials, rng.integers(0, 2, n)
    x = np.sqrt(0.7) * rng.normal(size=(n, covariates)) + np.sqrt(0.3) * rng.normal(size=(n, 1))
    frame = pd.DataFrame(x, columns=[f"x{number + 1}" for number in range(covariates)])
    baselines, effects = rng.normal(size=(2, trials)) * [[2.5], [2.0]]
    signal = x[:, :5] @ [3, 2, -2, 1, 1] + treat * (sparse_effect_of(frame) + effects[trial])
    return frame.assign(trial=trial, treat=treat, y=20 + baselines[trial] + signal + rng.normal(0, 7, n))
