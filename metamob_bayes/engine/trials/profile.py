"""The fit with one tau held, for its profile."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.estimates import fit_mixed
from metamob_bayes.engine.mixed.variances import Criterion
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.families import POISSON
from metamob_bayes.priors.covariance import CovariancePrior, Heterogeneity


@dataclass(frozen=True)
class Holding(CovariancePrior):
    """A prior that can be switched off, and what a search holds. One program then serves the whole profile."""

    prior: CovariancePrior
    penalized: Any
    held: Any  # bool [3]: by entry of the search's point
    log_tau: Any  # in units of sigma
    relative: bool

    def penalty(self, at: Heterogeneity) -> Array:
        return jnp.where(self.penalized, self.prior.penalty(at), 0.0)


class _HeldCriterion(Criterion):
    """A held entry of the point has no gradient, so the search leaves it alone."""

    def _with_held(self, point: Array) -> Array:
        assert isinstance(self.prior, Holding)
        return jnp.where(self.prior.held[: point.size], self.prior.log_tau, point)

    def entries(self, point: Array) -> Array:
        return super().entries(self._with_held(point[: self.structure.variance_parameters]))

    def heterogeneity(self, point: Array, log_sigma: Array) -> Heterogeneity:
        return super().heterogeneity(self._with_held(point[: self.structure.variance_parameters]), log_sigma)

    def off_boundary(self, point: Array) -> Array:
        """With the prior off, a search can run far towards tau = 0 or rho = 1, where it would stay."""
        return jnp.clip(point, -4.0, jnp.where(jnp.arange(point.size) == 2, 4.0, jnp.inf))


class ProfilePoint(NamedTuple):
    log_likelihood: Array
    penalty: Array
    relative_taus: Array  # [terms]
    sigma: Array
    status: Array


def profile_point(structure: Structure, holding: Holding, rows: Rows, subgroup: Array) -> ProfilePoint:
    """Any dispersion is to be in the weights: likelihoods over different dispersions cannot be compared."""
    if structure.family is POISSON:
        # Only the family itself, and no copy, has its dispersion estimated.
        structure = dataclasses.replace(structure, family=dataclasses.replace(POISSON))
    criterion = _HeldCriterion(structure, holding)
    fit = fit_mixed(criterion, rows, subgroup)
    penalty = holding.penalty(criterion.heterogeneity(fit.mode.point, jnp.log(fit.sigma)))
    return ProfilePoint(
        fit.log_likelihood, penalty, jnp.sqrt(jnp.diag(fit.covariance)), fit.sigma, fit.status
    )
