"""Visit one node's terms of the likelihood, at a cost that follows its size and not the data's."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.numerics.arrays import repeat, take
from metamob_bayes.numerics.cpu_loops import as_one_kernel, compiling_for_cpu
from metamob_bayes.numerics.ordered_scan import Groups, sorted_by_group
from metamob_bayes.numerics.subsets import Subset

State = TypeVar("State")

_BLOCK = 512


class Members(NamedTuple):
    """The terms that take part, by node."""

    node: Array  # [terms]: past the last node for a term that takes no part
    order: Array  # the terms, node after node, and then a block of padding
    starts: Array  # [nodes + 1]: in that order

    @staticmethod
    def of(node: Array, active: Array, nodes: int, among: Subset) -> "Members":
        groups = Groups.of(node, active, nodes, among)
        if not compiling_for_cpu():
            return Members(groups.of_row, among.front, groups.starts)
        padded, starts = jnp.pad(among.front, (0, _BLOCK)), groups.starts
        order = as_one_kernel(lambda: sorted_by_group(padded, among.size, groups, starts))
        return Members(groups.of_row, order, starts)

    def fold(self, node: Array, step: Callable[[State, Array, Array], State], state: State) -> State:
        """Apply `step` to blocks of terms, given their indices and which are the node's. A GPU takes all at once."""
        if not compiling_for_cpu():
            return step(state, self.order, self.node == node)
        start, end = take(self.starts, node), take(self.starts, node + 1)

        def visit(block: Array, state: State) -> State:
            first = start + block * _BLOCK
            terms = lax.dynamic_slice_in_dim(self.order, first, _BLOCK, allow_negative_indices=False)
            return step(state, terms, jnp.arange(_BLOCK, dtype=jnp.int32) < end - first)

        return repeat(lax.div(end - start + (_BLOCK - 1), jnp.int32(_BLOCK)), visit, state)
