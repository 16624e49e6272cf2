"""A user's own density of tau. What the other priors know in closed form is found here on a grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import jaxpr_as_fun

from metamob_bayes.errors import InputError
from metamob_bayes.priors.spread import SpreadPrior
from metamob_bayes.priors.words import Quantiles

_POWERS = {"log tau": 0, "tau": 1, "tau^2": 2}
_STEP = 0.002
_GRID = _STEP * np.arange(-20_000, 20_001)
"""Of log tau."""
_NEGLIGIBLE = 30.0
"""This far below its peak a log density has no mass, so a function may underflow there."""
_HOW = "Write it with jax.numpy (jnp.where in place of if), as a function of one number, tau."


class _Density:
    """A function as it was when given, whatever later happens to the variables that it reads.

    Its identity keys the compiled programs, and the address in its repr keeps them out of the store.
    """

    def __init__(self, function: Callable[[Array], Any]) -> None:
        self.function, self.name = function, getattr(function, "__name__", type(function).__name__)
        self._traces = {wide: self._trace(wide) for wide in (True, False)}
        with jax.enable_x64(True):
            try:
                values, slopes = jax.jit(jax.vmap(jax.value_and_grad(self)))(_GRID)
            except (ValueError, TypeError, NotImplementedError) as error:
                raise self._fault(f"cannot be differentiated: {_first_line(error)} {_HOW}") from error
        self.values = self._checked(np.asarray(values), np.asarray(slopes))

    def __call__(self, log_tau: Array) -> Array:
        """The log density of log tau."""
        wide = bool(jax.config.values["jax_enable_x64"])
        log_tau = jnp.asarray(log_tau, float)
        return jnp.vectorize(lambda tau: self._traces[wide](tau)[0])(jnp.exp(log_tau)) + log_tau

    def __reduce__(self) -> tuple[Any, ...]:
        return _Density, (self.function,)

    @property
    def slopes(self) -> tuple[float, float]:
        """Against log tau, as tau goes to zero and as it grows."""
        unit, values = round(1 / _STEP), self.values
        low = values[unit] - values[0] if np.isfinite(values[0]) else math.inf
        high = values[-1] - values[-1 - unit] if np.isfinite(values[-1]) else -math.inf
        return round(float(low), 6), round(float(high), 6)

    def _trace(self, wide: bool) -> Callable[..., Any]:
        with jax.enable_x64(wide):
            try:
                # A new lambda, or JAX would hand back its trace of the same function from an earlier time.
                traced = jax.make_jaxpr(lambda tau: self.function(tau) + 0.0 * tau)(np.ones((), float))
            except Exception as error:
                raise self._fault(f"fails: {_first_line(error)} {_HOW}") from error
        (result,) = traced.out_avals
        if result.shape != () or not jnp.issubdtype(result.dtype, jnp.floating):
            raise self._fault(f"must return one real number, not {result.str_short()}. {_HOW}")
        return jaxpr_as_fun(traced)

    def _checked(self, values: Quantiles, slopes: Quantiles) -> Quantiles:
        finite = np.isfinite(values + slopes)
        if not finite.any():
            raise self._fault("has no finite value and slope at any tau. Check its formula.")
        # Next to a value that is not finite, the density must already have died away.
        alive = finite & (values > values[finite].max() - _NEGLIGIBLE)
        beside = np.convolve(alive, np.ones(3), "same") > 0
        if (broken := ~finite & beside).any():
            where = np.flatnonzero(broken)[0]
            fault = "has no finite slope" if np.isfinite(values[where]) else f"is {values[where]}"
            raise self._fault(
                f"{fault} at tau = {math.exp(_GRID[where]):.3g}. It must be finite and smooth for every positive "
                "tau. In place of a hard limit, let it fall steeply, as -(tau / limit) ** 8 does."
            )
        values, slopes = np.where(finite, values, 0.0), np.where(finite, slopes, 0.0)
        unexplained = np.abs(np.diff(values)) - 2 * _STEP * np.maximum(
            np.abs(slopes[1:]), np.abs(slopes[:-1])
        )
        if (jumps := (unexplained > 0.01) & finite[1:] & finite[:-1] & beside[1:]).any():
            raise self._fault(
                f"jumps at tau = {math.exp(_GRID[1:][jumps][0]):.3g}. It must be smooth: join its pieces."
            )
        return np.where(finite, values, -np.inf)

    def _fault(self, text: str) -> InputError:
        return InputError(f"Custom: the log density {self.name} {text}")


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0].rstrip('.')}."


@dataclass(frozen=True, init=False, repr=False)
class Custom(SpreadPrior):
    """A density of your own.

    Args:
        log_density: `f(tau)`, the log density of tau up to a constant, written with `jax.numpy`. It must be
            finite and smooth for every positive tau, and may be improper.
        mode_of: The scale on which MPL takes the mode: "log tau", which keeps it off zero, "tau" or "tau^2".
        relative: Whether tau is in residual SDs, or else in the outcome's units.
    """

    _density: _Density
    mode_of: str
    relative: bool
    _static = ("_density", "mode_of", "relative")

    def __init__(
        self, log_density: Callable[[Array], Any], *, mode_of: str = "log tau", relative: bool = True
    ) -> None:
        if not callable(log_density):
            raise InputError(
                f"Custom: log_density={log_density!r} must be a function of tau, such as lambda tau: -2 * tau, "
                "or the log_prob of a NumPyro distribution."
            )
        if mode_of not in tuple(_POWERS):
            raise InputError(f"Custom: mode_of={mode_of!r} must be one of {', '.join(map(repr, _POWERS))}.")
        vars(self).update(_density=_Density(log_density), mode_of=mode_of, relative=bool(relative))

    def __repr__(self) -> str:
        return f"Custom({self._density.name}, mode_of={self.mode_of!r}, relative={self.relative})"

    @property
    def power(self) -> int:  # type: ignore[override]
        return _POWERS[self.mode_of]

    def log_density(self, log_tau: Array) -> Array:
        return self._density(log_tau)

    @property
    def growth(self) -> float:
        return self._density.slopes[1] - self.power

    @property
    def avoids_zero(self) -> bool:
        return self._density.slopes[0] > self.power

    def quantiles(self, levels: Quantiles) -> Quantiles | None:
        low, high = self._density.slopes
        if low <= 0 or high >= 0:
            return None
        height = np.exp(self._density.values - self._density.values.max())
        # Beyond the grid, each tail keeps its slope.
        below = np.cumsum([height[0] / low, *(_STEP * (height[1:] + height[:-1]) / 2)])
        return np.exp(np.interp(levels, below / (below[-1] - height[-1] / high), _GRID))

    def describe(self, symbol: str) -> str:
        return f"Custom({self._density.name}) on {symbol} (mode of {self.mode_of.replace('tau', symbol)})"

    def _call(self) -> str:
        return f"Custom({self._density.name})"


def holds_custom(prior: object) -> bool:
    parts = jax.tree.leaves(prior, is_leaf=lambda part: isinstance(part, Custom))
    return any(isinstance(part, Custom) for part in parts)
