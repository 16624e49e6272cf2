"""Effective draws a second on effect.csv, beside rstanarm and bambi; and the time of other posteriors."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import pandas as pd

import metamob_bayes as mb
from benchmarks import datasets, peers
from benchmarks.monte_carlo import worker_pool
from benchmarks.posterior_checks import ipd_of, trials_of
from benchmarks.tables import duration, figure, print_heading, print_table, verdict
from benchmarks.timing import empty_cache, run_command
from metamob_bayes.models.posterior.diagnostics import chain_diagnostics
from metamob_bayes.numerics.batches import cores

CHAINS = 4


def smallest_ess(draws):
    return chain_diagnostics({name: draws[name].to_numpy() for name in draws}, CHAINS)["ess_bulk"].min()


def effect_model(frame, family="gaussian"):
    names = datasets.covariate_names(frame) or ["a", "b", "c"]
    return mb.effect_model(ipd_of(frame, family), names)


def timed(fit, options, repeats):
    """The seconds for the fit and its posterior, and the smallest ESS, each time."""
    found = []
    for _ in range(repeats):
        start = time.perf_counter()
        post = mb.posterior(fit(), **options)
        found.append((time.perf_counter() - start, post.checks.get("ess_bulk", [None])[0]))
    return found


def in_new_process(fit, options, repeats):
    with worker_pool(1) as process:
        return process.submit(timed, fit, options, repeats).result()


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
        first, warm = in_new_process(partial(effect_model, frame), {}, 2)
        (later,) = in_new_process(partial(effect_model, frame), {}, 1)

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
    has_bambi = (
        subprocess.run([python, "-c", "import bambi, nutpie"], capture_output=True, check=False).returncode
        == 0
    )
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


def _model(kind, family, trials, size):
    frame = (
        datasets.sparse_effects(trials * size, trials=trials)
        if family == "gaussian"
        else trials_of(family, trials, size, 0)[0]
    )
    fit = effect_model(frame, family)
    return mb.risk_model(fit.ipd, fit.options["covariates"]) if kind == "risk" else fit


def other_posteriors():
    for kind, family, trials, size, options in (
        ("effect", "gaussian", 6, 25_000, {}),
        ("effect", "gaussian", 80, 80, {}),
        ("effect", "gaussian", 6, 250, {"interactions": "horseshoe"}),
        ("risk", "gaussian", 6, 250, {}),
        ("effect", "binomial", 6, 250, {}),
        ("effect", "poisson", 6, 250, {}),
        ("effect", "survival", 6, 250, {}),
        ("effect", "binomial", 6, 2_500, {}),
        ("effect", "binomial", 6, 25_000, {"method": "variational"}),
    ):
        with empty_cache():
            first, warm = in_new_process(partial(_model, kind, family, trials, size), options, 2)
        yield {
            "Model": ", ".join([f"{family} {kind} model", *options.values()]),
            "Rows, trials": f"{trials * size:,}, {trials}",
            "First call ever": duration(first[0]),
            "Warm": duration(warm[0]),
            "Smallest bulk ESS": "" if warm[1] is None else figure(warm[1]),
        }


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
    print_table(other_posteriors(), "Other models")


if __name__ == "__main__":
    main()
