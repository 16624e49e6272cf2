"""The reduced likelihood as a function of the random effects' covariance, with closed-form derivatives.

`covariance` is always in units of the residual variance. It is never inverted, so it may be singular.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.mixed.reduction import Reduced
from metamob_bayes.numerics.linalg import small_product, whiten


class Solution(NamedTuple):
    """With V the outcome's covariance and P its REML projection, Z'PZ is `blockdiag(precision) - root root'`."""

    precision: Array  # [trials, terms, terms]
    root: Array  # [trials, terms, width]
    residual: Array  # [trials, terms]: Z'Py
    effects: Array  # [trials, terms]: the random effects' conditional means
    effect_variance: Array  # [trials, terms, terms]: their variance, were the coefficients known
    effect_root: Array  # [trials, terms, width]: times its transpose, the rest of their covariance
    rss: Array
    log_determinant: Array


class Expansion(NamedTuple):
    """A value with its gradient and Hessian, along a basis of covariance matrices."""

    value: Array
    gradient: Array
    hessian: Array

    def at(self, move: Array) -> Array:
        return self.value + (move * (self.gradient + (self.hessian * move).sum(1) / 2)).sum()


def solve(reduced: Reduced, covariance: Array, restricted: bool) -> Solution:
    shrink, determinant = damping(reduced.gram, covariance)
    effect_variance = small_product(covariance, shrink)
    # Each large matrix product has one side that a batch of covariances shares, so it is one product for all.
    factor, score = _turned(reduced.factor), reduced.score
    inner = jnp.eye(len(factor[0])) - _by_trial(effect_variance, factor) @ factor[0].T
    white = whiten(inner, reduced.width)
    white_factor = [white.inverse_root @ columns for columns in factor]
    root, effect_root = (
        _by_trial(matrices, white_factor).reshape(reduced.factor.shape[::-1]).T
        for matrices in (shrink, effect_variance)
    )
    pulled = white.inverse_root @ (factor[0] @ _by_trial(effect_variance, _turned(score)))
    moved = score + (pulled @ white.inverse_root @ factor[0]).reshape(score.shape[::-1]).T
    residual, effects = (
        small_product(matrices, moved[..., None])[..., 0] for matrices in (shrink, effect_variance)
    )
    if restricted:
        log_determinant = jnp.log(determinant).sum() + white.log_determinant + reduced.log_determinant
    else:
        log_determinant = jnp.log(damping(reduced.full_gram, covariance)[1]).sum()
    return Solution(
        precision=small_product(shrink, reduced.gram),
        root=root,
        residual=residual,
        effects=effects,
        effect_variance=effect_variance,
        effect_root=effect_root,
        rss=reduced.rss - (effects * reduced.score).sum(),
        # A pivot is lost only to rounding, at an absurd covariance. NaN makes a search step back.
        log_determinant=jnp.where(white.kept.sum() == reduced.width, log_determinant, jnp.nan),
    )


def _turned(columns: Array) -> list[Array]:
    """[trials, terms, ...] as [..., terms x trials]; and for two terms, the same with the terms exchanged."""
    terms = columns.shape[1]
    return [
        jnp.concatenate([columns[:, (term + turn) % terms].T for term in range(terms)], axis=-1)
        for turn in range(terms)
    ]


def _by_trial(matrices: Array, turned: list[Array]) -> Array:
    """Each trial's matrix times its entries of some columns, in a form that XLA vectorizes along the trials."""
    terms = len(turned)
    parts = [
        jnp.concatenate([matrices[:, term, (term + turn) % terms] for term in range(terms)]) * columns
        for turn, columns in enumerate(turned)
    ]
    return sum(parts[1:], parts[0])


def expand(
    reduced: Reduced, covariance: Array, basis: Array, restricted: bool
) -> tuple[Expansion, Expansion]:
    """The log determinant and the residual sum of squares, to second order along `basis`."""
    solution = solve(reduced, covariance, restricted)
    directions = basis[:, None]
    moved = (directions * solution.residual[:, None]).sum(3)
    through_root = (moved[..., None] * solution.root).sum((1, 2))
    rss = Expansion(
        solution.rss,
        -(moved * solution.residual).sum((1, 2)),
        2
        * (
            _inner(moved, (solution.precision * moved[:, :, None]).sum(3))
            - _inner(through_root, through_root)
        ),
    )

    if restricted:
        precision = solution.precision
        explained = (solution.root[:, :, None] * solution.root[:, None]).sum(3)
        width = solution.root.shape[2]
        turned = small_product(directions, solution.root).reshape(len(basis), -1, width)
        squares = (turned.swapaxes(1, 2) @ solution.root.reshape(-1, width)).reshape(len(basis), -1)
        across_trials = squares @ squares.T
    else:
        precision = small_product(damping(reduced.full_gram, covariance)[0], reduced.full_gram)
        explained, across_trials = jnp.zeros_like(precision), jnp.zeros(())
    within_trials = _inner(
        small_product(precision, directions), small_product(directions, precision - 2 * explained)
    )
    log_determinant = Expansion(
        solution.log_determinant,
        (directions * (precision - explained)).sum((1, 2, 3)),
        -(within_trials + within_trials.T) / 2 - across_trials,
    )
    return log_determinant, rss


def damping(gram: Array, covariance: Array) -> tuple[Array, Array]:
    """The inverse and the determinant of I + gram covariance, for each trial."""
    matrix = jnp.eye(len(covariance)) + small_product(gram, covariance)
    if len(covariance) == 1:
        return 1 / matrix, matrix[:, 0, 0]
    determinant = matrix[:, 0, 0] * matrix[:, 1, 1] - matrix[:, 0, 1] * matrix[:, 1, 0]
    adjugate = (matrix[:, :1, :1] + matrix[:, 1:, 1:]) * jnp.eye(2) - matrix
    return adjugate / determinant[:, None, None], determinant


def _inner(left: Array, right: Array) -> Array:
    """Inner products between the items along the first axes."""
    return (left.reshape(len(left), 1, -1) * right.reshape(1, len(right), -1)).sum(2)
