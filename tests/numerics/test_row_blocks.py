"""Sums taken in blocks of rows equal those taken at once."""

import jax
import numpy as np
import pytest

from metamob_bayes.numerics.buckets import padded, padded_columns
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.row_blocks import NUMBERS_IN_BLOCK, rows_in_use, sum_in_blocks

ROWS, BLOCK = NUMBERS_IN_BLOCK, NUMBERS_IN_BLOCK // 4


def weighted_sums(_, values, weight):
    return sum_in_blocks(lambda some: some[1] @ some[0], (values, weight), rows_in_use(weight))


@pytest.mark.parametrize("used", [0, 1, BLOCK, BLOCK + 1, 3 * BLOCK - 1, ROWS])
def test_every_row_with_a_weight_counts_and_later_blocks_are_not_read(used):
    random = np.random.default_rng(used)
    values, weight = random.normal(size=(ROWS, 3)), padded(random.uniform(1, 2, used), ROWS)
    weight[: used // 2] = 0
    expected = weight @ values
    values[used + BLOCK :] = np.nan
    found = run(weighted_sums, None, values, weight, device=jax.devices("cpu")[0])
    np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_columns_are_padded_side_by_side():
    values = np.random.default_rng(0).normal(size=(5000, 3))
    np.testing.assert_array_equal(
        padded_columns(list(values.T), 8192, 8), np.pad(values, ((0, 3192), (0, 5)))
    )
