"""A set of trees grown on the same residuals: their subsamples, out-of-bag averages and predictions."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.engine.forests.blending import Working
from metamob_bayes.engine.forests.member import Leaves, Member, Residuals, fit_leaves, grow_member
from metamob_bayes.engine.forests.routes import MAX_LEAVES, Routes, leaf_totals
from metamob_bayes.engine.rows import People, Structure
from metamob_bayes.engine.trees.inputs import Limits, Moderators, Search
from metamob_bayes.engine.validation.outcomes import Indices, total_by
from metamob_bayes.families import GAUSSIAN
from metamob_bayes.models.tree_inputs import moderator_arrays
from metamob_bayes.numerics.batches import SHORT_TASKS, run_replicates, stream
from metamob_bayes.numerics.buckets import bucket, padded
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.devices import find_device

STRATA = 16
"""More trials than this share strata inside the trees. Their own baselines and effects are out by then."""
_DRAWS = 257
_TREES_AT_ONCE, _PEOPLE_AT_ONCE = 64, 1024


class Grove(NamedTuple):
    """What is kept of the trees. It holds no participant rows."""

    routes: Routes  # by tree
    tables: Floats  # [trees, places, (level, precision times effect, precision)]

    def predict(self, values: Floats) -> tuple[Floats, Floats]:
        """The level and the effect, from [moderators, people] values."""
        values, device = np.where(np.isnan(values), np.inf, values), find_device(None)
        totals = np.zeros((values.shape[1], 3))
        for first in range(0, len(self.tables), _TREES_AT_ONCE):
            trees = min(len(self.tables) - first, _TREES_AT_ONCE)
            routes, tables = jax.tree.map(
                lambda field, first=first: padded(
                    field[first : first + _TREES_AT_ONCE], _TREES_AT_ONCE, *field.shape[1:]
                ),
                self,
            )
            for start in range(0, len(totals), _PEOPLE_AT_ONCE):
                some = values[:, start : start + _PEOPLE_AT_ONCE]
                block, count = padded(some, bucket(len(some), 32), _PEOPLE_AT_ONCE), some.shape[1]
                found = run(leaf_totals, None, routes, tables, np.int32(trees), block, device=device)
                totals[start : start + count] += np.asarray(found)[:count]
        return totals[:, 0] / len(self.tables), _effect(totals)


class Grown(NamedTuple):
    members: list[Member]
    held: list[Mask]  # by tree: the people who are out of its bag

    def grove(self) -> Grove:
        routes = jax.tree.map(lambda *fields: np.stack(fields), *(member.routes for member in self.members))
        return Grove(routes, np.array([_table(member.leaves) for member in self.members]))

    def out_of_bag(self) -> tuple[Floats, Floats]:
        """Each person's level and effect, from the trees that did not see them."""
        means = self.average(lambda leaves, leaf: _table(leaves)[leaf])
        return means[:, 0], _effect(means)

    def average(self, lookup: Callable[[Leaves, Indices], Floats]) -> Floats:
        """[people, columns]: the out-of-bag mean of what `lookup` finds in each tree."""
        total: Any = 0.0
        for member, held in zip(self.members, self.held, strict=True):
            total += held[:, None] * lookup(member.leaves, np.asarray(member.leaf)[: len(held)])
        return np.asarray(total / np.sum(self.held, axis=0)[:, None])

    def mean(self, field: str, count: int) -> Floats:
        return np.asarray(np.mean([getattr(member, field)[:count] for member in self.members], axis=0))


