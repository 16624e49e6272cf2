"""R's mice, which is only ever called, and may be absent."""

import shutil
from functools import cache
from pathlib import Path

import pandas as pd

from benchmarks.peers import SCRIPTS, as_csv
from benchmarks.timing import run_command

ABSENT = "R's mice and pan are not installed, so they are skipped."


@cache
def mice_versions():
    """As text for a heading; empty unless both packages are here."""
    if not shutil.which("Rscript"):
        return []
    script = 'p <- installed.packages(); writeLines(paste(p[, "Package"], p[, "Version"]))'
    lines = run_command(["Rscript", "-e", script]).splitlines()
    found = sorted({line for line in lines if line.split()[0] in ("mice", "pan")})
    return found if len(found) == 2 else []


def impute_with_mice(frames, m, cycles, *, by_arm):
    """Each frame's imputations in the long format, and the seconds that mice took."""
    with as_csv(pd.concat([frame.assign(run=run) for run, frame in enumerate(frames)])) as path:
        output = str(Path(path).with_name("imputed.csv"))
        arguments = [path, output, str(m), str(cycles), str(by_arm).upper()]
        printed = run_command(["Rscript", str(SCRIPTS / "impute_with_mice.R"), *arguments])
        long = pd.read_csv(output)
    return [table.drop(columns="run") for _, table in long.groupby("run")], float(printed.split()[-1])
