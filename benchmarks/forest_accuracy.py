"""The forest's rankings and individual effects, and the levels of the interaction tests and the screened tree."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import metamob_bayes as mb
from benchmarks import null_data
from benchmarks.monte_carlo import percent_with_error, replicate, worker_pool
from benchmarks.options import select, simulation_parser
from benchmarks.peers import SCRIPTS
from benchmarks.tables import figure, print_heading, print_table, verdict
from benchmarks.timing import run_command

ROLES = {"trial": "trial", "treatment": "treat", "outcome": "y"}
PAPER = [f"x{number}" for number in range(1, 16)]
NOISE = {"2 values": 2, "4 labels": 4, "12 labels": 12, "continuous": 0}
SCENARIOS = {
    "Sim A, tau1 = 2.5, 5 trials": {"scenario": "a"},
    "Sim B, tau1 = 2.5, 5 trials": {"scenario": "b"},
    "Sim A, tau1 = 5 following x3, 10 trials": {
        "tau1": 5,
        "trials": 10,
        "correlated_effect": "effect",
        "correlated_with": "x3",
    },
}
NULLS = {
    "Continuous; residual SDs 0.5 to 4": (
        partial(null_data.continuous, trial_sds=[0.5, 0.5, 1, 2, 4], treated_sd=1.5, tau1=2),
        {},
    ),
    "Continuous; 17 trials of 10": (partial(null_data.continuous, trials=17, size=10), {}),
    "Binary": (null_data.binary, {}),
    "Overdispersed counts": (partial(null_data.counts, frailty_variance=1), {"family": "poisson"}),
    "Survival": (null_data.event_times, {"event": "event"}),
}


def candidates(seed, n, signal):
    """Twenty: two moderators of one SD each, two strong prognostic covariates, and four of each kind of noise."""
    rng = np.random.default_rng(seed)
    trial, treat = np.arange(n) % 5, rng.integers(0, 2, n)
    baseline, effect, mix = rng.normal(size=(3, 5))[:, trial]
    columns = {name: rng.normal(size=n) + 0.3 * mix for name in ("step", "straight", "jump")}
    columns["flag"] = rng.integers(0, 2, n)
    for kind, levels in NOISE.items():
        for copy in range(4):
            values = rng.choice([f"l{level}" for level in range(levels)], n) if levels else rng.normal(size=n)
            columns[f"{kind} {copy}"] = values
    prognosis = 2 * columns["straight"] + 3 * (columns["jump"] > 0.5)
    moderation = 1.0 * (columns["step"] > 0) + columns["flag"]
    y = (
        baseline
        + 0.5 * effect * treat
        + signal * (prognosis + moderation * (treat - 0.5))
        + rng.normal(size=n)
    )
    return mb.IPD(pd.DataFrame({"trial": trial, "treat": treat, "y": y} | columns), **ROLES), list(columns)


def one_ranking(trees, seed):
    importance = mb.forest(*candidates(seed, 1000, 1), trees, seed, workers=1).importance
    noise = importance[importance.index.str.startswith(tuple(NOISE))].rank(ascending=False)
    by_kind = [noise[noise.index.str.startswith(kind)] for kind in NOISE]
    first = set(importance.index[:2]) == {"step", "flag"}
    return [first, *(ranks.mean() for ranks in by_kind), *((ranks == 1).any() for ranks in by_kind)]


def ranking(pool, arguments):
    runs = arguments.runs
    first, *noise = replicate(pool, partial(one_ranking, arguments.trees), runs, "Ranking").T
    row = {
        "Data sets": len(first),
        "Both moderators rank first": percent_with_error(first),
        "Target": verdict("at least 90%", first.mean() >= 0.9),
    }
    print_table([row], f"Ranking 20 candidates at n = 1,000, with {arguments.trees} trees")
    rows = (
        {
            "Noise": kind,
            "Mean rank among 16 (8.5 if alike)": _with_error(ranks),
            "First of the noise (25% if alike)": percent_with_error(top),
        }
        for kind, ranks, top in zip(NOISE, noise[:4], noise[4:], strict=True)
    )
    print_table(rows, "Noise covariates in those data sets")


def halves(settings, seed):
    """1,000 people to fit, and then 1,000 others from the same trials."""
    frame = mb.simulate(**settings, n=2000, seed=seed).sort_values("trial", kind="stable")
    return pd.concat([frame.iloc[::2], frame.iloc[1::2]])


def our_errors(settings, seed):
    frame = halves(settings, seed)
    forest = mb.forest(mb.IPD(frame[:1000], **ROLES), PAPER, seed=seed, workers=1)
    return forest.predict_effect(frame[1000:]) - frame["true_effect"][1000:].to_numpy()


def econml_errors(python, settings, runs):
    frames = [halves(settings, seed) for seed in range(runs)]
    tables = [f.assign(trial=pd.factorize(f["trial"])[0])[["trial", "treat", "y", *PAPER]] for f in frames]
    with tempfile.TemporaryDirectory() as folder:
        data, effects = Path(folder) / "data.npz", Path(folder) / "effects.npy"
        np.savez(data, tables=np.array(tables, float))
        run_command([python, str(SCRIPTS / "econml_effects.py"), str(data), str(effects)])
        return np.load(effects) - [frame["true_effect"][1000:] for frame in frames]


def effects(pool, arguments):
    runs = max(arguments.runs // 6, 2)

    def rows():
        for label, settings in SCENARIOS.items():
            errors = [replicate(pool, partial(our_errors, settings), runs, label)]
            errors += [econml_errors(arguments.econml, settings, runs)] if arguments.econml else []
            for measure, of in (
                ("MSE", lambda e: (e**2).mean(1)),
                ("MSE about the mean", lambda e: e.var(1)),
            ):
                ours, *peer = map(of, errors)
                row = {"Data": label, "Error": measure, "Forest": _with_error(ours)}
                if peer:
                    ratio = ours.mean() / peer[0].mean()
                    row |= {"EconML": _with_error(peer[0]), "Ratio": f"{ratio:.2f}"}
                    row["Target"] = verdict("at most 0.5", ratio <= 0.5)
                yield row

    print_table(
        rows(), f"Individual effects of new people, at n = 1,000 with 300 trees ({runs} data sets a row)"
    )
    print(
        "The error about the mean leaves out that of the average effect, which few trials leave in any method."
    )
    print("\n" if arguments.econml else "EconML was skipped: give its Python with --econml.\n")


def one_null_tree(seed):
    ipd, names = candidates(seed, 300, 0)
    tree = mb.screened_tree(ipd, names, trees=10, seed=seed, workers=1)
    kept = tree.screening.kept
    return len(tree.splits) > 0, bool(kept) and len(mb.metamob(ipd, kept).splits) > 0, len(kept)


def false_splits(pool, arguments):
    screened, naive, kept = replicate(pool, one_null_tree, 8 * arguments.runs, "Null trees").T
    row = {
        "Data sets": len(kept),
        "Kept of 20": figure(kept.mean()),
        "Screened tree": percent_with_error(screened),
        "Not counting those set aside": percent_with_error(naive),
        "Target": verdict("at most 6.5%", screened.mean() <= 0.065),
    }
    print_table([row], "False splits after screening, at n = 300 with 10 trees")


def one_null_table(name, seed):
    generate, roles = NULLS[name]
    frame, rng = generate(seed, follows_effect=1.0), np.random.default_rng([seed, 1])
    frame = frame.assign(
        rare=rng.random(len(frame)) < 0.1,
        skewed=rng.lognormal(size=len(frame)),
        labels=rng.choice(list("abcde"), len(frame), p=[0.4, 0.3, 0.15, 0.1, 0.05]),
    )
    found = mb.moderators(mb.IPD(frame, **ROLES, **roles), ["x1", "rare", "skewed", "labels"])
    return [*(found["p"] < 0.05), (found["p_adjusted"] < 0.05).any()]


def levels(pool, arguments):
    runs = 15 * arguments.runs
    columns = ["Follows the trials' effects", "10% have it", "Lognormal", "5 labels", "Any, by Holm"]
    found = ((name, replicate(pool, partial(one_null_table, name), runs, name).T) for name in NULLS)
    print_table(
        (
            {"Outcome": name} | dict(zip(columns, map(percent_with_error, rates), strict=True))
            for name, rates in found
        ),
        f"False interactions at the 5% level ({runs:,} data sets a row)",
    )


def _with_error(values):
    return f"{values.mean():.2f} ± {values.std(ddof=1) / np.sqrt(len(values)):.2f}"


def main():
    parts = {"ranking": ranking, "effects": effects, "splits": false_splits, "levels": levels}
    parser = simulation_parser(__doc__, runs=60, runs_note=" for the ranking; the other parts scale with it")
    parser.add_argument("--only", help=f"some of {', '.join(parts)}")
    parser.add_argument("--trees", type=int, default=300, help="in the ranking's forests (default 300)")
    parser.add_argument("--econml", help="the path of a Python that has EconML")
    arguments = parser.parse_args()
    print_heading("Forests and screening")
    print("Figures are ± one Monte Carlo standard error.\n")
    with worker_pool(arguments.workers) as pool:
        for name in select(parser, arguments.only, parts):
            parts[name](pool, arguments)


if __name__ == "__main__":
    main()
