"""The posterior density, with every coefficient and random effect taken out of the way.

Given the variance parameters, a linear mixed model's other parameters are jointly normal. For a Gaussian
outcome they are integrated out, and drawn exactly afterwards. For other families that normal only whitens
them: the sampler moves standard normal noise, and the rows' true likelihood corrects the density. Either way
no funnel remains between tau and the trials' effects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from metamob_bayes.engine.posterior.target import (
    WEAK_SD,
    Draw,
    Form,
    Hyper,
    System,
    Target,
    hyper_size,
    noise_sizes,
)
from metamob_bayes.numerics.arrays import take
from metamob_bayes.numerics.linalg import diagonal, small_product
from metamob_bayes.priors.covariance import Heterogeneity


class _Conditional(NamedTuple):
    """The normal distribution of the coordinates and random effects, in units of sigma."""

    hyper: Hyper
    log_density: Array  # of the hyperparameters, in the linear model
    root: Array  # the Cholesky factor of the scaled coordinates' precision, bordered by the response
    scale: Array  # [coordinates]
    term_scales: Array
    trial_root: Array  # [trials, terms, terms]: R, with R' R each trial's covariance given the coordinates
    coupling: Array  # [trials, terms, coordinates + 1]
    log_sigma: Array
    trial_precision: Array


def potential(form: Form, target: Target, system: System, position: Array) -> Array:
    """Minus the log density, up to a constant."""
    count = hyper_size(target)
    given = _condition(form, target, system, position[:count])
    if (rows := target.likelihood) is None:
        return -given.log_density
    noise = position[count:]
    draw = _locate(form, target, system, given, noise, jnp.exp(given.log_sigma))
    by_cell = (rows.cell_loading * take(draw.random_effects, target.strata.unit)[:, None]).sum(2)
    predictor = (
        rows.offset
        + take((draw.levels[:, None] + by_cell).ravel(), rows.cell)
        + rows.design @ draw.coefficients
    )
    move, extras = predictor - rows.predictor, given.hyper.extras
    true = rows.weight * form.family.by_person(rows.outcome, predictor, extras)
    remainder = (true - move * (rows.score - move * rows.information / 2)).sum()
    penalty = form.family.by_effect(rows.effect_map @ draw.coefficients, extras).sum()
    return (noise**2).sum() / 2 + penalty - remainder - given.log_density


def draw_at(
    form: Form, target: Target, system: System, position: Array, noise: Array, chi_squared: Array
) -> Draw:
    """All parameters at a position. A Gaussian model takes its `noise` and `chi_squared` from the caller."""
    count = hyper_size(target)
    given = _condition(form, target, system, position[:count])
    sigma = (
        given.root[-1, -1] / jnp.sqrt(chi_squared) if form.sigma == "conjugate" else jnp.exp(given.log_sigma)
    )
    return _locate(
        form, target, system, given, noise if target.likelihood is None else position[count:], sigma
    )


def _condition(form: Form, target: Target, system: System, position: Array) -> _Conditional:
    spread = jnp.concatenate(target.spread)
    hyper = Hyper(
        *_split(jnp.concatenate(target.centre) + spread * position, [part.size for part in target.centre])
    )
    log_density = -jnp.where(spread == 0, position**2, 0.0).sum() / 2

    log_sigma, precision, cross = target.log_unit, jnp.ones(len(target.gram)), system.cross[0]
    if form.sigma == "sampled":
        log_sigma = hyper.log_sigma[0]
    elif form.sigma == "by-trial":
        log_sigma = target.trial_share @ hyper.log_sigma
        excess = jnp.where(target.trial_share > 0, hyper.log_sigma - log_sigma, 0.0)
        precision = jnp.tile(jnp.exp(-2 * excess), form.sets)
        cross = jnp.tensordot(precision[: excess.size], system.cross, 1)
        log_density -= (excess * (target.trial_df + excess / (2 * WEAK_SD**2))).sum()

    by_set = hyper.heterogeneity.reshape(form.sets, len(form.random_terms) + form.correlated).T
    by_unit = by_set if form.sets == 1 else jnp.repeat(by_set, len(precision) // form.sets, axis=1)
    trial_root, log_determinant = _trial_roots(by_unit, precision[:, None, None] * target.gram)
    coupling = small_product(trial_root * precision[:, None, None], system.trial_cross)
    flat = coupling.reshape(-1, len(cross))
    if (prior := target.prior) is not None:

        def of_set(point: Array) -> Array:
            log_taus = {term: point[place] for place, term in enumerate(form.random_terms)}
            return prior.log_density(
                Heterogeneity(log_taus, jnp.tanh(point[2]) if form.correlated else None, log_sigma)
            )

        log_density += jax.vmap(of_set, 1)(by_set).sum()

    scale, term_scales = jnp.ones(len(cross)), jnp.ones(0)
    if target.shrinkage is not None:
        term_scales, densities = target.shrinkage.scales(hyper.shrinkage, target.candidates)
        log_density += jnp.where(target.spread.shrinkage > 0, densities, 0.0).sum()
        scale = jnp.append(take(jnp.append(1.0, term_scales), target.term + 1), 1.0)
    # Scaling the matrix, and not inverting the scales, keeps it well conditioned as they go to zero.
    matrix = (cross - flat.T @ flat) * scale * scale[:, None] + jnp.eye(len(cross)) * jnp.append(
        target.unit_prior, 0.0
    )
    root = lax.linalg.cholesky(matrix, symmetrize_input=False)
    log_pivots = jnp.log(diagonal(root))
    log_density -= log_determinant / 2 + log_pivots[:-1].sum()
    if form.sigma == "conjugate":
        log_density -= target.df * log_pivots[-1]
    else:
        log_density -= target.df * log_sigma + jnp.exp(2 * (log_pivots[-1] - log_sigma)) / 2
    return _Conditional(
        hyper, log_density, root, scale[:-1], term_scales, trial_root, coupling, log_sigma, precision
    )


def _trial_roots(point: Array, gram: Array) -> tuple[Array, Array]:
    """With F F' the covariance and L L' = I + F' gram F: each unit's L^-1 F', and the log determinants' sum."""
    taus = jnp.exp(point[:2])
    if len(point) < 2:
        tau = taus.sum(0)[:, None, None]
        inner = 1 + tau**2 * gram
        return tau * lax.rsqrt(inner), jnp.log(inner).sum()
    first, shared, second = taus[0], jnp.zeros(()), taus[1]
    if len(point) == 3:
        shared, second = jnp.tanh(point[2]) * second, second / jnp.cosh(point[2])
    baseline, both, effect = gram[:, 0, 0], gram[:, 0, 1], gram[:, 1, 1]
    pulled = both * first + effect * shared
    top = 1 + first * (baseline * first + both * shared) + shared * pulled
    slope = second * pulled / top
    bottom = 1 + second * (second * effect - slope * pulled)
    upper, lower = lax.rsqrt(top), lax.rsqrt(bottom)
    entries = [first * upper, shared * upper, -slope * first * lower, (second - slope * shared) * lower]
    return jnp.stack(entries, axis=1).reshape(-1, 2, 2), jnp.log(top * bottom).sum()


def _locate(
    form: Form, target: Target, system: System, given: _Conditional, noise: Array, sigma: Array
) -> Draw:
    own, by_trial, rest, by_stratum = _split(sigma * noise, noise_sizes(form, target))
    pulled = (given.root[-1, :-1] + own)[:, None]
    solved = lax.linalg.triangular_solve(
        given.root[:-1, :-1], pulled, left_side=True, lower=True, transpose_a=True
    )
    coordinates = given.scale * solved[:, 0]
    coefficients = system.basis @ coordinates + target.rest_mean + target.rest_basis @ rest
    white = given.coupling @ jnp.append(-coordinates, 1.0)
    white += by_trial.reshape(white.shape) if form.random_terms else 0.0
    effects, strata = (given.trial_root * white[..., None]).sum(1), target.strata
    relative_sigma, levels = lax.rsqrt(given.trial_precision), strata.mean
    if form.stratified:
        levels += (
            strata.spread * take(relative_sigma, strata.unit) * by_stratum
            - strata.shift @ coefficients
            - (strata.loading * take(effects, strata.unit)).sum(1)
        )
    return Draw(
        coefficients,
        coordinates,
        effects,
        levels,
        sigma,
        sigma * relative_sigma,
        given.hyper,
        given.term_scales,
    )


def _split(vector: Array, sizes: Sequence[int]) -> list[Array]:
    return jnp.split(vector, np.cumsum(sizes)[:-1].tolist())
