"""The M-fluctuation test of the metaMOB paper, with scores decorrelated by their outer product.

That matrix is an arrow: a diagonal for the baselines, and one full row for the effect. So the quadratic
form is a sum over strata plus one square, and a running sum keeps it up to date.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.inputs import AtCut, Scores, Search
from metamob_bayes.engine.trees.node_fit import NEGLIGIBLE, newton_step
from metamob_bayes.numerics.arrays import ratio, take
from metamob_bayes.numerics.subsets import Subset

_NO_SPREAD = 1e-14
_DEGENERATE = 1e-7
"""A score column with less than this share of the node's squared scores is dropped, with its df."""


class Classic(NamedTuple):
    """The test in all nodes, for the people who have one moderator observed."""

    table: Array  # [rows, 4]: weight, the decorrelated scores of baseline and effect, and the stratum
    people: Array  # [nodes]
    df: Array  # [nodes]

    @staticmethod
    def prepare(search: Search, rows: Subset, people: People, scores: Scores) -> "Classic":
        shape = search.structure.subgroups, search.strata, 2
        cell, cells = search.stratum_cell(people, scores.node), shape[0] * shape[1] * 2
        size, total, mass = rows.sum_by(cells, Scores.totals, scores, cell).T.reshape(3, *shape)
        # Without the people who lack the moderator, scores must be moved to sum to zero again.
        centred = scores.score - scores.information * newton_step(total, mass)[0].predictor(cell)
        squares = rows.totals(scores.weight * centred**2, cell, cells).reshape(shape)
        floor = _DEGENERATE * squares.sum((1, 2)) + _NO_SPREAD * mass.sum((1, 2))
        by_stratum = squares.sum(2, keepdims=True)
        baseline = jnp.sqrt(ratio(1.0 - search.effect_only, by_stratum, floor[:, None, None]))
        # Alone, the effect is tested by its efficient score, which a change of baseline does not move.
        against = mass if search.effect_only else squares
        arms = jnp.arange(2.0) - ratio(against[..., 1:], against.sum(2, keepdims=True))
        effect = jnp.sqrt(ratio(1.0, (squares * arms**2).sum((1, 2)), floor))
        by_cell = jnp.stack([jnp.broadcast_to(baseline, shape), arms * effect[:, None, None]], axis=3)
        # A stratum goes by the number of its control cell.
        stratum = 2 * (scores.node * search.structure.trials + people.trial * search.structure.stratified)

        def entry(weight: Array, centred: Array, cell: Array, stratum: Array) -> list[Array]:
            return [weight, *(weight * centred * take(by_cell.reshape(cells, 2), cell).T), stratum]

        return Classic(
            rows.table(entry, scores.weight, centred, cell, stratum),
            size.sum((1, 2)),
            (baseline > 0).sum((1, 2), dtype=float) + (effect > 0),
        )

    @staticmethod
    def sum_count(search: Search) -> int:
        return 2

    @staticmethod
    def add(row: list[Array], left_score: Array, sums: list[Array]) -> tuple[Array, list[Array], Array]:
        """Move a row to the left. Returns its stratum's new score there, the node's sums, and the row's pace."""
        weight, baseline, effect = row
        return (
            left_score + baseline,
            [sums[0] + baseline * (2 * left_score + baseline), sums[1] + effect],
            weight,
        )

    def at_cut_in(self, node: Array) -> AtCut:
        people = take(self.people, node)

        def at_cut(left: Array, sums: list[Array]) -> tuple[Array, Array]:
            precision = ratio(people, left * (people - left), NEGLIGIBLE * people)
            return (sums[0] + sums[1] ** 2) * people * precision, precision

        return at_cut

    def across_levels(self, search: Search, node: Array, sums: Array, levels: Array) -> tuple[Array, Array]:
        """The statistic and its df, from [trials, arms, levels] sums of the table's columns."""
        size = sums[..., 0].sum((0, 1))
        form = (sums[..., 1] ** 2).sum((0, 1)) + sums[..., 2].sum((0, 1)) ** 2
        return ratio(form, size).sum() * size.sum(), take(self.df, node) * jnp.maximum(
            (size > 0).sum() - 1, 0
        )

    def departure(
        self, search: Search, node: Array, own: Array, mean: Array, levels: Array
    ) -> tuple[Array, Array]:
        """`across_levels` for one imputation's scores, moved to sum to zero, less those of the stack."""
        size, baseline, effect = jnp.moveaxis(own, 3, 0)
        baseline -= size * ratio(baseline.sum(2), size.sum(2))[..., None]
        effect -= size * ratio(effect.sum(), size.sum())
        sums = jnp.stack([mean[..., 0], baseline - mean[..., 1], effect - mean[..., 2]], axis=3)
        return self.across_levels(search, node, sums, levels)
