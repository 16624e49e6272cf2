"""Simulation-based calibration: with parameters drawn from the prior, their ranks among the draws are uniform.

Flat priors cannot be drawn from. They are on location and scale, where any true value gives uniform ranks.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import metamob_bayes as mb

RANKS = 100
KINDS = ("gaussian", "correlated", "laplace", "binomial")


def ranks(kind, trials, seed, *, size=60, **sampling):
    """Each true value's rank among `RANKS - 1` thinned draws, and the number of divergences."""
    rng = np.random.default_rng([seed, trials, KINDS.index(kind)])
    trial, sigma = np.repeat(np.arange(trials), size), 1.0 if kind == "binomial" else 3.0
    arm, x = np.arange(trial.size) % 2 - 0.5, stats.zscore(rng.normal(size=(trial.size, 3)))
    (tau0, tau1), rho = sigma * np.abs(rng.standard_cauchy(2)) * [1, 0.5], 2 * rng.beta(2, 2) - 1
    (effect, slope), noise = rng.normal(0, 2.5, 2), rng.normal(size=(2, trials))
    interactions = sigma * 0.1 * abs(rng.standard_cauchy()) * rng.laplace(size=3) * (kind == "laplace")
    eta = slope * x[:, 0] + arm * (effect + x @ interactions + tau1 * noise[1, trial])
    truth = {"average_effect": effect, "tau1": tau1, "trial_departure[0]": tau1 * noise[1, 0]}
    options = {"covariates": ["a"]}
    if kind == "correlated":
        eta += (tau1 * noise[1] / 2 + tau0 * (rho * noise[1] + np.sqrt(1 - rho**2) * noise[0]))[trial]
        truth, options = truth | {"tau0": tau0, "rho": rho}, options | {"baseline": "random"}
    if kind == "laplace":
        truth, options = (
            truth | {"coefficient[treatment:b]": interactions[1]},
            {"moderators": ["a", "b", "c"]},
        )
        sampling["interactions"] = "laplace"
    else:
        truth["coefficient[a]"] = slope
    if kind == "binomial":
        y = rng.binomial(
            1,
            expit(eta - pd.Series(eta).groupby(trial).transform("mean") + rng.normal(0, 2.5, trials)[trial]),
        )
    else:
        y, truth["sigma"] = eta + rng.normal(0, sigma, trial.size), sigma
    frame = pd.DataFrame(x, columns=["a", "b", "c"]).assign(trial=trial, treat=(arm > 0).astype(int), y=y)
    with warnings.catch_warnings():
        # One short chain falls short of the effective sample size that a report needs.
        warnings.simplefilter("ignore")
        fit = mb.mixed_model(mb.IPD(frame, trial="trial", treatment="treat", outcome="y"), **options)
        post = mb.posterior(fit, seed=seed, **({"chains": 1, "draws": 500} | sampling))
    draws = post.draws.iloc[np.linspace(0, len(post.draws) - 1, RANKS - 1).astype(int)]
    return {name: int((draws[name] < value).sum()) for name, value in truth.items()}, post.divergences


def uniformity(found):
    """The p-value of a chi-squared test of ranks in ten bins."""
    return stats.chisquare(np.bincount(np.asarray(found) * 10 // RANKS, minlength=10)).pvalue
