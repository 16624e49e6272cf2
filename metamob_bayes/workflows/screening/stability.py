"""How much of a tree survives when its people are resampled."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metamob_bayes.data import Coding, Imputations, Sample
from metamob_bayes.data.columns import Floats
from metamob_bayes.data.subsets import weighted
from metamob_bayes.display import Displayed
from metamob_bayes.engine.validation.outcomes import Indices, total_by
from metamob_bayes.errors import FitError
from metamob_bayes.models.arguments import require_batch, require_choice, require_number
from metamob_bayes.models.completed import completed_sample
from metamob_bayes.models.fit_check import require_fit
from metamob_bayes.models.nodes import Node
from metamob_bayes.models.tree import Tree
from metamob_bayes.numerics.batches import SHORT_TASKS, attempt_replicates, stream
from metamob_bayes.numerics.cluster import on_cluster
from metamob_bayes.workflows.fits import plain_model
from metamob_bayes.workflows.screening.chain import ScreenedTree
from metamob_bayes.workflows.validation.people import People, Target
from metamob_bayes.workflows.validation.refitting import NOT_CONVERGED, refit_on
from metamob_bayes.workflows.validation.replicates import MAX_REPLICATES, SHARES, changes_for, counted


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Displayed):
    """The result of `stability`. Shares are of the resamples that could be fitted."""

    tree: Tree
    replicates: int
    duplicates: str
    failures: Mapping[str, int]
    """How many resamples were left out, by reason."""
    same_variables: float
    """The share of trees that have the original's shape, with the same variable at each split."""
    _variables: pd.DataFrame
    _cuts: pd.DataFrame
    _sizes: "pd.Series[float]"
    _together: pd.DataFrame
    _people: pd.DataFrame

    @property
    def variables(self) -> pd.DataFrame:
        """A row per moderator: the share of trees in which it is `chosen`, and at the `root`.

        `in_tree` marks the original's. After screening, `kept` is the share of screens that it passed.
        """
        return self._variables.copy()

    @property
    def cuts(self) -> pd.DataFrame:
        """A row per split of each resample's tree: replicate, variable, depth, cut, left_levels."""
        return self._cuts.copy()

    @property
    def sizes(self) -> "pd.Series[float]":
        """The share of trees with each number of subgroups."""
        return self._sizes.copy()

    @property
    def together(self) -> pd.DataFrame:
        """The chance that two people, drawn from the original subgroups of the row and the column, share one."""
        return self._together.copy()

    @property
    def people(self) -> pd.DataFrame:
        """For each fitted row: its `subgroup`, the share of that which stays `together` with it, and `overlap`.

        That is the Jaccard index of its old and its new subgroup, which also falls when subgroups merge.
        """
        return self._people.copy()

    @property
    def subgroups(self) -> pd.DataFrame:
        """A row per original subgroup: its rule, and its people's average `together` and `overlap`."""
        people, table = self._people, self.tree.subgroups[["rule", "n"]]
        weight, place = self.tree._sample.weight, people["subgroup"].to_numpy()
        size = total_by(place, weight, len(table))
        overlap = total_by(place, weight * people["overlap"], len(table)) / np.where(size > 0, size, np.nan)
        return table.assign(together=np.diag(self._together), overlap=overlap)


class _Regrown(NamedTuple):
    """What is kept of a resample's tree. It holds nothing by person."""

    root: Node
    codings: Mapping[str, Coding]
    kept: list[str]


