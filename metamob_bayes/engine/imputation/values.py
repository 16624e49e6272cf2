"""From an equation's drawn parameters to values in its holes."""

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.imputation.equation import Fit, expected_count
from metamob_bayes.engine.imputation.problem import Equation, Kind, Problem
from metamob_bayes.numerics.arrays import ratio, take

_CANDIDATES = 32
_GOLDEN = (5**0.5 - 1) / 2


def draw_numbers(problem: Problem, equation: Equation, fit: Fit, uniform: Array) -> Array:
    """The drawn prediction plus the rescaled residual of someone with a similar one.

    Such residuals carry a column's skew and its floor, so that keeping to its range moves few values.
    """
    is_count, holes, predictor = equation.kind == Kind.COUNT, equation.holes, fit.predictor
    mean = jnp.where(is_count, expected_count(predictor), predictor)
    sd = jnp.sqrt(jnp.where(is_count, mean, take(fit.memory.variance.reshape(-1), problem.cell)))
    share = equation.weight / equation.people.sum()
    residual = _without_trend((equation.response - mean) / sd, predictor, share)
    residual /= jnp.where(is_count, 1.0, jnp.maximum(jnp.sqrt(share @ residual**2), 0.2))
    donor = _nearest(equation.donors, predictor, take(predictor, holes), uniform[0])
    drawn = take(mean, holes) + take(sd, holes) * take(residual, donor)

    centre, scale = take(problem.centre, equation.term), take(problem.scale, equation.term)
    value = jnp.where(is_count, drawn, centre + scale * drawn)
    # Small counts are rounded at random, which keeps their mean.
    steps = jnp.floor((value - equation.lowest) / equation.step + jnp.where(is_count, uniform[1], 0.5))
    value = jnp.where(equation.step > 0, equation.lowest + steps * equation.step, value)
    return jnp.clip(value, equation.lowest, equation.highest)


def _without_trend(residual: Array, predictor: Array, share: Array) -> Array:
    """Residuals lean against the parameters' draw. Left so, they would cancel its uncertainty."""
    centred = predictor - share @ predictor
    return residual - share @ residual - centred * ratio(share @ (centred * residual), share @ centred**2)


def _nearest(donors: Array, predicted: Array, wanted: Array, uniform: Array) -> Array:
    """The best of a few candidates spread over all donors, which needs no sorting."""
    place = uniform[:, None] + _GOLDEN * jnp.arange(_CANDIDATES)
    candidates = take(donors, ((place - jnp.floor(place)) * len(donors)).astype(jnp.int32))
    distance = jnp.abs(take(predicted, candidates) - wanted[:, None])
    return jnp.take_along_axis(candidates, jnp.argmin(distance, axis=1)[:, None], axis=1)[:, 0]
