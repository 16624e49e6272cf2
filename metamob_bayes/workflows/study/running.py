"""Run a simulation study."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_batch, require_choice, require_number
from metamob_bayes.models.completed import first_sample
from metamob_bayes.models.metamob import check_tree_options, specify_tree
from metamob_bayes.notices import collecting_warnings
from metamob_bayes.numerics import devices
from metamob_bayes.numerics.batches import cores, run_replicates
from metamob_bayes.numerics.cluster import on_cluster
from metamob_bayes.workflows.simulation import Scenario
from metamob_bayes.workflows.study.batch import capacities
from metamob_bayes.workflows.study.blocks import Block, score_blocks
from metamob_bayes.workflows.study.data_sets import DataSets
from metamob_bayes.workflows.study.plan import (
    Arguments,
    first_seed,
    key_of,
    methods_of,
    settings_of,
    tree_options,
)
from metamob_bayes.workflows.study.record import open_record, require_same_release
from metamob_bayes.workflows.study.result import Study
from metamob_bayes.workflows.study.scores import Scored, Scores

LOG = logging.getLogger(__name__)
MAX_TREES = 20_000_000
GPU_TREES = 100_000
"""From this many, a GPU has time to repay its slower compilation."""
BLOCK = 32
"""The most data sets in a block, which are simulated and scored together."""
_BLOCK_VALUES, _GPU_VALUES = 2**20, 15 * 2**22
"""The most values of covariates in a block, and in the blocks that go to a GPU together."""
_GPU_WORKERS = 4


def simulation_study(
    settings: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    methods: str | Sequence[str] | Mapping[str, Mapping[str, Any]] = "default",
    runs: int = 200,
    seed: int = 0,
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    client: Any = None,
    device: str | None = None,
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
        device: "cpu" or "gpu". By default, a large study uses a GPU if this machine has one and does the work.
    """
    grid, options = settings_of(settings), methods_of(methods)
    require_number("runs", runs, 2, whole=True)
    require_batch(seed, workers)
    if (trees := len(grid) * len(options) * int(runs)) > MAX_TREES:
        raise InputError(f"The study has {trees:,} trees, and the limit is {MAX_TREES:,}. Run it in parts.")
    seeds = [range(first := first_seed(setting, int(seed)), first + int(runs)) for setting in grid]
    scenarios = [Scenario(**setting) for setting in grid]
    folder = None if out is None else Path(out).expanduser()
    # A cluster's workers may have a GPU that this machine lacks, and they refuse one that they lack too.
    if client is None:
        device = (
            "gpu"
            if devices.is_parallel(devices.find_device(device, large_batch=trees >= GPU_TREES))
            else None
        )
    elif device is not None:
        require_choice("device", device, ("cpu", "gpu"))
    together = device == "gpu"

    with on_cluster(client), collecting_warnings():
        for number in {
            (one.trial_count, one.covariates): number for number, one in enumerate(scenarios)
        }.values():
            _check_methods(grid[number], options, seeds[number])
        with open_record(folder) as record:
            cells = [
                {name: record.cell(key_of(one), key_of(options[name])) for name in options} for one in grid
            ]
            blocks = [
                block
                for number, own in enumerate(cells)
                for block in _blocks(
                    number,
                    grid[number],
                    seeds[number],
                    {name: record.read(own[name], seeds[number]) for name in own},
                )
            ]
            if blocks:
                require_same_release(record, folder)
            if done := trees - sum(len(block.seeds) * len(block.methods) for block in blocks):
                LOG.info("Resuming: %d of %d runs are already in %s.", done, trees, folder)
            tasks = _alike(blocks) if together else [[block] for block in blocks]

            def keep(index: int, found: list[dict[str, Scored]]) -> None:
                for block, by_method in zip(tasks[index], found, strict=True):
                    record.add({cells[block.number][name]: scored for name, scored in by_method.items()})

            run_replicates(
                lambda index: score_blocks(tasks[index], _in_turn(options, index), device),
                len(tasks),
                "Blocks of data sets",
                workers=int(workers or (min(cores(), _GPU_WORKERS) if together else cores())),
                portable=1,
                consume=keep,
            )
            parts = [
                record.read(own[name], seeds[number]) for number, own in enumerate(cells) for name in options
            ]
    table = pd.DataFrame(grid).assign(
        n=[one.people for one in scenarios], trials=[one.trial_count for one in scenarios]
    )
    return Study(table.rename_axis("setting"), _runs_table(parts, list(options), int(runs)))


def _check_methods(setting: Arguments, methods: Mapping[str, Arguments], seeds: range) -> None:
    """A mistake in a method's arguments must stop the study, and not count as failed fits."""
    data = DataSets(setting, seeds[: _block_size(setting)])
    for name, method in methods.items():
        try:
            options = tree_options(data.scenario, method)
            check_tree_options(options)
            devices.find_device(options["device"])
            specify_tree(
                data.example, first_sample(data.example, options["adjust"], options["moderators"]), options
            )
        except InputError as error:
            where = f"trials: {data.scenario.trial_count}, covariates: {data.scenario.covariates}"
            raise InputError(
                f"The method {name!r} cannot be fitted in a setting ({where}). {error}"
            ) from error


def _block_size(setting: Arguments) -> int:
    rows, _, covariates = capacities(Scenario(**setting))
    return min(max(_BLOCK_VALUES // (rows * covariates), 1), BLOCK)


def _blocks(number: int, setting: Arguments, seeds: range, done: Mapping[str, Scored]) -> list[Block]:
    """The work that is left in one setting."""
    known, size = {name: set(scored.seeds) for name, scored in done.items()}, _block_size(setting)
    by_methods: dict[tuple[str, ...], list[int]] = {}
    for seed in seeds:
        by_methods.setdefault(tuple(name for name, own in known.items() if seed not in own), []).append(seed)
    return [
        Block(number, setting, own[start : start + size], methods)
        for methods, own in by_methods.items()
        if methods
        for start in range(0, len(own), size)
    ]


def _alike(blocks: Sequence[Block]) -> list[list[Block]]:
    """Blocks that can share one call of the engine, which a GPU needs to be large."""
    groups: dict[Any, list[Block]] = {}
    for block in blocks:
        groups.setdefault((capacities(Scenario(**block.setting)), block.methods), []).append(block)
    tasks = []
    for ((rows, _, covariates), _), group in groups.items():
        # Parts of one size share a program. Dealt out in turn, they are also of about one difficulty.
        values = rows * covariates * sum(len(block.seeds) for block in group)
        parts = min(math.ceil(values / _GPU_VALUES), len(group))
        tasks += [group[part::parts] for part in range(parts)]
    return tasks


def _in_turn(methods: Mapping[str, Arguments], task: int) -> dict[str, Arguments]:
    """Tasks start on different methods, whose programs are then compiled side by side."""
    pairs, first = list(methods.items()), task % len(methods)
    return dict(pairs[first:] + pairs[:first])


def _runs_table(parts: Sequence[Scored], methods: list[str], runs: int) -> pd.DataFrame:
    setting, method = np.divmod(np.arange(len(parts)).repeat(runs), len(methods))
    table = pd.DataFrame(np.concatenate([part.scores for part in parts]), columns=Scores._fields)
    table.insert(0, "seed", np.concatenate([part.seeds for part in parts]))
    table.insert(0, "method", pd.Series(pd.Categorical.from_codes(method, pd.Index(methods))))
    table.insert(0, "setting", setting)
    return table.assign(reason=pd.Categorical([reason for part in parts for reason in part.reasons]))
