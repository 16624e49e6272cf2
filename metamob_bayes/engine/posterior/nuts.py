"""A stretch of one chain of NumPyro's NUTS. Stretches have one length, so any number of draws shares a program."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.posterior.density import draw_at, potential
from metamob_bayes.engine.posterior.keys import SPLITMIX
from metamob_bayes.engine.posterior.target import Draw, Form, System, Target
from metamob_bayes.numerics.arrays import repeat, take

STRETCH = 250
MAX_DEPTH = 10


class Chain(NamedTuple):
    position: Array
    # A new chain's is infinite. Warm-up then accepts its first step, which spares the program a second gradient.
    potential: Array
    gradient: Array
    step_size: Array
    inverse_mass: Array


class Course(NamedTuple):
    """How one stretch is run."""

    adapting: Array  # then the stretch is a whole warm-up, which starts from the chain's tuning
    target_accept: Array
    transitions: Array  # for each draw
    seed: Array


class Exact(NamedTuple):
    """By draw: the random numbers for the parameters that are drawn exactly."""

    noise: Array
    chi_squared: Array


class Statistics(NamedTuple):
    """By draw, under ArviZ's names."""

    diverging: Array  # in any of its transitions
    energy: Array
    lp: Array
    n_steps: Array
    acceptance_rate: Array
    step_size: Array


def system_at(systems: System, index: Array) -> System:
    """There is one system, or one for each draw."""
    return System(*(part[0] if len(part) == 1 else take(part, index) for part in systems))


def advance(
    form: Form, target: Target, systems: System, chain: Chain, course: Course, exact: Exact
) -> tuple[Chain, Draw, Statistics]:
    # Slow to import, and a stored program does without it.
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import ParamInfo

    energy = jax.jit(functools.partial(potential, form, target))
    start, transition = hmc(potential_fn_gen=lambda system: functools.partial(energy, system), algo="NUTS")
    state = start(
        ParamInfo(chain.position, chain.potential, chain.gradient),
        STRETCH,
        step_size=chain.step_size,
        inverse_mass_matrix=chain.inverse_mass,
        target_accept_prob=course.target_accept,
        max_tree_depth=MAX_DEPTH,
        trajectory_length=None,
        model_args=(None,),
        rng_key=jax.random.key(course.seed, impl=SPLITMIX),
    )
    state = state._replace(i=state.i + jnp.where(course.adapting, 0, STRETCH))

    def one_draw(state: Any, inputs: Any) -> tuple[Any, Any]:
        system = system_at(systems, inputs[0])
        if len(systems.cross) > 1:
            value, gradient = jax.value_and_grad(energy, 1)(system, state.z)
            state = state._replace(potential_energy=value, z_grad=gradient)

        def move(_: Array, before: Any) -> Any:
            after = transition(before, (system,))
            return after._replace(diverging=after.diverging | before.diverging)

        state = repeat(course.transitions, move, state._replace(diverging=jnp.bool_(False)))
        statistics = Statistics(
            state.diverging,
            state.energy,
            -state.potential_energy,
            state.num_steps,
            state.accept_prob,
            state.adapt_state.step_size,
        )
        return state, (draw_at(form, target, system, state.z, *inputs[1]), statistics)

    inputs: Any = jnp.arange(STRETCH), exact
    state, (draws, statistics) = lax.scan(one_draw, state, inputs)
    tuning = state.adapt_state.step_size, state.adapt_state.inverse_mass_matrix
    return Chain(state.z, state.potential_energy, state.z_grad, *tuning), draws, statistics
