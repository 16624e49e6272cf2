"""The partitioning loop. Each pass tests and splits all open nodes together.

A split leaves its left child in the node's place in the table, and gives its right child the next free
place. The split is recorded at that new place.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.cuts import find_cuts
from metamob_bayes.engine.trees.inputs import Limits, Moderators, NodeLoss, Open, Search
from metamob_bayes.engine.trees.instability import Choice, choose_moderators
from metamob_bayes.engine.trees.node_fit import NodeParameters, fit_nodes, scores_at
from metamob_bayes.numerics.arrays import choose, put, take
from metamob_bayes.numerics.ordered_scan import Groups, Orders
from metamob_bayes.numerics.subsets import Subset

_PASSES_REMEMBERED = 32
_DRAWS_A_PASS = 67


class Splits(NamedTuple):
    """By the place of the right child. The root's place, 0, holds no split."""

    parent: Array
    variable: Array
    threshold: Array
    left_levels: Array  # [places, levels]
    rest_left: Array
    statistic: Array
    log_p: Array
    gain: Array  # the fall in deviance


class Tree(NamedTuple):
    splits: Splits
    leaves: Array
    leaf: Array  # [rows]
    choices: Choice  # by pass
    fingerprints: Array  # [passes, places]: of the open nodes' sets of rows
    tested: Array  # [moderators]: whether the root could be tested and cut on it
    full: Array  # the table ran out of places, and the tree is not to be used


class _Growth(NamedTuple):
    tree: Tree
    parameters: NodeParameters
    depth: Array  # [places]
    is_open: Array  # [places]
    uncuttable: Array  # [moderators, places]: significant, but with no admissible cut
    passes: Array


def seedling(search: Search, moderators: Moderators) -> Tree:
    """The tree with no split."""
    places, (variables, rows) = search.structure.subgroups, moderators.values.shape
    whole, real = jnp.zeros(places, jnp.int32), jnp.zeros(places)
    splits = Splits(whole, whole, real, jnp.zeros((places, search.levels), bool), whole > 0, real, real, real)
    choice = Choice(whole, real, real, jnp.zeros(variables, bool))
    choices, fingerprints = jax.tree.map(
        lambda field: jnp.zeros((_PASSES_REMEMBERED + 1, *field.shape), field.dtype),
        (choice, whole.astype(jnp.uint64)),
    )
    return Tree(
        splits,
        jnp.int32(1),
        jnp.zeros(rows, jnp.int32),
        choices,
        fingerprints,
        choice.tested,
        jnp.bool_(False),
    )


