"""Elimination, Newton's method and quadrature, against NumPy and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from metamob_bayes.numerics import linalg, newton, quadrature
from metamob_bayes.numerics.compilation import run
from metamob_bayes.numerics.devices import find_device


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize(("count", "kept"), [(5, [0, 1, 3, 4]), (2, [0, 1])])
def test_whiten_is_cholesky_on_the_columns_that_are_neither_collinear_nor_padding(count, kept):
    rng = np.random.default_rng(0)
    columns, right = rng.normal(size=(30, 5)), rng.normal(size=(5, 2))
    columns[:, 2] = columns[:, 0] - 2 * columns[:, 1]
    matrix = columns.T @ columns
    found = jax.tree.map(np.asarray, linalg.whiten(matrix, count, linalg.COLLINEAR * np.diag(matrix)))
    lower = np.linalg.cholesky(matrix[np.ix_(kept, kept)])
    assert np.flatnonzero(found.kept).tolist() == kept
    np.testing.assert_allclose(found.factor[np.ix_(kept, kept)], lower.T, atol=1e-12)
    np.testing.assert_allclose(found.inverse_root[kept] @ right, np.linalg.solve(lower, right[kept]))
    assert not found.inverse_root[~found.kept].any()
    assert found.log_determinant == pytest.approx(2 * np.log(np.diag(lower)).sum())


def squared_products(_, left, right):
    def one(a, b):
        return ((a @ b) ** 2).sum(), (linalg.small_product(a, b) ** 2).sum(), ((a @ b[0]) ** 2).sum()

    return jax.vmap(one)(left, right)


@pytest.mark.parametrize("compiled", ["by the package", "by default"])
def test_a_large_batch_of_small_products_is_numpy_s(compiled):
    """Some releases of jaxlib give wrong sums past 16,384 rows."""
    left, right = np.random.default_rng(0).normal(size=(2, 20_000, 3, 3))
    if compiled == "by default":
        found = jax.jit(squared_products)(None, left, right)
    else:
        found = run(squared_products, None, left, right, device=find_device("cpu"))
    whole, one_row = ((left @ right) ** 2).sum((1, 2)), ((left @ right[:, 0, :, None]) ** 2).sum((1, 2))
    np.testing.assert_allclose(found, [whole, whole, one_row], rtol=1e-9)


def minimum_of(function, start):
    def expand(point):
        return function(point), jax.grad(function)(point), jax.hessian(function)(point)

    return newton.minimise(expand, jnp.array(start))


def test_newton_follows_a_curved_valley():
    found = minimum_of(lambda p: (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2, [-1.2, 1.0])
    assert found.converged
    np.testing.assert_allclose(found.point, [1, 1], atol=1e-6)
    np.testing.assert_allclose(found.spread.T @ found.spread, np.linalg.inv([[802, -400], [-400, 200]]), 1e-4)


@pytest.mark.parametrize(
    ("function", "start"),
    [(lambda p: ((p**2 - 1) ** 2).sum(), 0.1), (lambda p: (p - jnp.log(p)).sum(), 2.8)],
    ids=["from a concave start", "past a step out of the domain"],
)
def test_newton_recovers(function, start):
    found = minimum_of(function, [start])
    assert found.converged
    assert found.point[0] == pytest.approx(1)


@pytest.mark.parametrize("function", [jnp.sum, lambda p: jnp.nan * p.sum()], ids=["unbounded", "undefined"])
def test_newton_admits_failure(function):
    assert not minimum_of(function, [0.0]).converged


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize("density", [stats.norm(0.3, 1.1), stats.gumbel_r(0, 0.9)], ids=["normal", "skewed"])
def test_the_lattice_gives_moments(dimension, density):
    nodes, log_weights = quadrature.heavy_tailed_lattice(dimension)
    weights = np.exp(log_weights + density.logpdf(nodes).sum(1))
    mean = np.average(nodes, 0, weights)
    np.testing.assert_allclose(mean, density.mean(), atol=0.02)
    np.testing.assert_allclose(
        np.average((nodes - mean) ** 2, 0, weights), density.var(), rtol=0.03 * dimension
    )


def test_student_widening():
    df = np.array([4.0, 7, 30, 1e4])
    expected = stats.t.ppf(0.975, df) / stats.norm.ppf(0.975)
    np.testing.assert_allclose(quadrature.student_widening(df), expected, rtol=1e-3)


def test_mixture_limits_cut_off_their_tails():
    rng = np.random.default_rng(0)
    weights, means = rng.dirichlet(np.ones(30)), rng.normal(size=(30, 6))
    spreads = np.exp(rng.normal(size=(30, 6)) * np.linspace(0, 2, 6))
    for limit, level in zip(
        quadrature.mixture_interval(weights, means, spreads), (0.025, 0.975), strict=True
    ):
        np.testing.assert_allclose(weights @ stats.norm.cdf(limit, means, spreads), level, atol=1e-6)
