"""Networks over objects ignore their order and any padding, and match their equations."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct import networks, ops

pytestmark = pytest.mark.slow


KEY = jax.random.key(0)
WORDS = ("a", "b", "c")
# Negation makes padding relevant, unless it is masked afterwards.
PROGRAM = ops.boolean_program("a or not (b and c)", WORDS, 8)
SET_MODELS = {
    "relations": networks.RelationNetwork((8, 8), (8,)),
    "interactions": networks.InteractionNetwork(pair_widths=(8, 8), effect_size=4, widths=(8,)),
    "programmable": networks.ProgrammableNetwork(3, 8, 4),
}
every_model = pytest.mark.parametrize("model", SET_MODELS.values(), ids=SET_MODELS)


def scene(objects, present=None):
    extras = {"program": np.tile(PROGRAM, (len(objects), 1)), "question": objects[:, 0, :0]}
    return {"objects": objects} | extras | ({} if present is None else {"present": present})


def with_weights(model, obs):
    """Biases start at 0, which would hide a missing mask."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, KEY, obs)
    return jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype(x.dtype), shapes)


@pytest.fixture
def objects():
    return np.random.default_rng(0).normal(size=(3, 5, 6)).astype(np.float32)


@every_model
def test_order_and_padding_change_nothing(model, objects):
    weights, apply = with_weights(model, scene(objects)), jax.jit(model.apply)
    expected = apply(weights, scene(objects))
    assert np.ptp(expected, 0).max() > 0.01
    padded = np.concatenate([objects, np.full((3, 3, 6), np.nan, np.float32)], 1)
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(8)
        found = apply(weights, scene(padded[:, order], np.tile(order < 5, (3, 1))))
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@every_model
def test_gradients_are_finite_for_coinciding_lone_and_absent_objects(model, objects):
    same, present = np.repeat(objects[:, :1], 5, 1), np.arange(5) < np.array([[5], [1], [0]])
    weights = with_weights(model, scene(same))
    slope = jax.grad(lambda w, x: model.apply(w, scene(x, present)).sum(), (0, 1))
    slopes = jax.jit(slope)(weights, same)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(slopes))
    assert abs(slopes[1][0]).sum() > 0
    assert not slopes[1][2].any()


def affine(layer, x):
    return x @ layer["kernel"] + layer["bias"]


def test_a_relation_network_is_a_sum_over_pairs(objects):
    model, question = SET_MODELS["relations"], np.array([[1.0, -2]], np.float32)
    obs = {"objects": objects[:1], "question": question}
    weights = with_weights(model, obs)
    a, b, g, f = (weights["params"][f"Dense_{i}"] for i in range(4))
    relations = [
        affine(g, (affine(a, np.r_[x, question[0]]) + affine(b, y)).clip(0)).clip(0)
        for x, y in product(objects[0], repeat=2)
    ]
    expected = affine(f, sum(relations) / 5).clip(0)
    np.testing.assert_allclose(model.apply(weights, obs)[0], expected, rtol=1e-4, atol=1e-5)


def test_an_interaction_network_sums_effects_of_others_wherever_the_scene_is(objects):
    model = networks.InteractionNetwork(pair_widths=(8,), effect_size=4, widths=(8,), pooled=False)
    weights = with_weights(model, objects)
    hidden, out, own = (weights["params"][f"Dense_{i}"] for i in range(3))

    def effect(to, by):
        units = affine(hidden, np.r_[to[:4] - by[:4], to[4:], by[4:]]).clip(0)
        return np.r_[units, 1] @ out["kernel"]

    expected = []
    for i, to in enumerate(objects[0]):
        effects = out["bias"] + sum(effect(to, by) for by in np.delete(objects[0], i, 0))
        expected.append(affine(own, np.r_[to[2:], effects]).clip(0))
    moved = objects + np.array([3, -2, 0, 0, 0, 0], np.float32)
    np.testing.assert_allclose(model.apply(weights, moved)[0], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "text", ["a", "not a", "a and b or c", "a or (b and not (c or a))", "not not a and b and c"]
)
def test_programs_agree_with_python_on_truth_values(text):
    rows = np.array(list(product([0.0, 1.0], repeat=3)))
    expected = [eval(text, dict(zip(WORDS, row, strict=True))) for row in rows]
    for length in (None, 11):
        found = ops.truth_of(ops.boolean_program(text, WORDS, length), jnp.array(rows.T))
        np.testing.assert_array_equal(found, expected)


def test_programs_give_the_probability_of_independent_events():
    found = ops.truth_of(PROGRAM, jnp.array([0.2, 0.5, 0.6]))
    assert found == pytest.approx(1 - 0.8 * 0.5 * 0.6)
    assert np.isnan(ops.truth_of(PROGRAM, jnp.array([0.2, 0.5])))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a and d", "word"),
        ("a + b", "only words"),
        ("a and", "cannot read"),
        ("a or b", "3 tokens"),
    ],
)
def test_a_bad_program_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        ops.boolean_program(text, WORDS, 2)


@every_model
def test_a_wrong_observation_is_named(model):
    with pytest.raises(ValueError, match=f"{type(model).__name__} needs observations"):
        jrs.sweep(jrs.agents.PPO(network=model), *jrs.make("CartPole-v1"), seeds=1, steps=2048)


def test_ppo_with_a_programmable_network_learns_to_reach():
    agent = jrs.agents.PPO(
        network=networks.ProgrammableNetwork(width=32), learning_rate=0.005, discount=0.8
    )
    runs = jrs.sweep(agent, *jrs.make("Reach"), seeds=1, steps=204_800, window=20_480)
    first, *_, last = runs["episode_reward"].values[0]
    assert first < -22
    assert last > -15