def grow(
    search: Search,
    loss: NodeLoss,
    people: People,
    moderators: Moderators,
    limits: Limits,
    earlier: Tree | None,
) -> Tree:
    """Grow a tree. `earlier` is one whose tests still hold, so they are not repeated in nodes it has too."""
    places = search.structure.subgroups
    place, variables = jnp.arange(places, dtype=jnp.int32), jnp.arange(len(moderators.values))
    ordered = (variables < moderators.moderator_count) & (moderators.levels == 0)
    least_to_split = 2 * limits.min_size * (1 - 1e-12)

    def one_pass(state: tuple[_Growth, Open]) -> tuple[_Growth, Open]:
        growth, visited = state
        tree, node = growth.tree, growth.tree.leaf
        weight = people.weight * take(growth.is_open, node)
        rows = visited.rows.only(weight > 0)
        parameters, members = fit_nodes(
            search, loss, people, rows, node, weight, growth.is_open, growth.parameters
        )
        _, scores = scores_at(loss, parameters.predictor(search.stratum_cell(people, node)), node, weight)
        slot, scanned = jnp.minimum(growth.passes, _PASSES_REMEMBERED), ordered
        if earlier is not None:
            sums = rows.totals(_scrambled(node.size), node, places)
            fingerprint = jnp.where(growth.is_open, sums, 0)
            tree = tree._replace(fingerprints=put(tree.fingerprints, slot, fingerprint))
            known, recalled = _recall(earlier, slot, fingerprint)
            unknown = growth.is_open & ~known
            to_cut = known & (recalled.log_p <= limits.log_alpha)
            scanned &= unknown.any() | (to_cut & (recalled.variable == variables[:, None])).any(1)
        visited = Open(rows, visited.orders.regrouped(scanned, Groups.of(node, weight > 0, places, rows)))

        def test(nodes: Array) -> Choice:
            among = scores._replace(weight=weight * take(nodes, node))
            offered = None
            if (draws := moderators.draws) is not None:
                offered = take(draws, (place + _DRAWS_A_PASS * growth.passes) % len(draws)).T
            return choose_moderators(
                search, people, moderators, limits, visited, among, nodes, growth.uncuttable, offered
            )

        if earlier is None:
            choice = test(growth.is_open)
        else:
            fresh = lax.cond(unknown.any(), test, lambda _: recalled, unknown)
            choice = jax.tree.map(jnp.where, Choice(known, known, known, known[0]), recalled, fresh)
        tree = tree._replace(
            choices=jax.tree.map(lambda table, field: put(table, slot, field), tree.choices, choice)
        )
        tree = tree._replace(tested=jnp.where(tree.leaves == 1, choice.tested, tree.tested))
        wanted = growth.is_open & (choice.log_p <= limits.log_alpha)

        def split() -> _Growth:
            cut, rest_left, left = find_cuts(
                search,
                loss,
                people,
                moderators,
                visited,
                scores,
                parameters,
                members,
                choice.variable,
                wanted,
                limits.min_size,
            )
            splitting = wanted & (cut.gain >= 0)
            right_place = tree.leaves + (splitting & (place < place[:, None])).sum(1, dtype=jnp.int32)
            leaves = tree.leaves + splitting.sum(dtype=jnp.int32)
            is_new = (place >= tree.leaves) & (place < leaves)
            parent = jnp.where(
                is_new, jnp.where(splitting & (right_place == place[:, None]), place, 0).max(1), place
            )
            left_levels = jnp.where(cut.known_levels, cut.left_levels, rest_left[:, None])
            record = Splits(
                place,
                choice.variable,
                cut.threshold,
                left_levels,
                rest_left,
                choice.statistic,
                choice.log_p,
                cut.gain,
            )
            splits = choose(is_new, jax.tree.map(lambda field: take(field, parent), record), tree.splits)
            leaf = jnp.where(
                take(splitting, node) & ~left, take(jnp.minimum(right_place, places - 1), node), node
            )
            depth = take(growth.depth + splitting, parent)
            roomy = rows.totals(weight, leaf, places) >= least_to_split
            is_chosen = variables[:, None] == choice.variable
            return _Growth(
                tree._replace(splits=splits, leaves=leaves, leaf=leaf, full=leaves > places),
                parameters.rows(parent),
                depth,
                take(wanted, parent) & roomy & (depth < limits.max_depth),
                (growth.uncuttable | is_chosen) & wanted & ~splitting,
                growth.passes + 1,
            )

        grown: _Growth = lax.cond(wanted.any(), split, lambda: growth._replace(tree=tree, is_open=wanted))
        return grown, visited

    start = _Growth(
        seedling(search, moderators),
        NodeParameters(jnp.zeros((places, search.strata)), jnp.zeros(places)),
        jnp.zeros(places, jnp.int32),
        (place == 0) & (limits.max_depth > 0) & (people.weight.sum() >= least_to_split),
        jnp.zeros((len(moderators.values), places), bool),
        jnp.int32(0),
    )
    everyone = Open(
        Subset.first(moderators.row_count, people.weight.size),
        Orders.of(moderators.values, moderators.order, moderators.row_count, places),
    )
    last, _ = lax.while_loop(
        lambda state: state[0].is_open.any() & ~state[0].tree.full, one_pass, (start, everyone)
    )
    return last.tree


def _recall(earlier: Tree, slot: Array, fingerprint: Array) -> tuple[Array, Choice]:
    """Which nodes the earlier tree tested in the same pass, and what it chose in them."""
    same = (fingerprint[:, None] == take(earlier.fingerprints, slot)) & (fingerprint[:, None] > 0)
    place = jnp.where(same, jnp.arange(fingerprint.size, dtype=jnp.int32), -1).max(1)
    *by_node, tested = (take(field, slot) for field in earlier.choices)
    variable, statistic, log_p = (take(field, jnp.maximum(place, 0)) for field in by_node)
    return (place >= 0) & (slot < _PASSES_REMEMBERED), Choice(variable, statistic, log_p, tested)


def _scrambled(rows: int) -> Array:
    """A 64-bit number for each row, so unlike the others that their sum tells one set of rows from another."""
    bits = jnp.arange(1, rows + 1, dtype=jnp.uint64)
    for _ in range(3):
        bits *= jnp.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> 29
    return bits
