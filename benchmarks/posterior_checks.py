"""The posterior against an unmarginalized NumPyro model, its calibration, and its divergences with two trials."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from numpyro import distributions as dist
from scipy.special import expit

import metamob_bayes as mb
from benchmarks import calibration
from benchmarks.datasets import sparse_effect_of, sparse_effects
from benchmarks.monte_carlo import percent_with_error, replicate
from benchmarks.options import print_tables
from benchmarks.plain_numpyro import disagreement, plain_draws

NAMES = ["a", "b", "c"]
ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}
SURVIVAL_PERIODS = 3


def trials_of(family, trials, size, seed, tau=0.4):
    """A frame for us, and one for the oracle."""
    rng = np.random.default_rng(seed)
    trial = np.repeat(np.arange(trials), size)
    treat, x = rng.integers(0, 2, trial.size), rng.normal(size=(trial.size, 3))
    baselines, effects = rng.normal(size=(2, trials))[:, trial] * [[0.5], [tau]]
    eta = -1 + baselines + 0.5 * x[:, 0] + treat * (-0.5 + effects + 0.4 * x[:, 1])
    frame = pd.DataFrame(10 + 3 * x, columns=NAMES).assign(trial=trial, treat=treat)
    if family == "survival":
        time = rng.geometric(expit(eta))
        frame = frame.assign(y=time.clip(max=SURVIVAL_PERIODS), event=(time <= SURVIVAL_PERIODS).astype(int))
        long = frame.loc[frame.index.repeat(frame["y"])]
        period = long.groupby(level=0).cumcount().to_numpy() + 1
        return frame, long.assign(period=period, y=long["event"] * (period == long["y"])).reset_index(
            drop=True
        )
    offset = rng.normal(0, 0.3, trial.size)
    frame["y"] = {
        "gaussian": lambda: 2 * (eta + rng.normal(size=trial.size)),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta + offset)),
    }[family]()
    frame = frame.assign(offset=offset) if family == "poisson" else frame
    return frame, frame


def ipd_of(frame, family):
    more = {"poisson": {"offset": "offset"}, "survival": {"event": "event"}}.get(family, {})
    return mb.IPD(frame, family=family, **ROLES, **more)


def beside_numpyro(family, baseline, variant, draws=4000):
    """`variant` is "plain", "laplace", "horseshoe", "by-trial" or "absolute prior"."""
    frame, rows = trials_of(family, 3, 80, seed=1)
    interactions = variant if variant in ("laplace", "horseshoe") else None
    absolute = variant == "absolute prior"
    fit = mb.mixed_model(
        ipd_of(frame, family),
        moderators=NAMES,
        baseline=baseline,
        residual="by-trial" if variant == "by-trial" else "common",
        prior=mb.priors.HalfNormal(0.7, relative=False) if absolute else None,
    )
    plain = plain_draws(
        rows,
        NAMES,
        family=family.replace("survival", "binomial"),
        moderated=True,
        random_baseline=baseline == "random",
        draws=draws,
        interactions=interactions,
        by_trial=variant == "by-trial",
        tau1=dist.HalfNormal(0.7) if absolute else None,
    )
    return disagreement(mb.posterior(fit, interactions=interactions), plain)


def agreement(pool, runs):
    cases = [
        ("gaussian", "stratified", variant) for variant in ("plain", "by-trial", "absolute prior", "laplace")
    ]
    cases += [
        ("gaussian", "random", "plain"),
        ("gaussian", "random", "horseshoe"),
        ("binomial", "random", "laplace"),
    ]
    cases += [(family, "stratified", "plain") for family in ("binomial", "poisson", "survival")]
    for case, gaps in zip(cases, pool.map(beside_numpyro, *zip(*cases, strict=True)), strict=True):
        figures = {"Quantiles compared": len(gaps), "RMS gap (1 is chance)": f"{(gaps**2).mean() ** 0.5:.2f}"}
        yield (
            {"Model": ", ".join(case)}
            | figures
            | {"Largest gap, in Monte Carlo SEs": f"{gaps.abs().max():.1f}"}
        )


def _ranks(kind, trials, seed):
    found, divergences = calibration.ranks(kind, trials, seed)
    return [*found.values(), divergences > 0]


def calibrated(pool, runs):
    for kind, trials in (
        ("gaussian", 2),
        ("correlated", 2),
        ("correlated", 5),
        ("laplace", 3),
        ("binomial", 3),
    ):
        *found, diverged = replicate(pool, partial(_ranks, kind, trials), runs, kind).astype(int).T
        yield {
            "Model": f"{kind}, {trials} trials",
            "Runs": len(diverged),
            "Parameters": len(found),
            "Smallest p of uniform ranks": f"{min(map(calibration.uniformity, found)):.3f}",
            "Runs with a divergence": diverged.sum(),
        }


def _two_trials(family, baseline, seed):
    frame, _ = trials_of(family, 2, 300, seed, tau=(0, 0.25, 0.5, 1, 2)[seed % 5])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        post = mb.posterior(mb.mixed_model(ipd_of(frame, family), ["a"], baseline=baseline), seed=seed)
    return post.divergences > 0, post.checks["target_accept"].max() > 0.9, post.converged


def divergences(pool, runs):
    for family in ("gaussian", "binomial", "poisson", "survival"):
        for baseline in ("stratified", "random"):
            diverged, raised, passed = replicate(
                pool, partial(_two_trials, family, baseline), runs // 25, family
            ).T
            counts = {
                "With a divergence": diverged,
                "target_accept raised": raised,
                "All checks passed": passed,
            }
            yield {"Model": f"{family}, {baseline}", "Runs": len(passed)} | {
                name: int(marks.sum()) for name, marks in counts.items()
            }


def _risk_coverage(seed):
    """The effect follows the true score, as a risk model supposes."""
    frame = sparse_effects(n=600, covariates=10, seed=seed)
    names = [f"x{number}" for number in range(1, 11)]
    effect = -5 - 0.6 * (frame[names[:5]].to_numpy() @ [3, 2, -2, 1, 1])
    frame["y"] += frame["treat"] * (effect - sparse_effect_of(frame))
    fit = mb.risk_model(mb.IPD(frame, **ROLES), names)
    post = mb.posterior(fit, chains=2, draws=500, seed=seed)
    carried = post.effect_intervals()
    score = frame.assign(score=fit.risk_score())
    given = mb.posterior(
        mb.effect_model(mb.IPD(score, **ROLES), ["score"]), chains=2, draws=500, seed=seed
    ).effect_intervals()
    return [((table["lower"] < effect) & (effect < table["upper"])).mean() for table in (carried, given)]


def risk_model(pool, runs):
    carried, given = replicate(pool, _risk_coverage, runs // 5, "risk model").T
    yield {
        "Runs": len(given),
        "First stage carried through": percent_with_error(carried),
        "Score taken as given": percent_with_error(given),
    }


TABLES = {
    "agreement": ("Beside an unmarginalized NumPyro model", agreement),
    "calibration": ("Simulation-based calibration", calibrated),
    "divergences": ("Default settings with two trials", divergences),
    "risk-model": ("Coverage of each person's 95% interval in a risk model", risk_model),
}


if __name__ == "__main__":
    print_tables(__doc__, "Checks of the posterior", TABLES, 500, "; the last two tables use fewer")
