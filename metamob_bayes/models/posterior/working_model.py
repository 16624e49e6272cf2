"""The one pass over the rows: the linear model that stands in for a posterior's, as weighted cross-products."""

from typing import Any, NamedTuple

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
    """The strata, or the trials if baselines are not stratified, with the average over their people."""

    subgroup: Indices
    trial: Indices
    period: Indices
    people: Floats
    columns: Floats  # [groups, columns]
    loading: Floats  # [groups, terms]
    offset: Floats


class WorkingModel(NamedTuple):
    """Weights are in units of `unit`, which for a Gaussian model is the unknown sigma."""

    cross: Floats  # [1 or trials, columns + 1, columns + 1]
    trial_cross: Floats  # [trials, terms, columns + 1]
    gram: Floats  # [trials, terms, terms]
    groups: Groups
    strata: Strata
    likelihood: Likelihood | None
    level: float  # taken out of the response, and the centre of the baselines' prior
    ridge: float  # the precision of the weak priors, or zero for flat ones
    unit: float
    dispersion: float


def working_model(fit: Model, layout: Layout, device: jax.Device) -> WorkingModel:
    structure, terms = fit._specification.structure, Terms.of(fit, layout.design)
    terms = terms if structure.linear else terms.merged()
    level, ridge = _overall_level(fit, terms), structure.counts_events / WEAK_SD**2
    unit = 1.0 if structure.linear or structure.counts_events else float(fit._estimates.sigma)
    weight, response, dispersion = terms.weight, terms.outcome, 1.0
    if not structure.linear:
        capacity = bucket(len(weight), 64, halves=True)
        # Padding repeats a real row, since a user's likelihood may not be defined at zero.
        outcome, predictor = (
            padded(part, capacity, fill=part[0]) for part in (terms.outcome, terms.predictor)
        )
        found = fit._estimates
        arrays = outcome, predictor, padded(weight, capacity), found.extras, found.residual_df
        expansion = run(expand_rows, structure.family, *arrays, device=device)
        score, information = (np.asarray(part)[: len(weight)] for part in expansion[:2])
        weight, response, dispersion = (
            information * unit**2,
            terms.predictor + score / information,
            float(expansion[2]),
        )

    key = terms.trial
    if layout.stratified:
        key = (terms.subgroup * structure.trials + terms.trial) * layout.periods + terms.period
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    loadings = np.array(
        [[0.0 if term and not arm else 1.0 for term in structure.random_terms or (1,)] for arm in (0, 1)]
    )
    table = np.column_stack([loadings[terms.arm], layout.columns(terms), response - terms.offset - level])
    random, people = loadings.shape[1], np.bincount(group, terms.weight).astype(float)
    means = _sum_by(terms.weight, table[:, :-1], group) / people[:, None] * layout.stratified
    table[:, :-1] -= means[group]
    offset = np.bincount(group, terms.weight * terms.offset) / people
    groups = Groups(
        terms.subgroup[first],
        terms.trial[first],
        terms.period[first],
        people,
        means[:, random:],
        means[:, :random],
        offset,
    )

    likelihood: Any = None
    if not structure.linear:
        effect_map = np.eye(layout.width)[layout.effects]
        effect_map[:, layout.slopes] = -layout.means * layout.is_interaction
        by_row = (
            outcome,
            terms.weight / dispersion,
            terms.offset + level,
            table[:, random:-1],
            (2 * group + terms.arm).astype(np.int32),
        )
        likelihood = Likelihood._make(
            [
                *(padded(part, capacity, *part.shape[1:]) for part in by_row[:2]),
                padded(by_row[2], capacity, fill=predictor[0]),
                *(padded(part, capacity, *part.shape[1:]) for part in by_row[3:]),
                loadings - groups.loading[:, None],
                predictor,
                *expansion[:2],
                effect_map if structure.family.penalty else effect_map[:0],
            ]
        )

    # A stratum's level is integrated out by centring on it. Its prior acts as one more row, of zeros.
    precision = np.bincount(group, weight) + ridge
    centres = _sum_by(weight, table, group) / precision[:, None] * layout.stratified
    table -= centres[group]
    table, weight = np.concatenate([table, centres]), np.concatenate([weight, np.full(len(centres), ridge)])
    trial = np.concatenate([terms.trial, groups.trial])
    by_trial = np.stack([_sum_by(weight * table[:, term], table, trial) for term in range(random)], axis=1)
    rows = [trial == one for one in range(len(by_trial))] if structure.residual_by_trial else [slice(None)]
    cross = np.stack([(weight[some] * table[some, random:].T) @ table[some, random:] for some in rows])
    strata: Any = (
        centres[:, -1],
        precision**-0.5,
        centres[:, random:-1],
        centres[:, :random],
        groups.trial.astype(np.int32),
    )
    return WorkingModel(
        cross,
        by_trial[..., random:],
        by_trial[..., :random],
        groups,
        Strata(*strata),
        likelihood,
        level,
        ridge,
        unit,
        dispersion,
    )


def _overall_level(fit: Model, terms: Terms) -> float:
    """On the link scale, without the offset."""
    family, share = fit._specification.structure.family, terms.weight / terms.weight.sum()
    mean, kind = share @ terms.outcome, family.outcome if isinstance(family, Family) else "real"
    if kind == "count":
        return float(np.log(mean / (share @ np.exp(terms.offset))))
    return float(
        (np.log(mean / (1 - mean)) if kind == "binary" else share @ terms.predictor) - share @ terms.offset
    )


def _sum_by(weight: Floats, table: Floats, group: Indices) -> Floats:
    from scipy.sparse import csr_array  # Slow to import.

    return csr_array((weight, (group, np.arange(len(group))))) @ table
