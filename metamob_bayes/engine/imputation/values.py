"""From an equation's drawn parameters to values in its holes."""

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.imputation.equation import Fit, expected_count
from metamob_bayes.engine.imputation.problem import Equation, Kind, Problem
from metamob_bayes.numerics.arrays import take

_CANDIDATES = 16
_GOLDEN = (5**0.5 - 1) / 2


def draw_numbers(problem: Problem, equation: Equation, fit: Fit, uniform: Array) -> Array:
    """The drawn prediction plus the rescaled residual of someone with a similar one.

    Such residuals carry a column's skew and its floor, so that keeping to its range moves few values.
    """
    is_count, holes = equation.kind == Kind.COUNT, equation.holes
    mean = jnp.where(is_count, expected_count(fit.predictor), fit.predictor)
    variance = take(fit.memory.variance.reshape(-1), problem.cell)
    sd = jnp.sqrt(jnp.where(is_count, mean, variance))
    residual = (equation.response - mean[0]) / sd[0]
    # Fitting shrinks residuals. The drawn variances say how large they should be.
    spread = jnp.sqrt((equation.weight * residual**2).sum() / equation.people.sum())
    residual /= jnp.where(is_count, 1.0, jnp.maximum(spread, 0.2))
    donor = _nearest(equation.donors, fit.predictor[0], take(fit.predictor[1], holes), uniform[0])
    drawn = take(mean[1], holes) + take(sd[1], holes) * take(residual, donor)

    centre, scale = take(problem.centre, equation.term), take(problem.scale, equation.term)
    value = jnp.where(is_count, drawn, centre + scale * drawn)
    # Small counts are rounded at random, which keeps their mean.
    steps = jnp.floor((value - equation.lowest) / equation.step + jnp.where(is_count, uniform[1], 0.5))
    value = jnp.where(equation.step > 0, equation.lowest + steps * equation.step, value)
    return jnp.clip(value, equation.lowest, equation.highest)


def _nearest(donors: Array, predicted: Array, wanted: Array, uniform: Array) -> Array:
    """The best of a few candidates spread over all donors, which needs no sorting."""
    place = uniform[:, None] + _GOLDEN * jnp.arange(_CANDIDATES)
    candidates = take(donors, ((place - jnp.floor(place)) * len(donors)).astype(jnp.int32))
    distance = jnp.abs(take(predicted, candidates) - wanted[:, None])
    return jnp.take_along_axis(candidates, jnp.argmin(distance, axis=1)[:, None], axis=1)[:, 0]
