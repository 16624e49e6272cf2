"""One step of component-wise, likelihood-based boosting, after Griesbach, Groll and Bergherr.

Intercepts and treatment effects are not boosted: they are always at their best, given the rest.
"""

from functools import partial

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.mixed.likelihood import damping
from metamob_bayes.engine.mixed.variances import Criterion
from metamob_bayes.engine.rows import Rows
from metamob_bayes.engine.sparse.problem import Position, Problem, same_term
from metamob_bayes.numerics.arrays import ratio, take
from metamob_bayes.numerics.cpu_loops import as_one_kernel
from metamob_bayes.numerics.derivatives import second_order
from metamob_bayes.numerics.linalg import small_product
from metamob_bayes.numerics.newton import minimise
from metamob_bayes.priors.custom import holds_custom

_TIE = 1e-9
_SETTLED = 1e-13


def boosting_step(
    criterion: Criterion, rows: Rows, problem: Problem, roots: Array, start: Position, length: Array
) -> Position:
    """`roots` are the terms' inverse roots. With a `length` of zero, only the correction is applied."""
    selection, null = rows.selection, problem.null
    assert selection is not None
    same, across = same_term(selection), problem.trial_cross[..., :-1]

    # The term that gains most for each of its columns takes a share of its Fisher step.
    score = (
        problem.cross[:-1, -1]
        - problem.cross[:-1, :-1] @ start.slopes
        - (across * start.effects[..., None]).sum((0, 1))
    )
    white = roots @ score
    gain = jnp.where(selection.free, 0.0, ratio(same @ white**2, same @ (roots != 0).any(1)))
    best = take(selection.term, jnp.argmax(gain >= gain.max() * (1 - _TIE)))
    slopes = start.slopes + jnp.where(selection.free, 1.0, length * (selection.term == best)) * (
        white @ roots
    )
    if not criterion.structure.random_terms:
        given = problem.given(slopes)
        return start._replace(
            slopes=slopes,
            log_sigma=_log_sigma(criterion, given.rss, given.people - given.rank - (slopes != 0).sum()),
        )

    # Then, by themselves, the random effects take the same share of their penalized step.
    given, covariance = problem.given(slopes), criterion.covariance(start.variance_point)
    variance = small_product(covariance, damping(null.gram, covariance)[0])

    def shared(effects: Array) -> Array:
        return (null.factor * (null.factor * effects[..., None]).sum((0, 1))).sum(2)

    target = (variance * (given.score + shared(start.effects))[:, None]).sum(2)
    effects = start.effects + length * (target - start.effects)
    # What trial-level covariates could explain is left to them.
    effects -= (selection.trial_basis * (selection.trial_basis * effects[..., None]).sum(0)).sum(2)

    trials = rows.trial_count.astype(float)
    spare = trials - (selection.trial_basis**2).sum((0, 2)).max()
    rss = (
        given.rss
        + (effects * ((null.gram * effects[:, None]).sum(2) - shared(effects) - 2 * given.score)).sum()
    )
    spent = given.rank + (slopes != 0).sum() + (variance * null.gram).sum() * spare / trials
    log_sigma = _log_sigma(criterion, rss, given.people - spent)
    real = (jnp.arange(len(effects)) < rows.trial_count)[:, None, None]
    squares = (effects[..., None] * effects[:, None]).sum(0) * jnp.exp(-2 * log_sigma) + (
        real * variance
    ).sum(0) * spare / trials

    def loss(point: Array) -> Array:
        """The expected deviance of the random effects, less the prior: the M step of EM."""
        at = criterion.heterogeneity(point, log_sigma)
        assert criterion.prior is not None
        log_taus = list(at.log_tau.values())
        spread = sum(squares[term, term] * jnp.exp(-2 * log_tau) for term, log_tau in enumerate(log_taus))
        log_determinant = 2 * sum(log_taus)
        if at.rho is not None:
            spread = (spread - 2 * at.rho * squares[0, 1] * jnp.exp(-sum(log_taus))) / (1 - at.rho**2)
            log_determinant += jnp.log1p(-(at.rho**2))
        return (spare * log_determinant + spread) / 2 - criterion.prior.penalty(at)

    search = partial(minimise, second_order(loss), start.variance_point, settled=_SETTLED)
    # A user's density may hold operations that XLA cannot put in one kernel.
    mode = search() if holds_custom(criterion.prior) else as_one_kernel(search)
    return Position(slopes, mode.point, effects, log_sigma, mode.converged)


def _log_sigma(criterion: Criterion, rss: Array, df: Array) -> Array:
    return jnp.log(rss / jnp.maximum(df, 1.0)) / 2 if criterion.log_unit is None else criterion.log_unit
