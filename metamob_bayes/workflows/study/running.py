"""Run a simulation study."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.errors import FitError, InputError
from metamob_bayes.models.arguments import require_batch, require_number
from metamob_bayes.numerics.batches import run_replicates, without_warnings
from metamob_bayes.numerics.cluster import on_cluster
from metamob_bayes.workflows.study.plan import Arguments, first_seed, key_of, methods_of, settings_of
from metamob_bayes.workflows.study.record import open_record, require_same_release
from metamob_bayes.workflows.study.result import Study
from metamob_bayes.workflows.study.scoring import DataSet, Scored, Scores, score_block

MAX_TREES = 20_000_000
BLOCK = 25
"""Data sets that are fitted and written together."""


def simulation_study(
    settings: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    methods: str | Sequence[str] | Mapping[str, Mapping[str, Any]] = "default",
    runs: int = 200,
    seed: int = 0,
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    client: Any = None,
) -> Study:
    """How well trees find known subgroups, in any grid of simulated trials.

    Args:
        settings: Arguments of `simulate`. Each that is a list is crossed with the others. Several such grids
            can go in a list.
        methods: Some of "default" and the paper's "mob", "mob-ri", "metamob-ri" and "metamob-si". Or a dict
            from your own names to arguments of `metamob`. All methods get the same data sets.
        runs: Data sets for each setting.
        seed: A data set depends on this, its setting and its number, and on nothing else.
        out: A folder that gets the runs as they finish. Those already there are not done again.
        workers: Threads. By default, one for each core.
        client: A Dask client, whose cluster then does the work.
    """
    grid, options = settings_of(settings), methods_of(methods)
    require_number("runs", runs, 2, whole=True)
    require_batch(seed, workers)
    if (trees := len(grid) * len(options) * int(runs)) > MAX_TREES:
        raise InputError(f"The study has {trees:,} trees, and the limit is {MAX_TREES:,}. Run it in parts.")
    seeds = [range(first := first_seed(setting, int(seed)), first + int(runs)) for setting in grid]
    folder = None if out is None else Path(out).expanduser()

    with on_cluster(client), without_warnings():
        _try_methods(grid[0], options, seeds[0].start)
        with open_record(folder) as record:
            cells = [
                {name: record.cell(key_of(one), key_of(options[name])) for name in options} for one in grid
            ]
            blocks = [
                (number, block)
                for number, own in enumerate(cells)
                for block in _blocks(
                    seeds[number], {name: record.read(own[name], seeds[number]) for name in own}
                )
            ]
            if blocks:
                require_same_release(record, folder)

            def keep(index: int, found: dict[str, Scored]) -> None:
                record.add({cells[blocks[index][0]][name]: scored for name, scored in found.items()})

            run_replicates(
                lambda index: score_block(grid[blocks[index][0]], options, blocks[index][1]),
                len(blocks),
                "Blocks of data sets",
                workers=workers and int(workers),
                portable=1,
                consume=keep,
            )
            parts = [
                record.read(own[name], seeds[number]) for number, own in enumerate(cells) for name in options
            ]
    return Study(pd.DataFrame(grid).rename_axis("setting"), _runs_table(parts, list(options), int(runs)))


def _try_methods(setting: Arguments, methods: Mapping[str, Arguments], seed: int) -> None:
    """A mistake in a method's arguments must stop the study, and not count as failed fits."""
    data = DataSet(setting, seed)
    for name, options in methods.items():
        try:
            data.grow(options)
        except InputError as error:
            raise InputError(f"The method {name!r} cannot be fitted in the first setting. {error}") from error
        except FitError:
            continue


def _blocks(seeds: range, done: Mapping[str, Scored]) -> list[dict[str, Sequence[int]]]:
    """For each block with work left, the seeds that each method lacks."""
    known, blocks = {name: set(scored.seeds) for name, scored in done.items()}, []
    for block in (seeds[start : start + BLOCK] for start in range(0, len(seeds), BLOCK)):
        lacking: dict[str, Sequence[int]] = {
            name: block if own.isdisjoint(block) else [seed for seed in block if seed not in own]
            for name, own in known.items()
            if not own.issuperset(block)
        }
        blocks += [lacking] * bool(lacking)
    return blocks


def _runs_table(parts: Sequence[Scored], methods: list[str], runs: int) -> pd.DataFrame:
    setting, method = np.divmod(np.arange(len(parts)).repeat(runs), len(methods))
    table = pd.DataFrame(np.concatenate([part.scores for part in parts]), columns=Scores._fields)
    table.insert(0, "seed", np.concatenate([part.seeds for part in parts]))
    table.insert(0, "method", pd.Series(pd.Categorical.from_codes(method, pd.Index(methods))))
    table.insert(0, "setting", setting)
    return table.assign(reason=pd.Categorical([reason for part in parts for reason in part.reasons]))
