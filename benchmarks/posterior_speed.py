"""Effective draws a second on effect.csv, beside rstanarm and bambi."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pandas as pd

import metamob_bayes as mb
from benchmarks import datasets, peers
from benchmarks.fits import fit_effects
from benchmarks.tables import duration, figure, print_heading, print_table, verdict
from benchmarks.timing import empty_cache, in_new_process, run_command, stopwatch
from metamob_bayes.models.posterior.diagnostics import chain_diagnostics
from metamob_bayes.numerics.batches import cores

CHAINS = 4


def smallest_ess(draws):
    return chain_diagnostics({name: draws[name].to_numpy() for name in draws}, CHAINS)["ess_bulk"].min()


def timed(frame, repeats):
    """The seconds for the fit and its posterior, and the smallest ESS, each time."""
    runs = [stopwatch(lambda: mb.posterior(fit_effects(frame))) for _ in range(repeats)]
    return [(seconds, post.checks["ess_bulk"][0]) for seconds, post in runs]


def peer_run(command, frame):
    """Each peer starts with no compiled code of its own, as we do."""
    formula = f"y ~ treat * ({' + '.join(datasets.covariate_names(frame))}) + (1 + treat | trial)"
    with peers.as_csv(frame) as path, tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "draws.csv"
        with mock.patch.dict(os.environ, PYTENSOR_FLAGS=f"base_compiledir={folder}", NUMBA_CACHE_DIR=folder):
            seconds = float(run_command([*command, path, formula, str(cores()), str(output)]).split()[-1])
        return seconds, smallest_ess(pd.read_csv(output))


def beside_peers(python):
    frame = datasets.reference("effect")
    with empty_cache():
        first, warm = in_new_process(timed, frame, 2)
        (later,) = in_new_process(timed, frame, 1)

    def row(name, seconds, ess, target=None):
        ratio = first[1] / first[0] / (ess / seconds)
        return {
            "Program": name,
            "Time": duration(seconds),
            "Smallest bulk ESS": figure(ess),
            "ESS a second": figure(ess / seconds),
            "Our first call over it": ""
            if target is None
            else f"{figure(ratio)} ({verdict(target, ratio >= target)})",
        }

    yield row("Ours, first call ever", *first)
    yield row("Ours, first call in a later process", *later)
    yield row("Ours, warm", *warm)
    has_bambi = all(peers.version_of(package, python) for package in ("bambi", "nutpie"))
    for name, present, command, target in (
        (
            "rstanarm::stan_lmer",
            "rstanarm" in peers.installed(),
            ["Rscript", str(peers.SCRIPTS / "stan_draws.R")],
            50,
        ),
        ("bambi with nutpie", has_bambi, [python, str(peers.SCRIPTS / "bambi_draws.py")], 2),
    ):
        if present:
            yield row(name, *peer_run(command, frame), target)
        else:
            yield dict.fromkeys(row(name, 1, 1), "") | {"Program": name, "Time": "skipped: not installed"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--bambi", default=sys.executable, help="a Python that has bambi and nutpie (default: this one)"
    )
    arguments = parser.parse_args()
    print_heading(
        "Speed of the posterior", [f"{name} {version}" for name, version in peers.installed().items()]
    )
    print("Every program runs 4 chains of 1,000 draws on all cores. Our times include the fit.\n")
    print_table(beside_peers(arguments.bambi), "The effect model of effect.csv")


if __name__ == "__main__":
    main()
