"""The within-trial split test, which compares people only inside their own trial and arm.

Scores are centred in each trial-by-arm cell, and weighted by the inverse of the trial's variance. The
variance of their sum is the one that permuting people within cells gives. It takes each cell's own
spread, so the level holds however the noise differs between trials or arms. Skewed scores, as rare
events give, make one tail of a small group's sum long. On that side its variance is raised, as in
Bernstein's inequality.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from metamob_bayes.engine.rows import People
from metamob_bayes.engine.trees.inputs import AtCut, Scores, Search
from metamob_bayes.engine.trees.node_fit import NEGLIGIBLE
from metamob_bayes.numerics.arrays import ratio, take
from metamob_bayes.numerics.linalg import diagonal, whiten
from metamob_bayes.numerics.subsets import Subset

SHRINKAGE_DF = 100.0
"""The node's pooled variance counts for this many degrees of freedom in each trial's weight.

A subgroup inflates the variance of the trials that show it best, so their own variance would mute them.
"""
_NO_SPREAD = 1e-14
_SKEWNESS_OF_EVENTS, _SKEWNESS_OF_VALUES = (0.5, 1.0), (1.5, 2.5)
"""The allowance is phased in over this range. It is later for values, which a subgroup itself skews."""
_TAIL_SHARE = 0.25
"""Bernstein's bound has a third. A quarter holds the level, since the other tail is short."""


