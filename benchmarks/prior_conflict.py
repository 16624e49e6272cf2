"""How often a conflict between prior and data is reported, when tau comes from the prior and when it does not."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import metamob_bayes as mb
from benchmarks.monte_carlo import percent_with_error, replicate, worker_pool
from benchmarks.options import simulation_parser
from benchmarks.tables import print_heading, print_table
from metamob_bayes.workflows.few_trials.conflict import FALSE_ALARMS, conflicts

SIZES = (300, 80, 600, 150, 300)
HALF_NORMAL = mb.priors.Separate(mb.priors.HalfNormal(1), mb.priors.HalfNormal(0.5))
PRIORS = {"default": mb.priors.Separate(), "half-normal": HALF_NORMAL}
SETTINGS = [
    # Model, trials, prior, and the true tau1 if it is not drawn from the prior.
    *(("mixed", trials, "default", None) for trials in (2, 3, 5)),
    ("mixed", 20, "half-normal", None),
    ("effect", 3, "default", None),
    ("tree", 3, "half-normal", None),
    ("binary", 3, "half-normal", None),
    ("mixed", 3, "half-normal", 4.0),
    ("mixed", 3, "default", 0.0),
    ("mixed", 20, "half-normal", 0.0),
]


def judge(model, trials, prior_name, tau1, seed):
    """For tau1 and then tau0: whether the trials are said to differ more than expected, and whether less."""
    rng, prior = np.random.default_rng(seed), PRIORS[prior_name]
    taus = [prior.marginal(term).quantiles(rng.uniform(size=1))[0] for term in (0, 1)]
    trial = np.repeat(np.arange(trials), np.resize(SIZES, trials))
    treat, x = rng.integers(0, 2, trial.size), rng.normal(size=trial.size)
    baselines, effects = (
        rng.normal(0, tau, trials)[trial] for tau in (taus[0], taus[1] if tau1 is None else tau1)
    )
    mean = baselines + treat * (effects + (1.5 * (x > 0) if model == "tree" else 0.3))
    y = rng.binomial(1, expit(mean)) if model == "binary" else mean + rng.normal(size=trial.size)
    frame = pd.DataFrame({"trial": trial, "treat": treat, "y": y, "x": x})
    ipd = mb.IPD(frame, trial="trial", treatment="treat", outcome="y")
    fitter = {"tree": mb.metamob, "effect": mb.effect_model}.get(model, mb.mixed_model)
    found = {conflict[:2] for conflict in conflicts(fitter(ipd, ["x"], prior=prior))}
    return [(term, more) in found for term in (1, 0) for more in (True, False)]


def measure(pool, model, trials, prior, tau1, runs):
    found = replicate(pool, partial(judge, model, trials, prior, tau1), runs, f"{model}, {trials} trials")
    rates = [percent_with_error(column) for column in found.reshape(-1, 4).T]
    return {
        "Model": model,
        "Trials": trials,
        "Prior": prior,
        "True τ₁": "from the prior" if tau1 is None else tau1,
        "τ₁: more": rates[0],
        "τ₁: less": rates[1],
        "τ₀: more": rates[2] if model == "effect" else "",
        "τ₀: less": rates[3] if model == "effect" else "",
        "Failed": runs - len(found),
    }


def main():
    arguments = simulation_parser(__doc__, runs=2000).parse_args()
    print_heading("Conflict between prior and data")
    print(f"{arguments.runs:,} data sets a row, with trials of {min(SIZES)} to {max(SIZES)} people.")
    print(f"Where τ comes from the prior, each rate should be {FALSE_ALARMS:.0%}.\n")
    with worker_pool(arguments.workers) as pool:
        print_table(measure(pool, *setting, arguments.runs) for setting in SETTINGS)


if __name__ == "__main__":
    main()
