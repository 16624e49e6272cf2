"""Walk a LASSO or boosting path, and fit the model at its best point."""

import dataclasses
import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.mixed.absorption import Working
from metamob_bayes.engine.mixed.generalized import LONGEST_STEP, fit_generalized, local_criterion, off_mode
from metamob_bayes.engine.mixed.intervals import conditional_moments
from metamob_bayes.engine.mixed.likelihood import solve
from metamob_bayes.engine.mixed.linear import fit_linear
from metamob_bayes.engine.mixed.linearisation import Point, linearise
from metamob_bayes.engine.mixed.reduction import cross_products, reduce
from metamob_bayes.engine.mixed.sparse_data import common_level, examine_strata, excess_dispersion
from metamob_bayes.engine.mixed.variances import Criterion
from metamob_bayes.engine.mixed.weighted import Fit, Path
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.engine.sparse.boosting import boosting_step
from metamob_bayes.engine.sparse.lasso import Swept, lasso_point
from metamob_bayes.engine.sparse.problem import Position, Problem, residuals, standardizing, term_roots
from metamob_bayes.families import POISSON
from metamob_bayes.numerics.arrays import put, repeat, take
from metamob_bayes.numerics.status import Status

_MAX_RELINEARISATIONS = 40


class _Walker(NamedTuple):
    position: Position
    aid: Any  # what a method keeps of one problem: the LASSO's sweeps, or boosting's roots
    top: Array  # the lambda that keeps every term out
    strength: Array
    deviance: Array
    pearson: Array
    point: Point | None  # for families other than the Gaussian


def fit_selected(criterion: Criterion, rows: Rows, subgroup: Array) -> Fit:
    structure, selection = criterion.structure, rows.selection
    assert selection is not None
    bare = rows._replace(covariate_count=jnp.int32(0))
    transform = standardizing(structure, rows, subgroup)
    null, point = (
        (fit_linear(criterion, bare, subgroup), None)
        if structure.linear
        else fit_generalized(criterion, bare, subgroup)
    )
    start = Position(
        jnp.zeros(len(transform)), null.mode.point, null.effects, jnp.log(null.sigma), jnp.bool_(True)
    )
    zero = jnp.zeros(())
    walker = _Walker(start, None, zero, zero, zero, zero, point)
    if structure.linear:
        problem = Problem.of(cross_products(structure, rows, subgroup, null.working), rows, transform)
        walker = walker._replace(aid=_aid(structure, rows, problem))

    def advance(step: Array, state: tuple[_Walker, Any]) -> tuple[_Walker, Any]:
        if structure.linear:
            walker = _move(criterion, rows, problem, state[0], step)
        else:
            walker = _move_generalized(criterion, rows, subgroup, transform, state[0], step)
        return walker, jax.tree.map(lambda column, entry: put(column, step, entry), state[1], _entry(walker))

    blank = jax.tree.map(
        lambda entry: jnp.zeros((structure.path_points, *entry.shape), entry.dtype), _entry(walker)
    )
    positions, strengths, deviances, pearsons = repeat(selection.points, advance, (walker, blank))[1]
    if structure.linear:
        # The walk does not need them, and all at once they cost a fraction.
        log_determinants, rss = jax.vmap(partial(_marginal_parts, criterion, problem))(positions)
        people = problem.null.people
        deviances = log_determinants + people * (jnp.log(2 * math.pi * rss / people) + 1)
    sizes = ((positions.slopes != 0) & ~selection.free).sum(1)
    spare = null.reduced.people - null.reduced.rank
    # Near saturation a likelihood says nothing of prediction.
    eligible = (jnp.arange(sizes.size) < selection.points) & (2 * sizes <= spare) & jnp.isfinite(deviances)
    dispersion = jnp.ones(())
    if structure.family is POISSON:
        largest = jnp.where(eligible, jnp.arange(sizes.size), 0).max()
        dispersion = excess_dispersion(pearsons[largest], spare - sizes[largest])
    scores = deviances / dispersion + selection.cost * sizes
    chosen = jnp.where(
        selection.chosen < 0, jnp.argmin(jnp.where(eligible, scores, jnp.inf)), selection.chosen
    )
    covariances = jax.vmap(criterion.covariance)(positions.variance_point)
    slopes = positions.slopes @ transform.T
    path = Path(
        slopes,
        positions.slopes,
        covariances,
        jnp.exp(positions.log_sigma),
        strengths,
        deviances,
        dispersion,
        sizes,
        chosen,
    )
    best: Position = jax.tree.map(lambda column: column[chosen], positions)
    return _fit_at(criterion, rows, subgroup, best, path, (transform != 0).any(0))


