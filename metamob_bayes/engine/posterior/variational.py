"""A variational posterior: independent sinh-arcsinh distributions of the sampler's whitened parameters.

The whitening already holds the correlations, and how the coefficients' spread depends on tau. What is left to
fit is mostly the skewness of log tau, which a normal would miss.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.posterior.density import draw_at, potential
from metamob_bayes.engine.posterior.nuts import Exact, system_at
from metamob_bayes.engine.posterior.target import Draw, Form, System, Target

STEPS = 600
_FIRST_RATE = 0.05


class Approximation(NamedTuple):
    """Each field has an entry for each parameter."""

    location: Array
    log_scale: Array
    skew: Array
    log_tail: Array

    def position(self, noise: Array) -> Array:
        bent = jnp.sinh(jnp.exp(self.log_tail) * (jnp.arcsinh(noise) + self.skew)) - jnp.sinh(
            jnp.exp(self.log_tail) * self.skew
        )
        return self.location + jnp.exp(self.log_scale - self.log_tail) * bent

    def log_density(self, position: Array) -> Array:
        bent = (position - self.location) * jnp.exp(self.log_tail - self.log_scale) + jnp.sinh(
            jnp.exp(self.log_tail) * self.skew
        )
        noise = jnp.sinh(jnp.arcsinh(bent) * jnp.exp(-self.log_tail) - self.skew)
        return ((jnp.log1p(noise**2) - jnp.log1p(bent**2) - noise**2) / 2 - self.log_scale).sum()


def approximate(form: Form, target: Target, systems: System, noise: Array) -> Approximation:
    """Maximise the evidence lower bound by Adam. `noise` is standard normal, by [step, parameter]."""
    import optax  # Slow to import.

    def loss(guess: Approximation, system: System, noise: Array) -> Array:
        position = guess.position(noise)
        # Held still in its own density, the guess gets a gradient whose noise vanishes as it comes to fit.
        return potential(form, target, system, position) + lax.stop_gradient(guess).log_density(position)

    solver = optax.chain(
        optax.zero_nans(),
        optax.clip(100.0),
        optax.adam(optax.cosine_decay_schedule(_FIRST_RATE, STEPS), b2=0.99),
    )

    def step(
        state: tuple[Approximation, Any], inputs: tuple[Array, Array]
    ) -> tuple[tuple[Approximation, Any], None]:
        guess, memory = state
        system = system_at(systems, inputs[0] % len(systems.cross))
        gradients = lax.map(
            lambda noise: jax.grad(loss)(guess, system, noise), jnp.stack([inputs[1], -inputs[1]])
        )
        update, memory = solver.update(jax.tree.map(lambda pair: pair.mean(0), gradients), memory)
        return (optax.apply_updates(guess, update), memory), None

    first = Approximation(*jnp.zeros((4, noise.shape[1])))
    return lax.scan(step, (first, solver.init(first)), (jnp.arange(STEPS), noise))[0][0]


def draw_from(
    form: Form,
    target: Target,
    systems: System,
    fitted: Approximation,
    noise: Array,
    exact: Exact,
    weighing: Array,
) -> tuple[Draw, Array]:
    """A draw for each row of `noise`, and, if `weighing`, its log importance ratio."""

    def one_draw(inputs: tuple[Array, Array, Exact]) -> tuple[Draw, Array]:
        system, position = system_at(systems, inputs[0]), fitted.position(inputs[1])
        ratio = lax.cond(
            weighing,
            lambda: -potential(form, target, system, position) - fitted.log_density(position),
            lambda: jnp.zeros(()),
        )
        return draw_at(form, target, system, position, *inputs[2]), ratio

    return lax.map(one_draw, (jnp.arange(len(noise)), noise, exact))
