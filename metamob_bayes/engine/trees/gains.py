"""What each possible cut adds to the node model's objective, from running sums.

The gain is that of one Newton step in each child, which is exact for a quadratic objective, and is refined
for events. It is -1 for a cut that is not admissible.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.inputs import Copies, Scores, Search
from metamob_bayes.engine.trees.node_fit import NEGLIGIBLE, StratumTerms, stratum_terms
from metamob_bayes.families import POISSON
from metamob_bayes.numerics.arrays import for_each, put, ratio, take
from metamob_bayes.numerics.cpu_loops import as_one_kernel
from metamob_bayes.numerics.ordered_scan import Groups, Orders, Row, Visitor, ordered_scan
from metamob_bayes.numerics.subsets import Subset

EXACT_LEVELS = 10
"""Up to this many levels in a node, every partition is tried."""
_LEAST_INFORMATION = 0.1
"""The least share of its information that a stratum keeps when its baseline moves."""


class CutSums(NamedTuple):
    """Each row's columns, and their totals. The first four are each arm's score, then its information.

    The rest are tallies, of people and of each required kind, which must reach `needed` on each side.
    """

    rows: Subset
    scores: Scores
    table: Array  # [rows, columns and then the stratum]: numbered over all nodes
    totals: Array  # [nodes, strata, columns]
    needed: list[Array]

    @staticmethod
    def of(
        search: Search,
        rows: Subset,
        people: People,
        scores: Scores,
        required: Array,
        min_size: Array,
        copies: Copies | None,
    ) -> "CutSums":
        least_of_arm = [] if copies is None else [copies.least_of_arm] * 2

        def entry(person: People, own: Scores, marks: Array) -> list[Array]:
            by_arm = [part * (person.arm == arm) for part in (own.score, own.information) for arm in (0, 1)]
            tallies = [1.0, *marks.T, *(person.arm == arm for arm in range(len(least_of_arm)))]
            stratum = search.stratum_cell(person, own.node) >> 1
            return [*(own.weight * column for column in (*by_arm, *tallies)), stratum]

        def by_stratum(row: Array) -> tuple[Array, Array]:
            return row[..., -1].astype(jnp.int32), row[..., :-1]

        table, nodes = rows.table(entry, people, scores, required), search.structure.subgroups
        totals = rows.sum_by(nodes * search.strata, by_stratum, table)
        needed = [min_size * (1 - 1e-12), *[jnp.asarray(1e-6)] * required.shape[1], *least_of_arm]
        return CutSums(rows, scores, table, totals.reshape(nodes, search.strata, -1), needed)


def _terms(search: Search, sums: Any, total: Any) -> StratumTerms:
    """For events, the baseline's gain is a deviance, since a Newton step misjudges a side that differs much."""
    floor = NEGLIGIBLE * (total[2] + total[3])
    terms = stratum_terms(sums[0], sums[1], sums[2], sums[3], floor)
    if not search.structure.counts_events:
        return terms
    # Of events and of their absence, `mass / share` are expected, and `relative` times as many are observed.
    score, mass = sums[0] + sums[1], sums[2] + sums[3]
    kinds: list[tuple[Any, Array]] = [(1.0, score)]
    if search.structure.family is not POISSON:
        risk = ratio(total[5], total[5] + total[6])
        kinds = [(1 - risk, score), (risk, -score)]
    gain, kept = jnp.zeros(()), jnp.ones(())
    for share, surplus in kinds:
        relative = jnp.maximum(1 + share * ratio(surplus, mass, floor), 1e-300)
        gain += 2 * ratio(mass, jnp.asarray(share)) * (relative * jnp.log(relative) - (relative - 1))
        kept *= relative
    information = terms.effect_information * jnp.maximum(kept, _LEAST_INFORMATION)
    return StratumTerms(gain, terms.effect_score, information)


def _gain(
    search: Search, sides: tuple[StratumTerms, StratumTerms], tallies: Any, total: Any, needed: list[Array]
) -> Array:
    left, right = sides
    # No information on the effect means that a child has only one arm, in every stratum.
    admissible = jnp.minimum(left.effect_information, right.effect_information) > NEGLIGIBLE * (
        total[2] + total[3]
    )
    for tally, whole, least in zip(tallies, total[4:], needed, strict=True):
        admissible &= (tally >= least) & (whole - tally >= least)
    effects = [side.effect_score / side.effect_information for side in sides]
    if search.effect_only:
        gain = effect_gap(effects[0], effects[1], left.effect_information, right.effect_information)
    else:
        gain = (
            left.baseline_gain
            + right.baseline_gain
            + effects[0] * left.effect_score
            + effects[1] * right.effect_score
        )
    return jnp.where(admissible, jnp.maximum(gain, 0.0), -1.0)


def effect_gap(left: Array, right: Array, left_information: Array, right_information: Array) -> Array:
    """The gain of an effect for each child over one for both, when each has its own baselines."""
    return (left - right) ** 2 * left_information * right_information / (left_information + right_information)


class _Running(NamedTuple):
    sides: tuple[StratumTerms, StratumTerms]
    tallies: list[Array]
    last_value: Array


