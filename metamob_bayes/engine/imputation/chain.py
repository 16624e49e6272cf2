"""One imputation: a starting pass, and then cycles over all equations."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from metamob_bayes.engine.imputation.equation import Fit, refit
from metamob_bayes.engine.imputation.problem import (
    GRID,
    HIERARCHIES,
    Equation,
    Kind,
    Memory,
    Noise,
    Problem,
    Table,
    TrialNoise,
)
from metamob_bayes.engine.imputation.values import draw_numbers
from metamob_bayes.numerics.arrays import put, repeat, sum_by, take
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.devices import find_device

_STARTING_ROUNDS = (2, 4, 4)
"""By kind: the parameters start far from their posterior, and Newton's method needs a few steps."""


class State(NamedTuple):
    table: Table
    memory: Memory  # stacked
    values: Array  # [equations, holes]: numbers, or whether the equation's label was drawn
    undecided: Array  # [holes]: those without a label yet, in the column at hand


def run_chain(problem: Problem, cycles: int, random: np.random.Generator) -> Iterator[NDArray[np.float64]]:
    """The values in each equation's holes, after each cycle.

    The starting pass predicts each column from those before it alone. Random starting values would stay
    where they are in rows that lack two nearly equal columns.
    """
    state, device = _start(problem), find_device(None)
    for cycle in range(cycles + 1):
        state = run(_cycle, None, problem, state, _noise(problem, random), np.int32(cycle > 0), device=device)
        if cycle > 0:
            yield np.asarray(state.values)


def _start(problem: Problem) -> State:
    equations = problem.equations
    (count, trials, _), holes = equations.people.shape, equations.holes.shape
    cells, intercepts = (count, trials, 2), np.zeros((count, 1, 1))
    for index in np.flatnonzero(equations.kind == Kind.COUNT):
        weight = equations.weight[index]
        intercepts[index] = np.log(weight @ equations.response[index] / (weight @ np.exp(problem.offset)))
    memory = Memory(
        slopes=np.zeros((count, len(problem.centre), 2)),
        intercepts=intercepts + np.zeros(cells),
        blur=np.zeros(cells),
        gain=np.ones((count, trials)),
        variance=np.ones(cells),
        tau=np.ones((count, 2)),
        context=np.zeros((count, 2)),
    )
    return State(Table(problem.design, problem.totals), memory, np.zeros(holes), np.zeros(holes[1], bool))  # type: ignore[arg-type]


def _noise(problem: Problem, random: np.random.Generator) -> Noise:
    people = problem.equations.people
    count, trials, _ = people.shape
    return Noise(
        slopes=random.standard_normal((count, 2 * len(problem.centre))),
        trials=TrialNoise(
            random.gumbel(size=(count, HIERARCHIES, GRID)),
            random.random((count, HIERARCHIES)),
            random.standard_normal((count, HIERARCHIES, 2 + trials)),
        ),
        chi_square=random.chisquare(np.maximum(people.sum((1, 2)), 1)),
        uniform=random.random((count, 2, problem.equations.holes.shape[1])),
    )


def _cycle(_: None, problem: Problem, state: State, noises: Noise, started: Array) -> State:
    def visit(index: Array, state: State) -> State:
        equation, memory, noise = jax.tree.map(
            lambda field: take(field, index), (problem.equations, state.memory, noises)
        )
        used = take(equation.predictors, started)
        fit = repeat(
            jnp.where(started, 1, take(jnp.array(_STARTING_ROUNDS), equation.kind)),
            lambda _, fit: refit(problem, state.table, equation, used, fit.memory, noise),
            Fit(memory, jnp.zeros(len(problem.cell))),
        )
        undecided = state.undecided | equation.opens
        values = lax.cond(
            equation.kind == Kind.BINARY,
            lambda: (
                1.0 * (undecided & (noise.uniform[0] < lax.logistic(take(fit.predictor, equation.holes))))
            ),
            lambda: draw_numbers(problem, equation, fit, noise.uniform),
        )
        undecided &= values == 0
        written = jnp.stack([jnp.where(equation.kind == Kind.COUNT, jnp.sqrt(values), values), undecided])
        table = repeat(
            1 + equation.has_rest,
            lambda which, table: _write(
                problem, table, equation, equation.term + which, take(written, which)
            ),
            state.table,
        )
        memory = jax.tree.map(lambda stack, field: put(stack, index, field), state.memory, fit.memory)
        return State(table, memory, put(state.values, index, values), undecided)

    return repeat(problem.count, visit, state)


def _write(problem: Problem, table: Table, equation: Equation, term: Array, values: Array) -> Table:
    holes = equation.holes
    coded = (values - take(problem.centre, term)) / take(problem.scale, term)
    coded *= jnp.where(equation.is_outcome, take(problem.evenness, take(problem.cell, holes) // 2), 1.0)
    coded = jnp.where(holes < len(problem.cell) - 1, coded, 0.0)
    design = table.design.at[holes, term].set(coded, mode="promise_in_bounds")
    added = sum_by(coded, take(problem.cell, holes), problem.people.size).reshape(-1, 2, 1)
    return Table(design, jnp.where(jnp.arange(design.shape[1]) == term, problem.totals + added, table.totals))
