"""The speed table covers the whole library. Nothing is timed here."""

import inspect

import typer

import metamob_bayes as mb
from benchmarks.table.cases import Case
from benchmarks.table.plan import default_rows
from benchmarks.table.printing import print_results
from metamob_bayes import cli


def test_every_function_and_command_has_a_default_row():
    names = {name for name, _ in default_rows()}
    assert {name for name in mb.__all__ if inspect.isfunction(getattr(mb, name))} <= names
    assert {f"command-{name}" for name in typer.main.get_command(cli.app).commands} <= names


def test_ratios_are_over_the_fastest_peer_and_growth_over_a_tenth_of_the_rows(capsys):
    def result(warm, *peers):
        known = {"part": "", "package": "peer", "version": "1"}
        peers = [known | {"name": "peer", "seconds": seconds, "over": over} for seconds, over in peers]
        return {"first": 4.0, "later": 3.0, "warm": warm, "memory": 1e9, "peers": peers}

    print_results(
        {
            ("metamob", Case("gaussian", 2_000, 6)): result(0.25, (9.0, False), (1.0, False)),
            ("metamob", Case("gaussian", 20_000, 20)): result(2.0, (16.0, True)),
        }
    )
    small, large = (line for line in capsys.readouterr().out.splitlines() if "`metamob`" in line)
    assert small.endswith("| 4, 0.25 |  |")
    assert large.endswith("| peer: over 16 s | over 8, 4 | 8 |")
