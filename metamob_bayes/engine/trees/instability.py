"""Test every moderator in every open node, and choose each node's most unstable one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.classic import Classic
from metamob_bayes.engine.trees.imputed import pooled_statistic
from metamob_bayes.engine.trees.inputs import TIE, Limits, Moderators, Scores, Search
from metamob_bayes.engine.trees.p_values import adjust_for_multiplicity, log_p_of_maximum
from metamob_bayes.engine.trees.within_trial import WithinTrial
from metamob_bayes.numerics.arrays import blank_like, for_each, put, repeat, sum_by, take
from metamob_bayes.numerics.ordered_scan import ordered_scan, without_idle_rows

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
    scores: Scores,
    is_open: Array,
    barred: Array,
    offered: Array | None = None,
) -> Choice:
    """`barred` [moderators, nodes] cannot be chosen, but count as tested. Only those `offered` are tested."""
    kind = WithinTrial if search.test == "within-trial" else Classic
    incomplete = moderators.observed < moderators.row_count
    active = scores.weight > 0
    # Complete moderators share one preparation.
    fresh = incomplete | jnp.concatenate([jnp.ones(1, bool), incomplete[:-1]])

    def test_one(index: Array, state: tuple[Test, Array]) -> tuple[Test, Array]:
        previous, results = state
        values = take(moderators.values, index)
        test = lax.cond(
            take(fresh, index), lambda: kind.prepare(search, people, scores.among(values)), lambda: previous
        )

        nodes = is_open if offered is None else is_open & take(offered, index)

        def along_order() -> Array:
            rows = active if offered is None else active & take(nodes, scores.node)
            return _along_order(search, test, rows, moderators, index, limits.min_size)

        def across_levels() -> Array:
            found = _across_levels(search, test, values, take(moderators.levels, index), nodes)
            return found if moderators.copies is None else jnp.pad(found, ((0, 0), (0, 1)))

        result = lax.cond(take(moderators.levels, index) > 0, across_levels, along_order)
        if moderators.copies is not None:
            levels = take(moderators.levels, index)
            code = jnp.where(levels > 0, values, values > take(result[:, 6], scores.node))
            level = jnp.where(jnp.isfinite(values), code, 0).astype(jnp.int32)
            stacked = result[:, 0], jnp.where(is_open, result[:, 1], 0.0)
            pooled = pooled_statistic(
                search, test, moderators.copies, level, jnp.maximum(levels, 2), stacked, limits.log_alpha
            )
            result = result[:, :6].at[:, 0].set(pooled)
        return test, put(results, index, result)

    blank = blank_like(lambda: kind.prepare(search, people, scores))
    results = repeat(
        moderators.moderator_count, test_one, (blank, jnp.zeros((len(moderators.values), is_open.size, 6)))
    )[1]
    statistic, df = results[..., 0], results[..., 1]
    log_p = log_p_of_maximum(statistic, jnp.maximum(df, 1.0), results[..., 2:4], results[..., 4:])
    tested = is_open & (df > 0)
    log_p = jnp.where(tested & ~barred, log_p, jnp.inf)
    smallest, variables = log_p.min(0), jnp.arange(len(log_p), dtype=jnp.int32)[:, None]
    variable = jnp.where(log_p <= smallest * (1 - TIE), variables, len(log_p) - 1).min(0)
    tests = tested.sum(0) + limits.screened_out
    adjusted = jnp.where(smallest < jnp.inf, adjust_for_multiplicity(smallest, tests), jnp.inf)
    return Choice(
        variable, jnp.where(variables == variable, statistic, 0.0).sum(0), adjusted, (tested & ~barred)[:, 0]
    )


def _along_order(
    search: Search, test: Test, active: Array, moderators: Moderators, index: Array, min_size: Array
) -> Array:
    """The largest statistic over the admissible cuts between distinct values, its df and its steps."""
    values = take(moderators.values, index)
    smallest = jnp.maximum(take(moderators.trim, index) * test.people, min_size) * (1 - 1e-12)
    greatest = test.people - smallest

    def visit(_: Array, value: Array, row: list[Array]) -> tuple[tuple[Array, ...], Callable[[Any], Any]]:
        fields, cell = row[:-1], row[-1].astype(jnp.int32)
        here = lax.div(cell, jnp.int32(2 * search.structure.trials))

        def update(entries: tuple[Array, _Running]) -> tuple[Array, _Running]:
            in_cell, before = entries
            statistic, variance = test.at_cut(here, before.left, before.sums)
            present = fields[0] > 0
            cut = present & (value > before.last_value) & (variance > 0)
            cut &= (before.left >= take(smallest, here)) & (before.left <= take(greatest, here))
            precision = 1 / variance
            step = jnp.where(
                cut & (before.last_precision > 0), before.pace * (precision + before.last_precision) / 2, 0.0
            )
            long = jnp.where(step > _LONG_STEP, 1.0, 0.0)
            moves = [part * side for part in (step, jnp.sqrt(step)) for side in (1 - long, long)]
            in_cell, sums, pace = test.add(fields, in_cell, before.sums)
            return in_cell, _Running(
                before.left + fields[0],
                jnp.where(present, value, before.last_value),
                sums,
                jnp.where(cut & (statistic > before.largest), statistic, before.largest),
                jnp.where(cut, 0.0, before.pace) + pace,
                jnp.where(cut, precision, before.last_precision),
                [old + move for old, move in zip(before.steps, moves, strict=True)],
                [
                    jnp.where(cut & (statistic > before.largest), before.last_value, old)
                    for old in before.best_value
                ],
            )

        return (cell, here), update

    zero = jnp.zeros(test.people.size)
    best_value = [zero] * (moderators.copies is not None)
    start = _Running(zero, zero, [zero] * test.sum_count(search), zero, zero, zero, [zero] * 4, best_value)
    cells = jnp.zeros(zero.size * search.structure.trials * 2)
    order, count = without_idle_rows(take(moderators.order, index), take(moderators.observed, index), active)
    _, end = ordered_scan(test.table, values, order, count, visit, (cells, start))
    return jnp.stack(
        [end.largest, jnp.where(end.last_precision > 0, test.df, 0.0), *end.steps, *end.best_value], axis=1
    )


def _across_levels(search: Search, test: Test, values: Array, levels: Array, is_open: Array) -> Array:
    """The chi-squared statistic of an unordered moderator, and its df."""
    shape = is_open.size, search.structure.trials, 2, search.levels
    level = jnp.where(jnp.isfinite(values), values, 0).astype(jnp.int32)
    sums = sum_by(
        test.table[:, :3],
        test.table[:, -1].astype(jnp.int32) * search.levels + level,
        shape[0] * shape[1] * 2 * shape[3],
    )
    sums = sums.reshape(*shape, 3)

    def test_node(node: Array, results: Array) -> Array:
        statistic, df = test.across_levels(search, node, take(sums, node), levels)
        return put(results, node, jnp.concatenate([jnp.stack([statistic, df]), jnp.zeros(4)]))

    return for_each(is_open, test_node, jnp.zeros((is_open.size, 6)))
