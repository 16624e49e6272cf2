"""Time every public function and command beside its fastest peer. Progress goes to standard error."""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks.options import select
from benchmarks.table.cases import FAMILIES, TRIALS, Case
from benchmarks.table.measuring import Bench
from benchmarks.table.plan import ALL_JOBS, crossed, default_rows
from benchmarks.table.printing import print_results, row_of
from benchmarks.timing import run_command


def _parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.table", description=__doc__)
    add = parser.add_argument
    add("--only", metavar="NAME,...", help=f"any of {', '.join(ALL_JOBS)}")
    add("--sizes", metavar="ROWS,...", help=f"any of {', '.join(map(str, TRIALS))}")
    add("--families", metavar="NAME,...", help=f"any of {', '.join(FAMILIES)}")
    add("--full", action="store_true", help="cross jobs, families and sizes, and not just the default rows")
    add("--trials", type=int, nargs="+", help="with --full, in place of the number that goes with each size")
    add("--out", type=Path, default=Path("speed.jsonl"), help="results to add to (default speed.jsonl)")
    add("--minutes", type=float, default=float("inf"), help="start no row after this long; 0 only prints")
    add("--cap", type=float, default=15, help="seconds for a peer's call (default 15)")
    for peer in ("bambi", "econml"):
        add(f"--{peer}", default=sys.executable, metavar="PYTHON", help="one that has it (default: this one)")
    return parser


def _chosen(parser, given):
    names, families = select(parser, given.only, ALL_JOBS), select(parser, given.families, FAMILIES)
    sizes = [int(size) for size in select(parser, given.sizes, list(map(str, TRIALS)))]
    if given.trials and not given.full:
        parser.error("--trials needs --full")
    rows = crossed(names, families, sizes, given.trials) if given.full else default_rows()
    return [
        (name, case)
        for name, case in rows
        if name in names and case.family in families and (given.sizes is None or case.rows in sizes)
    ]


def _read(path):
    records = map(json.loads, path.read_text().splitlines() if path.exists() else ())
    return {(one["job"], Case(*one["case"])): one for one in records if one["job"] in ALL_JOBS}


def main():
    parser = _parser()
    given, start = parser.parse_args(), time.monotonic()
    results = _read(given.out)
    rows = [row for row in _chosen(parser, given) if "first" not in results.get(row, {})]
    # An installed package has its bytecode, so one untimed process writes ours.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    run_command([sys.executable, "-c", "import metamob_bayes.cli"])
    with tempfile.TemporaryDirectory() as store:
        bench = Bench(Path(store), {"bambi": given.bambi, "econml": given.econml}, given.cap)
        while rows and time.monotonic() - start < 60 * given.minutes:
            name, case = rows.pop(0)
            result = results[name, case] = {"job": name, "case": case}
            try:
                result |= bench.measure(name, case)
            except Exception:  # noqa: BLE001  One broken job must not cost the others' minutes.
                traceback.print_exc()
            with given.out.open("a") as file:
                print(json.dumps(result), file=file)
            minutes = f"{(time.monotonic() - start) / 60:.1f} min, {len(rows)} left"
            print(minutes, *row_of(name, case, result).values(), sep=" | ", file=sys.stderr)
    print_results(results)
    if rows:
        print(f"{len(rows)} rows are still to measure: run this again.", file=sys.stderr)
    if failed := [name for (name, _), result in results.items() if "first" not in result]:
        sys.exit(f"Failed: {', '.join(dict.fromkeys(failed))}")


if __name__ == "__main__":
    main()
