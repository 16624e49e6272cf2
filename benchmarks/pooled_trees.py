"""False splits and power of the tree across imputations, beside simpler ways to treat missing values."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import metamob_bayes as mb
from benchmarks.monte_carlo import percent_with_error, replicate, worker_pool
from benchmarks.options import select, simulation_parser
from benchmarks.tables import print_heading, print_table, verdict

HIGHEST_RATE = 0.065
PEOPLE, MISSING, STEP, CYCLES = 600, 0.3, 0.75, 5
MODERATORS = ["x1", "x2", "x3", "flag", "group"]
ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}
METHODS = ("Pooled", "Complete cases", "Holes kept", "Stack alone", "Median p")


class Setting(NamedTuple):
    description: str
    holed: tuple[str, ...]
    split_on: str = "any"
    test: str = "within-trial"
    binary: bool = False


SETTINGS = {
    "moderators": Setting("Four moderators", tuple(MODERATORS[1:])),
    "outcome": Setting("The outcome", ("y",)),
    "both": Setting("Four moderators and the outcome", ("y", *MODERATORS[1:])),
    "prognostic": Setting(
        'Both; prognostic x1 and x2, `split_on="effect"`', ("y", *MODERATORS[1:]), "effect"
    ),
    "classic": Setting('Both; `test="classic"`', ("y", *MODERATORS[1:]), test="classic"),
    "binary": Setting("Both; a binary outcome", ("y", *MODERATORS[1:]), binary=True),
}


def incomplete_trials(setting, trials, step, seed):
    """The effect rises by `step` where x2 > 0. Holes depend on x1, the arm and, if it is whole, the outcome."""
    rng = np.random.default_rng([seed, trials])
    trial, treat = np.arange(PEOPLE) % trials, rng.integers(0, 2, PEOPLE)
    x = np.sqrt(0.3) * rng.normal(size=PEOPLE) + np.sqrt(0.7) * rng.normal(size=(5, PEOPLE))
    baselines, effects = rng.normal(size=(2, trials))[:, trial] * [[0.5], [0.25]]
    y = baselines + treat * (0.3 + effects + step * (1 + setting.binary) * (x[1] > 0))
    y += 0.5 * (x[0] + x[1]) * (setting.split_on == "effect")
    y = 1.0 * (rng.random(PEOPLE) < expit(y - 0.5)) if setting.binary else y + rng.normal(size=PEOPLE)
    group = np.array(["a", "b", "c"])[np.searchsorted([-0.4, 0.4], x[4])]
    frame = pd.DataFrame({"trial": trial, "treat": treat, "y": y, "x1": x[0], "x2": x[1], "x3": x[2]})
    frame = frame.assign(flag=1.0 * (x[3] > 0), group=group)
    driver = x[0] + 0.5 * treat + 0.5 * y * ("y" not in setting.holed)
    for name in setting.holed:
        urge = driver + rng.logistic(size=PEOPLE)
        frame[name] = frame[name].mask(urge > np.quantile(urge, 1 - MISSING))
    return frame


def first_splits(setting, trials, step, m, seed):
    """For each method, whether the root splits: on anything if there is no subgroup, and otherwise on x2."""
    frame = incomplete_trials(setting, trials, step, seed)
    ipd = mb.IPD(frame, **ROLES)
    imputed = mb.impute(ipd, MODERATORS, m=m, seed=seed, cycles=CYCLES, workers=1)
    grow = partial(
        mb.metamob, moderators=MODERATORS, split_on=setting.split_on, test=setting.test, max_depth=1
    )

    def found(data):
        variables = grow(data).splits["variable"].tolist()
        return variables == ["x2"] if step else bool(variables)

    stack = imputed.to_long(include_incomplete=False).assign(weight=1 / m)
    roots = pd.concat([grow(one, alpha=1).splits for one in imputed])
    median = roots["p"].median() <= 0.05 and (not step or roots["variable"].mode()[0] == "x2")
    others = mb.IPD(frame.dropna(), **ROLES), ipd, mb.IPD(stack, **ROLES, weights="weight")
    return [found(imputed), *map(found, others), median]


def measure(pool, name, trials, step, arguments):
    runs = arguments.power_runs if step else arguments.runs
    one_run = partial(first_splits, SETTINGS[name], trials, step, arguments.imputations)
    split = replicate(pool, one_run, runs, f"{name}, {trials} trials").reshape(-1, len(METHODS))
    row = {"Name": name, "30% missing in each of": SETTINGS[name].description, "Trials": trials}
    row |= dict(zip(METHODS, map(percent_with_error, split.T), strict=True)) | {"Failed": runs - len(split)}
    met = len(split) > 0 and split[:, 0].mean() <= HIGHEST_RATE
    return row if step else row | {"Target": verdict(f"at most {HIGHEST_RATE:.1%}", met)}


def main():
    parser = simulation_parser(__doc__, runs=500)
    parser.add_argument(
        "--power-runs", type=int, default=200, help="data sets a setting of power (default 200)"
    )
    parser.add_argument("--imputations", type=int, default=10, help="(default 10)")
    parser.add_argument("--only", metavar="NAME,...", help="settings to run; a wrong name lists them")
    arguments = parser.parse_args()
    names = select(parser, arguments.only, SETTINGS)

    print_heading("Trees across imputations")
    print(
        f"{PEOPLE} people, five moderators, {arguments.imputations} imputations of {CYCLES} cycles, alpha = 0.05."
    )
    print("Values are missing at random. Shares are given ± one Monte Carlo standard error.")
    print(
        '"Holes kept" is the plain tree, which drops only those without an outcome. "Stack alone" weights the'
    )
    print('stacked imputations by 1/m. "Median p" takes the median of the imputations\' own root tests.\n')
    titles = {
        0.0: f"False splits in {arguments.runs} runs",
        STEP: f"Splits on x2 in {arguments.power_runs} runs, where it adds {STEP} SD (binary: {2 * STEP} log odds)",
    }
    with worker_pool(arguments.workers) as pool:
        for step, title in titles.items():
            rows = (measure(pool, name, trials, step, arguments) for name in names for trials in (2, 6))
            print_table(rows, title)


if __name__ == "__main__":
    main()
