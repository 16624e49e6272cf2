"""A forest of 300 trees with importance, beside R's mobForest, whose time is scaled up from a few trees."""

import argparse
import shutil

import metamob_bayes as mb
from benchmarks.peers import SCRIPTS, as_csv
from benchmarks.tables import duration, figure, print_heading, print_table, verdict
from benchmarks.timing import run_command, time_call

TREES, LEAST_RATIO = 300, 500
NAMES = [f"x{number}" for number in range(1, 16)]


def has_mobforest():
    asked = ["Rscript", "-e", 'cat(nzchar(system.file(package = "mobForest")))']
    return shutil.which("Rscript") is not None and run_command(asked) == "TRUE"


def mobforest_seconds(frame, trees):
    with as_csv(frame[["y", "treat", *NAMES]]) as path:
        output = run_command(["Rscript", str(SCRIPTS / "time_mobforest.R"), path, str(trees)])
    return float(output.split()[-1]) * TREES / trees


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-trees", type=int, default=6, help="trees of mobForest to time (default 6)")
    arguments = parser.parse_args()
    print_heading("Forest speed")
    frame = mb.simulate("a", n=1000)
    ipd = mb.IPD(frame, trial="trial", treatment="treat", outcome="y")
    peer = mobforest_seconds(frame, arguments.peer_trees) if has_mobforest() else None

    def row(label, workers):
        timing = time_call(lambda: len(mb.forest(ipd, NAMES, TREES, workers=workers).importance))
        cells = {"Workers": label, "First call": duration(timing.first), "Warm": duration(timing.median)}
        if peer is None:
            return cells
        ratio = peer / timing.median
        return cells | {
            "mobForest, one core": duration(peer),
            "Ratio": figure(ratio),
            "Target": verdict(f"at least {LEAST_RATIO}", ratio >= LEAST_RATIO) if workers is None else "",
        }

    print(
        f"n = 1,000 and 15 covariates. Ours grows {TREES} trees of the outcome and {TREES} of the effect.\n"
    )
    print_table(row(*setting) for setting in (("Every core", None), ("One", 1)))
    if peer is None:
        print("mobForest was skipped: it is not installed.")


if __name__ == "__main__":
    main()
