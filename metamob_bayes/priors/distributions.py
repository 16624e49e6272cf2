"""The priors as NumPyro distributions, for users' own models. Each is built on the prior's `log_density`."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints
from scipy.special import ndtr

from metamob_bayes.errors import InputError
from metamob_bayes.priors.base import Prior
from metamob_bayes.priors.covariance import BASELINE, EFFECT, CovariancePrior, Heterogeneity
from metamob_bayes.priors.spread import SpreadPrior

_SCORES = np.linspace(-5.5, 5.5, 1101)
"""Draws are interpolated between the quantiles at these normal scores."""


class _FromPrior(Distribution):  # type: ignore[misc]
    arg_constraints: ClassVar[dict[str, Any]] = {"sigma": constraints.positive}
    pytree_aux_fields = ("prior",)
    shape_of_one: ClassVar[tuple[int, ...]] = ()

    def __init__(self, prior: Any, sigma: Any) -> None:
        self.prior, self.sigma = prior, sigma
        super().__init__(jnp.shape(sigma), self.shape_of_one)


class Tau(_FromPrior):
    """Normalized, unless the prior is improper."""

    support = constraints.positive

    def log_prob(self, value: Array) -> Array:
        log_density = self.prior.log_density(jnp.log(value) - self._log_unit) - jnp.log(value)
        around = self.prior.quantiles(0.5 + 1e-4 * np.arange(-1.0, 2.0))
        if around is None:
            return log_density
        # The quantile function's slope gives the true density at the median, and so the constant.
        below, median, above = np.log(around)
        return log_density - self.prior.log_density(jnp.asarray(median)) + math.log(2e-4 / (above - below))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        with np.errstate(over="ignore"):
            quantiles = self.prior.quantiles(ndtr(_SCORES))
        if quantiles is None:
            raise NotImplementedError(f"{self.prior!r} is improper, so nothing can be drawn from it.")
        scores = jax.random.normal(key, sample_shape + self.batch_shape)
        return jnp.exp(jnp.interp(scores, _SCORES, np.log(quantiles.clip(1e-30, 1e30))) + self._log_unit)

    @property
    def _log_unit(self) -> Array:
        return jnp.log(self.sigma) * self.prior.relative


class Covariance(_FromPrior):
    """Of the baseline and then the effect, up to a constant."""

    support = constraints.positive_definite
    shape_of_one = (2, 2)

    def log_prob(self, value: Array) -> Array:
        log_tau = {term: jnp.log(value[..., term, term]) / 2 for term in (BASELINE, EFFECT)}
        both = log_tau[BASELINE] + log_tau[EFFECT]
        rho = value[..., 0, 1] * jnp.exp(-both)
        log_sigma = jnp.log(self.sigma)
        point = Heterogeneity({term: log_tau[term] - log_sigma for term in log_tau}, rho, log_sigma)
        return self.prior.log_density(point) - 3 * both - jnp.log1p(-(rho**2))


def distribution_of(prior: Prior, sigma: Any) -> Any:
    if isinstance(sigma, int | float) and not 0 < sigma < math.inf:
        raise InputError(
            f"sigma={sigma!r} must be a positive number: the residual SD, or 1 for a link scale."
        )
    assert isinstance(prior, SpreadPrior | CovariancePrior)
    return (Tau if isinstance(prior, SpreadPrior) else Covariance)(prior, sigma)
