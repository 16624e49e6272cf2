"""Grow the trees of many simulated data sets in one call of the engine, with no table in between.

It declines what `metamob` would set up otherwise, and any tree that did not end well. Those are then grown
one by one.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from metamob_bayes.engine.rows import Rows
from metamob_bayes.engine.trees.alternation import TreeEstimates, fit_tree
from metamob_bayes.engine.trees.inputs import Moderators, Search
from metamob_bayes.errors import MetamobError
from metamob_bayes.models.completed import first_sample
from metamob_bayes.models.inference import inference
from metamob_bayes.models.metamob import check_tree_options, specify_tree
from metamob_bayes.models.result import snapped_tau
from metamob_bayes.models.search_allowance import widening
from metamob_bayes.models.specification import Specification
from metamob_bayes.models.split_kinds import SplitFacts, contrasts, effect_differences, judge_splits
from metamob_bayes.models.tree_inputs import FEW_VALUES, TRIM, limits_of, search_of
from metamob_bayes.numerics import devices
from metamob_bayes.numerics.buckets import bucket, padded
from metamob_bayes.numerics.stacks import Each, run_stacked
from metamob_bayes.numerics.status import Status
from metamob_bayes.workflows.simulation import Scenario
from metamob_bayes.workflows.study.data_sets import DataSets
from metamob_bayes.workflows.study.plan import Arguments, tree_options
from metamob_bayes.workflows.study.scores import Findings, FoundSplit

_PLAIN: Arguments = {
    "adjust": [],
    "heterogeneity": "shared",
    "prune": None,
    "node_model": None,
    "device": None,
}
_GPU_ROUNDS = 3


def capacities(scenario: Scenario) -> tuple[int, int, int]:
    """Of rows, trials and covariates. They are tighter than a single tree's, since a batch repays its compilation."""
    return bucket(scenario.people, 512), bucket(scenario.trial_count, 16), scenario.covariates


class _Setup(NamedTuple):
    specification: Specification
    options: Arguments
    test: str


class Batch:
    """Blocks of data sets with the same `capacities`, as the engine's arrays."""

    def __init__(self, blocks: Sequence[DataSets], device: jax.Device) -> None:
        self.blocks, self.device = blocks, device
        self.sizes = [len(block.seeds) for block in blocks]
        self.capacity, self.trials, _ = capacities(blocks[0].scenario)
        self._moderators: dict[tuple[str, ...], Moderators] = {}

    def grow(self, method: Arguments) -> list[tuple[Findings, Any] | None]:
        """For each block, what its trees found, and a mask of those that can be used."""
        setups = [_set_up(block, method, self.capacity, self.trials) for block in self.blocks]
        first = next((setup for setup in setups if setup is not None), None)
        if first is None:
            return [None] * len(setups)
        specification, options, test = first
        search, names = (
            search_of(specification.structure, test, options, 0),
            tuple(sorted(options["moderators"])),
        )
        if names not in self._moderators:
            self._moderators[names] = self._sorted_moderators(names)
        arguments = specification.prior, self._rows, self._moderators[names], limits_of(options)
        found = _grow_all(search, arguments, sum(self.sizes), self.device)
        ends = np.cumsum(self.sizes)
        return [
            setup
            and _findings(
                setup, block, jax.tree.map(lambda field, own=slice(end - size, end): field[own], found)
            )
            for setup, block, size, end in zip(setups, self.blocks, self.sizes, ends, strict=True)
        ]

    def _stacked(self, parts: Sequence[Any], *shape: int, fill: float = 0) -> Any:
        stacks = [padded(part, len(part), *shape, fill=fill) for part in parts]
        return Each(stacks[0] if len(stacks) == 1 else np.concatenate(stacks))

    def _by_block(self, values: Sequence[int], *shape: int) -> Any:
        return Each(np.multiply.outer(np.repeat(values, self.sizes), np.ones(shape)).astype(np.int32))

    @functools.cached_property
    def _rows(self) -> Rows:
        drawn = [block.drawn for block in self.blocks]
        by_row: list[Any] = [
            [one.trial.astype(np.int32) for one in drawn],
            [one.treat.astype(np.int32) for one in drawn],
            [one.outcome for one in drawn],
            [np.ones(one.outcome.shape) for one in drawn],
        ]
        no_covariates = np.zeros(self.capacity), np.zeros((self.capacity, 0)), np.zeros(0)
        counts = self._by_block([block.scenario.trial_count for block in self.blocks]), np.int32(0)
        return Rows._make(
            [
                *(self._stacked(parts, self.capacity) for parts in by_row),
                *no_covariates,
                *counts,
                None,
                None,
                True,
            ]
        )

    def _sorted_moderators(self, names: tuple[str, ...]) -> Moderators:
        values = [block.drawn.covariates[:, block.positions(names)] for block in self.blocks]
        shape, people = (
            (bucket(len(names), 16), self.capacity),
            [block.scenario.people for block in self.blocks],
        )
        arrays: Any = (
            self._stacked(values, *shape, fill=np.inf),
            self._stacked([np.argsort(part).astype(np.int32) for part in values], *shape),
            self._by_block(people, shape[0]),
            np.zeros(shape[0], np.int32),
            np.full(shape[0], TRIM),
            np.int32(len(names)),
            self._by_block(people),
        )
        return Moderators(*arrays)


