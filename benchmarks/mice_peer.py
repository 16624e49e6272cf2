"""R's mice, which is only ever called, and may be absent."""

from pathlib import Path

import pandas as pd

from benchmarks.peers import SCRIPTS, as_csv, installed
from benchmarks.timing import run_command

ABSENT = "R's mice and pan are not installed, so they are skipped."


def mice_versions():
    """As text for a heading; empty unless both packages are here."""
    found = [f"{name} {version}" for name, version in installed().items() if name in ("mice", "pan")]
    return found if len(found) == 2 else []


def impute_with_mice(frames, m, cycles, *, by_arm):
    """Each frame's imputations in the long format, and the seconds that mice took."""
    with as_csv(pd.concat([frame.assign(run=run) for run, frame in enumerate(frames)])) as path:
        output = str(Path(path).with_name("imputed.csv"))
        arguments = [path, output, str(m), str(cycles), str(by_arm).upper()]
        printed = run_command(["Rscript", str(SCRIPTS / "impute_with_mice.R"), *arguments])
        long = pd.read_csv(output)
    return [table.drop(columns="run") for _, table in long.groupby("run")], float(printed.split()[-1])