def _entry(walker: _Walker) -> tuple[Position, Array, Array, Array]:
    position = walker.position
    return position._replace(effects=position.effects[:0]), walker.strength, walker.deviance, walker.pearson


def _aid(structure: Structure, rows: Rows, problem: Problem) -> Any:
    return (
        Swept.of(problem)
        if structure.selection == "lasso"
        else term_roots(problem.cross[:-1, :-1], rows, 0.0)
    )


def _move(criterion: Criterion, rows: Rows, problem: Problem, walker: _Walker, step: Array) -> _Walker:
    """To the path's next point. Point 0 has no penalized term."""
    selection = rows.selection
    assert selection is not None
    if criterion.structure.selection == "boosting":
        length = jnp.where(step > 0, selection.step_length, 0.0)
        return walker._replace(
            position=boosting_step(criterion, rows, problem, walker.aid, walker.position, length)
        )
    share = step / jnp.maximum(selection.points - 1, 1)
    strength = jnp.maximum(walker.top * selection.lowest_share**share, selection.last_strength)
    strength = jnp.where((share == 1) & (selection.last_strength >= 0), selection.last_strength, strength)
    position, swept, steepest = lasso_point(
        criterion, rows, problem, walker.position, walker.aid, jnp.where(step > 0, strength, jnp.inf)
    )
    top = jnp.where(step > 0, walker.top, jnp.where(selection.top > 0, selection.top, steepest))
    return walker._replace(
        position=position,
        aid=swept,
        top=top,
        strength=jnp.where(step > 0, strength, jnp.maximum(top, selection.last_strength)),
    )


def _marginal_parts(criterion: Criterion, problem: Problem, position: Position) -> tuple[Array, Array]:
    solution = solve(
        problem.given(position.slopes), criterion.covariance(position.variance_point), restricted=False
    )
    return solution.log_determinant, solution.rss


def _move_generalized(
    criterion: Criterion, rows: Rows, subgroup: Array, transform: Array, walker: _Walker, step: Array
) -> _Walker:
    """The LASSO iterates to its optimum. Boosting takes one step on the plain working model."""
    is_lasso = criterion.structure.selection == "lasso"
    structure = criterion.structure if is_lasso else dataclasses.replace(criterion.structure, nodes=1)
    strata = examine_strata(structure, rows, structure.cell(rows, subgroup))

    def iterate(state: tuple[_Walker, Array, Array]) -> tuple[_Walker, Array, Array]:
        walker = state[0]
        assert walker.point is not None
        point = walker.point._replace(covariance=walker.point.covariance * is_lasso, dispersion=jnp.ones(()))
        local = linearise(structure, rows, subgroup, strata, point)
        working: Working = local.working
        crossed = cross_products(structure, rows, subgroup, working)
        problem, nearby = Problem.of(crossed, rows, transform), local_criterion(criterion, rows, point, local)
        walker = _move(nearby, rows, problem, walker._replace(aid=_aid(structure, rows, problem)), step)
        position = walker.position
        covariance = criterion.covariance(position.variance_point)
        away = structure.by_arm(off_mode(problem.null, covariance, local))
        before = working.response + rows.offset - point.predictor
        after = residuals(
            structure, rows, subgroup, working, crossed, transform @ position.slopes, position.effects
        )
        move = jnp.where(rows.weight > 0, before - after - take(away.ravel(), rows.trial * 2 + rows.arm), 0.0)
        deviance = -2 * (
            local.departure.log_likelihood + (rows.weight * structure.family.constant(rows.outcome)).sum()
        )
        if not is_lasso:
            deviance += (
                sum(_marginal_parts(nearby, problem, position))
                - (working.informative_weight * before**2).sum()
            )
        change = jnp.abs(move).max()
        point = point._replace(
            predictor=point.predictor + move / jnp.maximum(change / LONGEST_STEP, 1.0), covariance=covariance
        )
        return (
            walker._replace(aid=None, deviance=deviance, pearson=local.pearson, point=point),
            change,
            state[2] + 1,
        )

    first = walker, jnp.ones(()), jnp.int32(0)
    if not is_lasso:
        return iterate(first)[0]
    walker, change, _ = lax.while_loop(
        lambda state: (state[1] > 1e-6) & (state[2] < _MAX_RELINEARISATIONS), iterate, first
    )
    return walker._replace(
        position=walker.position._replace(converged=walker.position.converged & (change < 1e-3))
    )


