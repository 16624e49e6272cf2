"""Priors that pull a posterior's interactions towards zero. Each is a normal whose scale is itself random."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
from jax import Array

from metamob_bayes.errors import InputError
from metamob_bayes.priors.base import Prior

SHARED = 2
"""The parameters that come before each term's own."""


class Candidates(NamedTuple):
    """The interactions to be shrunk. A term's columns share one scale, so reference levels do not matter."""

    sizes: Array  # [terms]: the columns of each
    standard_error: Array  # of a typical one, standardized


class Shrinkage(Prior):
    """Scales are of the change in effect for one SD of a moderator: in residual SDs, or on the link scale."""

    relative = True
    shared_used: ClassVar[int]

    def scales(self, point: Array, candidates: Candidates) -> tuple[Array, Array]:
        """Each term's SD at an unconstrained point, and the log density of each entry of that point."""
        raise NotImplementedError

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"{self!r} has no density apart from a model. Pass it to posterior as interactions=."
        )

    plot = to_numpyro = _refuse


@dataclass(frozen=True)
class Laplace(Shrinkage):
    """The Bayesian LASSO. The Laplace distribution's scale is learnt, under HalfCauchy(`scale`)."""

    scale: float = 0.1
    shared_used: ClassVar[int] = 1

    def __post_init__(self) -> None:
        self._require("scale", above=0)

    def scales(self, point: Array, candidates: Candidates) -> tuple[Array, Array]:
        own, density = _root_of_gamma(point[SHARED:], (candidates.sizes + 1) / 2)
        overall = self.scale * jnp.exp(point[0])
        return overall * own * 2**0.5, jnp.concatenate([_log_half_cauchy(point[:SHARED]), density])

    def _expectations(self) -> list[str]:
        return [
            (
                f"It expects many small interactions, each changing the effect by about {self.scale:g} for one SD of "
                "its moderator, in residual SDs for a continuous outcome and on the link scale for others."
            )
        ]


@dataclass(frozen=True)
class Horseshoe(Shrinkage):
    """Piironen and Vehtari's regularized horseshoe: most interactions are near zero, and a few escape.

    Args:
        share: The expected share of interactions that are not near zero.
        slab_scale: Those follow Student's t with this scale.
        slab_df: Its degrees of freedom.
    """

    share: float = 0.2
    slab_scale: float = 1.0
    slab_df: float = 4.0
    shared_used: ClassVar[int] = 2

    def __post_init__(self) -> None:
        self._require("share", above=0)
        self._require("slab_scale", above=0)
        self._require("slab_df", above=0)
        if self.share >= 1:
            raise InputError(f"Horseshoe: share={self.share!r} must be between 0 and 1, such as 0.2.")

    def scales(self, point: Array, candidates: Candidates) -> tuple[Array, Array]:
        overall = self.share / (1 - self.share) * candidates.standard_error
        narrowing, slab_density = _root_of_gamma(point[1], self.slab_df / 2)
        precision = (
            jnp.exp(-2 * (point[0] + point[SHARED:])) / overall**2 + (narrowing / self.slab_scale) ** 2
        )
        return jax.lax.rsqrt(precision), jnp.where(
            jnp.arange(point.size) == 1, slab_density, _log_half_cauchy(point)
        )

    def _expectations(self) -> list[str]:
        return [
            (
                f"It expects about {self.share:.0%} of the interactions to matter, each changing the effect by up to "
                f"about {self.slab_scale:g} for one SD of its moderator, in residual SDs for a continuous outcome "
                "and on the link scale for others."
            )
        ]


def _log_half_cauchy(log_value: Array) -> Array:
    return -jnp.logaddexp(log_value, -log_value)


def _root_of_gamma(point: Array, shape: Array | float) -> tuple[Array, Array]:
    """The root of a gamma variable of mean one. Through a softplus its upper tail is normal, and no cliff."""
    root = jax.nn.softplus(point)
    return root, (2 * shape - 1) * jnp.log(root) - shape * root**2 + point - root