@dataclasses.dataclass(frozen=True, eq=False)
class Ground:
    """The people on whom trees are grown, in the order of their `cell`s: the arms of each trial in turn."""

    cell: Indices
    weight: Floats
    stratum: Indices
    moderators: Moderators
    workers: int | None

    @staticmethod
    def of(people: Sample, cell: Indices, names: Sequence[str], workers: int | None) -> "Ground":
        arrays: Any = moderator_arrays(people, [people.codings[name] for name in names], "within-trial")
        # Every place costs time in each pass of each tree, so these are tighter than a single tree's.
        shape = bucket(len(names), 16), bucket(len(cell), 1024, halves=True)
        arrays = arrays._replace(
            values=padded(arrays.values[: shape[0], : shape[1]], *shape),
            order=padded(arrays.order[: shape[0], : shape[1]], *shape),
            **{name: getattr(arrays, name)[: shape[0]] for name in ("observed", "levels", "trim")},
        )
        return Ground(cell, people.weight, cell // 2 % STRATA, arrays, workers)

    def contrast(self, working: Working) -> Floats:
        trial, arm = np.divmod(self.cell, 2)
        mass = np.maximum(total_by(trial, working.information), 1e-300)
        return np.asarray(arm - (total_by(trial, working.information * arm) / mass)[trial])

    def grow(
        self,
        working: Working,
        effect_only: bool,
        trees: int,
        tried: int,
        min_size: float,
        seed: Sequence[int],
    ) -> Grown:
        """Trees come in pairs, on the two halves of each cell, so everyone is out of half the bags."""
        search, residuals, rows = self._search(effect_only), self._residuals(working), len(self.cell)
        count = int(self.moderators.moderator_count)

        def one_tree(index: int) -> tuple[Member, Mask]:
            pair, side = divmod(index, 2)
            held = np.zeros(rows, bool)
            held[np.argsort(self.cell + stream(*seed, pair, 2).random(rows))[side::2]] = True
            random = stream(*seed, pair, side)
            donor = np.argsort(self.cell // 2 + random.random(rows)).astype(np.int32)
            lots = random.random((_DRAWS, count))
            draws: Any = padded(lots <= np.sort(lots)[:, [tried - 1]], _DRAWS, len(self.moderators.values))
            # With no smaller leaves than this, the table of nodes cannot fill.
            least = max(min_size, self.weight[~held].sum() / (MAX_LEAVES - 0.5))
            limits: Any = 0.0, float(least), MAX_LEAVES, 0.0
            member = run(
                grow_member,
                search,
                self._people(held),
                residuals,
                self.moderators._replace(draws=draws),
                Limits(*limits),
                self._padded(self.weight * held),
                self._padded(donor),
                device=find_device(None),
            )
            return member, held

        label = "Trees of the effect" if effect_only else "Trees of the outcome"
        members, held = zip(
            *run_replicates(one_tree, trees, label, workers=self.workers, portable=SHORT_TASKS), strict=True
        )
        return Grown(list(members), list(held))

    def refill(self, grown: Grown, working: Working) -> Grown:
        """The same trees and levels, with effects from other residuals. Only clear splits part those."""
        search, residuals, device = self._search(False), self._residuals(working), find_device(None)

        def one_tree(index: int) -> Member:
            member, people = grown.members[index], self._people(grown.held[index])
            merged = np.asarray(member.merged)
            found = run(fit_leaves, search, people, residuals, merged[member.leaf], device=device)
            leaves = member.leaves._replace(by_arm=found.by_arm[merged], precision=found.precision[merged])
            return member._replace(leaves=leaves)

        return Grown(run_replicates(one_tree, len(grown.held), "Leaves", workers=self.workers), grown.held)

    def _search(self, effect_only: bool) -> Search:
        strata = bucket(int(self.stratum.max()) + 1, 4)
        structure = Structure(
            GAUSSIAN, "stratified", False, False, False, False, False, 1, strata, MAX_LEAVES, 1
        )
        return Search(structure, "within-trial", effect_only, bucket(int(self.moderators.levels.max()), 4))

    def _people(self, held: Mask) -> People:
        parts = self.stratum.astype(np.int32), (self.cell % 2).astype(np.int32), self.weight * ~held
        return People(*map(self._padded, parts))

    def _residuals(self, working: Working) -> Residuals:
        parts = working.score / self.weight, working.information / self.weight, self.contrast(working)
        return Residuals(*map(self._padded, parts))

    def _padded(self, values: Any) -> Any:
        return padded(values, self.moderators.values.shape[1])


def _table(leaves: Leaves) -> Floats:
    effect = leaves.by_arm[:, 1] - leaves.by_arm[:, 0]
    return np.stack([leaves.level, leaves.precision * effect, leaves.precision], axis=1)


def _effect(totals: Floats) -> Floats:
    return np.asarray(totals[:, 1] / np.maximum(totals[:, 2], 1e-300))
