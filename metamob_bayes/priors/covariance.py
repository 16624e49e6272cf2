"""Priors on all random effects: the baseline's tau0, the effect's tau1, and their correlation."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from metamob_bayes.errors import InputError
from metamob_bayes.priors.base import Prior
from metamob_bayes.priors.spread import HalfCauchy, InverseGamma, SpreadPrior
from metamob_bayes.priors.words import LEVELS, Quantiles, expectation

BASELINE, EFFECT = 0, 1
_SUBJECTS = {EFFECT: "the SD of effects between trials (tau1)", BASELINE: "the SD of baselines (tau0)"}


class Heterogeneity(NamedTuple):
    """A point at which a prior is evaluated."""

    log_tau: dict[int, Array]  # for those of BASELINE and EFFECT that are random
    rho: Array | None  # None unless it is estimated
    log_sigma: Array  # tau is in units of sigma

    def in_units_of(self, prior: Prior, term: int) -> Array:
        return self.log_tau[term] if prior.relative else self.log_tau[term] + self.log_sigma


class Tails(NamedTuple):
    """How a prior behaves at the extremes of one tau. Slopes are against log tau, as tau grows."""

    avoids_zero: bool
    penalty_slope: float
    density_slope: float


class CovariancePrior(Prior):
    def penalty(self, at: Heterogeneity) -> Array:
        """What MPL adds to the log-likelihood."""
        raise NotImplementedError

    def log_density(self, at: Heterogeneity) -> Array:
        """The log density of each log tau and of atanh rho, up to a constant."""
        raise NotImplementedError

    def tails(self, term: int, correlated: bool) -> Tails:
        raise NotImplementedError

    def marginal(self, term: int = EFFECT) -> SpreadPrior:
        """The distribution of tau1, or with `term=0` that of tau0."""
        raise NotImplementedError

    def describe(self, terms: Sequence[int], correlated: bool, unit: str) -> str:
        """What it puts on the random `terms`. `unit` names the scale of a relative prior."""
        raise NotImplementedError


@dataclass(frozen=True)
class Separate(CovariancePrior):
    """A prior on each tau, and LKJ(`correlation`) on their correlation. `Separate()` is the default."""

    baseline: SpreadPrior = field(default_factory=lambda: HalfCauchy(1.0))
    effect: SpreadPrior = field(default_factory=lambda: HalfCauchy(0.5))
    correlation: float = 2.0

    def __post_init__(self) -> None:
        for name, part in (("baseline", self.baseline), ("effect", self.effect)):
            if not isinstance(part, SpreadPrior):
                raise InputError(
                    f"Separate: {name}={part!r} must be a prior on one tau, such as HalfCauchy(0.5)."
                )
        self._require("correlation", above=1)
        object.__setattr__(self, "relative", self.baseline.relative and self.effect.relative)

    def marginal(self, term: int = EFFECT) -> SpreadPrior:
        return self.effect if term == EFFECT else self.baseline

    def penalty(self, at: Heterogeneity) -> Array:
        parts = [
            self.marginal(term).penalty(at.in_units_of(self.marginal(term), term)) for term in at.log_tau
        ]
        return sum(parts, (self.correlation - 1) * _log_independence(at))

    def log_density(self, at: Heterogeneity) -> Array:
        parts = [
            self.marginal(term).log_density(at.in_units_of(self.marginal(term), term)) for term in at.log_tau
        ]
        return sum(parts, self.correlation * _log_independence(at))

    def tails(self, term: int, correlated: bool) -> Tails:
        part = self.marginal(term)
        return Tails(part.avoids_zero, part.growth, part.growth + part.power)

    def describe(self, terms: Sequence[int], correlated: bool, unit: str) -> str:
        parts = [
            f"{self.marginal(term).describe(f'tau{term}')}, {_units(self.marginal(term), unit)}"
            for term in terms
        ]
        return self._named("; ".join([*parts, f"LKJ({self.correlation:g}) on rho"] if correlated else parts))

    def _expectations(self) -> list[str]:
        lines = []
        for term, subject in _SUBJECTS.items():
            part = self.marginal(term)
            origin = "" if part.source is None else f" That is the {part.source.name} preset."
            lines.append(expectation(part, subject, part.quantiles(LEVELS)) + origin)
        return lines


@dataclass(frozen=True)
class _MatrixPrior(CovariancePrior):
    """A density of the 2 x 2 covariance matrix. Without a correlation, each variance gets its marginal."""

    df: float
    scale: Any
    _: KW_ONLY
    relative: bool = True

    def __post_init__(self) -> None:
        self._require("df", above=1)
        try:
            given = np.asarray(self.scale, float)
        except (TypeError, ValueError):
            given = np.full((), np.nan)
        matrix = np.diag([given, given]) if given.ndim == 0 else given
        usable = matrix.shape == (2, 2) and matrix[0, 1] == matrix[1, 0] and (np.diag(matrix) > 0).all()
        if not (usable and matrix[0, 1] ** 2 < matrix[0, 0] * matrix[1, 1]):
            raise InputError(
                f"{type(self).__name__}: scale={self.scale!r} must be a positive number or a symmetric, "
                "positive definite 2 x 2 matrix (baseline first, then effect)."
            )
        object.__setattr__(self, "scale", tuple(tuple(row) for row in matrix.tolist()))

    def _variance_penalty(self, log_tau: Array, scale: Array) -> Array:
        raise NotImplementedError

    def _matrix_penalty(self, log_tau0: Array, log_tau1: Array, rho: Array) -> Array:
        raise NotImplementedError

    def penalty(self, at: Heterogeneity) -> Array:
        log_tau = {term: at.in_units_of(self, term) for term in at.log_tau}
        if at.rho is not None:
            return self._matrix_penalty(log_tau[BASELINE], log_tau[EFFECT], at.rho)
        return sum(
            (self._variance_penalty(log_tau[term], self.scale[term][term]) for term in log_tau), jnp.zeros(())
        )

    def log_density(self, at: Heterogeneity) -> Array:
        log_taus = sum(at.in_units_of(self, term) for term in at.log_tau)
        return self.penalty(at) + (2 if at.rho is None else 3) * log_taus + _log_independence(at)

    def describe(self, terms: Sequence[int], correlated: bool, unit: str) -> str:
        scale = [[float(f"{entry:g}") for entry in row] for row in self.scale]
        variances = " and ".join(f"tau{term}^2" for term in terms)
        subject = (
            "the covariance matrix (mode of the matrix)"
            if correlated
            else f"{variances} (mode of its marginal)"
        )
        return self._named(
            f"{type(self).__name__}(df={self.df:g}, scale={scale}) on {subject}, {_units(self, unit)}"
        )

    def _marginal_quantiles(self, scale: float, levels: Quantiles) -> Quantiles | None:
        """Of the tau whose diagonal entry is `scale`."""
        raise NotImplementedError

    def marginal(self, term: int = EFFECT) -> SpreadPrior:
        return _Marginal(self, term, self.relative)

    def _expectations(self) -> list[str]:
        return [
            expectation(self, subject, self.marginal(term).quantiles(LEVELS))
            for term, subject in _SUBJECTS.items()
        ]


@dataclass(frozen=True)
class _Marginal(SpreadPrior):
    """What a matrix prior says of one tau."""

    whole: _MatrixPrior
    term: int
    relative: bool
    power: ClassVar[int] = 2
    _static = ("relative", "term")

    def log_density(self, log_tau: Array) -> Array:
        return self.whole.log_density(Heterogeneity({self.term: log_tau}, None, jnp.zeros(())))

    def quantiles(self, levels: Quantiles) -> Quantiles | None:
        return self.whole._marginal_quantiles(self.whole.scale[self.term][self.term], levels)

    @property
    def growth(self) -> float:
        return self.whole.tails(self.term, False).penalty_slope

    @property
    def avoids_zero(self) -> bool:
        return self.whole.tails(self.term, False).avoids_zero

    def _call(self) -> str:
        return f"the marginal of {self.whole!r}"


@dataclass(frozen=True)
class Wishart(_MatrixPrior):
    """A Wishart density. The infinite scale, its default, is improper and needs enough trials."""

    df: float = 4.5
    scale: Any = math.inf

    def _variance_penalty(self, log_tau: Array, scale: Array) -> Array:
        return (self.df - 2) * log_tau - jnp.exp(2 * log_tau) / (2 * scale)

    def _marginal_quantiles(self, scale: float, levels: Quantiles) -> Quantiles | None:
        from scipy.special import gammaincinv  # Slow to import.

        return np.sqrt(2 * scale * gammaincinv(self.df / 2, levels)) if math.isfinite(scale) else None

    def _matrix_penalty(self, log_tau0: Array, log_tau1: Array, rho: Array) -> Array:
        (first, shared), (_, second) = self.scale
        a, b = jnp.exp(log_tau0) / jnp.sqrt(first), jnp.exp(log_tau1) / jnp.sqrt(second)
        r = shared / jnp.sqrt(first * second)
        trace = (a**2 - 2 * r * rho * a * b + b**2) / (1 - r**2)
        return (self.df - 3) * (log_tau0 + log_tau1 + jnp.log1p(-(rho**2)) / 2) - trace / 2

    def tails(self, term: int, correlated: bool) -> Tails:
        slope = self.df - (3 if correlated else 2)
        if math.isfinite(self.scale[term][term]):
            return Tails(slope > 0, -math.inf, -math.inf)
        # With a correlation both taus can grow together, and that direction asks for one trial more.
        return Tails(slope > 0, slope, self.df + correlated)


@dataclass(frozen=True)
class InverseWishart(_MatrixPrior):
    """An inverse-Wishart density."""

    df: float = 4.0
    scale: Any = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.isfinite(self.scale).all():
            raise InputError(f"InverseWishart: scale={self.scale!r} must be finite.")

    def _variance_penalty(self, log_tau: Array, scale: Array) -> Array:
        return -(self.df + 1) * log_tau - scale * jnp.exp(-2 * log_tau) / 2

    def _marginal_quantiles(self, scale: float, levels: Quantiles) -> Quantiles:
        return InverseGamma((self.df - 1) / 2, scale / 2).quantiles(levels)

    def _matrix_penalty(self, log_tau0: Array, log_tau1: Array, rho: Array) -> Array:
        (first, shared), (_, second) = self.scale
        a, b = jnp.exp(-log_tau0), jnp.exp(-log_tau1)
        trace = (first * a**2 - 2 * shared * rho * a * b + second * b**2) / (1 - rho**2)
        return -(self.df + 3) * (log_tau0 + log_tau1 + jnp.log1p(-(rho**2)) / 2) - trace / 2

    def tails(self, term: int, correlated: bool) -> Tails:
        return Tails(True, -math.inf, -math.inf)


def _log_independence(at: Heterogeneity) -> Array:
    return jnp.zeros(()) if at.rho is None else jnp.log1p(-(at.rho**2))


def _units(prior: Prior, unit: str) -> str:
    return unit if prior.relative else "in the outcome's units"
