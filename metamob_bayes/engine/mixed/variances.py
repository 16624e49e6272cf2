"""Estimate the variance components of a reduced model, by ML, REML or MPL."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from metamob_bayes.engine.mixed.likelihood import expand
from metamob_bayes.engine.mixed.reduction import Reduced
from metamob_bayes.engine.rows import Structure
from metamob_bayes.numerics.arrays import choose, repeat, take
from metamob_bayes.numerics.derivatives import second_order
from metamob_bayes.numerics.newton import Minimum, minimise
from metamob_bayes.priors.covariance import CovariancePrior, Heterogeneity

PROBES = (0.1, 1.5)
"""Starting values of tau / sigma. The likelihood, with or without a penalty, can have a mode near each."""
_LINEAR_BELOW = 0.2


class Drift(NamedTuple):
    """A term whose gradient at `centre` is `slope`, along the basis, and which holds the search within `reach`."""

    slope: Array
    centre: Array
    reach: Array

    def at(self, entries: Array) -> Array:
        move = entries - self.centre
        return (self.slope * move).sum() - jnp.abs(self.slope).sum() * (move**2).sum() / self.reach


class Criterion(NamedTuple):
    """What is maximised, and how a point of the search stands for a covariance matrix.

    With a prior, a point holds each log tau and atanh rho, since the maximum is inside their range.
    Without one it holds a Cholesky factor, in which tau = 0 and rho = 1 are ordinary points. If the
    prior is in the outcome's units, a last entry moves log sigma from its profiled value.
    """

    structure: Structure
    prior: CovariancePrior | None
    log_unit: Array | None = None  # log sigma, where it is not estimated
    drift: Drift | None = None
    held: Array | None = None  # a point at which the variances are held
    dispersion: Array | None = None  # of counts, where it is not estimated
    probes: Array | int = len(PROBES)  # how many a linear model tries; with none, it stays at the first

    @property
    def size(self) -> int:
        return self.structure.variance_parameters + self._moves_sigma

    @property
    def _moves_sigma(self) -> bool:
        return self.structure.linear and self.prior is not None and not self.prior.relative

    @property
    def basis(self) -> Array:
        terms = len(self.structure.random_terms)
        matrices = [np.diag(row) for row in np.eye(terms)] + [1 - np.eye(terms)] * self.structure.correlated
        return jnp.asarray(np.stack(matrices))

    def starts(self) -> Array:
        terms = len(self.structure.random_terms)
        coded = [math.asinh(tau / _LINEAR_BELOW) if self.prior is None else math.log(tau) for tau in PROBES]
        return jnp.array([[value] * terms + [0.0] * (self.size - terms) for value in coded], float)

    def off_boundary(self, point: Array) -> Array:
        """A start near `point`. A zero variance is stationary for any data, so a search would stay there."""
        if self.prior is not None:
            return point
        return jnp.where((jnp.arange(point.size) < 2) & (jnp.abs(point) < 0.02), 0.02, point)

    def entries(self, point: Array) -> Array:
        """The coordinates of the covariance matrix in `basis`."""
        point = point[: self.structure.variance_parameters]
        root = _LINEAR_BELOW * jnp.sinh(point) if self.prior is None else jnp.exp(point)
        if not self.structure.correlated:
            return root**2
        if self.prior is None:
            return jnp.stack([root[0] ** 2, root[1] ** 2 + root[2] ** 2, root[0] * root[2]])
        return jnp.stack([root[0] ** 2, root[1] ** 2, root[0] * root[1] * jnp.tanh(point[2])])

    def covariance(self, point: Array) -> Array:
        if not self.structure.random_terms:
            return jnp.zeros((1, 1))
        return (self.entries(point)[:, None, None] * self.basis).sum(0)

    def degrees_of_freedom(self, reduced: Reduced) -> Array:
        return reduced.people - reduced.rank if self.structure.restricted else reduced.people

    def log_sigma(self, reduced: Reduced, point: Array, rss: Array) -> Array:
        if self.log_unit is not None:
            return self.log_unit
        profiled = jnp.log(rss / self.degrees_of_freedom(reduced)) / 2
        return profiled + point[-1] if self._moves_sigma else profiled

    def log_likelihood(self, reduced: Reduced, log_determinant: Array, rss: Array, log_sigma: Array) -> Array:
        scale = self.degrees_of_freedom(reduced) * (2 * log_sigma + math.log(2 * math.pi))
        return -(log_determinant + scale + rss * jnp.exp(-2 * log_sigma)) / 2

    def heterogeneity(self, point: Array, log_sigma: Array) -> Heterogeneity:
        log_tau = {term: point[position] for position, term in enumerate(self.structure.random_terms)}
        return Heterogeneity(log_tau, jnp.tanh(point[2]) if self.structure.correlated else None, log_sigma)


def estimate_variances(criterion: Criterion, reduced: Reduced, starts: Array, tried: Array | int) -> Minimum:
    """The best of the maxima found from the first `tried` rows of `starts`."""
    if not criterion.structure.random_terms:
        return Minimum(jnp.zeros(0), jnp.zeros(()), jnp.zeros((0, 0)), jnp.bool_(True))

    def expand_loss(point: Array) -> tuple[Array, Array, Array]:
        entries = criterion.entries(point)
        log_determinant, rss = expand(
            reduced, criterion.covariance(point), criterion.basis, criterion.structure.restricted
        )

        # Autodiff sees only this scalar arithmetic, which keeps the compiled program small.
        def loss(nearby: Array) -> Array:
            move = criterion.entries(nearby) - entries
            squares = rss.at(move)
            log_sigma = criterion.log_sigma(reduced, nearby, squares)
            value = criterion.log_likelihood(reduced, log_determinant.at(move), squares, log_sigma)
            if criterion.prior is not None:
                value += criterion.prior.penalty(criterion.heterogeneity(nearby, log_sigma))
            if criterion.drift is not None:
                value += criterion.drift.at(criterion.entries(nearby))
            return -value

        return second_order(loss)(point)

    if criterion.held is not None:
        return minimise(expand_loss, criterion.held, settled=math.inf)._replace(converged=jnp.bool_(True))

    def search_from(index: Array, best: Minimum) -> Minimum:
        found = minimise(expand_loss, take(starts, index))
        return choose(
            (index == 0) | (found.converged & ~(best.converged & (best.value <= found.value))), found, best
        )

    size = criterion.size
    return repeat(
        tried, search_from, Minimum(starts[0], jnp.zeros(()), jnp.zeros((size, size)), jnp.bool_(False))
    )