def ordered_gains(
    search: Search, sums: CutSums, orders: Orders, variable: Array, wanted: Array
) -> tuple[Array, Array]:
    """For each row of a `wanted` node: the gain of cutting just below it, and the largest value on the left."""
    by_stratum, by_node = sums.totals.reshape(-1, sums.totals.shape[2]), sums.totals.sum(1)
    columns = list(jnp.moveaxis(sums.totals, 2, 0))
    whole = StratumTerms(*(part.sum(1) for part in _terms(search, columns, columns)))
    groups = Groups.of(sums.scores.node, sums.scores.weight > 0, variable.size, sums.rows).only(wanted)
    zero, rows = jnp.zeros(()), len(sums.table)

    def visitor(node: Array) -> Visitor[_Running]:
        in_node = list(take(by_node, node))

        def update(row: Row, left: list[Array], before: _Running) -> tuple[list[Array], _Running, Any]:
            total = list(take(by_stratum, row.cell))

            def both_sides(left: list[Array]) -> tuple[StratumTerms, StratumTerms]:
                return _terms(search, left, total), _terms(
                    search, [a - b for a, b in zip(total, left, strict=False)], total
                )

            gain = _gain(search, before.sides, before.tallies, in_node, sums.needed)
            moved = [old + field for old, field in zip(left, row.fields, strict=False)]
            after = _Running(
                jax.tree.map(
                    lambda now, new, old: now + (new - old), before.sides, both_sides(moved), both_sides(left)
                ),
                [old + field for old, field in zip(before.tallies, row.fields[4:], strict=True)],
                row.value,
            )
            return moved, after, (jnp.where(row.value > before.last_value, gain, -1.0), before.last_value)

        right = StratumTerms(*(take(part, node) for part in whole))
        return Visitor(
            _Running((StratumTerms(zero, zero, zero), right), [zero] * len(sums.needed), zero), update
        )

    def scan() -> tuple[Array, Array]:
        cells, blank = [jnp.zeros(len(by_stratum))] * 4, (jnp.full(rows, -1.0, float), jnp.zeros(rows))
        return ordered_scan(sums.table, orders, variable, groups, visitor, cells, blank)[1]

    return as_one_kernel(scan)


def partition_gains(search: Search, sums: CutSums, values: Array, wanted: Array) -> tuple[Array, Array]:
    """For each `wanted` node: the gain of each partition of its levels, and the ranks that number them."""
    nodes, strata, width = sums.totals.shape
    partitions = 2 ** (min(search.levels, EXACT_LEVELS) - 1)

    def entry(row: Array, node: Array, value: Array) -> tuple[Array, Array]:
        level = jnp.where(take(wanted, node) & jnp.isfinite(value), value, 0)
        return (row[..., -1] * search.levels + level).astype(jnp.int32), row[..., :-1]

    table = sums.rows.sum_by(nodes * strata * search.levels, entry, sums.table, sums.scores.node, values)
    table = table.reshape(nodes, strata, search.levels, width)

    def evaluate(node: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        by_level = take(table, node).transpose(2, 0, 1)
        ranks = _ranks(by_level.sum(1))
        masks, valid = partition(ranks, jnp.arange(partitions, dtype=jnp.int32))
        left, total = by_level @ masks.T.astype(float), by_level.sum(2, keepdims=True)
        sides = jax.tree.map(
            lambda part: part.sum(0), (_terms(search, left, total), _terms(search, total - left, total))
        )
        gain = _gain(search, sides, left[4:].sum(1), total.sum(1), sums.needed)
        return put(found[0], node, jnp.where(valid, gain, -1.0)), put(found[1], node, ranks)

    blank = jnp.full((nodes, partitions), -1.0, float), jnp.zeros((nodes, 4, search.levels), jnp.int32)
    return for_each(wanted, evaluate, blank)


def _ranks(by_level: Array) -> Array:
    """The present levels in four orders: by the residual overall, in each arm, and by its contrast."""
    score0, score1, mass0, mass1, people = by_level[:5]
    control, treated = ratio(score0, mass0), ratio(score1, mass1)
    keys = jnp.stack([ratio(score0 + score1, mass0 + mass1), control, treated, treated - control])
    position = jnp.arange(people.size)
    earlier = (keys[:, None] < keys[..., None]) | (
        (keys[:, None] == keys[..., None]) & (position < position[:, None])
    )
    return jnp.where(people > 0, (earlier & (people > 0)).sum(2, dtype=jnp.int32), -1)


def partition(ranks: Array, numbers: Array) -> tuple[Array, Array]:
    """The levels on one side of each numbered partition, and whether the number stands for one.

    With few levels, a number's bits say which. With more, it names one of the orders and a cut in it.
    """
    present, levels = (ranks[0] >= 0).sum(dtype=jnp.int32), ranks.shape[1]
    exact = present <= EXACT_LEVELS
    by_bits = (numbers[:, None] >> jnp.clip(ranks[0], 0, EXACT_LEVELS)) & 1 > 0
    by_order = take(ranks, jnp.minimum(numbers // levels, 3)) < (numbers % levels)[:, None]
    count = jnp.where(exact, 1 << jnp.clip(present - 1, 0, EXACT_LEVELS), 4 * levels)
    return jnp.where(exact, by_bits, by_order) & (ranks[0] >= 0), numbers < count
