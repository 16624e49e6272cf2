"""The programs that we are timed beside. They are only ever called, and may be absent."""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from benchmarks.timing import SECONDS_OF_REPEATS, run_command

SCRIPTS = Path(__file__).resolve().parent
R_PACKAGES = ("lme4", "blme", "partykit", "glmertree", "glmmLasso", "rstanarm", "mice", "pan", "mobForest")


@cache
def installed():
    """The version of R, and of each of its peers that is here."""
    if not shutil.which("Rscript"):
        return {}
    listing = 'cat(paste("R", getRversion()), paste(p[, "Package"], p[, "Version"]), sep = "\\n")'
    lines = run_command(["Rscript", "-e", f"p <- installed.packages(); {listing}"]).splitlines()
    found = dict(line.split() for line in lines)
    return {name: found[name] for name in ("R", *R_PACKAGES) if name in found}


@cache
def version_of(package, python=sys.executable):
    """None if it is absent."""
    if package in R_PACKAGES:
        return installed().get(package)
    asked = f"from importlib.metadata import version; print(version({package!r}))"
    found = subprocess.run([python, "-c", asked], capture_output=True, text=True, check=False)
    return found.stdout.strip() or None


@contextmanager
def as_csv(frame):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "trials.csv")
        frame.to_csv(path, index=False)
        yield path


def time_peer(package, setup, call, path, cap, python=sys.executable):
    """The median seconds of a call in a process of its own, or None if the first takes over `cap`."""
    runner = ["Rscript", "time_call.R"] if package in R_PACKAGES else [python, "-P", "time_call.py"]
    command = [*runner, str(path), package, setup or "0", call, str(SECONDS_OF_REPEATS)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # In a session of its own, the peer can be ended together with its workers.
    with subprocess.Popen(command, cwd=SCRIPTS, text=True, start_new_session=True, **streams) as process:
        capped, times, said = threading.Event(), [], []
        timer = threading.Timer(cap, lambda: (capped.set(), _end(process)))
        try:
            for line in process.stdout:
                if line.startswith("seconds "):
                    times.append(float(line.split()[1]))
                    if len(times) == 1:
                        timer.start()
                elif line.strip():
                    said.append(line)
        finally:
            timer.cancel()
            _end(process)
    if len(times) > 1:
        # The first call may load more of the package.
        return statistics.median(times[2:] or times[1:])
    if not capped.is_set():
        raise RuntimeError("".join(said[-5:]))
    return None


def _end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
