"""The generator behind NUTS."""

import jax
import numpy as np
from scipy import stats

from metamob_bayes.engine.posterior.keys import SPLITMIX


def test_keys_that_are_split_as_in_a_chain_give_independent_uniforms():
    def step(key, _):
        key, first, second = jax.random.split(key, 3)
        return key, (*jax.random.uniform(first, (2,)), jax.random.uniform(jax.random.split(second)[1]))

    with jax.enable_x64(True):
        chain = jax.jit(
            lambda seed: jax.lax.scan(step, jax.random.key(seed, impl=SPLITMIX), length=20_000)[1]
        )
        series = np.concatenate([chain(0), chain(1)])
    assert min(stats.kstest(values, "uniform").pvalue for values in series) > 0.001
    correlations = np.corrcoef(np.concatenate([series[:, 1:], series[:, :-1]]))
    assert np.abs(correlations - np.eye(12)).max() < 4 / np.sqrt(20_000)
