"""The loops that XLA runs as one kernel, against NumPy."""

import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from metamob_bayes.families import LOGIT
from metamob_bayes.numerics.arrays import repeat
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.cpu_loops import as_one_kernel
from metamob_bayes.numerics.devices import find_device
from metamob_bayes.numerics.ordered_scan import Groups, Orders
from metamob_bayes.numerics.subsets import Subset

ROWS, GROUPS = 60, 6


def on_cpu(kernel, *arrays):
    return run(kernel, None, *arrays, device=find_device("cpu"))


def totals(_, values, group, active):
    rows = Subset.first(ROWS, ROWS).only(active)
    return (
        rows.sum_by(GROUPS, lambda value, own: (own, [value, value**2]), values, group),
        rows.max_by(GROUPS, lambda value, own: (own, value), values, group),
        rows.table(lambda value: [value, 1.0], values),
    )


@given(st.integers(0, 10_000), st.floats(0, 1))
def test_a_subset_counts_its_own_rows_alone(seed, share):
    random = np.random.default_rng(seed)
    values, group, active = (
        random.normal(size=ROWS),
        random.integers(0, GROUPS, ROWS),
        random.random(ROWS) < share,
    )
    sums, largest, table = on_cpu(totals, values, group, active)
    own = [values[active & (group == index)] for index in range(GROUPS)]
    np.testing.assert_allclose(sums, [[part.sum(), part @ part] for part in own], atol=1e-12)
    np.testing.assert_array_equal(largest, [part.max(initial=-np.inf) for part in own])
    np.testing.assert_array_equal(table, np.column_stack([values * active, active]))


def regroup_twice(_, values, order, groups, actives, chosen):
    orders = Orders.of(values, order, ROWS, GROUPS)
    for group, active, columns in zip(groups, actives, (chosen, jnp.ones(2, bool)), strict=True):
        orders = orders.regrouped(columns, Groups.of(group, active, GROUPS, Subset.first(ROWS, ROWS)))
    return orders


@given(st.integers(0, 10_000), st.floats(0, 1), st.integers(1, GROUPS))
def test_orders_stay_sorted_within_groups_whether_or_not_they_missed_a_pass(seed, share, count):
    random = np.random.default_rng(seed)
    values, group = random.normal(size=(2, ROWS)), random.integers(0, count, ROWS, np.int32)
    actives = np.cumprod(random.random((2, ROWS)) < share, axis=0) > 0
    order = values.argsort().astype(np.int32)
    found = on_cpu(
        regroup_twice, values, order, np.array([group // 2, group]), actives, np.array([True, False])
    )
    for column, own in zip(values, found.order, strict=True):
        expected = [row for row in np.lexsort([column, group]) if actives[1, row]]
        assert own[: found.starts[-1]].tolist() == expected


def with_idle_operand(_, count, idle):
    def step(index, state):
        return state[0] + index, state[1] + idle

    return as_one_kernel(lambda: repeat(count, step, (jnp.int32(0), jnp.zeros(())))[0])


def test_an_operand_that_xla_finds_unused_does_not_abort_the_process():
    assert on_cpu(with_idle_operand, np.int32(5), 1.0) == 10


def log_likelihood_of_no_event(_, predictor):
    return LOGIT.log_likelihood(0.0, predictor)


def test_the_series_in_the_logit_likelihood_is_exact_to_rounding():
    predictor = np.linspace(-50, 50, 2001)
    np.testing.assert_allclose(
        on_cpu(log_likelihood_of_no_event, predictor), -np.logaddexp(0, predictor), rtol=1e-15
    )