def _grow_all(search: Search, arguments: tuple[Any, ...], count: int, device: jax.Device) -> TreeEstimates:
    """A GPU does every round for the whole batch, so the few trees that need more are left to the CPU."""
    if not devices.is_parallel(device):
        return run_stacked(fit_tree, search, *arguments, count=count, device=device)
    hasty = dataclasses.replace(search, patience=_GPU_ROUNDS)
    found = run_stacked(fit_tree, hasty, *arguments, count=count, device=device)
    if (late := np.flatnonzero(found.estimates.status == Status.TREE_UNSETTLED)).size:
        own = jax.tree.map(lambda leaf: Each(leaf.stack[late]) if isinstance(leaf, Each) else leaf, arguments)
        redone = run_stacked(fit_tree, search, *own, count=late.size, device=devices.find_device("cpu"))
        jax.tree.map(lambda stack, part: stack.__setitem__(late, part), found, redone)
    return found


def _set_up(block: DataSets, method: Arguments, rows: int, trials: int) -> _Setup | None:
    """The model of every data set in which each trial has both arms."""
    options = tree_options(block.scenario, method)
    if (
        any(options[name] != value for name, value in _PLAIN.items())
        or options["residual"] != "common"
        or not set(options["moderators"]) <= set(block.scenario.names)
        or block.scenario.people <= FEW_VALUES
        or not block.has_both_arms.any()
    ):
        return None
    try:
        ipd, test = block.example, check_tree_options(options)
        specification, _ = specify_tree(ipd, first_sample(ipd, []), options)
    except MetamobError:
        return None
    structure = dataclasses.replace(specification.structure, trials=trials, subgroups=max(rows // 256, 12))
    return _Setup(dataclasses.replace(specification, structure=structure), options, test)


def _findings(setup: _Setup, block: DataSets, trees: TreeEstimates) -> tuple[Findings, Any]:
    (specification, options, _), found, splits = setup, trees.estimates, trees.splits
    structure, names = specification.structure, sorted(options["moderators"])
    usable = block.has_both_arms & (found.status == Status.OK) & np.isfinite(found.estimate + found.se).all(1)
    leaves = np.where(usable, trees.leaves, 1)
    facts = _facts(trees, leaves)
    differences = contrasts([effect_differences(facts, found, False, structure.random_effect)])
    _, kinds = judge_splits(facts, differences, options)
    effects = structure.subgroups + np.arange(structure.subgroups)
    effect, _, lower, upper = np.moveaxis(inference(specification, found, effects), -1, 0)
    margins = np.stack([effect - lower, upper - effect], axis=1)
    down, up = widening(facts, differences, options, margins).swapaxes(0, 1)

    new, every = block.new_people.covariates, np.arange(len(leaves))
    new_leaf, column = np.zeros(new[:, 0].shape, np.intp), block.positions(names)[splits.variable]
    for place in range(1, leaves.max()):
        right = (
            new[every, column[:, place]]
            > np.where(place < leaves, splits.threshold[:, place], np.inf)[:, None]
        )
        new_leaf[right & (new_leaf == splits.parent[:, place, None])] = place

    tau1 = (
        np.sqrt(found.random_covariance[:, -1, -1])
        if structure.random_effect
        else np.full(len(leaves), np.nan)
    )
    tau1 = snapped_tau(tau1, found.sigma, specification.prior)
    fields = (splits.parent, np.array(names)[splits.variable], splits.threshold, kinds == "effect", leaves)
    return Findings(
        [_depth_first(*tree) for tree in zip(*(field.tolist() for field in fields), strict=True)],
        np.asarray(trees.leaf)[:, : block.scenario.people],
        new_leaf,
        effect,
        lower - down,
        upper + up,
        tau1,
        np.asarray(trees.rounds),
    ), usable


def _facts(trees: TreeEstimates, leaves: Any) -> SplitFacts:
    """By place. One that holds no split has nobody on either side."""
    splits, (count, places) = trees.splits, trees.splits.parent.shape
    sides, every = np.zeros((count, 2, places, places), bool), np.arange(count)
    below = np.tile(np.eye(places, dtype=bool), (count, 1, 1))
    for place in range(leaves.max() - 1, 0, -1):
        left, is_split = splits.parent[:, place], (place < leaves)[:, None]
        sides[:, 0, place], sides[:, 1, place] = below[every, left] & is_split, below[:, place] & is_split
        below[every, left] |= sides[:, 1, place]
    log_p, statistic = np.asarray(splits.log_p), np.asarray(splits.statistic)
    return SplitFacts(sides, log_p, statistic, np.full(log_p.shape, np.inf), np.zeros(log_p.shape, bool))


def _depth_first(
    parent: list[int], variable: list[str], cut: list[float], of_effect: list[bool], leaves: int
) -> list[FoundSplit]:
    """A split's left child keeps its parent's place, and its right child has the split's own."""

    def below(place: int, after: int, depth: int) -> list[FoundSplit]:
        for split in range(after + 1, leaves):
            if parent[split] == place:
                found = FoundSplit(variable[split], cut[split], depth, of_effect[split])
                return [found, *below(place, split, depth + 1), *below(split, split, depth + 1)]
        return []

    return below(0, 0, 0)
