"""Take the subgroups' intercepts and effects out of the covariates and the response, by cell means."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.numerics.arrays import ratio, sum_by, take
from metamob_bayes.numerics.row_blocks import rows_in_use, sum_in_blocks


class Working(NamedTuple):
    """A weighted least-squares problem. Other families are solved as a sequence of them."""

    response: Array  # [rows]
    weight: Array  # [rows]
    informative_weight: Array  # [rows]: zero in strata that inform nothing but their own baseline
    share: Array  # [rows]: each row's weight in the average of stratified intercepts
    penalty: tuple[Array, Array] | None = None  # its slope at zero and its curvature, for each effect


class Cells(NamedTuple):
    """By [subgroup, trial, period, arm]."""

    share: Array
    weight: Array
    informative_weight: Array
    mean: Array  # of the covariates and then the response, along a further axis

    @property
    def centred_arms(self) -> Array:
        """The treatment indicator less its mean in the stratum."""
        return jnp.arange(2.0) - ratio(self.weight[..., 1:], self.weight.sum(3, keepdims=True))


class Groups(NamedTuple):
    """The mutually orthogonal columns that span intercepts and effects, besides any strata.

    They are a subgroup's effect if intercepts are stratified, and otherwise each arm of a subgroup.
    """

    weight: Array  # [groups, trials]
    loading: Array  # [groups, terms]
    mean: Array  # [groups, columns]
    deviation: Array  # [groups, trials, columns]: of each trial's value from the mean

    @property
    def total(self) -> Array:
        return self.weight.sum(1)

    @property
    def transfer(self) -> Array:
        """[groups, trials, terms]: the groups' means of the columns of Z."""
        return ratio(self.weight, self.total[:, None])[..., None] * self.loading[:, None]


class Absorbed(NamedTuple):
    cells: Cells
    groups: Groups


class Centring(NamedTuple):
    """The covariates and then the response, with the fit that is to be taken out of them."""

    covariates: Array  # [rows, covariates]
    response: Array  # [rows]
    place: Array  # [rows]: in `fitted`
    fitted: Array  # [places, columns]
    used: Array  # the rows before the padding

    @property
    def centred(self) -> Array:
        return _columns(self.covariates, self.response) - take(self.fitted, self.place)

    def sum(self, total: Callable[[Array, Array], Array], weight: Array) -> Array:
        """`total(centred, weight)`, for a weighted sum over rows."""

        def of_some(some: tuple[Array, Array, Array, Array]) -> Array:
            return total(Centring(*some[:3], self.fitted, self.used).centred, some[3])

        return sum_in_blocks(of_some, (self.covariates, self.response, self.place, weight), self.used)


def _columns(covariates: Array, response: Array) -> Array:
    return jnp.concatenate([covariates, response[:, None]], axis=1)


def fit_cells(
    structure: Structure, rows: Rows, subgroup: Array, working: Working
) -> tuple[Absorbed, Centring]:
    cell, shape = structure.cell(rows, subgroup), structure.cell_shape
    used = rows_in_use(rows.weight)

    def by_cell(some: tuple[Array, Working, Array]) -> Array:
        covariates, (response, weight, informative_weight, share, _), cell = some
        weights = jnp.stack([share, weight, informative_weight], axis=1)
        weighted = jnp.concatenate([weights, weight[:, None] * _columns(covariates, response)], axis=1)
        return sum_by(weighted, cell, shape[0] * shape[1] * shape[2] * 2)

    by_row = rows.covariates, working._replace(penalty=None), cell
    sums = sum_in_blocks(by_cell, by_row, used).reshape(*shape, -1)
    cells = Cells(sums[..., 0], sums[..., 1], sums[..., 2], ratio(sums[..., 3:], sums[..., 1:2]))

    if structure.stratified:
        control, treated = cells.informative_weight[..., 0], cells.informative_weight[..., 1]
        by_period = ratio(control * treated, control + treated)
        weight, loading = by_period.sum(2), jnp.ones((structure.subgroups, 1))
        gaps = cells.mean[..., 1, :] - cells.mean[..., 0, :]
        value = ratio((by_period[..., None] * gaps).sum(2), weight[..., None])
    else:
        weight = cells.weight[:, :, 0].swapaxes(1, 2).reshape(-1, structure.trials)
        loading = jnp.tile(structure.arm_loadings, (structure.subgroups, 1))
        value = cells.mean[:, :, 0].swapaxes(1, 2).reshape(*weight.shape, -1)
    mean = ratio((weight[..., None] * value).sum(1), weight.sum(1)[:, None])

    if structure.stratified:
        stratum = ratio((cells.weight[..., None] * cells.mean).sum(3), cells.weight.sum(3)[..., None])
        fitted = stratum[..., None, :] + cells.centred_arms[..., None] * mean[:, None, None, None]
        place, fitted = cell, fitted.reshape(-1, mean.shape[1])
    else:
        place, fitted = 2 * subgroup + rows.arm, mean
    centring = Centring(rows.covariates, working.response, place, fitted, used)
    return Absorbed(cells, Groups(weight, loading, mean, value - mean[:, None])), centring


def subgroup_terms(structure: Structure, absorbed: Absorbed) -> tuple[Array, Array]:
    """The intercepts and then the effects of the columns [Z, covariates, response], and their covariance."""
    cells, groups = absorbed
    by_group = jnp.concatenate([groups.transfer.reshape(len(groups.mean), -1), groups.mean], axis=1)
    if structure.stratified:
        stratum_share = ratio(cells.share.sum(3), cells.share.sum((1, 2, 3), keepdims=True)[..., 0])
        per_weight = ratio(stratum_share, cells.weight.sum(3))
        share = cells.weight * per_weight[..., None]
        treated, effect_variance = share[..., 1].sum(2), ratio(1.0, groups.total)
        means = jnp.concatenate([treated, (share[..., None] * cells.mean).sum((1, 2, 3))], axis=1)
        intercept, effect = means - treated.sum(1)[:, None] * by_group, by_group
        shared = -treated.sum(1) * effect_variance
        intercept_variance = (stratum_share * per_weight).sum((1, 2)) - treated.sum(1) * shared
    else:
        intercept, effect = by_group[::2], by_group[1::2] - by_group[::2]
        intercept_variance = ratio(1.0, groups.total[::2])
        effect_variance, shared = intercept_variance + ratio(1.0, groups.total[1::2]), -intercept_variance
    own = jnp.stack([intercept_variance, shared, shared, effect_variance], axis=1).reshape(-1, 2, 2)
    return jnp.concatenate([intercept, effect]), own
