"""Fit a node model. Its Hessian is an arrow, which cell sums solve directly."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.inputs import NodeLoss, Scores, Search
from metamob_bayes.engine.trees.members import Members
from metamob_bayes.numerics.arrays import choose, for_each, put, ratio, take
from metamob_bayes.numerics.derivatives import derivatives
from metamob_bayes.numerics.subsets import Subset

NEGLIGIBLE = 1e-9
"""Information below this share of the node's is what rounding leaves of none."""
MAX_STEPS = 60
SETTLED = 1e-5
_LONGEST_STEP = 3.0
"""For events. A longer one could land where the curvature has all but vanished."""


class NodeParameters(NamedTuple):
    baseline: Array  # [nodes, strata]: infinite in a stratum with no events, or nothing but events
    effect: Array  # [nodes]

    def predictor(self, cell: Array) -> Array:
        return take((self.baseline[..., None] + self.effect[:, None, None] * jnp.arange(2.0)).ravel(), cell)

    def rows(self, nodes: Array) -> "NodeParameters":
        return NodeParameters(take(self.baseline, nodes), take(self.effect, nodes))

    def moved(self, step: "NodeParameters") -> "NodeParameters":
        return NodeParameters(self.baseline + step.baseline, self.effect + step.effect)


class NodeFit(NamedTuple):
    parameters: NodeParameters
    objective: Array  # [nodes]: the penalized log-likelihood
    effect_information: Array  # [nodes]


class _Ascent(NamedTuple):
    fit: NodeFit
    step: NodeParameters
    promise: Array
    ceiling: Array  # the objective cannot pass it


class StratumTerms(NamedTuple):
    """What one stratum adds to a Newton step of its node. They add up over strata."""

    baseline_gain: Array  # twice the rise in log-likelihood from moving the baseline alone
    effect_score: Array  # with the baseline profiled out
    effect_information: Array


def stratum_terms(
    score0: Array, score1: Array, mass0: Array, mass1: Array, floor: Array | float = 0.0
) -> StratumTerms:
    """From the summed scores and information of the two arms."""
    score, inverse = score0 + score1, ratio(1.0, mass0 + mass1, floor)
    return StratumTerms(
        score**2 * inverse, (score1 * mass0 - score0 * mass1) * inverse, mass0 * mass1 * inverse
    )


def scores_at(loss: NodeLoss, predictor: Array, node: Array, weight: Array) -> tuple[Array, Scores]:
    value, score, information = _expansion(loss.log_likelihood, predictor, weight)
    return value, Scores(node, weight, score, information)


def _expansion(
    log_likelihood: Callable[[Array], Array], predictor: Array, weight: Array
) -> tuple[Array, Array, Array]:
    """The value, the score and the information. At an infinite baseline, all three have a limit of zero."""
    counted = (weight > 0) & ~jnp.isinf(predictor)
    value, slope, curvature = (
        jnp.where(counted, part, 0.0) for part in derivatives(log_likelihood, predictor)
    )
    # Where a likelihood is not concave, as in the tails of Student's t, a person has no information.
    return value, slope, jnp.maximum(-curvature, 0.0)


def newton_step(
    score: Array, mass: Array, pull: Array | float = 0.0, stiffness: Array | float = 0.0
) -> tuple[NodeParameters, Array, Array]:
    """From [nodes, strata, arms] sums: the step, twice the gain it promises, and the effect's information."""
    terms = stratum_terms(score[..., 0], score[..., 1], mass[..., 0], mass[..., 1])
    slope, information = terms.effect_score.sum(1) - pull, terms.effect_information.sum(1)
    effect = ratio(slope, information + stiffness)
    baseline = ratio(score.sum(2) - mass[..., 1] * effect[:, None], mass.sum(2))
    return NodeParameters(baseline, effect), terms.baseline_gain.sum(1) + slope * effect, information


def _penalized_step(loss: NodeLoss, sums: Array, effect: Array) -> tuple[Array, NodeParameters, Array, Array]:
    """The objective and `newton_step`, from [nodes, strata, arms] sums of an `_expansion`."""
    cost, pull, stiffness = derivatives(loss.penalty, effect)
    step = newton_step(sums[..., 1], sums[..., 2], pull, jnp.maximum(stiffness, 0.0))
    return sums[..., 0].sum((1, 2)) - cost, *step


def _weighted(cell: Array, weight: Array, columns: tuple[Array, ...]) -> tuple[Array, list[Array]]:
    return cell, [weight * column for column in columns]


