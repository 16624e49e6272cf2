"""Visit rows in a given order, one group after another, with running sums for each group and cell."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.numerics.arrays import for_each, put, repeat, take
from metamob_bayes.numerics.cpu_loops import as_one_kernel, compiling_for_cpu
from metamob_bayes.numerics.subsets import Subset

Running = TypeVar("Running")

_BLOCK = 32


class Groups(NamedTuple):
    """The last group holds the rows that take no part."""

    of_row: Array  # int32 [rows]
    sizes: Array  # int32 [groups + 1]

    @staticmethod
    def of(group: Array, active: Array, groups: int, among: Subset) -> "Groups":
        of_row = jnp.where(active, group, groups)
        sizes = among.sum_by(groups + 1, lambda own: (own, (own < groups).astype(jnp.int32)), of_row)
        return Groups(of_row, sizes)

    @property
    def starts(self) -> Array:
        return jnp.cumsum(self.sizes, dtype=jnp.int32) - self.sizes

    def only(self, chosen: Array) -> "Groups":
        """A group of size zero is passed over."""
        return self._replace(sizes=self.sizes * jnp.pad(chosen, (0, 1)))


class Orders(NamedTuple):
    """For each column, the rows by increasing value. On the CPU they go group after group, without the idle ones."""

    values: Array  # [columns, rows]
    order: Array  # int32 [columns, rows and a block of padding]
    lengths: Array  # int32 [columns]
    starts: Array  # int32 [groups + 1]

    @staticmethod
    def of(values: Array, order: Array, length: Array, groups: int) -> "Orders":
        padded = jnp.pad(order, ((0, 0), (0, _BLOCK * compiling_for_cpu())))
        return Orders(
            values, padded, jnp.full(len(order), length, jnp.int32), jnp.zeros(groups + 1, jnp.int32)
        )

    def regrouped(self, chosen: Array, groups: Groups) -> "Orders":
        """Only the `chosen` columns can then be scanned. Each group must lie inside one of every earlier grouping."""
        if not compiling_for_cpu():
            return self
        starts = groups.starts

        def regroup(column: Array, order: Array) -> Array:
            placed = sorted_by_group(take(order, column), take(self.lengths, column), groups, starts)
            return put(order, column, placed)

        order = as_one_kernel(lambda order: for_each(chosen, regroup, order), self.order)
        return Orders(self.values, order, jnp.where(chosen, starts[-1], self.lengths), starts)


class Row(NamedTuple):
    value: Array
    fields: list[Array]
    cell: Array


class Visitor(NamedTuple, Generic[Running]):
    """What a scan does in one group."""

    start: Running
    update: Callable[[Row, Any, Running], tuple[Any, Running, Any]]
    """From the sums of the row's cell and group to their new values, and what is to be kept for the row."""


def ordered_scan(
    table: Array,
    orders: Orders,
    column: Array,
    groups: Groups,
    visitor: Callable[[Array], Visitor[Running]],
    cells: Any,
    by_row: Any = (),
) -> tuple[Running, Any]:
    """Each group's running sums at its end, and `by_row` with the visited rows' entries.

    Rows go in the order of one `column`, or of one for each group. A group may leave out those that come last in
    its order. The last column of `table` is the row's cell, which belongs to one group. `cells` and `by_row` are
    pytrees of vectors. On the CPU, call this inside `as_one_kernel`.
    """
    start = jax.eval_shape(lambda: visitor(jnp.int32(0)).start)
    ends = jax.tree.map(lambda field: jnp.zeros(groups.sizes.size), start)
    scan = _group_by_group if compiling_for_cpu() else _in_one_loop
    ends, by_row = scan(table, orders, column, groups, visitor, (cells, ends, by_row))
    return jax.tree.map(lambda column: column[:-1], ends), by_row


def _read(columns: Any, index: Array) -> Any:
    return jax.tree.map(lambda column: take(column, index), columns)


def _write(columns: Any, index: Array, entries: Any) -> Any:
    return jax.tree.map(lambda column, entry: put(column, index, entry), columns, entries)


