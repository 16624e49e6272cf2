"""A likelihood by row: to second order about a fit, and at the draws."""

import jax
import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.mixed.linearisation import LEAST_INFORMATION, positive_information
from metamob_bayes.engine.mixed.sparse_data import excess_dispersion
from metamob_bayes.families import POISSON, Family, NodeModel
from metamob_bayes.numerics.derivatives import derivatives


def expand_rows(
    family: NodeModel, outcome: Array, predictor: Array, weight: Array, extras: Array, df: Array
) -> tuple[Array, Array, Array]:
    """Each row's weighted score and information, and the dispersion that they have been divided by."""
    _, score, curvature = derivatives(lambda eta: family.by_person(outcome, eta, extras), predictor)
    if isinstance(family, Family):
        information = jnp.maximum(-curvature, LEAST_INFORMATION)
    else:
        information = positive_information(weight, -curvature)[0]
    pearson = (weight * score**2 / information).sum()
    dispersion = excess_dispersion(pearson, df) if family is POISSON else jnp.ones(())
    return weight * score / dispersion, weight * information / dispersion, dispersion


def row_log_likelihood(family: NodeModel, outcome: Array, predictor: Array, extras: Array) -> Array:
    """With its constant, and with each row's own values of a node model's parameters."""
    by_row = jax.vmap(family.by_person)(outcome[:, None], predictor[:, None], extras)
    return by_row[:, 0] + family.constant(outcome)
