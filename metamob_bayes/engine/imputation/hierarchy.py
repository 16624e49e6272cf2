"""Partial pooling of one number across trials, with its between-trial SD drawn from the posterior.

Values come in pairs along the first axis: at the mode of the slopes, and at their draw. The first gets its
posterior mean, and the second a posterior draw.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.imputation.problem import GRID, TrialNoise
from metamob_bayes.numerics.arrays import ratio, take
from metamob_bayes.priors.covariance import Separate
from metamob_bayes.priors.spread import HalfCauchy, SpreadPrior

_DEFAULT = Separate()
_GAINS = HalfCauchy(0.1)
_SMALLEST_TAU = 0.01
_LEVEL_SD, _CONTRAST_SD = 100.0, 2.5
"""Of the priors on the mean over trials, in SDs of the column or on the link scale."""


class Belief(NamedTuple):
    """Priors for `value = mean - coefficient * context + tau * deviation`."""

    tau: SpreadPrior
    unit: Array | float  # of that prior
    largest_tau: Array | float
    mean_sd: float
    coefficient: Array | float = 0.0
    coefficient_sd: Array | float = 1.0


class Pooled(NamedTuple):
    values: Array
    variance: Array  # given the mean and tau
    tau: Array
    coefficient: Array


def pool(values: Array, precision: Array, context: Array, belief: Belief, noise: TrialNoise) -> Pooled:
    """A trial with no precision gets a draw for a new trial."""
    shifted = values + belief.coefficient * context

    def regression(weight: Array, y: Array, x: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The Cholesky factor of the two coefficients' precision, and their whitened scores."""
        total, cross, square, first, second = (
            (weight * moment).sum(-1) for moment in (jnp.ones_like(x), x, x * x, y, x * y)
        )
        upper = jnp.sqrt(total + belief.mean_sd**-2)
        lower = jnp.sqrt(jnp.maximum(square - (cross / upper) ** 2, 0) + belief.coefficient_sd**-2.0)
        return upper, cross / upper, lower, first / upper, (second - cross * first / upper**2) / lower

    lowest = jnp.log(_SMALLEST_TAU * belief.unit)
    log_taus = lowest + (jnp.log(belief.largest_tau) - lowest) * (jnp.arange(GRID) + noise.jitter) / GRID
    inflation = 1 + precision * jnp.exp(2 * log_taus)[:, None]
    upper, _, lower, first, second = regression(precision / inflation, shifted[1], -context[1])
    deviance = (jnp.log(inflation) + precision / inflation * shifted[1] ** 2).sum(-1)
    deviance += 2 * jnp.log(upper * lower) - first**2 - second**2
    density = belief.tau.log_density(log_taus - jnp.log(belief.unit)) - deviance / 2
    tau = jnp.exp(take(log_taus, jnp.argmax(density + noise.gumbel)))

    kept = 1 / (1 + precision * tau**2)
    normal = jnp.arange(2.0)[:, None] * noise.normal
    upper, cross, lower, first, second = regression(precision * kept, shifted, -context)
    change = (second + normal[:, 1]) / lower
    mean, coefficient = (first + normal[:, 0] - cross * change) / upper, belief.coefficient + change
    expected = mean[:, None] - coefficient[:, None] * context
    drawn = values + kept * (expected - values) + tau * jnp.sqrt(kept) * normal[:, 2:]
    return Pooled(drawn, tau**2 * kept, tau, coefficient[1])


def pool_cells(
    values: Array, precision: Array, context: Array, unit: Array | float, noise: TrialNoise
) -> Pooled:
    """Pool [2, trials, arms]: first each trial's contrast of arms, and then its level given that.

    `unit` is the residual SD, as a share of the column's. Where that is small the column is a function of
    the others, and then the same function should hold between trials: so it scales the context's prior too.
    """
    half, total = jnp.array([-0.5, 0.5]), precision.sum(-1)
    largest = 5 * (1 + jnp.where(precision > 0, jnp.abs(values[1]), 0).max())
    share = jnp.minimum(unit, 1.0)
    contrast = pool(
        values[..., 1] - values[..., 0],
        ratio(precision[:, 0] * precision[:, 1], total),
        context[..., 1] - context[..., 0],
        Belief(_DEFAULT.effect, unit, largest, _CONTRAST_SD, 0.5 * share, 0.7 * share),
        part(noise, 0),
    )
    arms = contrast.values[..., None] * half
    level = pool(
        ratio((precision * (values - arms)).sum(-1), total),
        total,
        context.mean(-1),
        Belief(_DEFAULT.baseline, unit, largest, _LEVEL_SD, 0.5 * share, 0.7 * share),
        part(noise, 1),
    )
    return Pooled(
        level.values[..., None] + arms,
        level.variance[:, None] + contrast.variance[:, None] * half**2,
        jnp.stack([level.tau, contrast.tau]),
        jnp.stack([level.coefficient, contrast.coefficient]),
    )


def pool_log_variances(logs: Array, precision: Array, noise: TrialNoise) -> Array:
    """[trials, arms]: a factor for the trial, and one for the arm.

    With one for each cell, a nearly exact fit to some cells could lock in a poor fit to the others.
    """
    half, total = jnp.array([-0.5, 0.5]), precision.sum(-1)
    paired = ratio(precision[:, 0] * precision[:, 1], total)
    arms = half * (paired @ (logs[:, 1] - logs[:, 0])) / (paired.sum() + 1)
    levels = jnp.stack([ratio((precision * (logs - arms)).sum(-1), total)] * 2)
    belief = Belief(_DEFAULT.baseline, 0.5, 30.0, _LEVEL_SD)
    arms += half * noise.normal[1] / jnp.sqrt(paired.sum() + 1)  # The context has no use for this number.
    return pool(levels, total, jnp.zeros_like(levels), belief, noise).values[1, :, None] + arms


def pool_gains(estimates: Array, precision: Array, noise: TrialNoise) -> Array:
    """[2, trials]: how strongly each trial follows the common slopes, which is 1 on average."""
    excess = jnp.stack([estimates, estimates]) - 1
    return 1 + pool(excess, precision, jnp.zeros_like(excess), Belief(_GAINS, 1.0, 1.0, 1e-6), noise).values


def part(noise: TrialNoise, index: int | slice) -> TrialNoise:
    return jax.tree.map(lambda field: field[index], noise)
