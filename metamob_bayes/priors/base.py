"""What all priors share."""

import dataclasses
import functools
import math
from numbers import Real
from typing import Any, ClassVar

import jax

from metamob_bayes.display import plot_of
from metamob_bayes.errors import InputError
from metamob_bayes.priors.source import Source


class Prior:
    """A frozen dataclass whose numbers are traced, so that a new value needs no new compilation."""

    relative: bool
    # Not a dataclass field, so it stays out of the pytree and presets of one kind share a compiled program.
    source: Source | None = None
    _static: ClassVar[tuple[str, ...]] = ("relative",)  # the attributes that shape a program

    def __init_subclass__(cls) -> None:
        @functools.cache
        def traced() -> list[str]:
            return [field.name for field in dataclasses.fields(cls) if field.name not in cls._static]  # type: ignore[arg-type]

        def flatten(prior: Any) -> tuple[list[Any], tuple[Any, ...]]:
            static = tuple(getattr(prior, name) for name in cls._static)
            return [getattr(prior, name) for name in traced()], static

        def unflatten(static: tuple[Any, ...], values: Any) -> Any:
            # Tracers would not pass the checks of __init__.
            prior = object.__new__(cls)
            vars(prior).update(zip((*traced(), *cls._static), (*values, *static), strict=True))
            return prior

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def __str__(self) -> str:
        lines = [self._named(repr(self)), *self._expectations()]
        if self.source is not None and self.source.citation:
            lines.append(f"Source: {self.source.citation}")
        return "\n".join(lines)

    def plot(self, ax: Any = None) -> Any:
        """Draw the density of each tau on matplotlib axes, which are returned."""
        return plot_of(self, ax)

    def to_numpyro(self, sigma: Any = 1.0) -> Any:
        """As a NumPyro distribution: of tau, or of the 2 x 2 covariance matrix for a prior on both taus.

        A relative prior is in units of `sigma`, which may be a variable of your model.
        """
        from metamob_bayes.priors.distributions import distribution_of  # NumPyro is slow to import.

        return distribution_of(self, sigma)

    def _expectations(self) -> list[str]:
        """What heterogeneity it expects, in sentences."""
        raise NotImplementedError

    def _named(self, text: str) -> str:
        return text if self.source is None else f"{self.source.name} preset, {text}"

    def _require(self, name: str, *, above: float = -math.inf, or_equal: bool = False) -> None:
        value = getattr(self, name)
        usable = isinstance(value, Real) and math.isfinite(value)
        if not (usable and (value > above or (or_equal and value == above))):
            bound = "" if above == -math.inf else f" {'of at least' if or_equal else 'above'} {above:g}"
            raise InputError(f"{type(self).__name__}: {name}={value!r} must be a finite number{bound}.")
        object.__setattr__(self, name, float(value))
