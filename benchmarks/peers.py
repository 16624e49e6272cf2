"""The programs that we are timed beside. They are only ever called, and may be absent."""

import importlib.util
import shutil
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import LEAST_REPEATS, SECONDS_OF_REPEATS, Timing, run_command, time_call

SCRIPTS = Path(__file__).resolve().parent
R_PACKAGES = ("lme4", "blme", "partykit", "glmertree", "glmmLasso", "rstanarm", "mice", "pan")
TREE_MODELS = {
    "metamob-si": "y ~ trial + treat | (0 + treat | trial)",
    "metamob-ri": "y ~ treat | (1 | trial) + (0 + treat | trial)",
}


class Peer(NamedTuple):
    name: str
    package: str
    time: Callable[..., Timing]  # Takes the frame.


@cache
def installed():
    """The version of each peer that is here."""
    versions = {}
    if shutil.which("Rscript"):
        listing = 'cat(paste("R", getRversion()), paste(p[, "Package"], p[, "Version"]), sep = "\\n")'
        lines = run_command(["Rscript", "-e", f"p <- installed.packages(); {listing}"]).splitlines()
        found = dict(line.split() for line in lines)
        versions = {name: found[name] for name in ("R", *R_PACKAGES) if name in found}
    if importlib.util.find_spec("glmm"):
        versions["glmm"] = metadata.version("glmm")
    return versions


def r_peer(package, call):
    return Peer(f"{package}::{call.partition('(')[0]}", package, partial(_time_r, package, call))


def glmm_peer(formula, family, **options):
    name = ", ".join(["glmm (Python)", *(f"{key}={value}" for key, value in options.items())])
    return Peer(name, "glmm", partial(_time_glmm, formula, family, options))


def tree_formula(model, moderators):
    return f"{TREE_MODELS[model]} | {' + '.join(moderators)}"


def r_tree_command(path, moderators):
    return ["Rscript", str(SCRIPTS / "print_tree.R"), path, tree_formula("metamob-si", moderators)]


@contextmanager
def as_csv(frame):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "trials.csv")
        frame.to_csv(path, index=False)
        yield path


def _time_r(package, call, frame):
    with as_csv(frame) as path:
        arguments = [path, package, call, str(LEAST_REPEATS), str(SECONDS_OF_REPEATS)]
        output = run_command(["Rscript", str(SCRIPTS / "time_call.R"), *arguments])
    first, median, repeats, size = output.split()[-4:]
    return Timing(float(first), float(median), int(repeats), int(size))


def _time_glmm(formula, family, options, frame):
    glmm = importlib.import_module("glmm")
    return time_call(lambda: len(glmm.fit(frame, formula, family, **options).se))
