"""Any node model but the Gaussian, as a sequence of weighted linear mixed models."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.mixed.leverage import baseline_leverage, coefficient_leverage, leverage
from metamob_bayes.engine.mixed.likelihood import damping
from metamob_bayes.engine.mixed.linearisation import Linearised, Point, linearise
from metamob_bayes.engine.mixed.own_parameters import first_guess, fit_extras
from metamob_bayes.engine.mixed.reduction import Projection, Reduced
from metamob_bayes.engine.mixed.sparse_data import (
    SEPARATED_VARIANCE,
    Strata,
    common_level,
    examine_strata,
    excess_dispersion,
)
from metamob_bayes.engine.mixed.variances import PROBES, Criterion, Drift
from metamob_bayes.engine.mixed.weighted import Fit, fit_weighted
from metamob_bayes.engine.rows import Rows
from metamob_bayes.families import POISSON, Family
from metamob_bayes.numerics.arrays import blank_like, choose, sum_by
from metamob_bayes.numerics.linalg import small_product
from metamob_bayes.numerics.status import Status

MAX_ITERATIONS = 400
SETTLED = 1e-6
LONGEST_STEP = 2.5
"""Of any row's linear predictor in one iteration, in the units of the prior. Rows in a tail may go further."""
_CLOSE = 0.1
_PROBING_ITERATION = 2
_RESTARTS = 5
_GROWTH = 1.3


class _State(NamedTuple):
    fit: Fit
    point: Point
    step: Array  # [rows]: the last one proposed
    pace: Array  # the share of each step that is taken
    change: Array
    iterations: Array


def fit_generalized(criterion: Criterion, rows: Rows, subgroup: Array) -> tuple[Fit, Point]:
    """The fit, and the point at which the iteration ended."""
    structure, model = criterion.structure, criterion.structure.family
    strata = examine_strata(structure, rows, structure.cell(rows, subgroup))
    origin = _origin(criterion, rows, strata)

    def advance(state: _State) -> _State:
        point = state.point
        if not isinstance(model, Family):
            present = sum_by(rows.weight, subgroup, structure.subgroups) > 0
            # While the fit is rough a parameter can run onto a plateau, so early searches start afresh.
            start = jnp.where(state.iterations < _RESTARTS, origin.extras, point.extras)
            point = fit_extras(model, rows, point._replace(extras=start), present, state.iterations == 0)
        local = linearise(structure, rows, subgroup, strata, point)
        fit, projection = _fit_at(
            criterion, rows, subgroup, point, local, state.iterations == _PROBING_ITERATION
        )

        unit, weight = local.unit, local.working.weight
        target = rows.offset + fit.fitted(structure, rows, subgroup)
        step = jnp.where(rows.weight > 0, target - point.predictor, 0.0) / unit
        covariance_step = fit.covariance - point.covariance / unit**2
        variance_change = jnp.abs(covariance_step) * lax.rsqrt(jnp.abs(fit.covariance).max() + 1e-4)
        change = jnp.abs(
            jnp.concatenate([step, variance_change.ravel(), point.extras - state.point.extras])
        ).max()
        overshot = (weight * step * state.step).sum() < -0.6 * (weight * state.step**2).sum()
        pace = jnp.where(overshot, state.pace / 2, jnp.minimum(state.pace * 1.1, 1.0))
        room = LONGEST_STEP + (jnp.abs(point.predictor) / 4 if isinstance(model, Family) else 0.0)
        taken = pace / jnp.maximum((jnp.abs(step) / room).max(), 1.0)

        following = _diagnosed(criterion, rows, subgroup, point, fit, projection, local)._replace(
            predictor=point.predictor + taken * step * unit,
            covariance=point.covariance + taken * covariance_step * unit**2,
            variance_point=fit.mode.point,
            subgroup_effects=point.subgroup_effects
            + taken * (fit.subgroup_effects(structure) - point.subgroup_effects),
            adjusting=point.adjusting | (change < _CLOSE),
        )
        following = _guarded(following, point, origin) if structure.counts_events else following
        return _State(
            fit, following, step, pace, jnp.where(point.adjusting, change, 1.0), state.iterations + 1
        )

    def unsettled(state: _State) -> Array:
        early = state.iterations <= (_PROBING_ITERATION if isinstance(model, Family) else _RESTARTS)
        return ((state.change > SETTLED) | early) & (state.iterations < MAX_ITERATIONS)

    blank = blank_like(
        lambda: _fit_at(
            criterion,
            rows,
            subgroup,
            origin,
            linearise(structure, rows, subgroup, strata, origin),
            jnp.bool_(False),
        )[0]
    )
    one = jnp.ones(())
    last = lax.while_loop(
        unsettled, advance, _State(blank, origin, jnp.zeros(subgroup.size), one, one, jnp.int32(0))
    )
    fit = last.fit
    return fit._replace(
        log_likelihood=fit.log_likelihood
        + (rows.weight * model.constant(rows.outcome)).sum() / fit.dispersion,
        status=jnp.maximum(fit.status, jnp.where(last.change < 1e-4, Status.OK, Status.NOT_CONVERGED)),
    ), last.point


