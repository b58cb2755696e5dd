import jax
import numpy as np
from jax.extend.random import threefry_2x32
from scipy import stats

from jaxrl_struct.running.noise import noise_at, threefry


def test_the_hash_is_jaxs_own():
    for a, b, *counters in np.random.default_rng(0).integers(2**32, size=(5, 4), dtype=np.uint32):
        key = jax.numpy.asarray(a), jax.numpy.asarray(b)
        np.testing.assert_array_equal(
            threefry(key, *counters), threefry_2x32(key, np.array(counters))
        )


def test_uniforms_are_independent_within_and_between_steps():
    key = tuple(jax.numpy.uint32([3, 4]))
    draws = np.array(jax.vmap(lambda step: noise_at(key, step, 3))(np.arange(20_000)))
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 1e-3
    correlations = np.corrcoef([*draws[:, 1:], *draws[:, :-1]])
    assert np.abs(correlations - np.eye(6)).max() < 0.03
