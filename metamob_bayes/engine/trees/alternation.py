"""metaMOB: grow a tree with the random effects as an offset, refit the mixed model, and repeat."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.estimates import Estimates, estimates, fit_mixed
from metamob_bayes.engine.mixed.variances import Criterion
from metamob_bayes.engine.mixed.weighted import Fit
from metamob_bayes.engine.rows import Rows, Structure
from metamob_bayes.engine.trees.inputs import Limits, Moderators, NodeLoss, Search, Terms
from metamob_bayes.engine.trees.partitioning import Splits, Tree, grow, seedling
from metamob_bayes.numerics.arrays import blank_like, put, take
from metamob_bayes.numerics.status import Status
from metamob_bayes.priors.covariance import CovariancePrior

MAX_ROUNDS = 50
SETTLED = 1e-3
"""A log-likelihood this close to an earlier one marks the end, or a cycle."""


class TreeEstimates(NamedTuple):
    splits: Splits
    leaves: Array
    leaf: Array  # [people]: also of those with no weight
    tested: Array
    rounds: Array
    estimates: Estimates


class _Round(NamedTuple):
    tree: Tree
    fit: Fit
    root_baselines: Array  # [trials, periods]
    rounds: Array
    log_likelihoods: Array  # [rounds], of the trees grown so far
    sizes: Array  # [rounds]
    done: Array


def fit_tree(
    search: Search, prior: CovariancePrior | None, rows: Rows, moderators: Moderators, limits: Limits
) -> TreeEstimates:
    structure = search.structure
    criterion = Criterion(structure, prior)
    reweighted = bool(rows.covariates.size or structure.residual_by_trial or structure.family.parameters)
    feeds_back = bool(structure.random_terms or reweighted)
    # The paper starts with no random effects. Starting from the root's saves a round when nothing splits.
    starts_at_zero = search.test == "classic" and bool(structure.random_terms)
    # Random effects are constant in a cell, so they do not move the within-trial test of a linear model.
    tests_hold = structure.linear and search.test == "within-trial" and not reweighted

    def advance(state: _Round) -> _Round:
        first = state.rounds == 0
        # A linear tree that starts from zero has no use for the root's variances.
        probes = jnp.where(first & starts_at_zero & (not reweighted), 0, criterion.probes)
        fit = fit_mixed(criterion._replace(probes=probes), rows, state.tree.leaf)
        root_baselines = jnp.where(first, fit.baselines[0], state.root_baselines)
        log_likelihoods = put(
            state.log_likelihoods, state.rounds, jnp.where(first, jnp.nan, fit.log_likelihood)
        )
        sizes = put(state.sizes, state.rounds, state.tree.leaves)
        finished = _repeats(log_likelihoods, sizes, state.rounds) if feeds_back else ~first
        finished |= (fit.status == Status.NO_RESIDUAL_VARIATION) | (state.rounds == MAX_ROUNDS)

        def regrow() -> Tree:
            effects = jnp.where(first & starts_at_zero, 0.0, fit.effects)
            loss = _node_loss(structure, rows, fit, root_baselines, effects)
            return grow(search, loss, rows.people, moderators, limits, state.tree if tests_hold else None)

        tree = lax.cond(finished, lambda: state.tree, regrow)
        unchanged = (tree.leaf == state.tree.leaf).all() & ~(first & starts_at_zero)
        return _Round(
            tree,
            fit,
            root_baselines,
            state.rounds + 1,
            log_likelihoods,
            sizes,
            finished | unchanged | tree.full,
        )

    root = seedling(search, moderators)
    blank = blank_like(lambda: fit_mixed(criterion, rows, root.leaf))
    history = jnp.full(MAX_ROUNDS + 1, jnp.nan, float), jnp.zeros(MAX_ROUNDS + 1, jnp.int32)
    last = lax.while_loop(
        lambda state: ~state.done & (search.patience is None or state.rounds < search.patience),
        advance,
        _Round(root, blank, blank.baselines[0], jnp.int32(0), *history, jnp.bool_(False)),
    )
    status = jnp.maximum(
        last.fit.status, jnp.where((last.rounds > MAX_ROUNDS) | ~last.done, Status.TREE_UNSETTLED, Status.OK)
    )
    fit = last.fit._replace(status=jnp.where(last.tree.full, Status.TABLE_FULL, status))
    return TreeEstimates(
        last.tree.splits,
        last.tree.leaves,
        last.tree.leaf,
        last.tree.tested,
        last.rounds,
        # A stack of imputations only finds the subgroups, so it is spared the intervals that a prior brings.
        estimates(
            criterion if moderators.copies is None else Criterion(structure, None), rows, last.tree.leaf, fit
        ),
    )


def _node_loss(structure: Structure, rows: Rows, fit: Fit, root_baselines: Array, effects: Array) -> NodeLoss:
    """The node model, with all that the subgroups share as an offset.

    A node's baselines are shifts from the root's, which for survival carry the shape of the hazard.
    """
    model = structure.family
    shared = root_baselines[..., None] + structure.by_arm(effects)[:, None]
    offset = (
        rows.offset
        + take(shared.ravel(), structure.cell(rows, 0 * rows.arm))
        + rows.covariates @ fit.slopes(structure)
    )
    precision = take(1 / (fit.sigma**2 * fit.trial_scale), rows.trial) if structure.linear else 1.0

    def log_likelihood(level: Array) -> Array:
        return rows.by_person(
            precision * model.by_person(rows.outcome, offset + rows.of_people(level), fit.extras)
        )

    terms = Terms(
        rows.weight,
        lambda index: index if rows.periods is None else take(rows.periods.person, index),
        lambda index: model.marks(take(rows.outcome, index)),
        lambda index, level: model.by_person(
            take(rows.outcome, index), take(offset, index) + level, fit.extras
        ),
    )
    return NodeLoss(
        log_likelihood,
        lambda effect: model.by_effect(effect, fit.extras),
        None if structure.linear else terms,
        rows.by_person(model.marks(rows.outcome)),
    )


def _repeats(log_likelihoods: Array, sizes: Array, now: Array) -> Array:
    """Whether this round repeats an earlier one, and is the smallest and then the best tree of that cycle."""
    rounds = jnp.arange(sizes.size)
    value, size = take(log_likelihoods, now), take(sizes, now)
    since = jnp.where((rounds < now) & (jnp.abs(log_likelihoods - value) < SETTLED), rounds, -1).max()
    better = (sizes < size) | ((sizes == size) & (log_likelihoods > value + SETTLED))
    return (since >= 0) & ~(better & (rounds > since) & (rounds < now)).any()
