"""A fold over a node visits each of its terms once, wherever the blocks end."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from metamob_bayes.engine.trees.members import Members
from metamob_bayes.numerics import devices
from metamob_bayes.numerics.compilation import compile_for
from metamob_bayes.numerics.subsets import Subset

SIZES = [512, 0, 1, 1025, 511]


def visits(node, active):
    members = Members.of(node, active, len(SIZES), Subset.first(node.size, node.size))

    def count(totals, terms, inside):
        return totals.at[terms].add(inside.astype(float))

    return jax.lax.map(
        lambda index: members.fold(index, count, jnp.zeros(node.size)),
        jnp.arange(len(SIZES), dtype=jnp.int32),
    )


@pytest.mark.parametrize("for_gpu", [False, True])
@pytest.mark.parametrize("share", [1.0, 0.6])
def test_each_active_term_is_visited_once_in_its_own_node(share, for_gpu, monkeypatch):
    monkeypatch.setattr(devices, "is_parallel", lambda _: for_gpu)
    rng = np.random.default_rng(0)
    node = rng.permutation(np.repeat(np.arange(len(SIZES), dtype=np.int32), SIZES))
    active = rng.random(node.size) < share
    with jax.enable_x64(True):
        found = compile_for(jax.devices("cpu")[0], visits, (node, active))(node, active)
    np.testing.assert_array_equal(found, (node == np.arange(len(SIZES))[:, None]) & active)
