"""Integrate over one to three parameters, and take quantiles of the normal mixtures that result."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from metamob_bayes.numerics.arrays import ratio

_LATTICES = {1: (48, (1,)), 2: (144, (1, 89)), 3: (199, (1, 43, 62))}
NORMAL_QUANTILE = 1.959963984540054
"""The margin of a 95% interval, in standard errors."""
_TAIL = 0.025


def heavy_tailed_lattice(dimension: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Nodes and log weights for a density of about unit spread, which may be skewed or long-tailed.

    A rank-1 lattice goes through the quantile function of Student's t with 2 df. The integrand then
    vanishes smoothly at the faces of the cube, which is what makes a lattice rule converge quickly.
    """
    count, generator = _LATTICES[dimension]
    share = (np.outer(np.arange(count), generator) % count + 0.5) / count
    nodes = (2 * share - 1) / np.sqrt(2 * share * (1 - share))
    return nodes, 1.5 * np.log(2 + nodes**2).sum(1)


def student_widening(df: Array) -> Array:
    """The 97.5% quantile of Student's t over the normal's (Cornish-Fisher; within 0.1% from 4 df)."""
    z2 = NORMAL_QUANTILE**2
    terms = [
        (z2 + 1) / 4,
        (5 * z2**2 + 16 * z2 + 3) / 96,
        (3 * z2**3 + 19 * z2**2 + 17 * z2 - 15) / 384,
        (79 * z2**4 + 776 * z2**3 + 1482 * z2**2 - 1920 * z2 - 945) / 92160,
    ]
    return 1 + (terms[0] + (terms[1] + (terms[2] + terms[3] / df) / df) / df) / df


def mixture_interval(weights: Array, means: Array, spreads: Array) -> tuple[Array, Array]:
    """Central 95% intervals of normal mixtures: a component in each row, a mixture in each column."""
    centre, width = weights @ means, weights @ spreads
    precision = ratio(1.0, spreads)
    outward = jnp.array([-1.0, 1.0])[:, None, None]
    shift = outward * (means - centre)

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        distance, _, steps = state
        z = (distance[:, None] - shift) * precision
        tail, density = _normal_tail_and_density(z)
        tail, density = weights @ tail, weights @ (density * precision)
        # The log of a tail is nearly straight, so Newton's method needs few steps on it.
        step = jnp.clip(jnp.log(tail / _TAIL) * ratio(tail, density), -distance / 2, distance)
        return distance + step, ratio(jnp.abs(step), width).max(), steps + 1

    start = jnp.stack([NORMAL_QUANTILE * width] * 2), jnp.ones(()), jnp.int32(0)
    distance = lax.while_loop(lambda state: (state[1] > 3e-4) & (state[2] < 50), improve, start)[0]
    return centre - distance[0], centre + distance[1]


def _normal_tail_and_density(z: Array) -> tuple[Array, Array]:
    """The tail is Zelen and Severo's polynomial, within 1e-7. It shares the density's exponential, and unlike
    XLA's error function it is vectorized.
    """
    density, t = jnp.exp(-(z**2) / 2) / math.sqrt(2 * math.pi), 1 / (1 + 0.2316419 * jnp.abs(z))
    outer = (
        density
        * t
        * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    )
    return jnp.where(z > 0, outer, 1 - outer), density
