"""Command-line options that the benchmarks share."""

import argparse

from benchmarks.monte_carlo import worker_pool
from benchmarks.tables import print_heading, print_table


def simulation_parser(description, runs, runs_note=""):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--runs", type=_positive, default=runs, help=f"data sets a setting (default {runs}{runs_note})"
    )
    parser.add_argument("--workers", type=_positive, default=2, help="worker processes (default 2)")
    return parser


def print_tables(description, heading, tables, runs, runs_note, note=None):
    """The command of a simulation whose `tables` each have a title, and rows from a pool and the runs."""
    parser = simulation_parser(description, runs, runs_note)
    parser.add_argument("--only", help=f"some of {', '.join(tables)}")
    arguments = parser.parse_args()
    names = select(parser, arguments.only, tables)
    print_heading(heading)
    if note:
        print(note)
    with worker_pool(arguments.workers) as pool:
        for title, rows in map(tables.get, names):
            print_table(rows(pool, arguments.runs), title)


def select(parser, only, available):
    """The names in a comma-separated `--only`, or all that are available."""
    names = only.split(",") if only else list(available)
    if unknown := [name for name in names if name not in available]:
        parser.error(f"unknown name {', '.join(unknown)}; choose from {', '.join(available)}")
    return names


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)
