"""A selection problem: cross-products of standardized terms, with intercepts and effects taken out."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.mixed.absorption import Working, fit_cells
from metamob_bayes.engine.mixed.reduction import Crossed, Reduced, cross_products, narrowed
from metamob_bayes.engine.rows import Rows, Selection, Structure
from metamob_bayes.numerics.arrays import take
from metamob_bayes.numerics.linalg import COLLINEAR, diagonal, whiten


class Position(NamedTuple):
    """A model on the path."""

    slopes: Array  # [covariates]: of the standardized columns
    variance_point: Array
    effects: Array  # [trials, terms]
    log_sigma: Array
    converged: Array


class Problem(NamedTuple):
    """The last column is the response."""

    cross: Array  # [columns, columns]
    trial_cross: Array  # [trials, terms, columns]
    null: Reduced  # with no covariates

    @staticmethod
    def of(crossed: Crossed, rows: Rows, transform: Array) -> "Problem":
        both = jnp.pad(transform, (0, 1)).at[-1, -1].set(1.0)
        return Problem(
            both.T @ crossed.cross @ both,
            crossed.trial_cross @ both,
            narrowed(crossed.null, rows.trial_count),
        )

    def given(self, slopes: Array) -> Reduced:
        """The model without covariates, for the response less their part."""
        residual = jnp.concatenate([-slopes, jnp.ones(1)])
        return self.null._replace(score=self.trial_cross @ residual, rss=residual @ self.cross @ residual)


def same_term(selection: Selection) -> Array:
    return (selection.term[:, None] == selection.term).astype(float)


def term_roots(cross: Array, rows: Rows, floor: Array | float) -> Array:
    """A block-diagonal R, with R' R the inverse of each term's own cross-products."""
    assert rows.selection is not None
    blocks = cross * same_term(rows.selection)
    return whiten(blocks, rows.covariate_count, COLLINEAR * diagonal(cross) + floor).inverse_root


def standardizing(structure: Structure, rows: Rows, subgroup: Array) -> Array:
    """The matrix that makes each term's columns orthonormal over people, net of intercepts and effects.

    So neither units, origins nor reference levels matter. A constant or collinear column becomes zero.
    An interaction is taken with the treatment less its mean. It is then uncorrelated with its main effect,
    so that neither stands in for the other, and it does not matter which arm is called the control.
    """
    assert rows.selection is not None
    crossed = cross_products(
        structure, rows, subgroup, Working(0 * rows.weight, rows.weight, rows.weight, rows.weight)
    )
    cross, floor = crossed.cross[:-1, :-1], crossed.rounding[:-1]
    independent = whiten(cross, rows.covariate_count, COLLINEAR * diagonal(cross) + floor).kept
    # With nearly as many terms as people, some follow from others by chance, and all stay candidates.
    usable = independent | (2 * rows.covariate_count > crossed.null.people - crossed.null.rank)
    treated = (rows.weight * rows.arm).sum() / rows.weight.sum()
    mixing = jnp.eye(len(cross)) - treated * (jnp.arange(len(cross))[:, None] == rows.selection.partner)
    mixing *= usable * usable[:, None]
    return mixing @ term_roots(mixing.T @ cross @ mixing, rows, floor).T * jnp.sqrt(crossed.null.people)


def residuals(
    structure: Structure,
    rows: Rows,
    subgroup: Array,
    working: Working,
    crossed: Crossed,
    slopes: Array,
    effects: Array,
) -> Array:
    """Each row's response less its fit, given the covariates' raw slopes and the random effects."""
    random_part = take(structure.by_arm(effects).ravel(), rows.trial * 2 + rows.arm)
    bare = rows._replace(covariates=rows.covariates[:, :0])
    centred = fit_cells(structure, bare, subgroup, working._replace(response=random_part))[1].centred[:, 0]
    return crossed.centred[:, -1] - crossed.centred[:, :-1] @ slopes - centred
