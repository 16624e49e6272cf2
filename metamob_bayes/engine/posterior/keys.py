"""Random keys for NUTS from SplitMix64 (Steele, Lea and Flood, 2014), which is a few multiplications.

A transition draws or splits in a dozen places. JAX's own generator would put a loop in each,
which slows compiling.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import define_prng_impl

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def _mixed(state: Array) -> Array:
    for shift, factor in _ROUNDS:
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state ^ (state >> np.uint64(31))


def _numbers(key: Array, shape: tuple[int, ...]) -> Array:
    """The first outputs of the generator whose state is `key`."""
    steps = np.arange(1, math.prod(shape) + 1, dtype=np.uint64).reshape(shape)
    return _mixed(lax.bitcast_convert_type(key, jnp.uint64) + steps * _GOLDEN)


def _as_key(state: Array) -> Array:
    return lax.bitcast_convert_type(state.astype(jnp.uint64), jnp.uint32)


SPLITMIX = define_prng_impl(
    key_shape=(2,),
    seed=_as_key,
    split=lambda key, shape: _as_key(_numbers(key, shape)),
    random_bits=lambda key, width, shape: (_numbers(key, shape) >> np.uint64(64 - width)).astype(
        f"uint{width}"
    ),
    fold_in=lambda key, number: _as_key(_mixed(_numbers(key, ()) + jnp.uint64(number))),
    name="splitmix64",
    tag="splitmix64",
)
