"""Estimate a tree's subgroups in data that had no part in finding them."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Imputations
from metamob_bayes.data.columns import Floats
from metamob_bayes.display import Displayed
from metamob_bayes.errors import InputError
from metamob_bayes.models.completed import first_sample, table_of
from metamob_bayes.models.fit_check import require_fit
from metamob_bayes.models.fitting import fit_sample
from metamob_bayes.models.metamob import specify_tree
from metamob_bayes.models.pooled_fits import fit_imputations
from metamob_bayes.models.split_kinds import holm
from metamob_bayes.models.tree import Tree
from metamob_bayes.workflows.comparable import require_comparable
from metamob_bayes.workflows.validation.refitting import for_few_trials

_COUNTS = ["rule", "n", "n_control", "n_treated"]


@dataclass(frozen=True, repr=False, eq=False)
class Reestimate(Displayed):
    """The result of `reestimate`."""

    tree: Tree
    """The one that was given."""
    _again: Tree

    @property
    def subgroups(self) -> pd.DataFrame:
        """As the tree's, with its `original` effect. One that the data cannot estimate has only its counts."""
        table, again = self._again.subgroups, self._again
        present: Any = np.asarray(again._estimates.people)[list(again.root.places)] > 0
        compared = (
            present.all(2).any(1) if again._specification.structure.stratified else present.any(1).all(1)
        )
        table.loc[~compared, table.columns.difference(_COUNTS)] = np.nan
        return table.assign(original=self.tree.subgroups["effect"])

    @property
    def splits(self) -> pd.DataFrame:
        """For each split, the effect on the right less that on the left, then and now. `p` is Holm's."""
        found, before = self._again._contrasts, self.tree.splits
        p = holm(np.array([math.erfc(abs(z) / math.sqrt(2)) for z in found.general_z]))
        return before[["variable", "cut", "left_levels"]].assign(
            original=before["effect_difference"], effect_difference=found.estimate, p=p
        )


def reestimate(tree: Tree, new: IPD | Imputations) -> Reestimate:
    """The tree's subgroups, estimated by its own model in held-out people or new trials.

    The search cannot have biased these estimates. With one trial, the random terms are left out.
    """
    require_fit("reestimate", tree, Tree)
    codings = {coding.name: coding for coding in tree._split_codings}
    sample, ipd = first_sample(new, tree.options["adjust"], list(codings)), table_of(new)
    _require_alike(tree.ipd, ipd)
    # The splits name levels by their codes in the original data.
    frame = (new[0] if isinstance(new, Imputations) else new)._coded.frame
    values = {name: coding.encode(frame)[sample.kept] for name, coding in codings.items()}
    for name, found in values.items():
        _require_placeable(tree, name, found)
    sample = dataclasses.replace(sample, codings=sample.codings | codings, values=sample.values | values)
    options = tree.options | for_few_trials(tree, ipd) | {"intervals": "plain"}
    options |= {"heterogeneity": "shared"} if options["model"] == "mob" else {}
    specification, rows = specify_tree(new, sample, options, len(tree.root.places))
    pool = (
        fit_imputations(new, sample, specification, options, tree.root)
        if isinstance(new, Imputations)
        else None
    )
    place = tree.root.place(sample.values, len(sample.trial))
    fitted = pool.pooled() if pool else fit_sample(specification, rows, sample, options, place)
    again = Tree(
        ipd,
        fitted.specification,
        sample,
        tree._fit_again,
        options,
        fitted.estimates,
        tree.root,
        tree.test,
        {},
        {},
        0,
        0,
        _pool=pool,
    )
    return Reestimate(tree, again)


def _require_placeable(tree: Tree, name: str, values: Floats) -> None:
    """A missing value, or a code that the tree never saw, would pass for one side of a split."""
    known = tree._sample.values[name]
    if np.isnan(values).all() or (np.isnan(values).any() and not np.isnan(known).any()):
        raise InputError(
            f"Column {name!r} is missing for {np.isnan(values).sum():,} of the new people, and the tree has no rule "
            "for that. Impute it with mb.impute, or leave those people out."
        )
    codes = np.unique(known[~np.isnan(known)])
    if len(codes) == 2 and (other := np.setdiff1d(values[~np.isnan(values)], codes)).size:
        raise InputError(
            f"Column {name!r} has the value {other[0]:g} in the new data, but only {codes[0]:g} and {codes[1]:g} in "
            "the tree's. Recode it to match."
        )


def _require_alike(old: IPD, new: IPD) -> None:
    if old.roles.outcome != new.roles.outcome:
        raise InputError(
            f"The tree is of {old.roles.outcome!r}, and the new data's outcome is {new.roles.outcome!r}. "
            "If they are the same measure, give them the same name."
        )
    require_comparable(old, new)
