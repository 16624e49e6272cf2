"""The `study` command."""

import contextlib
import gc
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from metamob_bayes import InputError, simulation_study
from metamob_bayes.cli.options import option, write_file
from metamob_bayes.cli.settings_file import read_toml
from metamob_bayes.models.arguments import require_choice
from metamob_bayes.report.safe_csv import csv_text
from metamob_bayes.workflows.study.running import LOG


def study(
    plan: Annotated[Path, typer.Argument(help="A TOML file of settings, and any methods, runs and seed.")],
    out: Annotated[Path, option("The folder for the runs and summary.csv. The same one resumes.", "DIR")],
    runs: Annotated[int | None, option("Data sets for each setting, in place of the plan's.")] = None,
    workers: Annotated[int | None, option("Threads; by default one for each core.")] = None,
    scheduler: Annotated[
        str | None, option("A Dask scheduler, whose workers do the work.", "ADDRESS")
    ] = None,
    device: Annotated[
        str | None, option("cpu or gpu; by default, a large study uses a GPU if there is one.")
    ] = None,
) -> None:
    """Grow trees on a grid of simulated trials, and report how well they find the true subgroups."""
    gc.enable()
    LOG.handlers = [logging.StreamHandler()]
    LOG.setLevel(logging.INFO)
    arguments: dict[str, Any] = read_toml(plan.expanduser()) | ({} if runs is None else {"runs": runs})
    for name in arguments:
        require_choice(f"In {plan}, a key", name, ("settings", "methods", "runs", "seed"))
    if "settings" not in arguments:
        raise InputError(f"{plan} has no [settings] table. Add one, with lines such as trials = [2, 3].")
    with _connected(scheduler) as client:
        found = simulation_study(**arguments, out=out, workers=workers, client=client, device=device)
    write_file(csv_text(found.table), summary := out.expanduser() / "summary.csv")
    print(f"{found}\n\nThe whole table is {summary}")


def _connected(scheduler: str | None) -> contextlib.AbstractContextManager[Any]:
    if scheduler is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client

        return Client(scheduler)
    except ImportError as error:
        raise InputError('--scheduler needs Dask. Install it with pip install ".[dask]".') from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler}: {error}. Check the address."
        ) from error
