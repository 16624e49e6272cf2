"""Bias and coverage after imputation, beside the full data, complete cases and mice.

python -m benchmarks.imputation_bias
"""

from functools import partial

import numpy as np

import metamob_bayes as mb
from benchmarks.mice_peer import ABSENT, impute_with_mice, mice_versions
from benchmarks.missing_data import COLUMNS, Setting, complete_trials, with_holes
from benchmarks.monte_carlo import percent_with_error, replicate, worker_pool
from benchmarks.options import select, simulation_parser
from benchmarks.tables import print_heading, print_table, verdict

ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}
TERMS = {"treatment": "Effect", "treatment:x": "Interaction"}
SETTINGS = {
    "k2": Setting(2),
    "k6": Setting(6),
    "k6-whole-trial": Setting(6, whole_trial=True),
    "k2-binary-x": Setting(2, moderator="binary"),
    "k6-binary-y": Setting(6, outcome="binomial"),
    "k6-skewed-x": Setting(6, moderator="skewed"),
}
MOST_BIAS, LEAST_COVERAGE = 0.10, 0.92
MICE_M = MICE_CYCLES = 5


def data_of(setting, index):
    random = np.random.default_rng([2024, index])
    frame = complete_trials(setting, random)
    return frame, with_holes(frame, setting, random)


def analyse(data):
    """[terms, 3]: estimates and their intervals."""
    fit = mb.mixed_model(data, covariates=["z", "w"], moderators=["x"])
    return fit.coefficients.loc[list(TERMS), ["estimate", "lower", "upper"]].to_numpy()


def one_run(setting, m, index):
    full, holed = data_of(setting, index)
    imputed = mb.impute(mb.IPD(holed, **ROLES), COLUMNS, m=m, seed=index, workers=1)
    return [analyse(data) for data in (mb.IPD(full, **ROLES), mb.IPD(holed.dropna(), **ROLES), imputed)]


def mice_runs(setting, runs):
    frames = [data_of(setting, index)[1] for index in range(runs)]
    tables, _ = impute_with_mice(frames, MICE_M, MICE_CYCLES, by_arm=True)
    return np.array([analyse(mb.Imputations.from_long(table, **ROLES)) for table in tables])


def row(name, method, results, *, judged=False):
    cells, met = {"Setting": name, "Method": method, "Runs": len(results)}, True
    for title, truth, found in zip(TERMS.values(), SETTINGS[name].truth, results.swapaxes(0, 1), strict=True):
        estimate, lower, upper = found.T
        error, covered = estimate / truth - 1, (lower <= truth) & (truth <= upper)
        cells[f"{title}: bias"], cells[f"{title}: coverage"] = map(percent_with_error, (error, covered))
        cells[f"{title}: width"] = f"{np.median(upper - lower):.2f}"
        met &= abs(error.mean()) < MOST_BIAS and covered.mean() >= LEAST_COVERAGE
    return cells | {"Target": verdict("bias < 10%, coverage ≥ 92%", met) if judged else ""}


def rows(pool, names, options):
    for name in names:
        results = replicate(pool, partial(one_run, SETTINGS[name], options.m), options.runs, name)
        yield row(name, "full data", results[:, 0])
        yield row(name, "complete cases", results[:, 1])
        yield row(name, "impute", results[:, 2], judged=True)
        if mice_versions() and (runs := min(options.mice_runs, options.runs)):
            yield row(name, "impute, on mice's runs", results[:runs, 2])
            yield row(name, "mice", mice_runs(SETTINGS[name], runs))


def main():
    parser = simulation_parser(__doc__, 500)
    parser.add_argument("--m", type=int, default=10, help="imputations a run (default 10)")
    parser.add_argument(
        "--mice-runs", type=int, default=100, help="runs for mice, which is slow (default 100)"
    )
    parser.add_argument("--only", help=f"settings, among {', '.join(SETTINGS)}")
    options = parser.parse_args()
    names = select(parser, options.only, SETTINGS)
    print_heading("Bias and coverage after imputation", mice_versions())
    print(
        "Trials have 200 people. 30% of the outcome and 30% of the moderator x are missing at random.",
        f"impute makes {options.m} imputations. Every method ends in the same mixed_model. ± is one Monte Carlo SE.",
        f"mice is slow, so it gets fewer runs, {MICE_M} imputations and {MICE_CYCLES} cycles. It imputes each arm "
        "apart, by 2l.pan, or by logreg with trial intercepts for a binary column."
        if mice_versions()
        else ABSENT,
        "",
        sep="\n",
    )
    with worker_pool(options.workers) as pool:
        print_table(rows(pool, names, options))


if __name__ == "__main__":
    main()
