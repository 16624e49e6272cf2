"""Time the bootstrap: boosting and the LASSO in 100 imputations, and trees beside lmertree."""

import argparse
import time
from functools import partial

import numpy as np

import metamob_bayes as mb
from benchmarks import datasets, peers
from benchmarks.monte_carlo import worker_pool
from benchmarks.options import select
from benchmarks.speed import r_tree
from benchmarks.tables import duration, figure, print_heading, print_table, verdict
from benchmarks.timing import _peak_memory, empty_cache

SECONDS = {"boosting": 60, "lasso": 300}
MOST_BYTES = 2e9
TIMES_FASTER = 300
MISSING = 0.15


def stopwatch(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def ipd_of(frame):
    return mb.IPD(frame, trial="trial", treatment="treat", outcome="y")


def time_imputed(method, imputations, replicates):
    """On effect.csv, with holes in the outcome and ten covariates."""
    frame = datasets.reference("effect")
    names = datasets.covariate_names(frame)
    holed = ["y", *names[:10]]
    frame[holed] = frame[holed].mask(np.random.default_rng(0).random((len(frame), len(holed))) < MISSING)
    imputed, imputing = stopwatch(partial(mb.impute, ipd_of(frame), names, imputations))
    fit, fitting = stopwatch(partial(mb.effect_model, imputed, names, method))
    result, seconds = stopwatch(partial(mb.bootstrap, fit, replicates))
    memory, full_size = _peak_memory(), imputations * replicates >= 10_000
    return {
        "Method": method,
        "Imputing": duration(imputing),
        "Pooled fit": duration(fitting),
        "Bootstrap": duration(seconds),
        "Failed": sum(result.failures.values()),
        "Peak memory": f"{memory / 1e9:.2f} GB",
        "Target": verdict(f"{SECONDS[method]} s, 2 GB", seconds <= SECONDS[method] and memory < MOST_BYTES)
        if full_size
        else "",
    }


def time_trees(trees):
    """The first bootstrap after the fit, and the median of three more."""
    frame = datasets.reference("tree_a")
    tree = mb.metamob(ipd_of(frame), datasets.covariate_names(frame))
    found = {}
    for duplicates in ("avoided", "counted"):
        first, *later = (
            stopwatch(partial(mb.bootstrap, tree, trees, duplicates=duplicates))[1] for _ in range(4)
        )
        found[duplicates] = first, float(np.median(later))
    return found


def tree_rows(trees):
    """Each way of counting duplicates is set against lmertree on data that grow trees of its size."""
    frame, found = datasets.reference("tree_a"), in_fresh_process(time_trees, trees)
    resamples = [
        frame.groupby(["trial", "treat"]).sample(frac=1, replace=True, random_state=seed) for seed in range(5)
    ]
    for duplicates, label, frames in (
        ("avoided", "the data", [frame]),
        ("counted", "5 resamples", resamples),
    ):
        first, warm = found[duplicates]
        row = {"Duplicates": duplicates, "First call": duration(first), "Warm": duration(warm)}
        if "glmertree" not in peers.installed():
            yield row | {"lmertree": "not installed"}
            continue
        one = np.mean([r_tree("metamob-si").time(data).median for data in frames])
        ratio = trees * one / warm
        yield row | {
            "lmertree": f"{trees:,} x {duration(one)}, on {label}",
            "Times faster": figure(ratio),
            "Target": verdict(TIMES_FASTER, ratio >= TIMES_FASTER),
        }


def in_fresh_process(function, *arguments):
    with empty_cache(), worker_pool(1) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", help="comma-separated, from boosting, lasso, trees")
    for name, default in (("imputations", 100), ("replicates", 100), ("trees", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    arguments = parser.parse_args()
    names, sizes = (
        select(parser, arguments.only, [*SECONDS, "trees"]),
        (arguments.imputations, arguments.replicates),
    )
    print_heading("Speed of validation", [f"{name} {version}" for name, version in peers.installed().items()])
    if methods := [name for name in names if name in SECONDS]:
        rows = (in_fresh_process(time_imputed, method, *sizes) for method in methods)
        print_table(rows, "{} imputations x {} resamples of effect.csv, from an empty store".format(*sizes))
    if "trees" in names:
        print_table(tree_rows(arguments.trees), f"{arguments.trees:,} bootstrap trees on tree_a.csv")


if __name__ == "__main__":
    main()
