import jax
import numpy as np
import pytest

from jaxrl_struct import ops

VALUES = np.float32([-2, -np.inf, -1, -1, -3])


@pytest.mark.parametrize("epsilon", [0.0, 0.2, 1.0])
def test_epsilon_greedy_splits_ties_and_skips_what_is_unavailable(epsilon):
    expected = (
        epsilon * np.array([1, 0, 1, 1, 1]) / 4 + (1 - epsilon) * np.array([0, 0, 1, 1, 0]) / 2
    )
    np.testing.assert_allclose(ops.epsilon_greedy(VALUES, epsilon), expected, rtol=1e-6)
    uniforms = (np.arange(4000, dtype=np.float32) + 0.5) / 4000
    drawn = jax.vmap(ops.draw_epsilon_greedy, (0, None, None))(uniforms, VALUES, epsilon)
    np.testing.assert_allclose(np.bincount(drawn, minlength=5) / 4000, expected, atol=1e-3)


def test_reinforcing_follows_the_policy_gradient_times_the_temperature():
    preferences = np.float32([0.1, -0.2, 0.3])
    gradient = jax.grad(lambda x: jax.nn.log_softmax(x / 0.5)[1])(preferences)
    np.testing.assert_allclose(
        ops.reinforced(preferences, 1, 2.0, 0.5), preferences + 2 * 0.5 * gradient, rtol=1e-5
    )
