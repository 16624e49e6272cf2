"""Coefficients given the variance components, and intervals that integrate over them."""

import jax
import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.mixed.likelihood import Solution, solve
from metamob_bayes.engine.mixed.reduction import LeastSquares, Reduced
from metamob_bayes.engine.mixed.variances import Criterion
from metamob_bayes.numerics.linalg import small_product
from metamob_bayes.numerics.newton import Minimum
from metamob_bayes.numerics.quadrature import heavy_tailed_lattice, mixture_interval, student_widening

_NUMBERS_AT_ONCE = 2**22


def conditional_moments(least_squares: LeastSquares, solution: Solution) -> tuple[Array, Array]:
    """The coefficients' estimates, and their variances in units of the residual variance."""
    transfer = least_squares.transfer.reshape(len(least_squares.transfer), -1).T
    by_trial = transfer.reshape(*solution.effects.shape, -1)
    # The products do not depend on the variances, so a batch of those needs them only once.
    products = (by_trial[:, :, None] * by_trial[:, None]).reshape(solution.effect_variance.size, -1)
    # In the order in which `solve` made the root, so that the transposes cancel.
    root = solution.effect_root.T
    shared = root.reshape(len(root), -1) @ least_squares.transfer.T.reshape(transfer.shape)
    variance = least_squares.variance + solution.effect_variance.ravel() @ products + (shared**2).sum(0)
    return least_squares.estimate - solution.effects.ravel() @ transfer, variance


def conditional_covariance(least_squares: LeastSquares, solution: Solution) -> Array:
    """The covariance of one subgroup's coefficients, in units of the residual variance."""
    transfer = least_squares.transfer.reshape(len(least_squares.transfer), -1).T
    by_trial = small_product(solution.effect_variance, transfer.reshape(*solution.effects.shape, -1))
    shared = solution.effect_root.reshape(len(transfer), -1).T @ transfer
    return (
        least_squares.covariance(slice(None))
        + transfer.T @ by_trial.reshape(transfer.shape)
        + shared.T @ shared
    )


def posterior_intervals(
    criterion: Criterion, reduced: Reduced, least_squares: LeastSquares, mode: Minimum
) -> tuple[Array, Array]:
    """Central 95% posterior intervals, with flat priors on the coefficients and on log sigma.

    Given the variance components a coefficient has Student's t distribution. A normal with the same
    95% interval stands in for it, and a prior in the outcome's units is taken at the conditional sigma.
    """
    prior, dimension = criterion.prior, criterion.structure.variance_parameters
    assert prior is not None
    nodes, log_weights = heavy_tailed_lattice(dimension)
    points = mode.point + nodes @ mode.spread[:dimension]

    def at(point: Array) -> tuple[Array, Array, Array]:
        solution = solve(reduced, criterion.covariance(point), restricted=True)
        log_sigma = criterion.log_sigma(reduced, point, solution.rss)
        log_posterior = criterion.log_likelihood(reduced, solution.log_determinant, solution.rss, log_sigma)
        log_posterior += prior.log_density(criterion.heterogeneity(point, log_sigma))
        mean, variance = conditional_moments(least_squares, solution)
        return log_posterior, mean, jnp.exp(log_sigma) * jnp.sqrt(variance)

    numbers = reduced.score.size * max(reduced.factor.shape[2], least_squares.estimate.size)
    together = numbers * len(nodes) <= _NUMBERS_AT_ONCE
    log_posterior, means, spreads = jax.vmap(at)(points) if together else jax.lax.map(at, points)
    # The outermost nodes lie where rounding takes over, and where the posterior has no mass.
    tau_is_sane = (
        points[:, : len(criterion.structure.random_terms)] < jnp.maximum(mode.point.max(), 0) + 9
    ).all(1)
    usable = tau_is_sane & jnp.isfinite(log_posterior + spreads.sum(1))
    weights = jax.nn.softmax(jnp.where(usable, log_posterior + log_weights, -jnp.inf))
    if criterion.log_unit is None:
        spreads *= student_widening(criterion.degrees_of_freedom(reduced))
    return mixture_interval(
        weights, jnp.where(usable[:, None], means, 0.0), jnp.where(usable[:, None], spreads, 0.0)
    )
