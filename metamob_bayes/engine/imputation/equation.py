"""One draw of an equation's parameters, given the people whose response is observed."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.imputation.hierarchy import part, pool_cells, pool_gains, pool_log_variances
from metamob_bayes.engine.imputation.problem import Equation, Kind, Memory, Noise, Problem, Table
from metamob_bayes.engine.imputation.slopes import Cells, Observed, cells_of, draw_slopes, observe
from metamob_bayes.numerics.arrays import ratio, sum_by, take

_LEAST_VARIANCE = 1e-8
"""Keeps a column that the others determine exactly from getting infinite weights."""
_LONGEST_STEP = 2.0
"""Of Newton's method, on the link scale."""
_MOST_BLUR = 6.0
_HERMITE = ((1 / 6, -1), (2 / 3, 0), (1 / 6, 1))
"""Three-point quadrature for a normal variable: weights, and nodes over the root of 3."""
_LARGEST_LOG_COUNT = 30.0


class Fit(NamedTuple):
    memory: Memory
    predictor: Array  # [rows]: as drawn


def refit(
    problem: Problem, table: Table, equation: Equation, used: Array, memory: Memory, noise: Noise
) -> Fit:
    """A Gibbs step for a scale. For other kinds, a Newton step towards the mode and a draw around it."""
    cells, is_scale = cells_of(problem, table), equation.kind == Kind.SCALE
    offset = problem.offset * equation.is_outcome
    response, weight = lax.cond(
        is_scale,
        lambda: (equation.response - offset, equation.weight),
        lambda: _working_values(problem, table, cells, equation, memory, offset),
    )
    weight /= _by_row(memory.variance, problem)
    observed = observe(problem, table.design, response, weight, memory.gain)
    prior_sd = _prior_sd(problem, equation)
    slopes, freedom = draw_slopes(observed, cells, memory, used, prior_sd, problem.terms, noise.slopes)
    step = slopes[0] - memory.slopes
    slopes -= jnp.where(is_scale, 0.0, step * (1 - 1 / jnp.maximum(jnp.abs(step).max(), 1)))

    at_means, at_observed, context = (
        _at(slopes, means) for means in (cells.means, observed.means, cells.context)
    )
    index = _index(table, slopes[1]) - _by_row(at_means[1], problem)
    at_observed -= at_means
    gain = lax.cond(
        is_scale,
        lambda: _gains(problem, observed, index - _by_row(at_observed[1], problem), response, weight, noise),
        lambda: jnp.ones((2, len(memory.gain))),
    )
    unit = jnp.where(is_scale, jnp.sqrt((equation.people * memory.variance).sum() / equation.people.sum()), 1)
    residual = observed.means[..., 0] - gain[..., None] * at_observed - at_means
    pooled = pool_cells(residual, observed.precision, context, unit, part(noise.trials, slice(0, 2)))
    intercepts = pooled.values + at_means
    step = intercepts[0] - memory.intercepts
    intercepts -= jnp.where(is_scale, 0.0, step - jnp.clip(step, -_LONGEST_STEP, _LONGEST_STEP))

    predictor = _by_row(intercepts[1], problem) + take(gain[1], problem.cell // 2) * index + offset
    variance = lax.switch(
        equation.kind,
        [
            lambda: _variances(problem, equation, predictor, noise),
            lambda: memory.variance,
            lambda: jnp.full_like(memory.variance, _dispersion(equation, predictor)),
        ],
    )
    blur = jnp.minimum(pooled.variance + freedom / observed.precision.sum(), _MOST_BLUR)
    return Fit(
        Memory(slopes[0], intercepts[0], blur, gain[1], variance, pooled.tau, pooled.coefficient), predictor
    )


def expected_count(predictor: Array) -> Array:
    return jnp.exp(jnp.clip(predictor, -_LARGEST_LOG_COUNT, _LARGEST_LOG_COUNT))


def _by_row(by_cell: Array, problem: Problem) -> Array:
    return take(by_cell.reshape(-1), problem.cell)


def _at(slopes: Array, means: Array) -> Array:
    return (slopes.transpose(0, 2, 1)[:, None] * means).sum(-1)


def _index(table: Table, slopes: Array) -> Array:
    by_arm = table.design.reshape(2, -1, table.design.shape[1])
    return jnp.einsum("arp,pa->ar", by_arm, slopes).reshape(-1)


def _prior_sd(problem: Problem, equation: Equation) -> Array:
    """Randomization leaves covariates related alike in both arms, unless the outcome is involved."""
    is_binary = equation.kind == Kind.BINARY
    difference = jnp.where(problem.of_outcome | equation.is_outcome, 1.0, 0.5)
    sd = jnp.stack([jnp.ones_like(difference), difference]) * jnp.where(is_binary, 1.5, 1)
    # A label's slopes on the outcome carry its treatment interaction, and logits are imprecise enough to shrink.
    sd = jnp.where(is_binary & problem.of_outcome & ~equation.is_outcome, 4.0, sd)
    return jnp.where(jnp.arange(len(difference)) == 0, 100.0, sd)


def _working_values(
    problem: Problem, table: Table, cells: Cells, equation: Equation, memory: Memory, offset: Array
) -> tuple[Array, Array]:
    """The mean and its slope are averaged over the uncertainty of the linear predictor.

    Without that, draws around the mode would give too many rare events.
    """
    intercepts = memory.intercepts - _at(memory.slopes[None], cells.means)[0]
    predictor = _index(table, memory.slopes) + _by_row(intercepts, problem)
    blur, full = _by_row(memory.blur, problem), predictor + offset
    nodes = [(share, lax.logistic(full + side * jnp.sqrt(3 * blur))) for share, side in _HERMITE]
    count, is_count = expected_count(full + blur / 2), equation.kind == Kind.COUNT
    mean = jnp.where(is_count, count, sum(share * chance for share, chance in nodes))
    slope = jnp.where(is_count, count, sum(share * chance * (1 - chance) for share, chance in nodes)) + 1e-9
    return predictor + (equation.response - mean) / slope, equation.weight * slope


def _gains(
    problem: Problem, observed: Observed, index: Array, response: Array, weight: Array, noise: Noise
) -> Array:
    """Without them, a trial in which the column hardly varies would flatten the slopes of all."""
    centred = response - _by_row(observed.means[..., 0], problem)
    moments = (weight * index)[:, None] * jnp.stack([index, centred], axis=1)
    square, cross = sum_by(moments, problem.cell // 2, len(observed.means)).T
    return pool_gains(ratio(cross, square), square, part(noise.trials, 3))


def _variances(problem: Problem, equation: Equation, predictor: Array, noise: Noise) -> Array:
    """The cells' relative variances are pooled on the log scale. Their common factor has an exact draw."""
    people, seen = equation.people, equation.people > 0
    squares = equation.weight * ((equation.response - predictor) ** 2 + _LEAST_VARIANCE)
    squares = sum_by(squares, problem.cell, people.size).reshape(people.shape)
    overall = squares.sum() / people.sum()
    logs = jnp.where(seen, jnp.log(ratio(squares, people) / overall) - equation.log_bias, 0.0)
    drawn = pool_log_variances(logs, equation.log_precision, part(noise.trials, 2))
    lowest, highest = jnp.where(seen, drawn, jnp.inf).min(), jnp.where(seen, drawn, -jnp.inf).max()
    relative = jnp.exp(jnp.clip(drawn, lowest, highest))
    return jnp.clip(relative * (squares / relative).sum() / noise.chi_square, _LEAST_VARIANCE, 1e4)


def _dispersion(equation: Equation, predictor: Array) -> Array:
    mean = expected_count(predictor)
    pearson = (equation.weight * (equation.response - mean) ** 2).sum() / (equation.weight * mean).sum()
    # Pooling the squares before dividing keeps one event with a tiny mean from deciding it.
    return jnp.maximum(pearson, 1.0)
