"""The one pass over the rows: the linear model that stands in for a posterior's, as weighted cross-products."""

from typing import Any, NamedTuple, cast

import jax
import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.posterior.expansion import expand_rows
from metamob_bayes.engine.posterior.target import WEAK_SD, Likelihood, Strata
from metamob_bayes.families import Family
from metamob_bayes.models.posterior.regression import Layout, Terms
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.result import Model
from metamob_bayes.numerics.buckets import bucket, padded
from metamob_bayes.numerics.compilation import run


class Groups(NamedTuple):
    """The strata, or the units if baselines are not stratified, with the average over their people."""

    subgroup: Indices
    trial: Indices
    period: Indices
    unit: Indices
    people: Floats
    columns: Floats  # [groups, columns]
    loading: Floats  # [groups, terms]
    offset: Floats


class WorkingModel(NamedTuple):
    """Weights are in units of `scale`, which for a Gaussian model is the unknown sigma."""

    cross: Floats  # [1 or trials, columns + 1, columns + 1]
    trial_cross: Floats  # [units, terms, columns + 1]
    gram: Floats  # [units, terms, terms]
    groups: Groups
    strata: Strata
    likelihood: Likelihood | None
    level: float  # taken out of the response, and the centre of the baselines' prior
    ridge: float  # the precision of the weak priors, or zero for flat ones
    scale: float
    dispersion: float


def working_model(fit: Model, layout: Layout, device: jax.Device) -> WorkingModel:
    structure, terms = fit._specification.structure, Terms.of(fit, layout.design)
    terms = terms if structure.linear else terms.merged()
    level, ridge = _overall_level(fit, terms), structure.counts_events / WEAK_SD**2
    scale = 1.0 if structure.linear or structure.counts_events else float(fit._estimates.sigma)
    loadings = np.array(
        [[0.0 if term and not arm else 1.0 for term in structure.random_terms or (1,)] for arm in (0, 1)]
    )
    table = np.column_stack([loadings[terms.arm], layout.columns(terms), terms.outcome])
    random = loadings.shape[1]
    groups, group = _groups(layout, terms, table[:, :-1], random)
    table[:, :-1] -= np.hstack([groups.loading, groups.columns])[group]

    weight, likelihood, dispersion = terms.weight, None, 1.0
    if not structure.linear:
        cells = (2 * group + terms.arm).astype(np.int32), loadings - groups.loading[:, None]
        likelihood, dispersion = _likelihood(
            fit, layout, terms._replace(offset=terms.offset + level), table[:, random:-1], cells, device
        )
        score, information = (
            np.asarray(part)[: len(weight)] for part in (likelihood.score, likelihood.information)
        )
        weight, table[:, -1] = information * scale**2, terms.predictor + score / information
    table[:, -1] -= terms.offset + level

    # A stratum's level is integrated out by centring on it. Its prior acts as one more row, of zeros.
    precision = np.bincount(group, weight) + ridge
    centres = sum_by(weight, table, group, len(precision)) / precision[:, None] * layout.stratified
    table -= centres[group]
    table, weight = np.concatenate([table, centres]), np.concatenate([weight, np.full(len(centres), ridge)])
    unit, units = np.concatenate([layout.unit(terms), groups.unit]), layout.sets * layout.trial_capacity
    by_unit = np.stack(
        [sum_by(weight * table[:, term], table, unit, units) for term in range(random)], axis=1
    )
    rows: list[Any] = [slice(None)]
    if structure.residual_by_trial:
        rows = [unit % layout.trial_capacity == trial for trial in range(layout.trial_capacity)]
    cross = np.stack([(weight[some] * table[some, random:].T) @ table[some, random:] for some in rows])
    strata: Any = (
        centres[:, -1],
        precision**-0.5,
        centres[:, random:-1],
        centres[:, :random],
        groups.unit.astype(np.int32),
    )
    return WorkingModel(
        cross,
        by_unit[..., random:],
        by_unit[..., :random],
        groups,
        Strata(*strata),
        likelihood,
        level,
        ridge,
        scale,
        dispersion,
    )


def _groups(layout: Layout, terms: Terms, table: Floats, random: int) -> tuple[Groups, Indices]:
    """With each row's group. `table` holds Z and then the columns."""
    unit = key = layout.unit(terms)
    if layout.stratified:
        key = (terms.subgroup * layout.trials + terms.trial) * layout.periods + terms.period
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    people = np.bincount(group, terms.weight).astype(float)
    means = sum_by(terms.weight, table, group, len(people)) / people[:, None] * layout.stratified
    offset = np.bincount(group, terms.weight * terms.offset) / people
    labels = terms.subgroup[first], terms.trial[first], terms.period[first], unit[first]
    return Groups(*labels, people, means[:, random:], means[:, :random], offset), group


def _likelihood(
    fit: Model, layout: Layout, terms: Terms, design: Floats, cells: tuple[Any, Floats], device: jax.Device
) -> tuple[Likelihood, float]:
    """The padded rows with their expansion about the fit, and the dispersion."""
    family, found = fit._specification.structure.family, fit._estimates
    capacity = bucket(len(design), 64, halves=True)
    # Padding repeats a real row, since a user's likelihood may not be defined at zero.
    outcome, predictor, offset = (
        padded(part, capacity, fill=part[0]) for part in (terms.outcome, terms.predictor, terms.offset)
    )
    weight = padded(terms.weight, capacity)
    score, information, dispersion = run(
        expand_rows, family, outcome, predictor, weight, found.extras, found.residual_df, device=device
    )
    effect_map = np.eye(layout.width)[layout.effects]
    effect_map[:, layout.slopes] = -layout.means * layout.is_interaction
    likelihood = cast("Any", Likelihood)(
        outcome,
        weight / dispersion,
        offset,
        padded(design, capacity, layout.width),
        padded(cells[0], capacity),
        cells[1],
        predictor,
        score,
        information,
        effect_map if family.penalty else effect_map[:0],
    )
    return likelihood, float(dispersion)


def _overall_level(fit: Model, terms: Terms) -> float:
    """On the link scale, without the offset."""
    family, share = fit._specification.structure.family, terms.weight / terms.weight.sum()
    mean, kind = share @ terms.outcome, family.outcome if isinstance(family, Family) else "real"
    if kind == "count":
        return float(np.log(mean / (share @ np.exp(terms.offset))))
    return float(
        (np.log(mean / (1 - mean)) if kind == "binary" else share @ terms.predictor) - share @ terms.offset
    )


def sum_by(weight: Floats, table: Floats, group: Indices, groups: int) -> Floats:
    from scipy.sparse import csr_array  # Slow to import.

    return csr_array((weight, (group, np.arange(len(group)))), (groups, len(group))) @ table