def _origin(criterion: Criterion, rows: Rows, strata: Strata) -> Point:
    """One baseline for everyone, and nothing else."""
    structure, model = criterion.structure, criterion.structure.family
    extras, zeros = jnp.array(list(model.parameters.values()), float), jnp.zeros(rows.arm.size)
    if isinstance(model, Family):
        baseline = common_level(model, rows, strata.outcome, rows.offset, 0 * rows.arm, jnp.zeros(1))[0]
    else:
        baseline, extras = first_guess(model, rows, extras)
    terms = structure.arm_loadings.shape[1]
    return Point(
        predictor=rows.offset + baseline,
        covariance=jnp.zeros((terms, terms)),
        variance_point=criterion.starts()[0],
        subgroup_effects=jnp.zeros(structure.subgroups),
        extras=extras,
        variance=zeros,
        separated=zeros > 0,
        hat=zeros,
        dispersion=jnp.ones(()) if criterion.dispersion is None else criterion.dispersion,
        adjusting=~strata.small.any(),
    )


def _fit_at(
    criterion: Criterion, rows: Rows, subgroup: Array, point: Point, local: Linearised, probing: Array
) -> tuple[Fit, Projection]:
    """The working model's fit, with the true model's random effects and log-likelihood."""
    structure, unit = criterion.structure, local.unit
    criterion = local_criterion(criterion, rows, point, local)
    # Both modes of the variances are probed once. At other times the search stays with the last.
    starts = jnp.concatenate([criterion.off_boundary(point.variance_point)[None], criterion.starts()])
    fit, projection = fit_weighted(
        criterion, rows, subgroup, local.working, starts, 1 + probing * len(PROBES)
    )

    determinant = damping(fit.reduced.full_gram, fit.covariance)[1]
    log_likelihood = local.departure.log_likelihood
    if structure.restricted:
        scale = fit.reduced.rank * (math.log(2 * math.pi) + 2 * jnp.log(unit))
        log_likelihood += (jnp.log(determinant).sum() - fit.solution.log_determinant + scale) / 2
    return fit._replace(
        effects=fit.effects - off_mode(fit.reduced, fit.covariance, local),
        log_likelihood=log_likelihood,
        extras=point.extras,
        dispersion=point.dispersion,
        separated=point.separated.any(),
    ), projection


def local_criterion(criterion: Criterion, rows: Rows, point: Point, local: Linearised) -> Criterion:
    """What the working model's variances maximise."""
    if criterion.structure.quasi:
        return criterion
    return criterion._replace(log_unit=jnp.log(local.unit), drift=_drift(criterion, rows, point, local))


def off_mode(reduced: Reduced, covariance: Array, local: Linearised) -> Array:
    """How far the working model's random effects lie from the true model's mode."""
    variance = small_product(covariance, damping(reduced.full_gram, covariance)[0])
    return (variance * local.departure.pull[:, None]).sum(2) * local.unit**2


def _drift(criterion: Criterion, rows: Rows, point: Point, local: Linearised) -> Drift | None:
    if not criterion.structure.random_terms:
        return None
    basis = criterion.basis
    centre = (basis * point.covariance).sum((1, 2)) / basis.sum((1, 2)) / local.unit**2
    sampling_variance = rows.trial_count / local.working.informative_weight.sum()
    slope = (basis * local.departure.drift).sum((1, 2)) * local.unit**2
    return Drift(slope, centre, jnp.abs(centre).sum() + sampling_variance)


def _diagnosed(
    criterion: Criterion,
    rows: Rows,
    subgroup: Array,
    point: Point,
    fit: Fit,
    projection: Projection,
    local: Linearised,
) -> Point:
    """With the fitted values' variances, Firth's pseudo-observations and the dispersion."""
    structure = criterion.structure
    if not isinstance(structure.family, Family):
        return point._replace(variance=leverage(structure, rows, subgroup, fit, projection) * local.unit**2)
    weight = local.working.informative_weight
    variance = jnp.where(weight > 0, coefficient_leverage(structure, rows, subgroup, fit, projection), 0.0)
    if structure.family is POISSON and structure.restricted and criterion.dispersion is None:
        point = point._replace(
            dispersion=excess_dispersion(local.pearson, fit.reduced.people - fit.reduced.rank)
        )
    hat = weight * (variance + baseline_leverage(structure, rows, subgroup, fit))
    return point._replace(variance=variance, hat=point.separated * hat)


def _guarded(following: Point, point: Point, origin: Point) -> Point:
    """If fitted values are running off, start again with Firth's penalty on them; the second time, on all."""
    growing = (point.variance > 0) & (following.variance > _GROWTH * point.variance)
    fresh = ~point.separated.all() & (
        (growing & ~point.separated & (following.variance > SEPARATED_VARIANCE)).any()
        | (following.covariance.max() > SEPARATED_VARIANCE)
    )
    everyone = point.separated.any() | (following.covariance.max() > SEPARATED_VARIANCE)
    return choose(fresh, origin._replace(separated=growing | everyone), following)
