"""The posterior of an equation's slopes in each arm, with the trials' own effects integrated out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.imputation.problem import Memory, Problem, Table
from metamob_bayes.numerics.arrays import ratio, sum_by, take
from metamob_bayes.numerics.linalg import whiten
from metamob_bayes.numerics.row_blocks import rows_in_use, sum_in_blocks


class Cells(NamedTuple):
    """The predictors in each cell, over all its people, as [trials, 2, terms]."""

    means: Array
    context: Array  # how far they truly lie from their arm's means, with chance differences shrunk away


class Observed(NamedTuple):
    """The weighted rows that an equation is fitted to. Term 0 is the working response."""

    precision: Array  # [trials, 2]
    means: Array  # [trials, 2, terms]
    within: Array  # [2, terms, terms]: cross-products about those means


class Slopes(NamedTuple):
    values: Array  # [2, terms, arms]: the mode, and a draw
    freedom: Array  # the effective number of coefficients


class _Rows(NamedTuple):
    """By [arm, row]."""

    design: Array
    response: Array
    weight: Array
    cell: Array


def cells_of(problem: Problem, table: Table) -> Cells:
    people = problem.people[..., None]
    means = ratio(table.totals, people)
    deviation = jnp.where(people > 0, means - ratio(table.totals.sum(0), people.sum(0)), 0.0)
    # A one-way analysis of variance, in which the standardized terms vary by about 1 within cells.
    excess = (people * deviation**2).sum((0, 1)) - ((people > 0).sum() - 2)
    signal = people * jnp.maximum(excess, 0) / people.sum()
    return Cells(means, deviation * signal / (1 + signal))


def observe(problem: Problem, design: Array, response: Array, weight: Array, gain: Array) -> Observed:
    trials, terms = len(gain), design.shape[1]
    is_response = jnp.arange(terms) == 0
    by_arm = jax.tree.map(
        lambda values: values.reshape(2, -1, *values.shape[1:]), _Rows(design, response, weight, problem.cell)
    )

    def columns(some: _Rows) -> Array:
        return jnp.where(is_response, some.response[..., None], some.design)

    def by_cell(some: _Rows) -> Array:
        weighted = columns(some) * some.weight[..., None]
        return sum_by(weighted.reshape(-1, terms), some.cell.ravel(), 2 * trials)

    def about_means(some: _Rows) -> Array:
        root = jnp.sqrt(some.weight)
        factor = jnp.where(is_response, root[..., None], (root * take(gain, some.cell // 2))[..., None])
        centred = (columns(some) - take(means, some.cell)) * factor
        return jnp.einsum("arp,arq->apq", centred, centred)

    used, precision = rows_in_use(by_arm.weight), sum_by(weight, problem.cell, 2 * trials)
    means = ratio(sum_in_blocks(by_cell, by_arm, used, axis=1), precision[:, None])
    within = sum_in_blocks(about_means, by_arm, used, axis=1)
    return Observed(precision.reshape(trials, 2), means.reshape(trials, 2, terms), within)


def draw_slopes(
    observed: Observed,
    cells: Cells,
    memory: Memory,
    used: Array,
    prior_sd: Array,
    terms: Array,
    normal: Array,
) -> Slopes:
    """`prior_sd` is [2, terms]: for the mean of the arms' slopes, and for their difference."""
    size, same, sign = 2 * len(used), jnp.eye(2), jnp.array([-1.0, 1.0])
    between, score = _between_cells(observed, cells, memory)
    is_slope = jnp.arange(len(used)) > 0
    within = observed.within * is_slope[:, None]
    score += within[:, :, 0].T.reshape(size)
    within = (within * is_slope).transpose(1, 0, 2)[..., None] * same[None, :, None, :]
    pairs = 0.25 / prior_sd[0, :, None, None] ** 2 + jnp.outer(sign, sign) / prior_sd[1, :, None, None] ** 2
    prior = (pairs[:, :, None, :] * jnp.eye(len(used))[:, None, :, None]).reshape(size, size)
    active = jnp.repeat(used | ~is_slope, 2)
    precision = jnp.where(active[:, None] & active, within.reshape(size, size) + between + prior, 0.0)
    root = whiten(precision, 2 * terms).inverse_root
    values = (root @ score + jnp.arange(2.0)[:, None] * normal) @ root
    paired = root.reshape(size, -1, 2)
    from_prior = ((paired.mean(-1) / prior_sd[0]) ** 2 + ((paired * sign).sum(-1) / prior_sd[1]) ** 2).sum()
    # The intercepts are drawn afresh with the trials' effects.
    return Slopes(values.reshape(2, -1, 2) * is_slope[:, None], active.sum() - from_prior)


def _between_cells(observed: Observed, cells: Cells, memory: Memory) -> tuple[Array, Array]:
    """What the cells' means add to the precision and the score. With tiny centres, that is most of it."""
    trials, _, terms = cells.means.shape
    sign, same = jnp.array([-1.0, 1.0]), jnp.eye(2)
    own = cells.means + memory.gain[:, None, None] * (observed.means - cells.means)
    own = jnp.where(jnp.arange(terms) == 0, 1.0, own)
    mixing = (memory.context[0] + memory.context[1] * jnp.outer(sign, sign)) / 2
    rows = own[..., None] * same[:, None, :] - cells.context.transpose(0, 2, 1)[:, None] * mixing[:, None, :]
    rows = rows.reshape(trials, 2, 2 * terms)

    # The inverse of each trial's 2 x 2 covariance, in a form that allows empty cells.
    level, contrast = memory.tau**2
    weight, product = observed.precision, observed.precision.prod(-1, keepdims=True)
    variance, covariance = level + contrast / 4, level - contrast / 4
    determinant = 1 + variance * weight.sum(-1, keepdims=True) + product * level * contrast
    diagonal, across = (weight + product * variance) / determinant, -product * covariance / determinant
    weighted = (diagonal[..., None] * rows + across[..., None] * rows[:, ::-1]).reshape(2 * trials, -1)
    return weighted.T @ rows.reshape(2 * trials, -1), observed.means[..., 0].reshape(-1) @ weighted
