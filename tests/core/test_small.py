import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl_struct import ops


@pytest.mark.parametrize("size", [1, 5, 40])
def test_draw_gives_each_entry_its_share_of_the_unit_interval(size):
    weights = np.random.default_rng(size).integers(0, 4, size).astype(np.float32)
    weights[size // 2] += 1
    weights[-1] *= size == 1
    uniforms = np.r_[0, (np.arange(9998) + 0.5) / 9998, 1 - 2**-24].astype(np.float32)
    drawn = jax.vmap(ops.draw, (0, None))(uniforms, weights)
    shares = np.bincount(drawn, minlength=size) / len(uniforms)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=3e-4)
    assert not shares[weights == 0].any()


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 0])
def test_draw_flags_unusable_weights(size, bad):
    assert ops.draw(0.5, jnp.zeros(size).at[1].set(bad)) == -1
