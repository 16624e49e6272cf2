"""A fitted subgroup tree."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metamob_bayes.data import Coding, Imputations
from metamob_bayes.data.columns import Floats
from metamob_bayes.models.nodes import Node
from metamob_bayes.models.predictor import Cases, Indices
from metamob_bayes.models.result import Model, as_count, snapped_tau
from metamob_bayes.models.search_allowance import widening
from metamob_bayes.models.split_kinds import (
    Contrasts,
    SplitFacts,
    contrasts,
    effect_differences,
    judge_splits,
)


@dataclass(frozen=True, repr=False, eq=False)
class Tree(Model):
    """The result of `metamob`."""

    root: Node
    test: str
    untested: Mapping[str, str]
    """The moderators that could not be tested at the root, each with the reason."""
    absent: Mapping[str, tuple[str, ...]]
    """The moderators that some trials never recorded, each with those trials."""
    rounds: int
    """How often the mixed model was fitted."""
    pruned: int
    """How many splits pruning took away."""

    @property
    def splits(self) -> pd.DataFrame:
        """A row per split, depth first, left first.

        A value at most `cut`, or a level in `left_levels`, goes left, and a missing one to `missing`.
        `p` allows for the search over moderators and cuts. `kind` is "effect" if the treatment effect
        differs across the split (`p_effect`), "prognosis" if there is no sign of that, and "unclear"
        if the sign does not outlast the allowance for the search.
        """
        nodes, found = self._split_nodes, self._contrasts
        splits = [node.split for node in nodes if node.split]
        people = np.asarray(self._estimates.people).sum((1, 2))
        log_p = np.array([split.log_p for split in splits])
        p_effect, kind = judge_splits(self._facts, found, self._options)
        return pd.DataFrame(
            {
                "variable": np.array([split.coding.name for split in splits], object),
                "cut": np.array([split.cut for split in splits], float),
                "left_levels": pd.Series(
                    [split.left_levels and list(split.left_levels) for split in splits], dtype=object
                ),
                "n": as_count(np.array([people[list(node.places)].sum() for node in nodes])),
                "statistic": np.array([split.statistic for split in splits]),
                "p": np.exp(log_p),
                "log_p": log_p,
                "depth": np.array([node.depth for node in nodes], int),
                "missing": np.array(["left" if split.missing_left else "right" for split in splits], object),
                "kind": kind,
                "effect_difference": found.estimate,
                "p_effect": p_effect,
            }
        )

    @property
    def subgroups(self) -> pd.DataFrame:
        """A row per leaf, left to right. The 95% intervals allow for tau and for the search that found the leaf.

        `effect` is on the link scale. For events there is also its `ratio`, the risk or rate in each arm
        (`control`, `treated`), and their `difference`, with intervals.
        """
        places = np.array(self.root.places)
        people = as_count(np.asarray(self._estimates.people)[places].sum(1))
        rules = [node.rule for node in self.root.walk() if not node.split]
        effects = self._effect_columns(
            self._specification.structure.subgroups + places, places, widen=self._widening
        )
        arms = {"n_control": people[:, 0], "n_treated": people[:, 1]}
        if self.ipd.family != "survival":
            arms["baseline"] = self._estimates.estimate[places]
        return pd.DataFrame(
            {"rule": rules, "n": people.sum(1)} | effects | arms | self._own_variation(places), copy=False
        )

    def _own_variation(self, places: Indices) -> dict[str, Floats]:
        if self._estimates.by_subgroup is None:
            return {}
        structure, covariance = (
            self._specification.structure,
            np.asarray(self._estimates.by_subgroup.covariance)[places],
        )
        taus = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)).T
        taus = snapped_tau(taus, self._estimates.sigma, self.prior)
        columns = {f"tau{term}": values for term, values in zip(structure.random_terms, taus, strict=True)}
        if structure.correlated:
            product = taus.prod(0)
            columns["rho"] = (covariance[:, 0, 1] / np.where(product > 0, product, np.nan)).clip(-1, 1)
        return columns

    def _widening(self, margins: Floats) -> Floats:
        """By [side, leaf], left to right."""
        places, by_place = list(self.root.places), np.zeros((2, self._facts.sides.shape[2]))
        by_place[:, places] = margins
        return widening(self._facts, self._contrasts, self._options, by_place)[:, places]

    @functools.cached_property
    def _facts(self) -> SplitFacts:
        return SplitFacts.of(self.root, self._specification.structure.subgroups)

    @property
    def _split_nodes(self) -> list[Node]:
        return [node for node in self.root.walk() if node.split]

    @functools.cached_property
    def _contrasts(self) -> Contrasts:
        binary = self._family is not None and self._family.outcome == "binary"
        splits, random_effect = self._facts, self._specification.structure.random_effect
        fits = [member.estimates for member in self._members]
        return contrasts([effect_differences(splits, found, binary, random_effect) for found in fits])

    @property
    def coefficients(self) -> pd.DataFrame:
        """The coefficients of the `adjust` covariates."""
        return self._coefficient_table([])

    def apply(self, new: object = None) -> Indices:
        """Each row's position in `subgroups`. Only the columns that the tree splits on are needed.

        In a tree of imputations, someone who lacks a value gets the likeliest subgroup: see `membership`.
        """
        if self._pool or isinstance(new, Imputations):
            return self._combined(new, Tree._chances).argmax(1)
        return self._positions(self._cases(self._frame(new), (), np.zeros(0), "population"))

    def membership(self, new: object = None) -> pd.DataFrame:
        """Each row's chance of each subgroup, which is 0 or 1 unless a value on its way is imputed or missing."""
        return pd.DataFrame(self._combined(new, Tree._chances), self._index(new)).rename_axis(
            columns="subgroup"
        )

    def _chances(self, frame: pd.DataFrame) -> Floats:
        cases, positions = self._cases(frame, (), np.zeros(0), "population"), np.arange(len(self.root.places))
        return self._averaged(
            frame, cases, lambda some, _: (self._positions(some)[:, None] == positions) * 1.0
        )

    def _positions(self, cases: Cases) -> Indices:
        position = np.zeros(self._specification.structure.subgroups, np.intp)
        position[list(self.root.places)] = np.arange(len(self.root.places))
        return position[cases.place]

    def _places(self, values: Mapping[str, Floats], rows: int) -> Indices:
        return self.root.place(values, rows)

    @property
    def _split_codings(self) -> set[Coding]:
        return {node.split.coding for node in self.root.walk() if node.split}
