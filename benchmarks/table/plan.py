"""Which rows are measured, most important first."""

import itertools

from benchmarks.table.cases import FAMILIES, TRIALS, Case
from benchmarks.table.jobs import JOBS
from benchmarks.table.targets import QUICK, SLOW

ALL_JOBS = JOBS | QUICK | SLOW
USUAL_ROWS = 2_000
_SCALED = ("metamob", "mixed_model", "effect_model-lasso", "impute", "posterior", "forest", "read_ipd")
_IN_EVERY_FAMILY = ("metamob", "mixed_model", "effect_model-lasso", "posterior", "forest")
_SCALED_WITH_EVENTS = ("metamob", "mixed_model")


def crossed(names, families, sizes, trials=None):
    """Each job with each case that it applies to."""
    rows = {}
    for name, family, size in itertools.product(names, families, sizes):
        job = ALL_JOBS[name]
        if job.case is not None or not job.sized:
            rows[name, job.case or Case("gaussian", USUAL_ROWS, TRIALS[USUAL_ROWS])] = None
        elif family in job.families:
            counts = [count for count in trials or [TRIALS[size]] if 10 * count <= size]
            rows |= dict.fromkeys((name, Case(family, size, count)) for count in counts)
    return list(rows)


def default_rows():
    usual, others = [USUAL_ROWS], FAMILIES[1:]
    rows = [row for name, job in JOBS.items() for row in crossed([name], job.families[:1], usual)]
    rows += crossed(QUICK, FAMILIES, usual)
    rows += crossed(_SCALED, ["gaussian"], TRIALS)
    rows += crossed(_IN_EVERY_FAMILY, others, usual)
    rows += crossed(SLOW, FAMILIES, usual)
    rows += crossed(_SCALED_WITH_EVENTS, ["binomial"], TRIALS)
    # A forest of the most rows takes minutes.
    return sorted(dict.fromkeys(rows), key=lambda row: row[0] == "forest" and row[1].rows == max(TRIALS))
