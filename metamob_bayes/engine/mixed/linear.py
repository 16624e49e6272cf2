"""The Gaussian mixed model, with one residual variance or one for each trial."""

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.mixed.absorption import Working
from metamob_bayes.engine.mixed.leverage import leverage
from metamob_bayes.engine.mixed.reduction import Projection
from metamob_bayes.engine.mixed.variances import Criterion
from metamob_bayes.engine.mixed.weighted import Fit, fit_weighted
from metamob_bayes.engine.rows import Rows
from metamob_bayes.numerics.arrays import blank_like, ratio, sum_by, take
from metamob_bayes.numerics.status import Status

MAX_REWEIGHTINGS = 200


def fit_linear(criterion: Criterion, rows: Rows, subgroup: Array) -> Fit:
    structure = criterion.structure
    response = rows.outcome - rows.offset

    def fit_with(weight: Array) -> tuple[Fit, Projection]:
        working = Working(response, weight, weight, rows.weight)
        return fit_weighted(criterion, rows, subgroup, working, criterion.starts(), criterion.probes)

    if not structure.residual_by_trial:
        return fit_with(rows.weight)[0]

    people = sum_by(rows.weight, rows.trial, structure.trials)

    def reweight(state: tuple[Fit, Array, Array, Array]) -> tuple[Fit, Array, Array, Array]:
        _, scale, _, rounds = state
        fit, projection = fit_with(rows.weight / take(scale, rows.trial))
        residual = response - fit.fitted(structure, rows, subgroup)
        hat = fit.working.weight * leverage(structure, rows, subgroup, fit, projection)
        squares, spent = sum_by(
            jnp.stack([rows.weight * residual**2, hat], 1), rows.trial, structure.trials
        ).T
        # The scales' geometric mean is held at one. A prior in the outcome's units pulls on it, by `slack`.
        slack = ((squares / scale).sum() / fit.sigma**2 - (people - spent).sum()) / people.sum()
        log_scale = jnp.log(jnp.where(people > 0, ratio(squares, people * (1 + slack) - spent), 1.0))
        updated = jnp.where(people > 0, jnp.exp(log_scale - (people * log_scale).sum() / people.sum()), 1.0)
        return fit._replace(trial_scale=scale), updated, jnp.abs(jnp.log(updated / scale)).max(), rounds + 1

    start = (
        blank_like(lambda: fit_with(rows.weight)[0]),
        jnp.ones(structure.trials),
        jnp.ones(()),
        jnp.int32(0),
    )
    fit, _, change, _ = lax.while_loop(
        lambda state: (state[2] > 1e-9) & (state[3] < MAX_REWEIGHTINGS), reweight, start
    )
    return fit._replace(
        status=jnp.maximum(fit.status, jnp.where(change < 1e-5, Status.OK, Status.NOT_CONVERGED))
    )
