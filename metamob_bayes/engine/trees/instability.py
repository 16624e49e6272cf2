"""Test every moderator in every open node, and choose each node's most unstable one."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.classic import Classic
from metamob_bayes.engine.trees.imputed import pooled_statistic
from metamob_bayes.engine.trees.inputs import TIE, Limits, Moderators, Open, Scores, Search
from metamob_bayes.engine.trees.p_values import adjust_for_multiplicity, log_p_of_maximum
from metamob_bayes.engine.trees.within_trial import WithinTrial
from metamob_bayes.numerics.arrays import for_each, map_chosen, put, take
from metamob_bayes.numerics.ordered_scan import Groups, Orders, Row, Visitor, ordered_scan
from metamob_bayes.numerics.subsets import Subset

Test = WithinTrial | Classic
_LONG_STEP = 0.1


class Choice(NamedTuple):
    variable: Array  # [nodes]
    statistic: Array  # [nodes]
    log_p: Array  # [nodes]: adjusted for the moderators tested; infinite if there was none
    tested: Array  # [moderators]: in the first node


class _Running(NamedTuple):
    """A node, as its people move from the right of the cut to the left."""

    left: Array
    last_value: Array
    sums: list[Array]
    largest: Array
    pace: Array  # since the last admissible cut
    last_precision: Array  # one over the variance there; zero before the first
    steps: list[Array]  # the sums of the short and the long steps, then of their roots
    best_value: list[Array]  # over imputations only: the last on the left of the largest statistic


def choose_moderators(
    search: Search,
    people: People,
    moderators: Moderators,
    limits: Limits,
    visited: Open,
    scores: Scores,
    is_open: Array,
    barred: Array,
    offered: Array | None = None,
) -> Choice:
    """`barred` [moderators, nodes] cannot be chosen, but count as tested. Only those `offered` are tested."""
    kind = WithinTrial if search.test == "within-trial" else Classic
    variables = jnp.arange(len(moderators.values), dtype=jnp.int32)
    used, complete = variables < moderators.moderator_count, moderators.observed == moderators.row_count
    # Complete moderators share the preparation of the first of them.
    leader = jnp.where(complete, jnp.argmax(complete).astype(jnp.int32), variables)

    def nodes_of(index: Array) -> Array:
        return is_open if offered is None else is_open & take(offered, index)

    def test_with(first: Array, results: Array) -> Array:
        among, members = scores.among(take(moderators.values, first)), used & (leader == first)
        test = kind.prepare(search, visited.rows, people, among)
        groups = Groups.of(among.node, among.weight > 0, is_open.size, visited.rows)

        def along_order(index: Array) -> Array:
            own = groups if offered is None else groups.only(take(offered, index))
            return _along_order(search, test, own, moderators, visited.orders, index, limits.min_size)

        def across_levels(index: Array, results: Array) -> Array:
            values, levels = take(moderators.values, index), take(moderators.levels, index)
            found = _across_levels(search, test, visited.rows, values, levels, nodes_of(index))
            return put(results, index, jnp.pad(found, ((0, 0), (0, results.shape[2] - 2))))

        def pool(index: Array, results: Array) -> Array:
            assert moderators.copies is not None
            values, levels, result = (
                take(field, index) for field in (moderators.values, moderators.levels, results)
            )
            code = jnp.where(levels > 0, values, values > take(result[:, 6], scores.node))
            level = jnp.where(jnp.isfinite(values), code, 0).astype(jnp.int32)
            stacked = result[:, 0], jnp.where(is_open, result[:, 1], 0.0)
            pooled = pooled_statistic(
                search, test, moderators.copies, level, jnp.maximum(levels, 2), stacked, limits.log_alpha
            )
            return put(results, index, result.at[:, 0].set(pooled))

        results = map_chosen(members & (moderators.levels == 0), along_order, results)
        if search.levels:
            results = for_each(members & (moderators.levels > 0), across_levels, results)
        return results if moderators.copies is None else for_each(members, pool, results)

    blank = jnp.zeros((variables.size, is_open.size, 6 + (moderators.copies is not None)))
    results = for_each(used & (leader == variables), test_with, blank)
    statistic, tested = results[..., 0], is_open & (results[..., 1] > 0)

    def log_p_at(index: Array) -> Array:
        result = take(results.reshape(tested.size, -1), index)
        return log_p_of_maximum(result[0], jnp.maximum(result[1], 1.0), result[2:4], result[4:6])

    log_p = map_chosen((tested & ~barred).ravel(), log_p_at, jnp.full(tested.size, jnp.inf)).reshape(
        tested.shape
    )
    smallest, variables = log_p.min(0), variables[:, None]
    variable = jnp.where(log_p <= smallest * (1 - TIE), variables, len(log_p) - 1).min(0)
    tests = tested.sum(0) + limits.screened_out
    adjusted = jnp.where(smallest < jnp.inf, adjust_for_multiplicity(smallest, tests), jnp.inf)
    return Choice(
        variable, jnp.where(variables == variable, statistic, 0.0).sum(0), adjusted, (tested & ~barred)[:, 0]
    )


def _along_order(
    search: Search,
    test: Test,
    groups: Groups,
    moderators: Moderators,
    orders: Orders,
    index: Array,
    min_size: Array,
) -> Array:
    """By node: the largest statistic over the admissible cuts between distinct values, its df and its steps."""
    zero = jnp.zeros(())
    best_value = [zero] * (moderators.copies is not None)
    start = _Running(zero, zero, [zero] * test.sum_count(search), zero, zero, zero, [zero] * 4, best_value)

    def visitor(node: Array) -> Visitor[_Running]:
        people, at_cut = take(test.people, node), test.at_cut_in(node)
        smallest = jnp.maximum(take(moderators.trim, index) * people, min_size) * (1 - 1e-12)
        greatest = people - smallest

        def update(row: Row, in_cell: Array, before: _Running) -> tuple[Array, _Running, tuple[()]]:
            statistic, precision = at_cut(before.left, before.sums)
            cut = (row.value > before.last_value) & (precision > 0)
            cut &= (before.left >= smallest) & (before.left <= greatest)
            is_largest = cut & (statistic > before.largest)
            step = jnp.where(
                cut & (before.last_precision > 0), before.pace * (precision + before.last_precision) / 2, 0.0
            )
            long = jnp.where(step > _LONG_STEP, 1.0, 0.0)
            moves = [part * side for part in (step, jnp.sqrt(step)) for side in (1 - long, long)]
            in_cell, sums, pace = test.add(row.fields, in_cell, before.sums)
            after = _Running(
                before.left + row.fields[0],
                row.value,
                sums,
                jnp.where(is_largest, statistic, before.largest),
                jnp.where(cut, 0.0, before.pace) + pace,
                jnp.where(cut, precision, before.last_precision),
                [old + move for old, move in zip(before.steps, moves, strict=True)],
                [jnp.where(is_largest, before.last_value, old) for old in before.best_value],
            )
            return in_cell, after, ()

        return Visitor(start, update)

    cells = jnp.zeros(test.people.size * search.structure.trials * 2)
    end, _ = ordered_scan(test.table, orders, index, groups, visitor, cells)
    return jnp.stack(
        [end.largest, jnp.where(end.last_precision > 0, test.df, 0.0), *end.steps, *end.best_value], axis=1
    )


def _across_levels(
    search: Search, test: Test, rows: Subset, values: Array, levels: Array, is_open: Array
) -> Array:
    """The chi-squared statistic of an unordered moderator, and its df."""
    shape = is_open.size, search.structure.trials, 2, search.levels

    def entry(row: Array, value: Array) -> tuple[Array, Array]:
        level = jnp.where(jnp.isfinite(value), value, 0)
        return (row[..., -1] * search.levels + level).astype(jnp.int32), row[..., :3]

    sums = rows.sum_by(math.prod(shape), entry, test.table, values).reshape(*shape, 3)

    def test_node(node: Array, results: Array) -> Array:
        return put(results, node, jnp.stack(test.across_levels(search, node, take(sums, node), levels)))

    return for_each(is_open, test_node, jnp.zeros((is_open.size, 2)))
