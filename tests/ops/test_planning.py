import jax
import numpy as np
import pytest

from jaxrl_struct import ops


def in_place(rewards, successors, discount, tolerance):
    value, change = np.zeros(len(rewards)), np.inf
    while change > tolerance:
        before = value.copy()
        for cell, after in enumerate(successors):
            value[cell] = (rewards[after] + discount * value[after]).max()
        change = np.abs(value - before).max()
    return rewards + discount * value


@pytest.mark.parametrize("graphs", ["one", "copies", "different"])
def test_a_batch_equals_plain_loops_each_with_its_own_stop(graphs, float64):
    rng = np.random.default_rng(0)
    rewards, discounts = rng.normal(size=(6, 9)), np.linspace(0, 0.9, 6)
    successors = rng.integers(9, size=(6, 9, 3))
    if graphs != "different":
        successors[:] = successors[0]
    given, axis = (successors[0], None) if graphs == "one" else (successors, 0)
    found = jax.vmap(ops.arrival_values, (0, axis, 0))(rewards, given, discounts)
    expected = [in_place(*one, 0.01) for one in zip(rewards, successors, discounts, strict=True)]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def swept(rewards, successors, absorbing, discount, tolerance, in_place, floored):
    successors = np.where(absorbing[:, None], np.arange(len(rewards))[:, None], successors)
    value, change = np.zeros(len(rewards)), np.inf
    while change > tolerance:
        before = value.copy()
        for cell, after in enumerate(successors):
            best = (rewards[after] + discount * (value if in_place else before)[after]).max()
            value[cell] = max(best, 0) if floored else best
        change = np.abs(value - before).max()
    return rewards + discount * value


@pytest.mark.parametrize(("in_place", "floored"), [(True, True), (False, False)])
def test_absorbing_cells_equal_plain_loops_with_either_sweep(in_place, floored, float64):
    rng = np.random.default_rng(1)
    rewards, absorbing = rng.normal(size=(6, 9)), rng.random((6, 9)) < 0.3
    successors, options = rng.integers(9, size=(9, 3)), {"in_place": in_place, "floored": floored}
    found = jax.vmap(lambda r, a: ops.arrival_values(r, successors, 0.8, absorbing=a, **options))(
        rewards, absorbing
    )
    pairs = zip(rewards, absorbing, strict=True)
    expected = [swept(r, successors, a, 0.8, 0.01, **options) for r, a in pairs]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_values_and_gradients_on_a_corridor_follow_the_geometric_series(float64):
    successors = np.array([[0, 1], [0, 2], [1, 3], [2, 3]])

    def far_end(rewards, discount):
        return ops.arrival_values(rewards, successors, discount, 1e-12)[0]

    value, (by_reward, by_discount) = jax.value_and_grad(far_end, (0, 1))(np.eye(4)[3], 0.5)
    assert value == pytest.approx(0.5**3 / 0.5)
    assert by_discount == pytest.approx(3 * 0.5**2 / 0.5 + 0.5**3 / 0.5**2)
    np.testing.assert_allclose(by_reward, [1, 0.5, 0.25, 0.25], atol=1e-9)