def stability(
    tree: Tree,
    replicates: int = 200,
    seed: int = 0,
    *,
    duplicates: str = "halved",
    workers: int | None = None,
    client: Any = None,
) -> Stability:
    """Grow the tree again in resamples of its people, drawn within trial and arm.

    Args:
        tree: From `metamob` or `screened_tree`, whose screen is repeated too. A pooled tree keeps its
            imputations, and is pooled again in each resample.
        replicates: The number of resamples.
        seed: The same seed gives the same result, for any number of workers.
        duplicates: "halved" counts each draw as half a person, so that the split tests keep their level, with the
            power of half the data. "counted" is the plain bootstrap, whose trees overgrow.
        workers: Threads. By default, one for each core.
        client: A Dask client, whose cluster then gets the data and does the work.
    """
    require_fit("stability", tree, Tree)
    require_number("replicates", replicates, 1, MAX_REPLICATES, whole=True)
    require_batch(seed, workers)
    require_choice("duplicates", duplicates, ("halved", "counted"))
    plain, share = plain_model(tree, 0), SHARES[duplicates]
    people, changes = People.fitted(plain, Target.of(tree, None)), changes_for(plain, share)
    population = people.population(plain._sample.codings)

    def regrow(index: int) -> _Regrown:
        drawn = population.resample(stream(int(seed), index)) * share
        weight = total_by(people.rows, drawn, len(people.table.weight))
        if tree.imputations is None:
            new = refit_on(tree, weight, **changes)
        elif not (
            new := tree.refit(_weighted(tree.imputations, weight, len(people.rows)), **changes)
        ).converged:
            raise FitError(NOT_CONVERGED)
        return _Regrown(
            new.root, new._sample.codings, new.screening.kept if isinstance(new, ScreenedTree) else []
        )

    with on_cluster(client):
        grown, failures = attempt_replicates(
            regrow, int(replicates), "Stability", workers=workers, portable=SHORT_TASKS
        )
    rows = [
        (index, split.coding.name, node.depth, split.cut, split.left_levels and list(split.left_levels))
        for index, one in grown.items()
        for node in one.root.walk()
        if (split := node.split)
    ]
    cuts = pd.DataFrame(rows, columns=["replicate", "variable", "depth", "cut", "left_levels"])
    sizes = pd.Series([len(one.root.places) for one in grown.values()]).value_counts(normalize=True)
    return Stability(
        tree,
        int(replicates),
        duplicates,
        counted(failures.values()),
        float(np.mean([_shape(one.root) == _shape(tree.root) for one in grown.values()])),
        _variables(tree, cuts, list(grown.values())),
        cuts.astype({"replicate": int, "depth": int, "cut": float}),
        sizes.sort_index().rename_axis("subgroups").rename("share"),
        *_companions(tree, list(grown.values())),
    )


def _weighted(imputations: Imputations, weight: Floats, drawn_from: int) -> Imputations:
    """The same imputed values. Rows that were not drawn stay, with no weight, since the holes are numbered."""
    return dataclasses.replace(imputations, incomplete=weighted(imputations.incomplete, weight, drawn_from))


def _shape(root: Node) -> list[str | None]:
    return [node.split.coding.name if node.split else None for node in root.walk()]


def _variables(tree: Tree, cuts: pd.DataFrame, grown: list[_Regrown]) -> pd.DataFrame:
    names = sorted(set(tree.options["moderators"]))
    columns = {
        column: some.groupby("variable")["replicate"].nunique().reindex(names, fill_value=0) / len(grown)
        for column, some in (("chosen", cuts), ("root", cuts[cuts["depth"] == 0]))
    }
    table = pd.DataFrame(columns).assign(in_tree=[name in _shape(tree.root) for name in names])
    if isinstance(tree, ScreenedTree):
        table["kept"] = [np.mean([name in one.kept for one in grown]) for name in names]
    return table.sort_values(["chosen", "root"], ascending=False, kind="stable").rename_axis("moderator")


def _companions(tree: Tree, grown: list[_Regrown]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All the people are placed in each new tree. Pooled trees take the imputations in turn."""
    sample, count = tree._sample, len(tree.root.places)
    position, rows = np.argsort(tree.root.places), len(sample.trial)
    pairs, possible, by_person = np.zeros((count, count)), np.zeros((count, count)), np.zeros((2, rows))
    for index, one in enumerate(grown):
        if tree.imputations is not None:
            sample = completed_sample(tree.imputations, index % len(tree.imputations), tree._sample)
        old, new, leaves = (
            position[tree.root.place(sample.values, rows)],
            _place(one, sample),
            len(one.root.places),
        )
        both = total_by(old * leaves + new, sample.weight, count * leaves).reshape(count, leaves)
        before, after, shared = both.sum(1), both.sum(0), both[old, new]
        pairs, possible = pairs + both @ both.T, possible + np.outer(before, before)
        by_person += shared / before[old], shared / (before[old] + after[new] - shared)
    together, overlap = by_person / len(grown)
    people = {"subgroup": tree.apply(), "together": together, "overlap": overlap}
    return (
        pd.DataFrame(pairs / possible).rename_axis(index="subgroup", columns="subgroup"),
        pd.DataFrame(people, tree.ipd._coded.frame.index[sample.kept]),
    )


def _place(one: _Regrown, sample: Sample) -> Indices:
    """A label that the resample lacks goes where missing values do."""
    values = {}
    for name in filter(None, set(_shape(one.root))):
        values[name], seen = sample.values[name], one.codings[name].levels
        if seen:
            codes = [seen.index(level) if level in seen else np.nan for level in sample.codings[name].levels]
            values[name] = np.array([*codes, np.nan])[np.nan_to_num(values[name], nan=-1).astype(np.intp)]
    return one.root.place(values, len(sample.trial))
