"""The GPU's checks and targets, beside the CPU. Without a GPU, it checks that every kernel lowers for one."""

import argparse
import functools
import tempfile
from pathlib import Path

import jax
import numpy as np

import metamob_bayes as mb
from benchmarks import datasets, lowering, paper_grid
from benchmarks.fits import fit_effects, fit_mixed, grow_tree
from benchmarks.options import select
from benchmarks.tables import duration, figure, print_heading, print_table, verdict
from benchmarks.timing import stopwatch
from metamob_bayes.numerics.devices import find_device
from metamob_bayes.numerics.stacks import Each, run_stacked
from metamob_bayes.workflows.study.plan import settings_of

AGREEMENT = 1e-8


def side_by_side(label, work, fits=1, least_rate=None, cpu_is_warm=False):
    """`work(device=)` gives numbers. Its first call compiles, and its second is timed."""
    times, found = {}, {}
    for device in ("gpu", "cpu"):
        for call in ("first", "warm"):
            if (device, call) != ("cpu", "first") or not cpu_is_warm:
                times[device, call], found[device] = stopwatch(functools.partial(work, device=device))
        found[device] = np.asarray(found[device], float)
    alike = (
        found["cpu"].shape == found["gpu"].shape and (np.isnan(found["cpu"]) == np.isnan(found["gpu"])).all()
    )
    difference = np.nanmax(np.abs(found["cpu"] - found["gpu"])) if alike else np.inf
    rate = fits / times["gpu", "warm"]
    return {
        "Job": label,
        "CPU": duration(times["cpu", "warm"]),
        "GPU": duration(times["gpu", "warm"]),
        "GPU, first call": duration(times["gpu", "first"]),
        "GPU wins": "yes" if times["gpu", "warm"] < times["cpu", "warm"] else "no",
        "GPU, fits a second": figure(rate)
        + (f" ({verdict(figure(least_rate), rate >= least_rate)})" if least_rate else ""),
        "Largest difference": f"{difference:.0e} ({verdict(AGREEMENT, difference <= AGREEMENT)})",
    }


def singles(share):
    frame = datasets.reference("tree_a")
    yield side_by_side(
        "A tree, 1,000 rows", lambda device: grow_tree(frame, device=device).subgroups.iloc[:, 1:]
    )
    for rows in (int(share * size) + 1000 for size in (1000, 199_000, 1_999_000)):
        fit = functools.partial(fit_effects, datasets.sparse_effects(rows))
        yield side_by_side(
            f"MPL, 42 terms, {rows:,} rows", lambda device, fit=fit: fit(device=device).coefficients
        )


def studies(share):
    """Scores are equal only if the trees are."""
    grid = paper_grid.grids() if share == 1 else {"n": 200, "scenario": ["null", "a"]}

    def scores(runs, device):
        study = mb.simulation_study(grid, paper_grid.METHODS, runs, device=device)
        return study.runs.loc[:, "split":"failed"]

    for runs in (2, 32):
        trees = runs * len(paper_grid.METHODS) * len(settings_of(grid))
        label = f"The paper's grid, {trees:,} trees"
        yield side_by_side(label, functools.partial(scores, runs), trees, 3000, cpu_is_warm=runs > 2)


def bootstraps(share):
    frame = datasets.with_holes(datasets.reference("effect"))
    names, ipd = datasets.covariate_names(frame), mb.IPD(frame, trial="trial", treatment="treat", outcome="y")
    for imputations in (2 + int(share * 8), 2 + int(share * 98)):
        fit, replicates = (
            mb.effect_model(mb.impute(ipd, names, imputations), names, "boosting"),
            2 + int(share * 98),
        )
        yield side_by_side(
            f"Bootstrap of boosting, {imputations} x {replicates}",
            lambda device, fit=fit, count=replicates: mb.bootstrap(fit, count, device=device).intervals,
            imputations * replicates,
            10_000 / 3,
            cpu_is_warm=True,
        )


def few_trials(share):
    """The engine's fits with their intervals. The outcomes are drawn beforehand, and their transfer is timed."""
    frame = mb.simulate("null", n=900, trials=3)
    (call,) = lowering.calls_of(lambda: fit_mixed(frame))
    prior, rows = call.arrays
    for count in (2 + int(share * size) for size in (254, 65_534)):
        outcomes = Each(rows.outcome + np.random.default_rng(0).normal(size=(count, len(rows.outcome))))

        def intervals(device, outcomes=outcomes, count=count):
            arrays = prior, rows._replace(outcome=outcomes)
            return run_stacked(
                call.function, call.settings, *arrays, count=count, device=find_device(device)
            ).interval

        yield side_by_side(f"{count:,} MPL fits, 3 trials of 300", intervals, count, 100_000, count > 256)


PARTS = {part.__name__: part for part in (studies, bootstraps, few_trials, singles)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", help=f"some of lowering, {', '.join(PARTS)}")
    parser.add_argument(
        "--share", type=float, default=1, help="of the full sizes, for a quick look (default 1)"
    )
    arguments = parser.parse_args()
    has_gpu = jax.default_backend() == "gpu"
    print_heading(f"GPU: {jax.devices()[0].device_kind if has_gpu else 'none'}")
    for name in select(parser, arguments.only, [*PARTS, "lowering"]):
        if name == "lowering":
            with tempfile.TemporaryDirectory() as folder:
                print_table(lowering.rows(Path(folder)), name)
        elif has_gpu:
            print_table(PARTS[name](arguments.share), name)
        else:
            print(f"Skipped {name}: JAX finds no GPU.\n")


if __name__ == "__main__":
    main()
