import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import jaxrl_struct as jrs
from jaxrl_struct.networks import tree_cell, tree_choices
from jaxrl_struct.tuning import Bayesian, Controller, OneOf, Recall, Uniform, cell_space, process
from jaxrl_struct.tuning.bayesian import expected_improvement
from jaxrl_struct.tuning.spaces import Cube

pytestmark = pytest.mark.slow


KEY = jax.random.key(0)
MIXED = Cube.of({"x": Uniform(0, 1), "y": Uniform(0, 1), "kind": OneOf([1, 2, 3])})


@pytest.mark.parametrize("filled", [1, 7, 12])
def test_the_posterior_matches_a_dense_solve_whatever_empty_rows_hold(filled):
    rng, lengths, amplitude, noise = np.random.default_rng(filled), [0.3, 0.8, 1.5], 1.7, 0.05
    points, scores = np.asarray(MIXED.snapped(rng.random((12, 3))), float), rng.normal(size=12)
    new = np.vstack([points[:1], MIXED.snapped(rng.random((5, 3)))])

    def matern(a, b):
        gaps = a[:, None] - b
        gaps[..., 2] = abs(gaps[..., 2]) > 0.1
        d = math.sqrt(5) * np.linalg.norm(gaps / lengths, axis=-1)
        return amplitude * (1 + d + d**2 / 3) * np.exp(-d)

    known = points[:filled]
    weights = np.linalg.solve(matern(known, known) + noise * np.eye(filled), matern(known, new))
    kernel = process.Kernel(*map(jnp.log, (np.array(lengths), amplitude, noise)))
    data = process.Data(jnp.array(points), jnp.array(scores), jnp.arange(12) < filled)
    mean, variance = process.posterior(kernel, MIXED, data, jnp.array(new))
    np.testing.assert_allclose(mean, scores[:filled] @ weights, atol=1e-3)
    np.testing.assert_allclose(
        variance, amplitude - (matern(known, new) * weights).sum(0), atol=1e-3
    )


def test_the_fit_finds_the_noise_and_the_entry_that_matters_despite_repeated_points():
    rng = np.random.default_rng(0)
    points = np.tile(MIXED.snapped(rng.random((40, 3))), (2, 1))
    scores = np.sin(9 * points[:, 0]) + 0.2 * rng.normal(size=80)
    kernel = jax.jit(process.fitted, static_argnums=0)(
        MIXED, process.Data(points, scores, np.ones(80, bool))
    )
    assert np.exp(kernel.noise / 2) == pytest.approx(0.2, rel=0.3)
    assert (kernel.lengths[1:] > kernel.lengths[0] + 1).all()


def test_expected_improvement_is_its_integral():
    exact = integrate.quad(lambda f: (f - 1) * stats.norm.pdf(f, 0.3, 0.8), 1, np.inf)[0]
    assert expected_improvement(jnp.array(0.3), 0.8, 1.0) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("acquisition", ["improvement", "bound"])
def test_bayesian_search_finds_a_peak_beside_failures(acquisition):
    def peak(_, at):
        return jnp.where(
            at["x"] > 0.8, jnp.nan, 1e6 - 1e6 * ((at["x"] - 0.3) ** 2 + (at["y"] - 0.6) ** 2)
        )

    space = {"x": Uniform(0, 1), "y": Uniform(0, 1)}
    found = jrs.tune(KEY, peak, space, Bayesian(acquisition=acquisition))
    assert found.best == pytest.approx({"x": 0.3, "y": 0.6}, abs=0.03)
    assert found.trials["failed"].equals(found.trials["x"] > 0.8)
    assert found.trials["failed"].any()


def test_the_controller_draws_by_its_probabilities_and_climbs_their_gradient():
    cube, controller = Cube.of({"a": OneOf([0, 1]), "b": OneOf([0, 1, 2])}), Controller()
    state = controller.init(KEY, cube, 100)
    state = state._replace(
        weights=state.weights | {"heads": 2 * jax.random.normal(KEY, (2, 3, 35))}
    )
    strings = np.array(list(itertools.product(range(2), range(3))))
    forced = np.where(strings.T[..., None] == np.arange(3), 0, -np.inf)
    chances = np.exp(controller.written(state.weights, cube, forced)[1])
    assert chances.sum() == pytest.approx(1)
    drawn = (controller.ask(KEY, state, cube, 20_000) * np.array([2, 3])).astype(int) @ np.array(
        [3, 1]
    )
    np.testing.assert_allclose(np.bincount(drawn) / 20_000, chances, atol=0.015)

    rewards = jnp.array([0, 0, 0, 0, 6.0, jnp.nan])
    after = controller.tell(state._replace(baseline=2.0), cube, (strings + 0.5) / [2, 3], rewards)
    assert after.baseline == pytest.approx(0.9 * 2 + 0.1 * 1)
    slope = (np.nan_to_num(rewards) - 2) @ (np.eye(2)[strings[:, 0]] - chances.reshape(2, 3).sum(1))
    np.testing.assert_allclose(after.weights["biases"][0, :2], 0.01 * np.sign(slope), rtol=1e-3)


def test_the_cell_of_the_papers_example():
    design = {"join_0": 0, "activation_0": 1, "join_1": 1, "activation_1": 3, "join_2": 1}
    design |= {"activation_2": 2, "join_memory": 0, "activation_memory": 3}
    design |= {"reads_memory": 0, "writes_memory": 1}
    wx, uh, c = *np.random.default_rng(0).normal(size=(2, 2, 9)), np.linspace(-1, 1, 9)
    first, second = np.maximum(np.tanh(wx[0] + uh[0]) + c, 0), np.maximum(wx[1] * uh[1], 0)
    expected = 1 / (1 + np.exp(-first * second)), wx[1] * uh[1]
    np.testing.assert_allclose(tree_cell(design, wx, uh, c), expected, rtol=1e-5)
    assert math.prod(tree_choices(2).values()) == 36_864


@pytest.mark.parametrize("leaves", [1, 3, 8])
def test_every_leaf_reaches_the_root(leaves):
    design, values = dict.fromkeys(tree_choices(leaves), 0), 2.0 ** np.arange(leaves)
    assert tree_cell(design, values, values, 0.5)[0] == 2 * values.sum() + 0.5


@pytest.mark.parametrize(("rate", "accuracy"), [(1e-9, 1 / 8), (0.01, 1)])
def test_a_tanh_network_learns_to_recall_from_chance(rate, accuracy):
    plain = dict.fromkeys(cell_space(), 0) | {"activation_2": 1}
    found = jrs.tuning.scores(Recall(length=4, learning_rate=rate), cell_space(), [plain], seeds=4)
    assert found.mean() == pytest.approx(accuracy, abs=0.05)
