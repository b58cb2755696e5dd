import numpy as np
from scipy import stats

from jaxrl_struct.ops.regression import standardised, unique_part


def test_the_unique_part_is_the_z_scored_residual_of_least_squares():
    rng = np.random.default_rng(0)
    other, kept = rng.normal(3, 2, (2, 50)), rng.random((2, 50)) < 0.7
    x = np.where(kept, other + rng.normal(size=(2, 50)), np.nan)
    for found, y, z, where in zip(unique_part(x, other, kept), x, other, kept, strict=True):
        residual = y[where] - np.polyval(np.polyfit(z[where], y[where], 1), z[where])
        np.testing.assert_allclose(found[where], stats.zscore(residual), atol=1e-4)
        assert not found[~where].any()


def test_rounding_is_not_blown_up_into_a_regressor():
    x = np.random.default_rng(0).random(200)
    assert not unique_part(3 * x + 1, x).any()
    assert not standardised(np.full(7, 0.1)).any()
    assert not standardised(x, False).any()
