"""Does the correction for optimism give the performance in fresh people from the same trials?

Each data set is split from a far larger sample of the same trials, whose other people give the truth.
"""

from functools import partial

import numpy as np

import metamob_bayes as mb
from benchmarks import datasets
from benchmarks.monte_carlo import replicate, worker_pool
from benchmarks.options import select, simulation_parser
from benchmarks.tables import print_heading, print_table, verdict

FRESH = 30_000
TOLERANCE = 0.02
PEOPLE, COVARIATES, TRIALS = 600, 10, 6
MODELS = {
    "mpl": mb.effect_model,
    "lasso": partial(mb.effect_model, method="lasso"),
    "boosting": partial(mb.effect_model, method="boosting"),
    "risk": mb.risk_model,
    "tree": mb.metamob,
}
METHODS = ("apparent", "corrected", "cross_fitted")


def draw(model, modified, seed):
    """The data, the fresh people, and their true effects in their own trials. The average effect is about -5."""
    if model == "tree":
        effects = (-8, -2, -8, -2) if modified else (-5,) * 4
        settings = {"n": PEOPLE + FRESH, "trials": TRIALS, "covariates": COVARIATES, "effects": effects}
        frame = mb.simulate("a", seed=seed, intercepts=(20, 24, 26, 30), **settings)
        effect = frame.pop("true_effect")
    else:
        frame = datasets.sparse_effects(PEOPLE + FRESH, COVARIATES, TRIALS, seed)
        effect = datasets.sparse_effect_of(frame)
        if not modified:
            frame["y"] -= frame["treat"] * (effect + 5)
            effect = 0 * effect - 5
    fitted = frame.groupby("trial").cumcount() < PEOPLE // TRIALS
    # What a trial's effect has beyond its people's is the same for all of them, and 5,000 pin it down.
    arms = (frame["y"] - frame["treat"] * effect).groupby([frame["trial"], frame["treat"]]).mean().unstack()
    effect = effect + frame["trial"].map(arms[1] - arms[0])
    return frame[fitted], frame[~fitted], effect[~fitted].to_numpy()


def fit_to(model, frame):
    ipd = mb.IPD(frame, trial="trial", treatment="treat", outcome="y")
    return MODELS[model](ipd, datasets.covariate_names(frame))


def r2_run(model, modified, duplicates, replicates, seed):
    frame, fresh, _ = draw(model, modified, seed)
    fit = fit_to(model, frame)
    truth = 1 - ((fresh["y"] - fit.predict(fresh)) ** 2).mean() / fresh["y"].var(ddof=0)
    result = mb.bootstrap(fit, replicates, seed, duplicates=duplicates, workers=1)
    corrected, lower, upper, _ = result.intervals.loc["r2"]
    return truth, result.performance["apparent"]["r2"] - truth, corrected - truth, lower <= truth <= upper


def rule_run(model, modified, replicates, seed):
    """For the gap and then the overall benefit: the truth, each method's error, and whether it covers."""
    frame, fresh, effect = draw(model, modified, seed)
    rule = mb.treatment_rule(fit_to(model, frame), -5, "lower", replicates=replicates, seed=seed, workers=1)
    chosen, effects = rule.recommend(fresh), rule.effects
    parted = chosen.any() and not chosen.all() and effects.loc["gap", list(METHODS)].notna().all()
    gap = effect[chosen].mean() - effect[~chosen].mean() if parted else np.nan
    found = []
    for name, truth in (("gap", gap), ("overall_benefit", np.where(chosen, effect, -effect).mean())):
        row = effects.loc[name]
        covered = [row[f"{method}_lower"] <= truth <= row[f"{method}_upper"] for method in METHODS[1:]]
        found.append([truth, *(row[method] - truth for method in METHODS), *covered])
    return found


def with_error(values, decimals=3):
    return f"{values.mean():z.{decimals}f} ± {values.std() / np.sqrt(len(values)):.{decimals}f}"


def r2_rows(pool, models, runs, replicates):
    settings = [(model, True, None) for model in models]
    settings += [("tree", True, "counted"), ("tree", False, None)] * ("tree" in models)
    for model, modified, duplicates in settings:
        label = model + ", no modification" * (not modified) + ", draws counted in full" * bool(duplicates)
        found = replicate(pool, partial(r2_run, model, modified, duplicates, replicates), runs, label)
        truth, apparent, corrected, covered = found.T
        yield {
            "Model": label,
            "Runs": len(found),
            "Fresh R²": f"{truth.mean():.3f}",
            "Apparent less fresh": with_error(apparent),
            "Corrected less fresh": with_error(corrected),
            "Coverage": f"{covered.mean():.1%}",
            "Target": "" if duplicates else verdict(TOLERANCE, abs(corrected.mean()) <= TOLERANCE),
        }


def rule_row(label, found):
    found = found[np.isfinite(found[:, 0])]
    row = {"Model": label, "Runs": len(found)}
    if not len(found):
        return row
    truth, *errors, corrected, crossed = found.T
    row["Truth"] = f"{truth.mean():z.2f}"
    row |= {
        f"Bias, {name.replace('_', '-')}": with_error(error, 2)
        for name, error in zip(METHODS, errors, strict=True)
    }
    row["RMSE, corrected and cross-fitted"] = ", ".join(
        f"{np.sqrt(np.mean(error**2)):.2f}" for error in errors[1:]
    )
    return row | {"Coverage, the same": f"{corrected.mean():.1%}, {crossed.mean():.1%}"}


def main():
    parser = simulation_parser(__doc__, 200)
    parser.add_argument("--only", help=f"comma-separated models, from {', '.join(MODELS)}")
    parser.add_argument("--replicates", type=int, default=20, help="resamples of each data set (default 20)")
    parser.add_argument("--part", choices=("r2", "rules"), help="by default, both")
    arguments = parser.parse_args()
    models, runs, replicates = select(parser, arguments.only, MODELS), arguments.runs, arguments.replicates
    print_heading("Optimism")
    print(f"{PEOPLE} people in {TRIALS} trials, {COVARIATES} covariates, {replicates} resamples.\n")
    with worker_pool(arguments.workers) as pool:
        if arguments.part != "rules":
            print_table(r2_rows(pool, models, runs, replicates), "R squared")
        for modified in (False, True) * (arguments.part != "r2"):
            found = {
                model: replicate(pool, partial(rule_run, model, modified, replicates), runs, model)
                for model in models
            }
            setting = f"{'real' if modified else 'no'} effect modification"
            titles = "The gap, in the runs whose rule forms two groups", "The overall benefit"
            for position, title in enumerate(titles):
                rows = [rule_row(model, values[:, position]) for model, values in found.items()]
                print_table(rows, f"{title}: {setting}")


if __name__ == "__main__":
    main()