def fit_nodes(
    search: Search,
    loss: NodeLoss,
    people: People,
    rows: Subset,
    node: Array,
    weight: Array,
    is_open: Array,
    start: NodeParameters,
) -> tuple[NodeParameters, Members | None]:
    """Maximise each open node's objective. Unless it is quadratic, the nodes' members come back too."""
    nodes = is_open.size
    if loss.terms is None:
        cell = search.stratum_cell(people, node)
        expansion = _expansion(loss.log_likelihood, start.predictor(cell), weight)
        sums = rows.sum_by(nodes * search.strata * 2, _weighted, cell, weight, expansion)
        return start.moved(_penalized_step(loss, sums.reshape(nodes, -1, 2, 3), start.effect)[1]), None

    every = Subset.first(loss.terms.weight.size, loss.terms.weight.size)
    person = loss.terms.person(every.front)
    active = (loss.terms.weight > 0) & (take(weight, person) > 0)
    members = Members.of(take(node, person), active, nodes, every)

    def fit_one(index: Array, found: NodeParameters) -> NodeParameters:
        fit = fit_parts(search, loss, people, members, index, jnp.zeros_like, start.rows(index[None]))
        return NodeParameters(
            *(put(table, index, field) for table, field in zip(found, fit.parameters, strict=True))
        )

    return for_each(is_open, fit_one, start), members


def fit_parts(
    search: Search,
    loss: NodeLoss,
    people: People,
    members: Members,
    node: Array,
    part_of: Callable[[Array], Array],
    start: NodeParameters,
    settled: float = SETTLED,
    to_beat: Array | float = -jnp.inf,
) -> NodeFit:
    """Maximise the objective in each part of one node. A part whose step goes downhill halves it.

    `part_of` takes people's indices to their parts, or to -1 if they are left out. For events, the search
    is given up once the parts' objectives cannot add up to `to_beat`.
    """
    terms, parts, of_events = loss.terms, len(start.effect), search.structure.counts_events
    assert terms is not None

    def examine(parameters: NodeParameters) -> _Ascent:
        def add(sums: Array, index: Array, inside: Array) -> Array:
            person = terms.person(index)
            part, some = part_of(person), People(*(take(field, person) for field in people))
            cell = search.stratum_cell(some, jnp.maximum(part, 0))
            weight = jnp.where(inside & (part >= 0), take(terms.weight, index), 0.0)
            expansion = _expansion(partial(terms.log_likelihood, index), parameters.predictor(cell), weight)
            columns = [weight * column for column in (*expansion, *terms.marks(index).T)]
            block = Subset.first(index.size, index.size)
            return sums + block.totals(columns, cell, len(sums))

        blank = jnp.zeros((parts * search.strata * 2, 3 + loss.required.shape[1]))
        sums = members.fold(node, add, blank).reshape(parts, search.strata, 2, -1)
        # Newton's method would take a step for each unit by which such a baseline runs off.
        varied = (sums[..., 3:].sum(2) > 0).all(2)
        objective, step, promise, information = _penalized_step(
            loss, jnp.where(varied[..., None, None], sums, 0.0), parameters.effect
        )
        reached = parameters._replace(baseline=jnp.where(varied, parameters.baseline, jnp.inf))
        ceiling = jnp.full(parts, jnp.inf, float)
        if of_events:
            longest = jnp.maximum(jnp.abs(step.baseline), jnp.abs(step.baseline + step.effect[:, None])).max(
                1
            )
            # The step's fitted means solve the score equations. If it is short they are valid means, and by
            # duality no more is to be gained than their divergence from the present ones.
            ceiling = jnp.where(longest <= 1, objective + promise * (1 + longest) / 2, ceiling)
            step = _scaled(step, _LONGEST_STEP / jnp.maximum(longest, _LONGEST_STEP))
        return _Ascent(NodeFit(reached, objective, information), step, promise, ceiling)

    def advance(state: tuple[_Ascent, Array]) -> tuple[_Ascent, Array]:
        best, steps = state
        trial = examine(best.fit.parameters.moved(best.step))
        halved = best._replace(step=_scaled(best.step, jnp.full(parts, 0.5)), promise=best.promise / 2)
        return choose(trial.fit.objective > best.fit.objective, trial, halved), steps + 1

    def unfinished(state: tuple[_Ascent, Array]) -> Array:
        best, steps = state
        return (best.promise.max() > settled) & (best.ceiling.sum() > to_beat) & (steps < MAX_STEPS)

    unknown = jnp.full(parts, jnp.inf, float)
    first = _Ascent(
        NodeFit(start, -unknown, jnp.zeros(parts)), jax.tree.map(jnp.zeros_like, start), unknown, unknown
    )
    return lax.while_loop(unfinished, advance, (first, jnp.int32(0)))[0].fit


def _scaled(step: NodeParameters, share: Array) -> NodeParameters:
    return NodeParameters(step.baseline * share[:, None], step.effect * share)
