"""One row: our job in two new processes, and then its peers."""

import sys
import tempfile
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.memory import peak_memory
from benchmarks.peers import time_peer, version_of
from benchmarks.table.cases import Inputs
from benchmarks.table.plan import ALL_JOBS
from benchmarks.timing import in_new_process, run_command, stopwatch, store_in, warm_seconds

_LEAST_CAP = 2.0


@dataclass
class Bench:
    shared_store: Path  # of the untimed fits that jobs start from
    pythons: dict[str, str]  # for the peers that have their own
    cap: float
    timed: dict = field(default_factory=dict)
    too_slow: dict = field(default_factory=dict)  # the rows at which a peer reached its cap

    def measure(self, name, case):
        job = ALL_JOBS[name]
        with tempfile.TemporaryDirectory() as folder, store_in(self.shared_store):
            first, memory, _ = self._ours(name, case, 0, Path(folder))
            later, more, warm = (None, 0, None) if job.once else self._ours(name, case, 1, Path(folder))
            data, peers = Inputs(case, 1, Path(folder), job.make), []
            for peer in job.peers(data):
                # Only the fastest counts, so the others get no longer than it took.
                best = min((found["seconds"] for found in peers if "seconds" in found), default=float("inf"))
                peers.append(
                    self._peer(peer, data, min(peer.cap or self.cap, max(best / peer.scale, _LEAST_CAP)))
                )
        return {"first": first, "later": later, "warm": warm, "memory": max(memory, more), "peers": peers}

    def _ours(self, name, case, seed, folder):
        found = in_new_process(_time_call, name, case, seed, folder)
        if isinstance(found, tuple):
            return found
        with store_in(folder):
            seconds, printed = stopwatch(lambda: run_command(found))
        return seconds, int(printed.split()[-1]), None

    def _peer(self, peer, data, cap):
        python = self.pythons.get(peer.package, sys.executable)
        found = {"name": peer.name, "part": peer.part, "package": peer.package}
        found["version"] = version_of(peer.package, python)
        if found["version"] is None:
            return found | {"fault": "not installed"}
        kind = peer.call, data.case.family, data.make
        if self.too_slow.get(kind, float("inf")) < data.case.rows:
            return found | {"fault": "too slow on fewer rows"}
        try:
            if callable(peer.call):
                seconds = peer.call()
            elif (kind, data.case) in self.timed:
                seconds = self.timed[kind, data.case]
            else:
                seconds = time_peer(peer.package, peer.setup, peer.call, data.file(peer.file), cap, python)
        except RuntimeError as error:
            print(f"{peer.name} failed: {error}", file=sys.stderr)
            return found | {"fault": "failed"}
        if seconds is not None:
            self.timed[kind, data.case] = seconds
        elif cap >= self.cap:
            self.too_slow[kind] = data.case.rows
        return found | {"seconds": (seconds or cap) * peer.scale, "over": seconds is None}


def _time_call(name, case, seed, folder):
    """The seconds of the first call, the peak memory and the warm seconds; or else a command to time."""
    warnings.simplefilter("ignore")
    data = Inputs(case, seed, folder, ALL_JOBS[name].make)
    _ = data.frame, data.names
    call = ALL_JOBS[name].prepare(data)
    if not callable(call):
        return call
    with store_in(folder):
        seconds = stopwatch(call)[0]
        warm = warm_seconds(call) if seed else None
    return seconds, peak_memory(), warm
