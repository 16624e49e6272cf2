"""Simulate blocks of data sets, and grow and score each method's trees on them."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.errors import FitError, MetamobError
from metamob_bayes.models.metamob import metamob
from metamob_bayes.numerics.devices import find_device
from metamob_bayes.workflows.study.batch import Batch
from metamob_bayes.workflows.study.data_sets import DataSets
from metamob_bayes.workflows.study.plan import Arguments, tree_options
from metamob_bayes.workflows.study.scores import Findings, FoundSplit, Scored, Scores, score


class Block(NamedTuple):
    """Data sets of one setting, and the methods that lack them."""

    number: int
    setting: Arguments
    seeds: Sequence[int]
    methods: tuple[str, ...]


def score_blocks(
    blocks: Sequence[Block], methods: Mapping[str, Arguments], device: str | None
) -> list[dict[str, Scored]]:
    """The blocks have the same capacities, and lack the same methods."""
    data = [DataSets(block.setting, block.seeds) for block in blocks]
    batch, found = Batch(data, find_device(device)), [dict[str, Scored]() for _ in blocks]
    for name in (name for name in methods if name in blocks[0].methods):
        start = time.perf_counter()
        grown = batch.grow(methods[name])
        seconds = (time.perf_counter() - start) / sum(batch.sizes)
        for block, own, scored in zip(data, grown, found, strict=True):
            count = len(block.seeds)
            scores, usable = np.empty((count, len(Scores._fields))), np.zeros(count, bool)
            if own is not None:
                scores, usable = (
                    score(own[0], block.scenario, block.drawn.effect, block.new_people.effect),
                    own[1],
                )
            scores[:, -1] = seconds
            reasons: list[str | None] = [None] * count
            for index in np.flatnonzero(~usable).tolist():
                scores[index], reasons[index] = _score_alone(block, index, methods[name])
            scored[name] = Scored(block.seeds, scores, reasons)
    return found


def _score_alone(block: DataSets, index: int, method: Arguments) -> tuple[Floats, str | None]:
    """With the reason, if the fit failed."""
    start = time.perf_counter()
    try:
        tree = metamob(block.ipd(index), **tree_options(block.scenario, method))
        if not tree.converged:
            raise FitError("The fit did not converge.")
        splits, subgroups = tree.splits, tree.subgroups
    except MetamobError as error:
        return np.array(Scores(seconds=time.perf_counter() - start)), str(error)
    seconds, people = time.perf_counter() - start, (block.drawn, block.new_people)
    columns = splits["variable"], splits["cut"], splits["depth"], splits["kind"] == "effect"
    leaf, new_leaf = (
        tree.apply(dict(zip(block.scenario.names, some.covariates[index], strict=True)))[None]
        for some in people
    )
    effect, lower, upper = subgroups[["effect", "lower", "upper"]].to_numpy().T[:, None]
    found = Findings(
        [list(map(FoundSplit, *columns))],
        leaf,
        new_leaf,
        effect,
        lower,
        upper,
        np.array([tree.tau1], float),
        np.array([tree.rounds]),
    )
    (scores,) = score(found, block.scenario, block.drawn.effect[[index]], block.new_people.effect[[index]])
    return np.append(scores[:-1], seconds), None
