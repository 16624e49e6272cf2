"""Small array operations that the kernels share."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from metamob_bayes.numerics.cpu_loops import as_one_kernel, compiling_for_cpu

State = TypeVar("State")

_WIDE = 8
"""XLA turns a scatter of rows wider than this into a loop that it dispatches step by step."""


def ratio(numerator: ArrayLike, denominator: Array, floor: ArrayLike = 0.0) -> Array:
    """A quotient that is zero for empty cells and padding, where the denominator is at most `floor`."""
    usable = denominator > floor
    return jnp.where(usable, numerator / jnp.where(usable, denominator, 1.0), 0.0)


def take(table: Array, index: Array) -> Array:
    """`table[index]` for indices known to be in range, which spares the code that wraps and checks them."""
    if index.ndim == 0:
        return lax.dynamic_index_in_dim(table, index.astype(jnp.uint32), keepdims=False)
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def put(table: Array, index: Array, value: Array) -> Array:
    """`table` with one entry replaced."""
    return lax.dynamic_update_index_in_dim(table, value, index.astype(jnp.uint32), 0)


def sum_by(values: Array, group: Array, groups: int) -> Array:
    """The sum of the rows of `values` in each group."""
    if compiling_for_cpu() and values.size > _WIDE * len(values):
        return combine_by(jnp.add, 0, groups, lambda row: (take(group, row), take(values, row)), len(values))
    totals = jnp.zeros((groups, *values.shape[1:]), values.dtype)
    return totals.at[group].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def combine_by(
    combine: Callable[[Array, Array], Array],
    start: float,
    groups: int,
    entry: Callable[[Array], tuple[Array, Array]],
    count: Array | int,
) -> Array:
    """The CPU's loop for totals by group. `entry` takes a number below `count` to a group and its value."""

    def loop() -> Array:
        # Jitted, so that the shape and the loop share one trace.
        traced = jax.jit(entry)
        like = traced.eval_shape(jnp.int32(0))[1]

        def step(position: Array, totals: Array) -> Array:
            group, value = traced(position)
            return put(totals, group, combine(take(totals, group), value))

        return repeat(count, step, jnp.full((groups, *like.shape), start, like.dtype))

    return as_one_kernel(loop)


def repeat(count: Array | int, step: Callable[[Array, State], State], state: State) -> State:
    """`lax.fori_loop` from zero, with an int32 counter whatever the type of `count`."""
    last: State = lax.fori_loop(jnp.int32(0), jnp.asarray(count, jnp.int32), step, state)
    return last


def for_each(chosen: Array, step: Callable[[Array, State], State], state: State) -> State:
    """Apply `step` at each index where `chosen` is true. The others cost nothing."""
    indices = jnp.arange(chosen.size, dtype=jnp.int32)

    def following(index: Array) -> Array:
        return jnp.where(chosen & (indices > index), indices, chosen.size).min()

    return lax.while_loop(
        lambda pair: pair[0] < chosen.size,
        lambda pair: (following(pair[0]), step(*pair)),
        (following(jnp.int32(-1)), state),
    )[1]


def only_active(order: Array, count: Array, active: Array) -> tuple[Array, Array]:
    """Those of the first `count` of `order` that are `active`, in front of other valid indices, and how many."""
    if not compiling_for_cpu():
        kept = take(active, order) & (jnp.arange(order.size) < count)
        return lax.sort_key_val(~kept, order)[1], kept.sum(dtype=jnp.int32)

    def step(position: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        index = take(order, position)
        return put(state[0], state[1], index), state[1] + take(active, index)

    return as_one_kernel(lambda: repeat(count, step, (jnp.zeros_like(order), jnp.int32(0))))


def map_chosen(chosen: Array, function: Callable[[Array], Array], others: Array) -> Array:
    """`function(index)` where `chosen` is true, and `others` elsewhere.

    The CPU does only the chosen, in one kernel, and a GPU does all at once.
    """
    every = jnp.arange(chosen.size, dtype=jnp.int32)
    if not compiling_for_cpu():
        return choose(chosen, jax.vmap(function)(every), others)

    def loop() -> tuple[Array]:
        indices, count = only_active(every, jnp.int32(chosen.size), chosen)

        def step(position: Array, found: Array) -> Array:
            return put(found, take(indices, position), function(take(indices, position)))

        return (repeat(count, step, others),)

    return as_one_kernel(loop)[0]


def blank_like(make: Callable[[], State]) -> State:
    """Zeros in the shape of a result, to start a loop without compiling its body twice."""
    blank: State = jax.tree.map(lambda field: jnp.zeros(field.shape, field.dtype), jax.eval_shape(make))
    return blank


def choose(condition: Array, new: State, old: State) -> State:
    """`jnp.where` over two pytrees, along their first axes."""

    def pick(first: Array, second: Array) -> Array:
        return jnp.where(
            condition.reshape(condition.shape + (1,) * (first.ndim - condition.ndim)), first, second
        )

    chosen: State = jax.tree.map(pick, new, old)
    return chosen
