"""A tree's sample and settings as the arrays that the engine takes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from metamob_bayes.data import Coding, Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.engine.trees.inputs import Limits, Moderators, Search
from metamob_bayes.models.arrays import row_capacity
from metamob_bayes.models.nodes import is_unordered
from metamob_bayes.numerics.buckets import bucket, padded

MAX_SUBGROUPS = 8_192
TRIM = 0.1
FEW_VALUES = 10
"""The within-trial test leaves a moderator with at most this many values untrimmed, so a rare one counts."""


class TreeInputs(NamedTuple):
    """The arguments of `fit_tree`, less the prior."""

    search: Search
    rows: Rows
    moderators: Moderators
    limits: Limits


def tree_inputs(
    structure: Structure, rows: Rows, sample: Sample, test: Any, options: Mapping[str, Any]
) -> TreeInputs:
    moderators = moderator_arrays(sample, moderator_codings(sample, options), test)
    search = search_of(structure, test, options, bucket(int(moderators.levels.max()), 16))
    return TreeInputs(search, rows, moderators, limits_of(options))


def search_of(structure: Structure, test: Any, options: Mapping[str, Any], levels: int) -> Search:
    return Search(structure, test, options["split_on"] == "effect", levels)


def limits_of(options: Mapping[str, Any]) -> Limits:
    alpha, max_depth = options["alpha"], options["max_depth"]
    return cast("Any", Limits)(
        math.log(alpha) if alpha else -math.inf,
        float(options["min_size"]),
        min(MAX_SUBGROUPS if max_depth is None else int(max_depth), MAX_SUBGROUPS),
        float(options["screened_out"]),
    )


def moderator_codings(sample: Sample, options: Mapping[str, Any]) -> list[Coding]:
    """As the engine numbers them: by name, so that a tie does not depend on how they were listed."""
    return [sample.codings[name] for name in sorted(options["moderators"])]


def moderator_arrays(sample: Sample, codings: list[Coding], test: str) -> Moderators:
    capacity, count, rows = bucket(len(codings), 32), len(codings), len(sample.trial)
    table = padded(np.zeros((0, 0)), capacity, row_capacity(rows, sample.room), fill=np.inf)
    order, values = padded(np.zeros((0, 0), np.int32), *table.shape), table[:count, :rows]
    for position, coding in enumerate(codings):
        np.fmin(sample.values[coding.name], np.inf, out=values[position])
        order[position, :rows] = np.argsort(values[position])
    if test == "classic":
        untrimmed = np.array([coding.kind == "categorical" for coding in codings])
    else:
        untrimmed = np.array([_has_few_values(column) for column in values])
    arrays: Any = (
        table,
        order,
        padded(np.isfinite(values).sum(1, dtype=np.int32), capacity),
        padded(
            np.array([len(coding.levels) * is_unordered(coding) for coding in codings], np.int32), capacity
        ),
        padded(np.where(untrimmed, 0.0, TRIM), capacity),
        np.int32(count),
        np.int32(rows),
    )
    return Moderators(*arrays)


def _has_few_values(column: Floats) -> bool:
    # The first rows nearly always settle it, which spares a sort of them all.
    return all(
        np.isfinite(np.unique(part)).sum() <= FEW_VALUES for part in (column[: 8 * FEW_VALUES], column)
    )
