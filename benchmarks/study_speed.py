"""Trees a second in a simulation study of the paper's grid, beside glmertree on the same settings."""

import argparse
import importlib.util
import time

import numpy as np
import pandas as pd

import metamob_bayes as mb
from benchmarks import paper_grid, peers
from benchmarks.tables import figure, print_heading, print_table, verdict
from benchmarks.timing import run_command
from metamob_bayes.numerics.batches import cores
from metamob_bayes.workflows.study.plan import settings_of

LEAST_SPEED_UP = 300


def trees_a_second(settings, runs, **where):
    mb.simulation_study(settings, paper_grid.METHODS, 2, **where)
    start = time.perf_counter()
    trees = len(mb.simulation_study(settings, paper_grid.METHODS, runs, **where).runs)
    return trees / (time.perf_counter() - start)


def ours(settings, runs):
    yield "Threads", trees_a_second(settings, runs)
    if importlib.util.find_spec("distributed"):
        from distributed import Client

        with Client(n_workers=cores(), threads_per_worker=1, dashboard_address=None) as client:
            yield "Dask processes", trees_a_second(settings, runs, client=client)


def glmertree(settings):
    frames = [
        mb.simulate(**setting, seed=seed).assign(data_set=seed) for seed, setting in enumerate(settings)
    ]
    with peers.as_csv(pd.concat(frames)) as path:
        return 1 / float(run_command(["Rscript", str(peers.SCRIPTS / "time_study.R"), path]).split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", type=int, default=24, help="drawn from the grid (default 24)")
    parser.add_argument("--runs", type=int, default=50, help="our data sets a setting (default 50)")
    arguments = parser.parse_args()
    grid = settings_of(paper_grid.grids())
    settings = [
        grid[index] for index in np.random.default_rng(0).permutation(len(grid))[: arguments.settings]
    ]
    print_heading("Speed of a simulation study", [" ".join(peer) for peer in peers.installed().items()])
    print(
        "Ours is warm, on every core, and includes simulating and scoring. R's is fitting alone, on one core.\n"
    )
    peer = glmertree(settings) if "glmertree" in peers.installed() else None
    print_table(
        {
            "Workers": name,
            "Trees a second": figure(rate),
            "glmertree": figure(peer) if peer else "skipped: not installed",
            "Times faster": f"{figure(rate / peer)} ({verdict(LEAST_SPEED_UP, rate >= LEAST_SPEED_UP * peer)})"
            if peer
            else "",
        }
        for name, rate in ours(settings, arguments.runs)
    )


if __name__ == "__main__":
    main()
