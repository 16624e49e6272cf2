"""The arrays that every kernel starts from, and the shape of a model."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.families import GAUSSIAN, Family, NodeModel
from metamob_bayes.numerics.arrays import ratio, sum_by, take
from metamob_bayes.priors.covariance import BASELINE, EFFECT


class People(NamedTuple):
    """One entry for each row of the user's table. Padding has no weight."""

    trial: Array  # int32
    arm: Array  # int32: 1 is treated
    weight: Array  # how many people it stands for


class Periods(NamedTuple):
    """For survival, where a person has a row for each period at risk."""

    people: People
    person: Array  # int32 [rows]
    period: Array  # int32 [rows]: zero unless baselines are stratified


class Selection(NamedTuple):
    """How the LASSO or boosting is to choose among the covariates."""

    term: Array  # int32 [covariates]: the columns of a term are adjacent, and enter together
    first: Array  # int32 [covariates + 1]: each term's first column
    term_count: Array
    free: Array  # [covariates]: not penalized
    partner: Array  # int32 [covariates]: for an interaction, the column of its main effect; otherwise -1
    trial_basis: Array  # [trials, terms, width]: orthonormal, of the constant and trial-level covariates
    points: Array  # on the path
    step_length: Array
    top: Array  # the first lambda, or zero for the least that keeps every term out
    lowest_share: Array  # the last lambda, over the first
    last_strength: Array  # a lambda at which the path must end, or negative
    cost: Array  # of a coefficient, in deviance
    chosen: Array  # a point of the path, or negative for the one of least cost


class Rows(NamedTuple):
    """The terms of the likelihood. Padded rows have no weight, and padded covariates are zero."""

    trial: Array  # int32 [rows]
    arm: Array  # int32 [rows]
    outcome: Array  # [rows]
    weight: Array  # [rows]
    offset: Array  # [rows]
    covariates: Array  # [rows, covariates]: one coefficient across subgroups
    averaging: Array  # [covariates]: with their coefficients, what moderators add to the average effect
    trial_count: Array  # the sizes before padding, which bound the loops
    covariate_count: Array
    periods: Periods | None
    selection: Selection | None = None
    needs_intervals: Array | bool = True  # under a prior they take most of a small fit's time

    @property
    def people(self) -> People:
        return People(self.trial, self.arm, self.weight) if self.periods is None else self.periods.people

    def of_people(self, values: Array) -> Array:
        """Each row's person's value."""
        return values if self.periods is None else take(values, self.periods.person)

    def by_person(self, values: Array) -> Array:
        """The sum over each person's rows, each counted for the share of its period spent at risk."""
        if self.periods is None:
            return values
        share = ratio(self.weight, self.of_people(self.people.weight)).reshape(-1, *(1,) * (values.ndim - 1))
        return sum_by(jnp.where(share > 0, share * values, 0.0), self.periods.person, self.people.arm.size)


@dataclass(frozen=True)
class Structure:
    """An intercept and a treatment effect in each subgroup, and what varies between trials.

    A plain mixed model is the case of one subgroup.
    """

    family: NodeModel
    baseline: Literal["stratified", "random", "common"]
    random_effect: bool
    correlated: bool
    restricted: bool  # REML and MPL, as against ML and PQL
    quasi: bool  # PQL, for a family other than the Gaussian
    residual_by_trial: bool
    nodes: int  # of the quadrature over each random effect; 1 is Laplace's approximation
    trials: int  # capacities
    subgroups: int
    periods: int  # with a stratified baseline each
    selection: Literal["lasso", "boosting"] | None = None
    path_points: int = 0

    @property
    def linear(self) -> bool:
        return self.family is GAUSSIAN

    @property
    def counts_events(self) -> bool:
        """Whether the family is the binomial or the Poisson."""
        return isinstance(self.family, Family) and not self.linear

    @property
    def stratified(self) -> bool:
        return self.baseline == "stratified"

    @property
    def random_terms(self) -> tuple[int, ...]:
        return (BASELINE,) * (self.baseline == "random") + (EFFECT,) * self.random_effect

    @property
    def variance_parameters(self) -> int:
        return len(self.random_terms) + self.correlated

    @property
    def arm_loadings(self) -> Array:
        """Z for a control and for a treated person. With nothing random, one column of variance zero."""
        terms = self.random_terms or (EFFECT,)
        return jnp.array([[1.0 if term == BASELINE else arm for term in terms] for arm in (0.0, 1.0)])

    @property
    def cell_shape(self) -> tuple[int, int, int, int]:
        return self.subgroups, self.trials, self.periods, 2

    def cell(self, rows: Rows, subgroup: Array) -> Array:
        """Each row's place in a flattened [subgroups, trials, periods, arms] table."""
        stratum = subgroup * self.trials + rows.trial
        return (
            stratum if rows.periods is None else stratum * self.periods + rows.periods.period
        ) * 2 + rows.arm

    def sum_by_cell(self, columns: list[Array], cell: Array) -> Array:
        """[columns, subgroups, trials, periods, arms]."""
        sums = sum_by(jnp.stack(columns, axis=1), cell, self.subgroups * self.trials * self.periods * 2)
        return sums.T.reshape(-1, *self.cell_shape)

    def person_cell(self, people: People, subgroup: Array) -> Array:
        """Each person's place in a flattened [subgroups, trials, arms] table."""
        return (subgroup * self.trials + people.trial) * 2 + people.arm

    def by_arm(self, effects: Array) -> Array:
        """[trials, arms]: Z b, for b by [trial, term]."""
        return (effects[:, None] * self.arm_loadings).sum(2)

    def loaded(self, by_arm: Array) -> Array:
        """[trials, terms]: Z' x, for x summed by [trial, arm]."""
        return (by_arm[..., None] * self.arm_loadings).sum(1)

    def gram(self, by_arm: Array) -> Array:
        """[trials, terms, terms]: Z' W Z, for W summed by [trial, arm]."""
        arms = self.arm_loadings
        return (by_arm[..., None, None] * arms[:, :, None] * arms[:, None]).sum(1)

    def variance_by_arm(self, covariance: Array) -> Array:
        """[trials, arms]: z' C z, for C by [trial, term, term]."""
        arms = self.arm_loadings
        return (covariance[:, None] * arms[:, :, None] * arms[:, None]).sum((2, 3))
