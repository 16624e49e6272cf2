"""Does the correction for optimism give the performance in fresh people from the same trials?

Each data set is split from a far larger sample of the same trials, whose other people give the truth.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

import metamob_bayes as mb
from benchmarks import datasets
from benchmarks.monte_carlo import replicate, worker_pool
from benchmarks.options import select, simulation_parser
from benchmarks.tables import print_heading, print_table, verdict

FRESH = 30_000
TOLERANCE = 0.02
COVARIATES, TRIALS, IMPUTATIONS = 10, 6, 5
METHODS = ("apparent", "corrected", "cross_fitted")


class Setting(NamedTuple):
    model: str = "effect"
    method: str = "mpl"
    people: int = 600
    modified: bool = True
    duplicates: str | None = None
    smooth: bool = False  # a tree on the linear effects of the other models
    missing: float = 0.0  # of the outcomes, and of x1


SETTINGS = {
    "mpl": Setting(),
    "lasso": Setting(method="lasso"),
    "boosting": Setting(method="boosting"),
    "risk": Setting("risk"),
    "tree": Setting("tree"),
    "imputed": Setting(missing=0.3),
}
TREE_VARIANTS = {
    "no modification": Setting("tree", modified=False),
    "240 people": Setting("tree", people=240),
    "linear effects": Setting("tree", smooth=True),
    "draws counted in full": Setting("tree", duplicates="counted"),
    "linear effects, draws counted in full": Setting("tree", duplicates="counted", smooth=True),
}


def draw(setting, seed):
    """The data, the fresh people, and their true effects in their own trials. The average effect is about -5."""
    if setting.model == "tree" and not setting.smooth:
        effects = (-8, -2, -8, -2) if setting.modified else (-5,) * 4
        settings = {
            "n": setting.people + FRESH,
            "trials": TRIALS,
            "covariates": COVARIATES,
            "effects": effects,
        }
        frame = mb.simulate("a", seed=seed, intercepts=(20, 24, 26, 30), **settings)
        effect = frame.pop("true_effect")
    else:
        frame = datasets.sparse_effects(setting.people + FRESH, COVARIATES, TRIALS, seed)
        effect = datasets.sparse_effect_of(frame)
        if not setting.modified:
            frame["y"] -= frame["treat"] * (effect + 5)
            effect = 0 * effect - 5
    fitted = frame.groupby("trial").cumcount() < setting.people // TRIALS
    # What a trial's effect has beyond its people's is the same for all of them, and 5,000 pin it down.
    arms = (frame["y"] - frame["treat"] * effect).groupby([frame["trial"], frame["treat"]]).mean().unstack()
    effect = effect + frame["trial"].map(arms[1] - arms[0])
    return frame[fitted], frame[~fitted], effect[~fitted].to_numpy()


def fit_to(setting, frame, seed):
    holes = np.random.default_rng(seed).random((len(frame), 2)) < setting.missing
    frame = frame.assign(y=frame["y"].mask(holes[:, 0]), x1=frame["x1"].mask(holes[:, 1]))
    data, names = (
        mb.IPD(frame, trial="trial", treatment="treat", outcome="y"),
        datasets.covariate_names(frame),
    )
    if setting.missing:
        data = mb.impute(data, names, IMPUTATIONS, seed, cycles=5, workers=1)
    fitting = {"effect": mb.effect_model, "risk": mb.risk_model, "tree": mb.metamob}[setting.model]
    return fitting(data, names, method=setting.method)


def per_imputation(setting, replicates):
    return max(replicates // IMPUTATIONS, 2) if setting.missing else replicates


def r2_run(setting, replicates, seed):
    frame, fresh, _ = draw(setting, seed)
    fit = fit_to(setting, frame, seed)
    truth = 1 - ((fresh["y"] - fit.predict(fresh)) ** 2).mean() / fresh["y"].var(ddof=0)
    result = mb.bootstrap(
        fit, per_imputation(setting, replicates), seed, duplicates=setting.duplicates, workers=1
    )
    corrected, lower, upper, _ = result.intervals.loc["r2"]
    estimates = result.performance["apparent"]["r2"], corrected, corrected + result.from_imputation["r2"]
    return truth, *(estimate - truth for estimate in estimates), lower <= truth <= upper


def rule_run(setting, replicates, seed):
    """For the gap and then the overall benefit: the truth, each method's error, and whether it covers."""
    frame, fresh, effect = draw(setting, seed)
    rule = mb.treatment_rule(
        fit_to(setting, frame, seed),
        -5,
        "lower",
        replicates=per_imputation(setting, replicates),
        seed=seed,
        workers=1,
    )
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


def r2_rows(pool, settings, runs, replicates):
    if "tree" in settings:
        settings = settings | {f"tree, {name}": setting for name, setting in TREE_VARIANTS.items()}
    for label, setting in settings.items():
        found = replicate(pool, partial(r2_run, setting, replicates), runs, label)
        truth, apparent, corrected, resampled_only, covered = found.T
        yield {
            "Model": label,
            "Runs": len(found),
            "Fresh R²": f"{truth.mean():.3f}",
            "Apparent less fresh": with_error(apparent),
            "Corrected less fresh": with_error(corrected),
            "By resampling alone": with_error(resampled_only) if setting.missing else "",
            "Coverage": f"{covered.mean():.1%}",
            "Target": "" if setting.duplicates else verdict(TOLERANCE, abs(corrected.mean()) <= TOLERANCE),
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
    parser.add_argument("--only", help=f"comma-separated models, from {', '.join(SETTINGS)}")
    parser.add_argument("--replicates", type=int, default=20, help="resamples of each data set (default 20)")
    parser.add_argument("--part", choices=("r2", "null", "real"), help="R squared, or rules; by default all")
    arguments = parser.parse_args()
    settings = {name: SETTINGS[name] for name in select(parser, arguments.only, SETTINGS)}
    runs, replicates = arguments.runs, arguments.replicates
    print_heading("Optimism")
    print(
        f"{Setting().people} people in {TRIALS} trials, {COVARIATES} covariates, {replicates} resamples. "
        f'"imputed" is MPL on {IMPUTATIONS} imputations, with 30% of the outcomes and of x1 missing.\n'
    )
    with worker_pool(arguments.workers) as pool:
        if arguments.part in (None, "r2"):
            print_table(r2_rows(pool, settings, runs, replicates), "R squared")
        for part in [part for part in ("null", "real") if arguments.part in (None, part)]:
            found = {
                name: replicate(
                    pool, partial(rule_run, setting._replace(modified=part == "real"), replicates), runs, name
                )
                for name, setting in settings.items()
            }
            titles = "The gap, in the runs whose rule forms two groups", "The overall benefit"
            for position, title in enumerate(titles):
                rows = [rule_row(name, values[:, position]) for name, values in found.items()]
                print_table(rows, f"{title}: {'real' if part == 'real' else 'no'} effect modification")


if __name__ == "__main__":
    main()
