"""Priors on one standard deviation between trials, tau."""

import dataclasses
import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from metamob_bayes.priors.base import Prior
from metamob_bayes.priors.words import LEVELS, Quantiles, expectation

_MODE_SCALES = {0: "log {}", 1: "{}", 2: "{}^2"}


class SpreadPrior(Prior):
    """A density of tau, up to a constant. MPL takes the mode of the density of `tau ** power`."""

    power: ClassVar[int] = 0  # 0 stands for the logarithm

    def log_density(self, log_tau: Array) -> Array:
        """The log density of log tau."""
        raise NotImplementedError

    def penalty(self, log_tau: Array) -> Array:
        """What MPL adds to the log-likelihood."""
        return self.log_density(log_tau) - self.power * log_tau

    @property
    def growth(self) -> float:
        """The slope of `penalty` against log tau for a large tau, where it does not fall."""
        return -math.inf

    @property
    def avoids_zero(self) -> bool:
        """Whether `penalty` falls without bound as tau goes to zero."""
        return True

    def quantiles(self, levels: Quantiles) -> Quantiles | None:
        """Of tau, or None if the prior is improper. SciPy is slow to import, so each imports it when asked."""
        raise NotImplementedError

    def _expectations(self) -> list[str]:
        return [expectation(self, "the SD between trials (tau)", self.quantiles(LEVELS))]

    def describe(self, symbol: str) -> str:
        """The density, and the scale on which its mode is taken."""
        subject = f"{symbol}^2" if self.power == 2 else symbol
        mode = _MODE_SCALES[self.power].format(symbol)
        return self._named(f"{self._call()} on {subject} (mode of {mode})")

    def _call(self) -> str:
        values = ", ".join(
            f"{field.name}={getattr(self, field.name):g}"
            for field in dataclasses.fields(self)  # type: ignore[arg-type]
            if field.name != "relative"
        )
        return f"{type(self).__name__}({values})"


@dataclass(frozen=True)
class HalfCauchy(SpreadPrior):
    """Half of its mass lies below `scale`, and its long tail gives way to the data."""

    scale: float = 0.5
    _: KW_ONLY
    relative: bool = True

    def __post_init__(self) -> None:
        self._require("scale", above=0)

    def log_density(self, log_tau: Array) -> Array:
        return log_tau - jnp.log1p(jnp.exp(2 * log_tau) / self.scale**2)

    def quantiles(self, levels: Quantiles) -> Quantiles:
        return self.scale * np.tan(np.pi * levels / 2)


@dataclass(frozen=True)
class HalfNormal(SpreadPrior):
    """95% of its mass lies below twice `scale`."""

    scale: float = 0.5
    _: KW_ONLY
    relative: bool = True

    def __post_init__(self) -> None:
        self._require("scale", above=0)

    def log_density(self, log_tau: Array) -> Array:
        return log_tau - jnp.exp(2 * log_tau) / (2 * self.scale**2)

    def quantiles(self, levels: Quantiles) -> Quantiles:
        from scipy.special import ndtri

        return self.scale * ndtri((1 + levels) / 2)


@dataclass(frozen=True)
class LogNormal(SpreadPrior):
    """log tau is normal, with mean `location` and standard deviation `scale`."""

    location: float
    scale: float
    _: KW_ONLY
    relative: bool = True

    def __post_init__(self) -> None:
        self._require("location")
        self._require("scale", above=0)

    def log_density(self, log_tau: Array) -> Array:
        return -(((log_tau - self.location) / self.scale) ** 2) / 2

    def quantiles(self, levels: Quantiles) -> Quantiles:
        from scipy.special import ndtri

        return np.exp(self.location + self.scale * ndtri(levels))


@dataclass(frozen=True)
class LogStudentT(SpreadPrior):
    """log tau is `location` plus `scale` times a Student t with `df` degrees of freedom."""

    location: float
    scale: float
    df: float
    _: KW_ONLY
    relative: bool = True

    def __post_init__(self) -> None:
        self._require("location")
        self._require("scale", above=0)
        self._require("df", above=0)

    def log_density(self, log_tau: Array) -> Array:
        return -(self.df + 1) / 2 * jnp.log1p(((log_tau - self.location) / self.scale) ** 2 / self.df)

    def quantiles(self, levels: Quantiles) -> Quantiles:
        from scipy.special import stdtrit

        return np.exp(self.location + self.scale * stdtrit(self.df, levels))


@dataclass(frozen=True)
class Gamma(SpreadPrior):
    """A gamma density of tau. `rate=0` is improper, and needs enough trials."""

    shape: float = 2.0
    rate: float = 2.0
    _: KW_ONLY
    relative: bool = True
    power: ClassVar[int] = 1

    def __post_init__(self) -> None:
        self._require("shape", above=0)
        self._require("rate", above=0, or_equal=True)

    def log_density(self, log_tau: Array) -> Array:
        return self.shape * log_tau - self.rate * jnp.exp(log_tau)

    def quantiles(self, levels: Quantiles) -> Quantiles | None:
        from scipy.special import gammaincinv

        return gammaincinv(self.shape, levels) / self.rate if self.rate else None

    @property
    def growth(self) -> float:
        return self.shape - 1 if self.rate == 0 else -math.inf

    @property
    def avoids_zero(self) -> bool:
        return self.shape > 1


@dataclass(frozen=True)
class InverseGamma(SpreadPrior):
    """An inverse-gamma density of tau squared."""

    shape: float
    scale: float
    _: KW_ONLY
    relative: bool = True
    power: ClassVar[int] = 2

    def __post_init__(self) -> None:
        self._require("shape", above=0)
        self._require("scale", above=0)

    def log_density(self, log_tau: Array) -> Array:
        return -2 * self.shape * log_tau - self.scale * jnp.exp(-2 * log_tau)

    def quantiles(self, levels: Quantiles) -> Quantiles:
        from scipy.special import gammainccinv

        return np.sqrt(self.scale / gammainccinv(self.shape, levels))
