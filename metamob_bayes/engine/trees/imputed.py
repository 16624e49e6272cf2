"""What the split tests must allow for when their rows are stacked imputations.

The stack's score process is the average of the imputations' own, and its variance is that of complete
data. As in the D1 test, the statistic is divided by one plus the relative increase in variance, which is
taken from how the imputations' scores scatter at the best cut.
"""

import jax.numpy as jnp
from jax import Array, lax

from metamob_bayes.engine.trees.classic import Classic
from metamob_bayes.engine.trees.inputs import Copies, Search
from metamob_bayes.engine.trees.p_values import log_chi_squared_tail
from metamob_bayes.engine.trees.within_trial import WithinTrial
from metamob_bayes.numerics.arrays import for_each, put, ratio, sum_by, take


def pooled_statistic(
    search: Search,
    test: WithinTrial | Classic,
    copies: Copies,
    level: Array,
    levels: Array,
    stacked: tuple[Array, Array],
    log_alpha: Array,
) -> Array:
    """By node, from the stack's statistic and df. `level` is each row's side of the cut, or its label."""
    (statistic, df), count = stacked, copies.used.sum()
    shape = copies.used.size, search.structure.trials, 2, search.levels
    cells, cell = 2 * search.structure.trials, test.table[:, -1].astype(jnp.int32)
    node_of, within_node = lax.div(cell, jnp.int32(cells)), lax.rem(cell, jnp.int32(cells))
    group = (copies.imputation * cells + within_node) * search.levels + level

    def increase_in(node: Array, increases: Array) -> Array:
        mine = jnp.where((node_of == node)[:, None], test.table[:, :3], 0.0)
        sums = sum_by(mine, group, shape[0] * cells * search.levels).reshape(*shape, 3)
        mean = sums.sum(0)

        def add(imputation: Array, total: Array) -> Array:
            own = sums[0] + count * take(sums, imputation)
            return total + ratio(*test.departure(search, node, own, mean, levels))

        return put(increases, node, for_each(copies.used, add, jnp.zeros(())))

    # Pooling only weakens the evidence, so a test that already fails is left as it is.
    hopeful = (df > 0) & (log_chi_squared_tail(statistic, jnp.maximum(df, 1.0)) <= log_alpha)
    increase = for_each(hopeful, increase_in, jnp.zeros_like(statistic)) * (1 + 1 / count) / (count - 1)
    return _as_chi_squared(statistic / (1 + increase), jnp.maximum(df, 1.0), increase, count)


def _as_chi_squared(statistic: Array, df: Array, increase: Array, count: Array) -> Array:
    """The chi-squared value with the p-value of D1's F test, by Bartlett's approximation."""
    t, inverse = df * (count - 1), 1 / jnp.maximum(increase, 1e-12)
    denominator = jnp.where(
        t > 4, 4 + (t - 4) * (1 + (1 - 2 / t) * inverse) ** 2, t * (1 + 1 / df) * (1 + inverse) ** 2 / 2
    )
    return jnp.minimum((denominator + df / 2 - 1) * jnp.log1p(statistic / denominator), statistic)