def _fit_at(
    criterion: Criterion, rows: Rows, subgroup: Array, best: Position, path: Path, usable: Array
) -> Fit:
    """The fit with the chosen slopes as an offset and the chosen variances, restated as one with covariates."""
    structure, slopes = criterion.structure, path.slopes[path.chosen]
    bare, count = rows._replace(covariate_count=jnp.int32(0)), rows.covariate_count
    part = bare.covariates @ slopes
    shifted, held = bare._replace(offset=bare.offset + part), criterion._replace(held=best.variance_point)
    if structure.linear:
        fit = fit_linear(held._replace(log_unit=best.log_sigma), shifted, subgroup)
    else:
        fit = fit_generalized(held, shifted, subgroup)[0]
    estimate = fit.estimate + jnp.concatenate(
        [jnp.zeros(2 * structure.subgroups), slopes, (bare.averaging @ slopes)[None]]
    )
    working, cells = fit.working._replace(response=fit.working.response + part), fit.absorbed.cells
    # Intervals count the selected terms as estimated, which matters most for those of whole trials.
    selected = bare._replace(covariates=bare.covariates * (slopes != 0), covariate_count=count)
    reduced, least_squares, _, _ = reduce(structure, selected, subgroup, working)
    reduced = reduced._replace(rss=jnp.zeros(()))
    solution = solve(reduced, fit.covariance, restricted=True)
    unshrunk, variance = conditional_moments(least_squares, solution)
    return fit._replace(
        working=working,
        reduced=reduced,
        solution=solution,
        absorbed=fit.absorbed._replace(
            cells=cells._replace(mean=cells.mean.at[..., -1].add(cells.mean[..., :-1] @ slopes))
        ),
        least_squares=least_squares._replace(
            estimate=least_squares.estimate + estimate - unshrunk, kept=usable
        ),
        estimate=estimate,
        variance=variance,
        log_likelihood=-path.deviance[path.chosen] / 2,
        status=jnp.maximum(fit.status, jnp.where(best.converged, Status.OK, Status.NOT_CONVERGED)),
        path=path,
    )


def held_out_deviance(structure: Structure, rows: Rows, slopes: Array) -> Array:
    """For each row of `slopes`, on trials that did not inform it. Each keeps its own baseline and effect."""
    cell, family = structure.cell(rows, 0 * rows.arm), structure.family
    start = jnp.zeros(math.prod(structure.cell_shape))

    def deviance(one: Array) -> Array:
        rest = rows.offset + rows.covariates @ one
        level = common_level(
            family, rows, rows.outcome, rest, cell, start, math.inf if structure.linear else 1.5
        )
        return (
            -2 * (rows.weight * family.by_person(rows.outcome, rest + take(level, cell), jnp.zeros(0))).sum()
        )

    return lax.map(deviance, slopes)
