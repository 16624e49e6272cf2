"""One subgroup's own mixed model, with what the subgroups share held as it is."""

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.estimates import Estimates, estimates, fit_mixed
from metamob_bayes.engine.mixed.variances import Criterion
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.priors.covariance import CovariancePrior


def fit_subgroup(
    structure: Structure, prior: CovariancePrior | None, rows: Rows, sigma: Array, dispersion: Array
) -> tuple[Estimates, Array, Array]:
    """The covariates' part is in the offset. Also gives its share of a Gaussian model's rss and log determinant."""
    known = jnp.log(sigma) if structure.linear or structure.quasi else None
    criterion = Criterion(structure, prior, log_unit=known, dispersion=dispersion)
    subgroup = jnp.zeros_like(rows.people.trial)
    fit = fit_mixed(criterion, rows, subgroup)
    residual = rows.outcome - rows.offset - fit.fitted(structure, rows, rows.of_people(subgroup))
    squares = (rows.weight * residual**2).sum() + (fit.solution.effects * fit.solution.residual).sum()
    return estimates(criterion, rows, subgroup, fit), squares, fit.solution.log_determinant
