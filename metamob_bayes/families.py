"""Node models: the log-likelihood of one person's outcome, given their linear predictor."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from metamob_bayes.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class NodeModel:
    """A model of your own, for `metamob` and `mixed_model`. Write its functions with `jax.numpy`.

    Args:
        log_likelihood: `f(y, eta, **parameters)` for one person, where `eta` is the linear predictor:
            baseline, treatment effect, trial effects, covariates and offset. It must be smooth in `eta`.
        penalty: `f(effect, **parameters)`, subtracted from the log-likelihood once for each subgroup.
        parameters: Starting values, by name, of further numbers that all people share. Each ranges over
            the whole real line, so use the log of a scale.
        mean: The expected outcome as a function of `eta`, if it is not `eta` itself.
        name: What summaries call it.
    """

    log_likelihood: Callable[..., Array]
    penalty: Callable[..., Array] | None = None
    parameters: Mapping[str, float] = field(default_factory=dict)
    _: KW_ONLY
    mean: Callable[[Any], Any] | None = None
    name: str = "custom"

    def __post_init__(self) -> None:
        for name in ("log_likelihood", "penalty", "mean"):
            given = getattr(self, name)
            if not callable(given) and (given is not None or name == "log_likelihood"):
                raise InputError(f"NodeModel: {name}={given!r} must be a function.")
        try:
            object.__setattr__(
                self, "parameters", {name: float(value) for name, value in self.parameters.items()}
            )
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                f"parameters={self.parameters!r} must map names to starting values, as in {{'log_scale': 0.0}}."
            ) from None

    def by_person(self, outcome: Array, predictor: Array, extras: Array) -> Array:
        """Each person's log-likelihood. `extras` holds the values of `parameters`."""
        return jax.vmap(lambda y, eta: self.log_likelihood(y, eta, **self._named(extras)))(outcome, predictor)

    def by_effect(self, effects: Array, extras: Array) -> Array:
        """Each subgroup's penalty."""
        if (penalty := self.penalty) is None:
            return jnp.zeros_like(effects)
        return jax.vmap(lambda effect: penalty(effect, **self._named(extras)))(effects) + jnp.zeros_like(
            effects
        )

    def expected(self, predictor: Any) -> Any:
        """The expected outcome, as a NumPy array."""
        if self.mean is None:
            return predictor
        with jax.enable_x64(True), np.errstate(over="ignore"):
            return np.asarray(self.mean(predictor))

    def marks(self, outcome: Array) -> Array:
        """[people, kinds]: the kinds of outcome without which a group's baseline is infinite."""
        return jnp.zeros((outcome.size, 0))

    def constant(self, outcome: Array) -> Array:
        """The part of the log-likelihood that no parameter changes."""
        return jnp.zeros_like(outcome)

    def _named(self, extras: Array) -> dict[str, Array]:
        return {name: extras[position] for position, name in enumerate(self.parameters)}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Family(NodeModel):
    """A built-in node model."""

    outcome: str  # "real", "binary" or "count"
    latent_sd: float | None = None  # of the continuous variable behind a binary outcome

    def __repr__(self) -> str:
        return self.name.upper()

    def __reduce__(self) -> str:
        return repr(self)

    def marks(self, outcome: Array) -> Array:
        kinds = {"real": 0, "count": 1, "binary": 2}[self.outcome]
        return jnp.stack([outcome > 0, outcome < 1], axis=1)[:, :kinds].astype(float)

    def constant(self, outcome: Array) -> Array:
        return -lax.lgamma(outcome + 1) if self.outcome == "count" else jnp.zeros_like(outcome)


@jax.custom_jvp
def _softplus(eta: Array) -> Array:
    """The logarithm is the series of 2 atanh, exact to rounding, since XLA does not vectorize its own."""
    small = jnp.exp(-jnp.abs(eta))
    z = small / (2 + small)
    series, square = jnp.zeros_like(z), z * z
    for power in range(31, 0, -2):
        series = series * square + 2 / power
    return jnp.maximum(eta, 0.0) + z * series


# Stated outright, the derivatives need no series.
_softplus.defjvps(lambda tangent, _, eta: tangent * lax.logistic(eta))


def _cloglog(y: Array, eta: Array) -> Array:
    rate = jnp.exp(eta)
    return y * jnp.log(-jnp.expm1(-rate)) - (1 - y) * rate


GAUSSIAN = Family(lambda y, eta: -((y - eta) ** 2) / 2, name="gaussian", outcome="real")
POISSON = Family(lambda y, eta: y * eta - jnp.exp(eta), mean=np.exp, name="poisson", outcome="count")
LOGIT = Family(
    lambda y, eta: y * eta - _softplus(eta),
    mean=lambda eta: 1 / (1 + np.exp(-eta)),
    name="logit",
    outcome="binary",
    latent_sd=math.pi / math.sqrt(3),
)
CLOGLOG = Family(
    _cloglog,
    mean=lambda eta: -np.expm1(-np.exp(eta)),
    name="cloglog",
    outcome="binary",
    latent_sd=math.pi / math.sqrt(6),
)