class WithinTrial(NamedTuple):
    """The test in all nodes, for the people who have one moderator observed."""

    table: Array  # [rows, 7]: weight, score, mass, share of the cell's mass, spread, arm, cell
    spread: Array  # [nodes, trials, arms]: the cell's variance, over the one that weights it
    jump: Array  # [nodes, arms]: the variance added for each unit of score in the long tail
    blind: Array  # [nodes, arms]: 1 where the outcome does not vary in the arm, which then has no df
    people: Array  # [nodes]
    floor: Array  # [nodes]
    df: Array  # [nodes]

    @staticmethod
    def prepare(search: Search, rows: Subset, people: People, scores: Scores) -> "WithinTrial":
        shape = search.structure.subgroups, search.structure.trials, 2
        cell, cells = search.structure.person_cell(people, scores.node), shape[0] * shape[1] * 2
        size, total, mass = rows.sum_by(cells, Scores.totals, scores, cell).T
        mean = ratio(total, mass)

        def centre(own: Scores, cell: Array) -> Array:
            return own.score - own.information * take(mean, cell)

        def moments(own: Scores, cell: Array) -> tuple[Array, list[Array]]:
            centred = centre(own, cell)
            return cell, [own.weight * part for part in (centred**2, centred**3, centred * own.information)]

        squares, cubes, coupling = rows.sum_by(cells, moments, scores, cell).T.reshape(3, *shape)
        size, mass = size.reshape(shape), mass.reshape(shape)
        df = jnp.maximum(size - 1, 0.0)
        expected = ratio(mass * df, size)
        variance = _weighting_variance(squares.sum(2), expected.sum(2), df.sum(2))[..., None]
        own = ratio(squares, expected)
        precision = jnp.where(own > _NO_SPREAD, ratio(1.0, variance), 0.0)
        by_cell = jnp.stack([precision, ratio(1.0, mass), own * precision], axis=3).reshape(cells, 3)

        def entry(own: Scores, cell: Array, arm: Array) -> list[Array]:
            precision, inverse_mass, spread = take(by_cell, cell).T
            score, mass = own.weight * centre(own, cell), own.weight * own.information
            return [own.weight, score * precision, mass * precision, mass * inverse_mass, spread, arm, cell]

        second = (squares * precision**2).sum(1)
        # Where information depends on the outcome, as time at risk does, it is skewed along with the score.
        jump = ratio(((cubes - 3 * own * coupling) * precision**3).sum(1), second)
        skewness = jnp.abs(jump) * jnp.sqrt(ratio(size.sum(1), second))
        mild, full = _SKEWNESS_OF_EVENTS if search.structure.counts_events else _SKEWNESS_OF_VALUES
        allowance = _TAIL_SHARE * jnp.clip((skewness - mild) / (full - mild), 0.0, 1.0)
        blind = (second == 0).astype(float)
        return WithinTrial(
            rows.table(entry, scores, cell, people.arm),
            own * precision,
            allowance * jump,
            blind,
            size.sum((1, 2)),
            NEGLIGIBLE * (mass * own * precision**2).sum((1, 2)),
            jnp.minimum(2 - blind.sum(1), 1.0 if search.effect_only else 2.0),
        )

    @staticmethod
    def sum_count(search: Search) -> int:
        return 6 if search.effect_only else 4

    @staticmethod
    def add(row: list[Array], left_mass: Array, sums: list[Array]) -> tuple[Array, list[Array], Array]:
        """Move a row to the left. Returns its cell's new mass there, the node's sums, and the row's pace.

        The sums are, for each arm, the score, its variance, and its slope against a shift on the left.
        """
        _, score, mass, share, spread, arm = row
        slope = mass - share * (2 * left_mass + mass)
        moves = [part * side for part in (score, spread * slope, slope) for side in (1 - arm, arm)]
        return left_mass + mass, [old + move for old, move in zip(sums, moves, strict=False)], spread * mass

    def at_cut_in(self, node: Array) -> AtCut:
        blind, jumps = list(take(self.blind, node)), list(take(self.jump, node))
        floor, per_half = take(self.floor, node), 2 / take(self.people, node)
        least = [floor - 2 * floor * flag for flag in blind]

        def at_cut(left: Array, sums: list[Array]) -> tuple[Array, Array]:
            (score0, score1), variances, slopes = sums[:2], sums[2:4], sums[4:]
            variance0, variance1 = (
                variance + jnp.maximum(jump * (1 - left * per_half) * score, 0.0) + flag
                for score, variance, jump, flag in zip(sums[:2], variances, jumps, blind, strict=True)
            )
            statistic = (score0**2 * variance1 + score1**2 * variance0) / (variance0 * variance1)
            if slopes:
                contrast = (score1 * slopes[0] - score0 * slopes[1]) ** 2 / (
                    variance1 * slopes[0] ** 2 + variance0 * slopes[1] ** 2
                )
                statistic = jnp.where(blind[0] + blind[1] > 0, statistic, contrast)
            testable = (variances[0] > least[0]) & (variances[1] > least[1])
            return statistic, jnp.where(testable, 1 / (variances[0] + variances[1]), 0.0)

        return at_cut

    def across_levels(self, search: Search, node: Array, sums: Array, levels: Array) -> tuple[Array, Array]:
        """The statistic and its df, from [trials, arms, levels] sums of the table's first three columns."""
        score, mass = sums[..., 1].sum(0), sums[..., 2]
        share = ratio(mass, mass.sum(2, keepdims=True))

        def centred_gram(scaled: Array) -> Array:
            return scaled.sum(0)[..., None] * jnp.eye(search.levels) - jnp.einsum(
                "kal,kam->alm", scaled, share
            )

        variance = centred_gram(mass * take(self.spread, node)[..., None])
        size = sums[..., 0].sum((0, 1))
        lopsided = jnp.maximum(1 - 2 * size / size.sum(), 0.0)
        long_tail = jnp.maximum(take(self.jump, node)[:, None] * lopsided * score, 0.0)
        # Raised along each level's own column, which adds no degree of freedom.
        spreads = jax.vmap(diagonal)(variance)
        variance += (variance * ratio(long_tail, spreads**2, take(self.floor, node) ** 2)[:, None]) @ variance
        floor = take(self.floor, node)
        if search.effect_only:
            # Take out of the treated arm's score what a shift common to both arms would put there.
            slope = centred_gram(mass)
            both = slope.sum(0)
            root = whiten(both, levels, NEGLIGIBLE * diagonal(both).sum()).inverse_root
            common = slope[1] @ root.T @ root
            mixing = jnp.stack([-common, jnp.eye(search.levels) - common])
            mixing = jnp.where(take(self.blind, node).any(), jnp.eye(search.levels), mixing)
            score = (mixing * score[:, None]).sum((0, 2))[None]
            variance = (mixing @ variance @ mixing.swapaxes(1, 2)).sum(0)[None]
        white = jax.vmap(lambda matrix: whiten(matrix, levels, floor))(variance)
        return ((white.inverse_root * score[:, None]).sum(2) ** 2).sum(), white.kept.sum(dtype=float)

    def departure(
        self, search: Search, node: Array, own: Array, mean: Array, levels: Array
    ) -> tuple[Array, Array]:
        """`across_levels` for one imputation's scores, centred in its own cells, less those of the stack."""
        score, mass = own[..., 1], own[..., 2]
        centred = score - mass * ratio(score.sum(2), mass.sum(2))[..., None]
        plain = self._replace(jump=jnp.zeros_like(self.jump))
        return plain.across_levels(search, node, mean.at[..., 1].set(centred - mean[..., 1]), levels)


def _weighting_variance(squares: Array, expected: Array, df: Array) -> Array:
    """By [node, trial]. It sets the test's power; the level does not depend on it."""
    own, pooled = ratio(squares, expected), ratio(squares.sum(1), expected.sum(1))[:, None]
    # A trial that is plainly far quieter than the rest is not pulled all the way up to them.
    plausible = 10 * own * jnp.exp(16 / jnp.maximum(df, 1.0))
    return (df * own + SHRINKAGE_DF * jnp.minimum(pooled, plausible)) / (df + SHRINKAGE_DF)
