"""With few trials: convergence, and the coverage and width of the 95% intervals for the effect."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import metamob_bayes as mb
from benchmarks.fits import fit_mixed
from benchmarks.monte_carlo import percent_with_error, replicate, worker_pool
from benchmarks.options import select, simulation_parser
from benchmarks.tables import print_heading, print_table, verdict

PEOPLE_PER_TRIAL = 300
NEGLIGIBLE_TAU = 1e-4
TRIALS, TAUS = (2, 3, 5), (0.1, 0.25, 0.5, 1)
BASELINE_LOG_ODDS, BASELINE_SD = -0.85, 0.5
OUTCOMES = {"continuous": "τ/σ", "binary": "τ"}  # noqa: RUF001


def draw(outcome, trials, tau, seed):
    """Trials whose mean effect is 0."""
    people = PEOPLE_PER_TRIAL * trials
    if outcome == "continuous":
        return mb.simulate(
            "null", n=people, trials=trials, tau0=1, tau1=tau, sigma=1, covariates=1, seed=seed
        )
    rng, trial = np.random.default_rng(seed), np.arange(people) // PEOPLE_PER_TRIAL
    treat, baselines = rng.integers(0, 2, people), rng.normal(BASELINE_LOG_ODDS, BASELINE_SD, trials)
    risk = expit(baselines[trial] + treat * rng.normal(0, tau, trials)[trial])
    return pd.DataFrame({"trial": trial, "treat": treat, "y": rng.binomial(1, risk)})


def judge(outcome, trials, tau, seed):
    """For MPL and then REML: convergence, tau1 = 0, and the coverage and width of both intervals."""
    frame, found = draw(outcome, trials, tau, seed), []
    new_effect = np.random.default_rng([seed, 1]).normal(0, tau)
    for method in ("mpl", "reml"):
        fit = fit_mixed(frame, method=method)
        lower, upper = fit.coefficients.loc["treatment", ["lower", "upper"]]
        new = mb.trial_effects(fit).prediction
        found.append(
            [
                *(fit.converged, fit.tau1 < NEGLIGIBLE_TAU, lower <= 0 <= upper, upper - lower),
                *(new["lower"] <= new_effect <= new["upper"], new["upper"] - new["lower"]),
            ]
        )
    return found


def measure(pool, outcome, trials, tau, runs):
    """A row of the table for the average effect, and one of that for a new trial's."""
    found = replicate(
        pool, partial(judge, outcome, trials, tau), runs, f"{outcome}, {trials} trials, tau {tau}"
    )
    mpl, reml = (
        pd.DataFrame(values, columns=["converged", "zero", "covered", "width", "new_covered", "new_width"])
        for values in found.reshape(-1, 2, 6).swapaxes(0, 1)
    )
    cell, least = {"Trials": trials, OUTCOMES[outcome]: tau}, 0.93 if tau <= 0.5 else 0.90
    converged, zeros, ratio = (
        mpl["converged"].sum(),
        mpl["zero"].sum(),
        mpl["width"].median() / reml["width"].median(),
    )

    def beside(value, target, met, applies=True):
        return f"{value} ({verdict(target, met)})" if applies and outcome == "continuous" else value

    average = {
        "MPL converged": beside(f"{converged:,.0f}", "all", converged == runs),
        "MPL τ = 0": beside(f"{zeros:.0f}", "none", zeros == 0),
        "MPL coverage": beside(
            percent_with_error(mpl["covered"]), f"at least {least:.0%}", mpl["covered"].mean() >= least
        ),
        "MPL width": f"{mpl['width'].median():.2f}",
        "Against REML's": beside(f"{ratio:.2f}", "at most 0.5", ratio <= 0.5, trials == 2 and tau >= 0.5),
        "REML coverage": percent_with_error(reml["covered"]),
        "REML width": f"{reml['width'].median():.2f}",
        "REML τ = 0": percent_with_error(reml["zero"]),
        "Failed": runs - len(mpl),
    }
    new = {}
    for name, table in (("MPL", mpl), ("REML", reml)):
        new[f"{name} coverage"] = percent_with_error(table["new_covered"])
        new[f"{name} width"] = f"{table['new_width'].median():.2f}"
    return cell | average, cell | new


def main():
    parser = simulation_parser(__doc__, runs=2000)
    parser.add_argument("--only", help=f"comma-separated, from {', '.join(OUTCOMES)}")
    arguments = parser.parse_args()
    outcomes = select(parser, arguments.only, OUTCOMES)
    print_heading("Interval coverage")
    print(f"{arguments.runs:,} data sets a row, with {PEOPLE_PER_TRIAL} people a trial,")
    print("± one Monte Carlo standard error. Widths are medians, in residual SDs or log odds ratios.")
    print(f"Binary baselines have log odds of mean {BASELINE_LOG_ODDS} and SD {BASELINE_SD}.")
    print("REML's intervals use t. Targets, in brackets, are set for the continuous outcome.\n")
    with worker_pool(arguments.workers) as pool:
        for outcome in outcomes:
            rows = [measure(pool, outcome, *cell, arguments.runs) for cell in product(TRIALS, TAUS)]
            print_table((average for average, _ in rows), f"The average effect, {outcome} outcome")
            print_table((new for _, new in rows), f"A new trial's true effect, {outcome} outcome")


if __name__ == "__main__":
    main()
