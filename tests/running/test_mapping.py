import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import jaxrl_struct as jrs
from jaxrl_struct.core import COUNT, static


class Walk(struct.PyTreeNode):
    variance: float = 1.0
    length: int = static(3, COUNT)


def walk(key, settings):
    return {"path": jnp.sqrt(settings.variance) * jax.random.normal(key, (settings.length,))}


def test_any_pure_function_can_be_swept():
    runs = jrs.map_runs(walk, Walk(), seeds=70, grid={"length": [2, 3], "variance": [1, 4]})
    found = runs["path"].sel(length=2, variance=4, seed=69)
    np.testing.assert_allclose(found, [*2 * jax.random.normal(jax.random.key(69), (2,)), np.nan])


def test_a_result_that_holds_nan_is_reported():
    with pytest.raises(jrs.FailedRunsError, match="variance=-1"):
        jrs.map_runs(walk, Walk(), seeds=2, grid={"variance": [1, -1]})
