"""Where the objective is not quadratic, refit the most promising cuts exactly, and take the best."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.gains import effect_gap
from metamob_bayes.engine.trees.inputs import TIE, NodeLoss, Scores, Search
from metamob_bayes.engine.trees.members import Members
from metamob_bayes.engine.trees.node_fit import SETTLED, NodeParameters, fit_parts, scores_at
from metamob_bayes.engine.trees.ranking import Candidates, Cut, best_below, goes_left
from metamob_bayes.numerics.arrays import choose, for_each, put, take
from metamob_bayes.numerics.subsets import Subset

MAX_REFITS = 24
"""If the objective is not quadratic, this many of the most promising cuts may be refitted exactly."""
_REFIT_SHARE, _REFIT_MARGIN = 0.9, 2.0
_CLEARLY_BETTER = 3 * SETTLED
"""Refits closer than this are tied, and the more promising one wins."""
_SEPARATED = 8.0
"""An effect this far from the parent's has run off, and the way back would take another cut many steps."""
_SETTLED_EFFECTS = 1e-9
"""A gap between effects is off by the root of the promise that is left, where a likelihood is off by the promise."""


class _Shortlist(NamedTuple):
    least_gain: Array  # [nodes]
    rows: Members


class _Refitting(NamedTuple):
    candidate: Cut
    best: Cut
    value: Array
    start: NodeParameters
    refits: Array


def refit_cuts(
    search: Search,
    loss: NodeLoss,
    people: People,
    rows: Subset,
    scores: Scores,
    parameters: NodeParameters,
    members: Members,
    values: Array,
    candidates: Candidates,
    cut: Cut,
) -> Cut:
    """`cut` promises most in each node, and `values` are those of each row's node's moderator."""
    node, nodes = scores.node, cut.gain.size
    worthwhile = jnp.maximum(_REFIT_SHARE * cut.gain - _REFIT_MARGIN, 0.0)
    shortlist = _Shortlist(
        worthwhile, Members.of(node, candidates.gain >= take(worthwhile, node), nodes, rows)
    )

    def refit(index: Array, found: Cut) -> Cut:
        first = jax.tree.map(lambda field: take(field, index[None]), cut)
        best = _best_refit(
            search, loss, people, members, index, values, candidates, shortlist, first, parameters
        )
        return Cut(*(put(table, index, field) for table, field in zip(found, best, strict=True)))

    refitted = for_each(cut.gain >= 0, refit, cut)
    gain = refitted.gain
    if not search.effect_only:
        predictor = parameters.predictor(search.stratum_cell(people, node))
        value = scores.weight * scores_at(loss, predictor, node, scores.weight)[0]
        uncut = rows.totals(value, node, nodes)
        gain = 2 * (gain - uncut + loss.penalty(parameters.effect))
    return refitted._replace(gain=jnp.where(cut.gain < 0, -1.0, jnp.fmax(gain, 0.0)))


def _best_refit(
    search: Search,
    loss: NodeLoss,
    people: People,
    members: Members,
    node: Array,
    values: Array,
    candidates: Candidates,
    shortlist: _Shortlist,
    first: Cut,
    parameters: NodeParameters,
) -> Cut:
    """The best of one node's promising cuts, of which `first` promises most. Its gain is the refit's value."""
    parent = parameters.rows(jnp.stack([node, node]))
    own = Candidates(*candidates[:2], *jax.tree.map(lambda field: take(field, node[None]), candidates[2:]))
    worthwhile = take(shortlist.least_gain, node)

    def largest(of_cuts: Callable[[Array, Array, Array], Array]) -> Array:
        def step(so_far: Array, person: Array, inside: Array) -> Array:
            found = of_cuts(take(own.gain, person), take(own.threshold, person), jnp.zeros_like(person))
            return jnp.maximum(so_far, jnp.where(inside, found, -jnp.inf).max())

        return shortlist.rows.fold(node, step, jnp.full(1, -jnp.inf, float))

    def refit(state: _Refitting) -> _Refitting:
        def side_of(person: Array) -> Array:
            value = take(values, person)
            left = goes_left(search, state.candidate, own.unordered, value, jnp.zeros_like(person))
            return jnp.where(jnp.isfinite(value), left.astype(jnp.int32), -1)

        to_beat = state.value + _CLEARLY_BETTER
        fit_sides = partial(fit_parts, search, loss, people, members, node, side_of, state.start)
        if search.effect_only:
            fit = fit_sides(settled=_SETTLED_EFFECTS)
            value = effect_gap(*fit.parameters.effect, *fit.effect_information)
        else:
            fit = fit_sides(to_beat=to_beat)
            value = fit.objective.sum()
        start = parent
        if search.structure.counts_events:
            # These likelihoods have one maximum, so the next cut may start from the best one's fit.
            baseline, effect = fit.parameters
            start = NodeParameters(jnp.where(jnp.isinf(baseline), parent.baseline, baseline), effect)
            start = choose(jnp.abs(effect - parent.effect) < _SEPARATED, start, parent)
        kept = choose(
            value > to_beat, (state.candidate, value, start), (state.best, state.value, state.start)
        )
        following = best_below(search, own, largest, state.candidate.gain * (1 - TIE), own.unordered[0])
        return _Refitting(following, *kept, state.refits + 1)

    last = lax.while_loop(
        lambda state: (state.candidate.gain[0] >= worthwhile) & (state.refits < MAX_REFITS),
        refit,
        _Refitting(first, first, jnp.full((), -jnp.inf, float), parent, jnp.int32(0)),
    )
    return last.best._replace(gain=last.value[None])
