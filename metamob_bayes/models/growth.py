"""Run the engine's tree search on one sample, or on stacked imputations."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from metamob_bayes.data import Imputations, Sample
from metamob_bayes.engine.rows import Rows
from metamob_bayes.engine.trees.alternation import TreeEstimates, fit_tree
from metamob_bayes.engine.trees.inputs import Copies
from metamob_bayes.errors import InputError
from metamob_bayes.models.design_rows import rows_of
from metamob_bayes.models.fitting import Fitted, fit_sample, require_usable
from metamob_bayes.models.nodes import Node, build_nodes
from metamob_bayes.models.own_variances import with_own_variances
from metamob_bayes.models.pool import Pool
from metamob_bayes.models.pooled_fits import fit_imputations
from metamob_bayes.models.pruning import pruned
from metamob_bayes.models.specification import Specification
from metamob_bayes.models.stacking import stacked
from metamob_bayes.models.tree_inputs import MAX_SUBGROUPS, moderator_codings, tree_inputs
from metamob_bayes.numerics.buckets import bucket
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.devices import find_device
from metamob_bayes.numerics.status import Status


class Grown(NamedTuple):
    fitted: Fitted
    root: Node
    found: TreeEstimates
    pool: Pool | None = None


def grow_tree(
    specification: Specification,
    rows: Rows,
    sample: Sample,
    test: str,
    options: Mapping[str, Any],
    outcome: str,
) -> Grown:
    grown = _search(specification, rows, sample, test, options)
    (specification, found), root = grown.fitted, grown.root
    if len(root.places) == grown.found.leaves and options["heterogeneity"] == "shared":
        return grown
    require_usable(specification, found, sample, outcome)
    place = root.place(sample.values, len(sample.trial))
    if len(root.places) < grown.found.leaves:
        return grown._replace(fitted=fit_sample(specification, rows, sample, options, place))
    found = with_own_variances(specification, rows, found, place, find_device(options["device"]))
    return grown._replace(fitted=Fitted(specification, found))


def _search(
    specification: Specification,
    rows: Rows,
    sample: Sample,
    test: str,
    options: Mapping[str, Any],
    copies: Copies | None = None,
) -> Grown:
    """The root is pruned, but the estimates are still those of the whole tree."""
    search, rows, moderators, limits = tree_inputs(specification.structure, rows, sample, test, options)
    moderators, device = moderators._replace(copies=copies), find_device(options["device"])
    while True:
        found = run(fit_tree, search, specification.prior, rows, moderators, limits, device=device)
        if found.estimates.status != Status.TABLE_FULL:
            break
        if search.structure.subgroups >= MAX_SUBGROUPS:
            raise InputError(
                f"The tree has more than {MAX_SUBGROUPS:,} subgroups, which is the limit. "
                "Raise min_size or set max_depth."
            )
        specification = _with_subgroups(specification, min(4 * search.structure.subgroups, MAX_SUBGROUPS))
        search = dataclasses.replace(search, structure=specification.structure)
    root = build_nodes(
        pruned(search, found, options["prune"]), moderator_codings(sample, options), sample.values
    )
    return Grown(Fitted(specification, found.estimates), root, found)


def grow_pooled_tree(
    imputations: Imputations,
    specification: Specification,
    first: Sample,
    test: str,
    options: Mapping[str, Any],
) -> Grown:
    """One tree from the stack, whose subgroups are then estimated in each imputation."""
    stack, copies = stacked(imputations, first)
    rows, least = rows_of(specification, stack, options), 1.0
    while True:
        grown = _search(specification, rows, stack, test, options, copies)
        require_usable(*grown.fitted, stack, imputations.roles.outcome)
        if _compares_arms(grown.root, stack, copies, specification.structure.stratified):
            break
        # A subgroup can have both arms in the stack, and yet only one in some imputation.
        floor: Any = np.float64(least)
        copies, least = copies._replace(least_of_arm=floor), 2 * least
    specification = _with_subgroups(specification, bucket(len(grown.root.places), 32))
    pool = fit_imputations(imputations, first, specification, options, grown.root)
    specification, found = pool.pooled()
    found = found._replace(status=max(found.status, grown.found.estimates.status))
    return grown._replace(fitted=Fitted(specification, found), pool=pool)


def _with_subgroups(specification: Specification, capacity: int) -> Specification:
    structure = dataclasses.replace(specification.structure, subgroups=capacity)
    return dataclasses.replace(specification, structure=structure)


def _compares_arms(root: Node, stack: Sample, copies: Copies, stratified: bool) -> bool:
    """Whether each imputation has both arms in every subgroup: in one trial, if each has its own baseline."""
    rows, trials = len(stack.trial), len(stack.trials.levels) if stratified else 1
    present = np.zeros((int(copies.used.sum()) + 1, len(root.places), trials, 2), bool)
    imputation, place = np.asarray(copies.imputation)[:rows], root.place(stack.values, rows)
    present[imputation, place, stack.trial * stratified, stack.treated.astype(np.intp)] = True
    present = present[0] | present[1:]
    return bool((present[..., 0] & present[..., 1]).any(2).all())
