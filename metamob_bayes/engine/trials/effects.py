"""The effects in the fitted trials and in a new one, from participant rows or from each trial's estimate."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.estimates import fit_mixed
from metamob_bayes.engine.mixed.intervals import conditional_moments, posterior_intervals
from metamob_bayes.engine.mixed.likelihood import solve
from metamob_bayes.engine.mixed.reduction import Reduced
from metamob_bayes.engine.mixed.variances import PROBES, Criterion, estimate_variances
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.numerics.newton import Minimum
from metamob_bayes.numerics.status import Status
from metamob_bayes.priors.covariance import CovariancePrior


class Targets(NamedTuple):
    """Treatment effects, each for some mix of people in some trial."""

    shares: Array  # [targets, subgroups]
    moderators: Array  # [targets, covariates]: what each coefficient counts
    trial: Array  # int32 [targets]: -1 is the average trial, and the capacity of trials is a new one


class Effects(NamedTuple):
    estimate: Array
    se: Array
    interval: tuple[Array, Array] | None  # under a prior
    tau1: Array
    status: Array


class _Combinations(NamedTuple):
    """Of coefficients and random effects, with the fields of `LeastSquares` that intervals need."""

    estimate: Array
    transfer: Array
    variance: Array


def one_stage(
    structure: Structure, prior: CovariancePrior | None, rows: Rows, subgroup: Array, targets: Targets
) -> Effects:
    criterion = Criterion(structure, prior)
    fit = fit_mixed(criterion, rows, subgroup)
    plain, first = fit.least_squares, structure.subgroups

    def combined(values: Array) -> Array:
        return jnp.tensordot(targets.shares, values[first : 2 * first], 1) + jnp.tensordot(
            targets.moderators, values[2 * first : -1], 1
        )

    variance = targets.shares**2 @ plain.own_covariance[:, 1, 1]
    variance += (combined(plain.covariate_root) ** 2).sum(1) - (combined(plain.removed_root) ** 2).sum(1)
    return _in_trials(
        criterion if structure.linear else criterion._replace(log_unit=jnp.log(fit.sigma)),
        fit.reduced,
        _Combinations(combined(plain.estimate), combined(plain.transfer), variance),
        targets.trial,
        fit.mode,
        fit.sigma,
    )._replace(status=fit.status)


def two_stage(
    structure: Structure, prior: CovariancePrior | None, effect: Array, precision: Array, sigma: Array
) -> Effects:
    """The average effect and a new trial's, from estimates of known precision. `sigma` is the prior's unit."""
    weight = precision * sigma**2
    total, gram = weight.sum(), weight[:, None, None]
    mean, zero = weight @ effect / total, jnp.zeros(())
    reduced = Reduced(
        gram=gram,
        factor=gram / jnp.sqrt(total),
        width=jnp.int32(1),
        score=(weight * (effect - mean))[:, None],
        full_gram=gram,
        rss=zero,
        people=zero,
        rank=zero,
        log_determinant=zero,
    )
    criterion = Criterion(structure, prior, log_unit=jnp.log(sigma))
    mode = estimate_variances(criterion, reduced, criterion.starts(), len(PROBES))
    twice = _Combinations(*(jnp.stack([part] * 2) for part in (mean, weight[:, None] / total, 1 / total)))
    return _in_trials(criterion, reduced, twice, jnp.array([-1, effect.size]), mode, sigma)


def _in_trials(
    criterion: Criterion, reduced: Reduced, fixed: _Combinations, trial: Array, mode: Minimum, sigma: Array
) -> Effects:
    """Each combination plus its trial's random effect. A new trial is one more, which has no data."""

    def with_new(values: Array) -> Array:
        return jnp.concatenate([values, jnp.zeros_like(values[:1])])

    reduced = reduced._replace(
        **{name: with_new(getattr(reduced, name)) for name in ("gram", "factor", "score", "full_gram")}
    )
    structure, own = criterion.structure, trial[:, None] == jnp.arange(len(reduced.score))
    transfer = jnp.pad(fixed.transfer, ((0, 0), (0, 1), (0, 0)))
    whole: Any = fixed._replace(transfer=transfer.at[..., -1].add(-1.0 * own * structure.random_effect))
    covariance = criterion.covariance(mode.point)
    estimate, variance = conditional_moments(whole, solve(reduced, covariance, structure.restricted))
    return Effects(
        estimate,
        sigma * jnp.sqrt(variance),
        None if criterion.prior is None else posterior_intervals(criterion, reduced, whole, mode),
        sigma * jnp.sqrt(covariance[-1, -1]),
        jnp.where(mode.converged, Status.OK, Status.NOT_CONVERGED),
    )
