"""What the partitioning loop is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.rows import People, Structure
from metamob_bayes.numerics.ordered_scan import Orders
from metamob_bayes.numerics.subsets import Subset

TIE = 1e-9
"""Values this close, in proportion, are tied. The first moderator wins a tie, and then the lowest cut."""
AtCut = Callable[[Array, list[Array]], tuple[Array, Array]]
"""From a node's people and sums on the left: the test statistic, and one over the variance against which
pace is measured, or zero if nothing can be tested."""


class Copies(NamedTuple):
    """Stacked imputations. A person with imputed values has a row in each, at 1/m of their weight."""

    imputation: Array  # int32 [rows]: counted from one; zero for a row that all share
    used: Array  # [capacity]: marks the numbers 1 to m
    least_of_arm: Array  # the fewest people of either arm in a subgroup, on average


class Moderators(NamedTuple):
    values: Array  # [moderators, rows]: a number or a level's code; infinite if missing or padded
    order: Array  # int32 [moderators, rows]: the rows by increasing value, so that missing ones come last
    observed: Array  # int32 [moderators]: how many rows have a value
    levels: Array  # int32 [moderators]: the number of unordered levels, or 0 if cuts follow the order
    trim: Array  # [moderators]: tested cuts leave this share of a node on each side
    moderator_count: Array  # the sizes before padding
    row_count: Array
    copies: Copies | None = None
    draws: Array | None = None  # [draws, moderators]: in a forest, each node tests those that one draw marks


class Limits(NamedTuple):
    log_alpha: Array
    min_size: Array
    max_depth: Array
    screened_out: Array  # candidates that were looked at and set aside, which count as tested


@dataclass(frozen=True)
class Search:
    """The choices that shape the compiled loop."""

    structure: Structure
    test: Literal["within-trial", "classic"]
    effect_only: bool
    levels: int  # capacity; zero leaves out all that unordered moderators need
    patience: int | None = None  # the rounds after which a tree is abandoned, as unsettled

    @property
    def strata(self) -> int:
        """How many baselines a node has."""
        return self.structure.trials if self.structure.stratified else 1

    def stratum_cell(self, people: People, node: Array) -> Array:
        """Each row's place in a flattened [nodes, strata, arms] table."""
        return (
            self.structure.person_cell(people, node) if self.structure.stratified else node * 2 + people.arm
        )


class Terms(NamedTuple):
    """A log-likelihood with a term for each person, or for each of their periods at risk."""

    weight: Array  # [terms]
    # The rest are functions of some terms' indices.
    person: Callable[[Array], Array]
    marks: Callable[[Array], Array]  # the kinds of outcome without which a stratum's baseline is infinite
    log_likelihood: Callable[[Array, Array], Array]  # also given each one's baseline plus effect


class NodeLoss(NamedTuple):
    """All that the loop knows of a node model. A node has a baseline for each stratum and one effect."""

    log_likelihood: Callable[[Array], Array]  # of each person, given each one's baseline plus effect
    penalty: Callable[[Array], Array]  # on each node's effect, subtracted
    terms: Terms | None  # none if it is quadratic: then one Newton step is exact, and no cut needs a refit
    required: Array  # [rows, kinds]: marks people, such as those with events, that no node may lack


class Open(NamedTuple):
    """The people with a weight in the nodes that may yet be split. A pass costs the CPU little for the others."""

    rows: Subset
    orders: Orders


class Scores(NamedTuple):
    """The first and minus the second derivative of each person's log-likelihood, at their node's fit."""

    node: Array
    weight: Array  # zero for those who take no part
    score: Array
    information: Array

    def totals(self, cell: Array) -> tuple[Array, list[Array]]:
        """An entry of `Subset.sum_by`: people, score and information."""
        return cell, [self.weight, self.weight * self.score, self.weight * self.information]

    def among(self, values: Array) -> "Scores":
        """Only the people whose value is not missing."""
        return self._replace(weight=jnp.where(jnp.isfinite(values), self.weight, 0.0))
