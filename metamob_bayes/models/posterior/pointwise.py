"""What checks of a posterior need by row: the log-likelihood, and replicated outcomes."""

import math
from typing import NamedTuple

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.posterior.expansion import row_log_likelihood
from metamob_bayes.families import Family
from metamob_bayes.models.eligibility import scorable
from metamob_bayes.models.posterior.draws import Draws
from metamob_bayes.models.posterior.regression import Terms
from metamob_bayes.models.posterior.run import design_of
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.result import Model
from metamob_bayes.numerics.buckets import padded
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.devices import find_device

_BLOCK = 2**18


class Pointwise(NamedTuple):
    """An observation is a person or, for survival, a person's period at risk."""

    observed: np.ndarray  # [observations]
    replicated: np.ndarray | None  # [draws, observations]: a node model cannot be sampled from
    log_likelihood: Floats  # [draws, people]
    person: Indices  # [people]: the position among the fitted rows


def pointwise_at(fit: Model, draws: Draws, which: Indices, random: np.random.Generator) -> Pointwise:
    """An imputed outcome is no observation. Each draw sees the covariates of its own imputation."""
    draws, observed = draws.part(which), scorable(fit.ipd._coded)[fit._sample.kept]
    if fit.imputations is None:
        return _pointwise(fit, draws, observed, random)
    owner = which % len(fit.imputations)
    parts = [
        _pointwise(fit.per_imputation(index), draws.part(np.flatnonzero(owner == index)), observed, random)
        for index in np.unique(owner).tolist()
    ]
    back = np.argsort(np.argsort(owner, kind="stable"))
    replicated = [part.replicated for part in parts if part.replicated is not None]
    return parts[0]._replace(
        replicated=np.concatenate(replicated)[back] if replicated else None,
        log_likelihood=np.concatenate([part.log_likelihood for part in parts])[back],
    )


def _pointwise(fit: Model, draws: Draws, among: np.ndarray, random: np.random.Generator) -> Pointwise:
    """For the fitted rows marked in `among`, each in its own trial. Whole weights become repeated people."""
    terms, weight = Terms.of(fit, design_of(fit)), fit._sample.weight
    whole = bool((weight == np.rint(weight)).all())
    person = np.repeat(np.arange(len(weight)), (weight.astype(np.intp) if whole else 1) * among)
    lengths = np.bincount(terms.person)[person]
    starts = np.cumsum(lengths) - lengths
    row = np.repeat(np.searchsorted(terms.person, person) - starts, lengths) + np.arange(lengths.sum())
    terms = Terms._make(part[row] for part in terms)
    share = terms.weight / (weight[terms.person] if whole else 1)

    count, family = len(draws.effects), fit._specification.structure.family
    # ArviZ tells counts from measurements by their type.
    kind = np.int64 if fit._specification.structure.counts_events else np.float64
    replicated = np.empty((count, len(row)), kind) if isinstance(family, Family) else None
    log_likelihood, step = np.empty((count, len(person))), max(_BLOCK // len(row), 1)
    for some in (slice(first, first + step) for first in range(0, count, step)):
        part = draws.part(some)
        predictor = (
            part.trial_baselines[:, terms.subgroup, terms.trial, terms.period]
            + terms.arm
            * (
                part.effects[:, terms.subgroup]
                + part.trial_effects[:, part.set_of(terms.subgroup), terms.trial]
            )
            + part.slopes @ terms.covariates.T
            + terms.offset
        )
        by_row, outcomes = _at_draws(fit, part, terms, predictor, random)
        log_likelihood[some] = np.add.reduceat(share * by_row, starts, axis=1)
        if replicated is not None:
            # Someone censored within a period was at risk for only a share of it.
            at_risk = (
                random.random(predictor.shape) < terms.weight / weight[terms.person]
                if len(row) > len(person)
                else 1
            )
            replicated[some] = outcomes * at_risk
    return Pointwise(terms.outcome.astype(kind), replicated, log_likelihood, person)


def _at_draws(
    fit: Model, draws: Draws, terms: Terms, predictor: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """The log-likelihood and a replicate of each row, by [draw, row]."""
    family = fit._specification.structure.family
    if fit._specification.structure.linear:
        sigma = draws.trial_sigma[:, terms.trial]
        density = -(((terms.outcome - predictor) / sigma) ** 2) / 2 - np.log(sigma * math.sqrt(2 * math.pi))
        return density, random.normal(predictor, sigma)
    mean, kind = family.expected(predictor), family.outcome if isinstance(family, Family) else None
    if (dispersion := draws.dispersion[0]) > 1:
        from scipy.stats import nbinom  # Slow to import.

        spread = nbinom(mean / (dispersion - 1), 1 / dispersion)
        return spread.logpmf(terms.outcome), spread.rvs(random_state=random)
    size = -(-predictor.size // _BLOCK) * _BLOCK
    extras = padded(np.repeat(draws.extras, predictor.shape[1], axis=0), size, draws.extras.shape[1])
    flat = padded(np.tile(terms.outcome, len(predictor)), size), padded(predictor.ravel(), size), extras
    density = np.asarray(run(row_log_likelihood, family, *flat, device=find_device(None)))[: predictor.size]
    return density.reshape(predictor.shape), random.poisson(mean) if kind == "count" else random.random(
        mean.shape
    ) < mean
