"""The time and memory of 100 imputations of 10 cycles, beside mice's 2l.pan.

python -m benchmarks.imputation_speed
"""

import argparse
from functools import partial

import numpy as np

import metamob_bayes as mb
from benchmarks.datasets import covariate_names, reference, sparse_effects
from benchmarks.mice_peer import ABSENT, impute_with_mice, mice_versions
from benchmarks.options import select
from benchmarks.tables import duration, figure, print_heading, print_table, verdict
from benchmarks.timing import time_in_fresh_process

CYCLES, LEAST_SPEED_UP = 10, 50
CASES = {
    "effect.csv": (partial(reference, "effect"), 100),
    "80-centres": (partial(sparse_effects, n=6400, trials=80), 100),
    "15k-rows": (partial(sparse_effects, n=15_000), 20),
    "150k-rows": (partial(sparse_effects, n=150_000), 4),
}
"""The data, and how many imputations are timed."""


def with_holes(make_data):
    """15% of the outcome and of ten covariates."""
    frame, random = make_data(), np.random.default_rng(0)
    names = ["y", *covariate_names(frame)[:10]]
    return frame.assign(**{name: frame[name].mask(random.random(len(frame)) < 0.15) for name in names})


def impute(m, frame):
    ipd = mb.IPD(frame, trial="trial", treatment="treat", outcome="y")
    return len(mb.impute(ipd, covariate_names(frame), m=m, cycles=CYCLES))


def rows(names, mice_m):
    for name in names:
        make_data, m = CASES[name]
        timing, memory = time_in_fresh_process(partial(impute, m), partial(with_holes, make_data))
        row = {
            "Data": name,
            "Imputations": m,
            "First call": duration(timing.first),
            "Warm": duration(timing.median),
            "Warm, for one": duration(timing.median / m),
            "Peak memory": f"{memory / 2**20:,.0f} MB",
        }
        peer = ["", "", ""]
        if name == "effect.csv" and mice_versions():
            each = impute_with_mice([with_holes(make_data)], mice_m, CYCLES, by_arm=False)[1] / mice_m
            first, warm = each * m / timing.first, each * m / timing.median
            met = verdict(f"first call {LEAST_SPEED_UP} times", first >= LEAST_SPEED_UP)
            peer = [duration(each), f"{figure(first)}, {figure(warm)}", met]
        yield row | dict(zip(["mice, for one", "Times as fast: first, warm", "Target"], peer, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", help=f"cases, among {', '.join(CASES)}")
    parser.add_argument("--mice-m", type=int, default=3, help="imputations that mice is timed on (default 3)")
    options = parser.parse_args()
    names = select(parser, options.only, CASES)
    print_heading("Speed of imputation", mice_versions())
    note = (
        f"mice runs on one core, and is timed on {options.mice_m} imputations." if mice_versions() else ABSENT
    )
    print(f"20 covariates. The first call compiles, from an empty cache. {note}\n")
    print_table(rows(names, options.mice_m))


if __name__ == "__main__":
    main()