def _group_by_group(
    table: Array,
    orders: Orders,
    column: Array,
    groups: Groups,
    visitor: Callable[[Array], Visitor[Any]],
    state: Any,
) -> Any:
    def scan_group(group: Array, state: Any) -> Any:
        (start, update), first, size = visitor(group), take(orders.starts, group), take(groups.sizes, group)
        own = take(column, group) if column.ndim else column

        def scan_block(block: Array, state: Any) -> Any:
            # Gathering a block lets the processor wait for many rows at once, which single steps cannot.
            corner = own, first + block * _BLOCK
            rows = lax.dynamic_slice(orders.order, corner, (1, _BLOCK), allow_negative_indices=False)[0]
            *fields, cell = take(table, rows).T
            gathered = Row(
                take(orders.values.ravel(), own * len(table) + rows), fields, cell.astype(jnp.uint32)
            )

            def step(position: Array, state: Any) -> Any:
                cells, last_cell, in_last_cell, running, by_row = state
                # Each write waits for the next step. Were it to follow a read, XLA would copy the whole vector.
                cells, row = _write(cells, last_cell, in_last_cell), _read(gathered, position)
                in_cell, running, entry = update(row, _read(cells, row.cell), running)
                return cells, row.cell, in_cell, running, _write(by_row, take(rows, position), entry)

            return repeat(jnp.minimum(size - block * _BLOCK, _BLOCK), step, state)

        *pending, ends, by_row = state
        blocks = lax.div(size + (_BLOCK - 1), jnp.int32(_BLOCK))
        *pending, running, by_row = repeat(blocks, scan_block, (*pending, start, by_row))
        return *pending, _write(ends, group, running), by_row

    cells, *results = state
    used = jnp.where(groups.sizes > 0, jnp.arange(1, groups.sizes.size + 1), 0).max()
    return repeat(used, scan_group, (cells, jnp.uint32(0), _read(cells, jnp.uint32(0)), *results))[-2:]


def sorted_by_group(order: Array, count: Array, groups: Groups, starts: Array) -> Array:
    """A stable counting sort of the first `count`. `order` needs a spare place."""
    of_row, sizes = groups

    def place(position: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        placed, free, last_group, after_last = state
        free, row = put(free, last_group, after_last), take(order, position)
        group = take(of_row, row)
        at = take(free, group)
        # Idle rows all land just past the others.
        return put(placed, at, row), free, group, at + (group < sizes.size - 1)

    first: tuple[Array, ...] = order, starts, jnp.int32(0), starts[0]
    return repeat(jnp.where(sizes.max() == count, 0, count), place, first)[0]


def _in_one_loop(
    table: Array,
    orders: Orders,
    column: Array,
    groups: Groups,
    visitor: Callable[[Array], Visitor[Any]],
    state: Any,
) -> Any:
    """For a GPU, where a batch is quickest if all its loops have one fixed length. So idle rows are visited too."""
    (cells, ends, by_row), idle, every = state, groups.sizes.size - 1, jnp.arange(len(table), dtype=jnp.int32)
    if column.ndim:
        # A new sort costs less than a scan for each column.
        own = take(column, jnp.minimum(groups.of_row, idle - 1))
        values = take(orders.values.ravel(), own * len(table) + every)
        order, count = jnp.argsort(values).astype(jnp.int32), jnp.int32(len(table))
    else:
        values, order, count = (take(field, column) for field in orders[:3])
    group = take(groups.of_row, order)
    busy = (take(groups.sizes, group) > 0) & (every < count)
    group, order = lax.sort_key_val(jnp.where(busy, group, idle), order)

    def step(state: Any, place: tuple[Array, Array, Array]) -> Any:
        (cells, running, ends), (index, group, is_first) = state, place
        (start, update), (*fields, cell) = visitor(jnp.minimum(group, idle - 1)), take(table, index)
        row = Row(take(values, index), fields, cell.astype(jnp.uint32))
        running = jax.tree.map(lambda new, old: jnp.where(is_first, new, old), start, running)
        in_cell, running, entry = update(row, _read(cells, row.cell), running)
        return (
            _write(cells, row.cell, in_cell),
            running,
            put(ends, group, jnp.stack(jax.tree.leaves(running))),
        ), entry

    places = order, group, jnp.diff(group, prepend=-1) != 0
    # One table of ends costs a step one scatter, and not one for each sum.
    columns, shape = jax.tree.flatten(ends)
    (_, _, ends), entries = lax.scan(
        step, (cells, _read(ends, jnp.int32(0)), jnp.stack(columns, axis=1)), places
    )
    visited = jnp.where(group < idle, order, order.size)
    by_row = jax.tree.map(lambda old, new: old.at[visited].set(new, mode="drop"), by_row, entries)
    return jax.tree.unflatten(shape, list(ends.T)), by_row
