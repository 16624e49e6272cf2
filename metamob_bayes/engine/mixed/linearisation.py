"""The weighted least-squares problem that stands in for a node model near a point."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.mixed.absorption import Working
from metamob_bayes.engine.mixed.marginal import Departure, Slopes, depart
from metamob_bayes.engine.mixed.sparse_data import Strata, profile_adjustment
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.families import Family
from metamob_bayes.numerics.arrays import ratio
from metamob_bayes.numerics.derivatives import derivatives

LEAST_INFORMATION = 1e-12


class Point(NamedTuple):
    predictor: Array  # [rows]: with the random effects at their mode
    covariance: Array  # of the random effects, on the link scale
    variance_point: Array  # the same, as the search for it codes it
    subgroup_effects: Array
    extras: Array
    variance: Array  # [rows]: of the fitted values
    separated: Array  # [rows]: those whose fitted value was running off to infinity
    hat: Array  # [rows]: their leverage, which is the size of Firth's pseudo-observations
    dispersion: Array
    adjusting: Array  # for small strata. That waits until the fit is close, or it could hide a separation.


class Linearised(NamedTuple):
    working: Working
    departure: Departure
    unit: Array  # of the prior, and of the working model's weights
    pearson: Array


def linearise(structure: Structure, rows: Rows, subgroup: Array, strata: Strata, point: Point) -> Linearised:
    model = structure.family
    built_in, weight = isinstance(model, Family), rows.weight / point.dispersion

    def at(predictor: Array, order: int) -> tuple[Array, ...]:
        return derivatives(lambda eta: model.by_person(strata.outcome, eta, point.extras), predictor, order)

    value, score, curvature, third = at(point.predictor, 3)
    information, unit = jnp.maximum(-curvature, LEAST_INFORMATION), jnp.ones(())
    if not built_in:
        information, mean = positive_information(weight, -curvature)
        # A model with parameters of its own has a scale of its own. For a normal one this is sigma.
        unit = lax.rsqrt(mean) if model.parameters else unit
    used = weight * strata.informative
    slopes = Slopes(used * value, used * score, used * information, used * -third)
    # Both corrections act as further data, so the random effects' mode answers to them too.
    correction, stiffening = point.hat * -third / information / 2, jnp.zeros(())
    if (
        isinstance(model, Family)
        and model.outcome == "binary"
        and structure.restricted
        and structure.stratified
    ):
        adjusted = point.adjusting & strata.small & ~point.separated
        correction += adjusted * profile_adjustment(structure, slopes, structure.cell(rows, subgroup))
        # Given its number of events, a stratum's score varies n / (n - 1) times as much. Tau would take the excess.
        stiffening = adjusted * information / jnp.maximum(strata.size - 1, 1.0)
        information += stiffening
        slopes = slopes._replace(information=used * information)

    def moved_by(shift: Array) -> tuple[Array, ...]:
        value, score, curvature = at(point.predictor + shift, 2)
        value, score = value - stiffening * shift**2 / 2, score - stiffening * shift
        return used * value + correction * shift, used * score + correction, used * (curvature - stiffening)

    covariance = point.covariance * (not structure.quasi)
    departure = depart(
        structure, rows, slopes._replace(score=slopes.score + correction), covariance, moved_by
    )
    step = score / information + ratio(correction, slopes.information) + departure.response
    penalty = None
    if model.penalty is not None:
        _, slope, stiffness = derivatives(
            lambda effects: model.by_effect(effects, point.extras), point.subgroup_effects
        )
        stiffness = jnp.maximum(stiffness, 0.0)
        penalty = (slope - stiffness * point.subgroup_effects) * unit**2, stiffness * unit**2
    precision = weight * information * unit**2
    share = precision if built_in else rows.weight
    working = Working(
        point.predictor - rows.offset + step, precision, precision * strata.informative, share, penalty
    )
    return Linearised(
        working, departure, unit, (rows.weight * strata.informative * score**2 / information).sum()
    )


def positive_information(weight: Array, information: Array) -> tuple[Array, Array]:
    """Where a likelihood is not concave, weights are made positive but keep their true mean, also returned."""
    positive = (weight * jnp.maximum(information, 0.0)).sum() / weight.sum()
    mean = jnp.maximum((weight * information).sum() / weight.sum(), positive / 2)
    return mean * jnp.maximum(information / positive, 1e-6), mean
