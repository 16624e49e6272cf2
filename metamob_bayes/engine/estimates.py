"""Fit a mixed model of any family, and hand back small arrays: nothing by row."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.mixed.generalized import fit_generalized
from metamob_bayes.engine.mixed.intervals import conditional_covariance, posterior_intervals
from metamob_bayes.engine.mixed.linear import fit_linear
from metamob_bayes.engine.mixed.sparse_data import common_level, examine_strata
from metamob_bayes.engine.mixed.variances import Criterion
from metamob_bayes.engine.mixed.weighted import Fit, Path
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.engine.sparse.path import fit_selected
from metamob_bayes.numerics.arrays import ratio, sum_by, take
from metamob_bayes.numerics.row_blocks import rows_in_use, sum_in_blocks
from metamob_bayes.priors.covariance import CovariancePrior


class CellSummary(NamedTuple):
    """By [subgroup, trial, period, arm]. The response is the working one, less the covariates' part."""

    weight: Array
    informative_weight: Array
    response: Array
    size: Array  # of the informative rows
    squares: Array  # of the scores, over the mean weight: the residual sum of squares, if weights are equal
    covariate_squares: Array  # of the covariates' part about its mean


class BySubgroup(NamedTuple):
    """Where each subgroup has random effects of its own."""

    covariance: Array  # [subgroups, terms, terms]
    effects: Array  # [subgroups, trials, terms]


class Estimates(NamedTuple):
    """Coefficients come as each subgroup's intercept, then its effect, the covariates', and an average effect."""

    estimate: Array
    se: Array
    covariance: Array | None  # for one subgroup
    interval: tuple[Array, Array] | None  # under a prior
    kept: Array  # [covariates]
    baselines: Array  # [subgroups, trials, periods]
    population_baselines: Array  # [subgroups, periods]
    random_covariance: Array  # [terms, terms]
    random_effects: Array  # [trials, terms]
    sigma: Array
    trial_scale: Array
    extras: Array
    dispersion: Array
    separated: Array
    log_likelihood: Array
    residual_df: Array
    people: Array  # [subgroups, trials, arms]
    cells: CellSummary
    status: Array
    path: Path | None
    by_subgroup: BySubgroup | None = None  # then `random_covariance` is its average over people


def fit_model(structure: Structure, prior: CovariancePrior | None, rows: Rows) -> Estimates:
    """The mixed model with no subgroups."""
    return fit_subgroups(structure, prior, rows, jnp.zeros_like(rows.people.trial))


def fit_subgroups(
    structure: Structure, prior: CovariancePrior | None, rows: Rows, subgroup: Array
) -> Estimates:
    """The mixed model with each person's subgroup given."""
    criterion = Criterion(structure, prior)
    return estimates(criterion, rows, subgroup, fit_mixed(criterion, rows, subgroup))


def fit_mixed(criterion: Criterion, rows: Rows, subgroup: Array) -> Fit:
    """`subgroup` is by person."""
    structure, subgroup = criterion.structure, rows.of_people(subgroup)
    if structure.selection:
        return fit_selected(criterion, rows, subgroup)
    return (
        fit_linear(criterion, rows, subgroup)
        if structure.linear
        else fit_generalized(criterion, rows, subgroup)[0]
    )


def estimates(criterion: Criterion, rows: Rows, subgroup: Array, fit: Fit) -> Estimates:
    structure, variance = criterion.structure, fit.sigma**2
    cell = structure.cell(rows, rows.of_people(subgroup))
    population = _population_baselines(structure, rows, cell, fit)
    shift = jnp.pad(
        population[:, 0] - fit.estimate[: structure.subgroups], (0, fit.estimate.size - structure.subgroups)
    )
    interval = None
    if criterion.prior is not None:
        known = (
            criterion
            if structure.linear and not structure.selection
            else criterion._replace(log_unit=jnp.log(fit.sigma))
        )
        lower, upper = lax.cond(
            rows.needs_intervals,
            lambda: posterior_intervals(known, fit.reduced, fit.least_squares, fit.mode),
            lambda: (jnp.full_like(shift, jnp.nan),) * 2,
        )
        interval = lower + shift, upper + shift
    people = sum_by(
        rows.people.weight,
        structure.person_cell(rows.people, subgroup),
        structure.subgroups * structure.trials * 2,
    )
    return Estimates(
        fit.estimate + shift,
        jnp.sqrt(variance * fit.variance),
        variance * conditional_covariance(fit.least_squares, fit.solution)
        if structure.subgroups == 1
        else None,
        interval,
        fit.least_squares.kept,
        fit.baselines,
        population,
        variance * fit.covariance,
        fit.effects,
        fit.sigma,
        fit.trial_scale,
        fit.extras,
        fit.dispersion,
        fit.separated,
        fit.log_likelihood,
        fit.reduced.people - fit.reduced.rank,
        people.reshape(-1, structure.trials, 2),
        _summarise_cells(structure, rows, cell, fit),
        fit.status,
        fit.path,
    )


def _population_baselines(structure: Structure, rows: Rows, cell: Array, fit: Fit) -> Array:
    """For events, an average of logits would be dragged down by the trials with none, so risks are averaged."""
    if not (structure.stratified and structure.counts_events):
        return jnp.broadcast_to(
            fit.estimate[: structure.subgroups, None], (structure.subgroups, structure.periods)
        )
    weight = fit.absorbed.cells.weight.sum(3)
    start = ratio((weight * fit.baselines).sum(1), weight.sum(1))
    subgroup, period = cell // (2 * structure.periods * structure.trials), cell // 2 % structure.periods
    rest = (
        rows.offset
        + rows.covariates @ fit.slopes(structure)
        + rows.arm * take(fit.subgroup_effects(structure), subgroup)
        + take(structure.by_arm(fit.effects).ravel(), rows.trial * 2 + rows.arm)
    )
    outcome = examine_strata(structure, rows, cell).outcome
    return common_level(
        structure.family, rows, outcome, rest, subgroup * structure.periods + period, start.ravel()
    ).reshape(start.shape)


def _summarise_cells(structure: Structure, rows: Rows, cell: Array, fit: Fit) -> CellSummary:
    cells, working, slopes = fit.absorbed.cells, fit.working, fit.slopes(structure)
    mean_part = cells.mean[..., :-1] @ slopes
    response = cells.mean[..., -1] - mean_part

    def by_cell(some: tuple[Array, ...]) -> Array:
        covariates, weight, informative_weight, working_response, cell = some
        part = covariates @ slopes
        pull = informative_weight * (working_response - part - take(response.ravel(), cell))
        columns = [
            weight * (informative_weight > 0),
            ratio(pull**2, weight),
            weight * (part - take(mean_part.ravel(), cell)) ** 2,
        ]
        return structure.sum_by_cell(columns, cell)

    by_row = rows.covariates, rows.weight, working.informative_weight, working.response, cell
    size, pulls, covariate_squares = sum_in_blocks(by_cell, by_row, rows_in_use(rows.weight))
    squares = ratio(pulls * size, cells.informative_weight)
    return CellSummary(cells.weight, cells.informative_weight, response, size, squares, covariate_squares)
