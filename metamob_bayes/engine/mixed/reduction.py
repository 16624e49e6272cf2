"""The one pass over the rows: take the least-squares fit out of the outcome and the random effects.

Intercepts and effects are absorbed through cell means, so their dummy columns are never built. What
remains has the size of the random effects, however many rows, subgroups and covariates there are.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.mixed.absorption import Absorbed, Centring, Working, fit_cells, subgroup_terms
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.numerics.arrays import ratio
from metamob_bayes.numerics.linalg import COLLINEAR, diagonal, whiten

ROUNDING = 1e-24
"""A sum of squares below this share of the uncentred one is rounding error."""


class Reduced(NamedTuple):
    """With H the least-squares projection, Z'(I - H)Z is `blockdiag(gram) - factor factor'`."""

    gram: Array  # [trials, terms, terms]
    factor: Array  # [trials, terms, width]
    width: Array  # the columns of `factor` in use
    score: Array  # [trials, terms]: Z'(I - H)y
    full_gram: Array  # Z'Z, which ML needs
    rss: Array
    people: Array
    rank: Array
    log_determinant: Array  # of X'X


class LeastSquares(NamedTuple):
    """The coefficients: each subgroup's intercept, then its effect, then the covariates'.

    Last comes the first subgroup's effect at the average moderator. Given random effects b, they are
    `estimate - transfer b`.
    """

    estimate: Array
    transfer: Array  # [coefficients, trials, terms]
    own_covariance: Array  # [subgroups, 2, 2]: of an intercept and its effect, were the covariates' known
    covariate_root: Array  # [coefficients, covariates]: times its transpose, the rest of the covariance
    removed_root: Array  # [coefficients, subgroups or 0]: likewise, what a penalty takes away
    kept: Array  # [covariates]

    @property
    def variance(self) -> Array:
        effect = self.own_covariance[:, 1, 1]
        own = jnp.concatenate([self.own_covariance[:, 0, 0], effect, jnp.zeros(self.kept.size), effect[:1]])
        return own + (self.covariate_root**2).sum(1) - (self.removed_root**2).sum(1)

    def covariance(self, columns: slice) -> Array:
        """Some columns of the coefficients' covariance matrix."""
        subgroups = len(self.own_covariance)
        position = jnp.arange(self.estimate.size)
        position = position.at[-1].set(subgroups)
        has_own, subgroup, kind = position < 2 * subgroups, position % subgroups, position // subgroups % 2
        own = self.own_covariance[subgroup[:, None], kind[:, None], kind[columns]]
        own *= has_own[:, None] & has_own[columns] & (subgroup[:, None] == subgroup[columns])
        removed = self.removed_root @ self.removed_root[columns].T
        return own + self.covariate_root @ self.covariate_root[columns].T - removed


class Projection(NamedTuple):
    """What it takes to go back from the reduced problem to single rows."""

    white_covariates: Array  # [rows, covariates]: orthonormal, and orthogonal to intercepts and effects
    white_transfer: Array  # [trials, terms, covariates]: Z' white_covariates


class Crossed(NamedTuple):
    """The covariates and then the response, net of intercepts and effects."""

    absorbed: Absorbed
    centring: Centring
    cross: Array  # [columns, columns]
    trial_cross: Array  # [trials, terms, columns]: with Z
    rounding: Array  # [columns]: a sum of squares below this is zero
    null: Reduced  # the model with no covariates

    @property
    def centred(self) -> Array:
        return self.centring.centred


def cross_products(structure: Structure, rows: Rows, subgroup: Array, working: Working) -> Crossed:
    absorbed, centring = fit_cells(structure, rows, subgroup, working)
    weight, (cells, groups) = working.informative_weight, absorbed
    cross = centring.sum(lambda centred, weight: (weight * centred.T) @ centred, weight)
    loaded = groups.weight[..., None] * groups.loading[:, None]
    trial_cross = (loaded[..., None] * groups.deviation[:, :, None]).sum(0)
    strata = cells.informative_weight.sum(3).ravel()
    sizes = jnp.concatenate([groups.total, strata]) if structure.stratified else groups.total
    null = Reduced(
        gram=(loaded[..., None] * groups.loading[:, None, None]).sum(0),
        factor=ratio(loaded, jnp.sqrt(groups.total)[:, None, None]).transpose(1, 2, 0),
        width=jnp.where(groups.total > 0, jnp.arange(1, len(loaded) + 1, dtype=jnp.int32), 0).max(),
        score=trial_cross[..., -1],
        full_gram=structure.gram(cells.informative_weight.sum((0, 2))),
        rss=cross[-1, -1],
        people=(rows.weight * (weight > 0)).sum(),
        rank=(sizes > 0).sum(),
        log_determinant=jnp.log(jnp.where(sizes > 0, sizes, 1.0)).sum(),
    )
    rounding = ROUNDING * (cells.weight[..., None] * cells.mean**2).sum((0, 1, 2, 3))
    return Crossed(absorbed, centring, cross, trial_cross, rounding, null)


def reduce(
    structure: Structure, rows: Rows, subgroup: Array, working: Working
) -> tuple[Reduced, LeastSquares, Absorbed, Projection]:
    """Reduce the weighted regression of a response on the subgroups' terms and the covariates."""
    absorbed, centring, cross, trial_cross, rounding, null = cross_products(
        structure, rows, subgroup, working
    )
    floor = (COLLINEAR * diagonal(cross) + rounding)[:-1]
    white = whiten(cross[:-1, :-1], rows.covariate_count, floor)
    slopes = white.inverse_root.T @ (white.inverse_root @ cross[:-1, -1])
    # Summing squared residuals keeps the digits that a difference of cross-products would lose.
    to_residual = jnp.append(-slopes, 1.0)
    rss = centring.sum(
        lambda centred, weight: weight @ (centred @ to_residual) ** 2, working.informative_weight
    )
    white_transfer = trial_cross[..., :-1] @ white.inverse_root.T
    reduced = null._replace(
        factor=jnp.concatenate([white_transfer, null.factor], axis=2),
        width=slopes.size + null.width,
        score=null.score - trial_cross[..., :-1] @ slopes,
        rss=jnp.where(rss > rounding[-1], rss, 0.0),
        rank=null.rank + white.kept.sum(),
        log_determinant=null.log_determinant + white.log_determinant,
    )

    applied, own = subgroup_terms(structure, absorbed)
    random, count = reduced.score.size, slopes.size
    of_covariates = -jnp.eye(count, random + count + 1, k=random)
    average = applied[structure.subgroups] + rows.averaging @ of_covariates
    applied = jnp.concatenate([applied, of_covariates, average[None]])
    covariate_root = applied[:, random:-1] @ white.inverse_root.T
    transfer = applied[:, :random] - covariate_root @ white_transfer.reshape(random, count).T
    least_squares = LeastSquares(
        estimate=applied[:, -1] - applied[:, random:-1] @ slopes,
        transfer=transfer.reshape(-1, *reduced.score.shape),
        own_covariance=own,
        covariate_root=covariate_root,
        removed_root=covariate_root[:, :0],
        kept=white.kept,
    )
    if working.penalty is None:
        reduced = narrowed(reduced, rows.trial_count)
    else:
        reduced, least_squares = _penalized(reduced, least_squares, *working.penalty, rows.trial_count)
    projection = Projection(centring.centred[:, :-1] @ white.inverse_root.T, white_transfer)
    return reduced, least_squares, absorbed, projection


def narrowed(reduced: Reduced, trial_count: Array, added: Array | None = None) -> Reduced:
    """With a factor that has no more columns than there are random effects, and `added` to its square."""
    trials, terms, width = reduced.factor.shape
    if added is None and width <= trials * terms:
        return reduced
    flat = reduced.factor.reshape(trials * terms, width)
    outer = flat @ flat.T
    floor = 1e-14 * diagonal(outer)
    root = whiten(outer if added is None else outer + added, trial_count * terms, floor).factor
    return reduced._replace(factor=root.T.reshape(trials, terms, -1), width=trial_count * terms)


def _penalized(
    reduced: Reduced, fit: LeastSquares, slope: Array, stiffness: Array, trial_count: Array
) -> tuple[Reduced, LeastSquares]:
    """With `slope * effect + stiffness * effect**2 / 2` added to half the sum of squares, for each subgroup."""
    subgroups = slope.size
    effects = slice(subgroups, 2 * subgroups)
    covariance, root = fit.covariance(effects), jnp.sqrt(stiffness)
    white = whiten(jnp.eye(subgroups) + root[:, None] * covariance[effects] * root, subgroups)
    white = white._replace(inverse_root=white.inverse_root * root)
    transfer = fit.transfer.reshape(len(fit.transfer), -1)
    tilted = fit.estimate - covariance @ slope
    removed, pull, pulled_transfer = (
        covariance @ white.inverse_root.T,
        white.inverse_root @ tilted[effects],
        white.inverse_root @ transfer[effects],
    )
    score = reduced.score + (slope @ transfer[effects] + pull @ pulled_transfer).reshape(reduced.score.shape)
    reduced = reduced._replace(score=score, log_determinant=reduced.log_determinant + white.log_determinant)
    return narrowed(reduced, trial_count, -pulled_transfer.T @ pulled_transfer), fit._replace(
        estimate=tilted - removed @ pull,
        transfer=(transfer - removed @ pulled_transfer).reshape(fit.transfer.shape),
        removed_root=removed,
    )
