"""Generated data, against conservation laws and plain Python."""

import math
from collections import Counter
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import jaxrl_struct as jrs
from jaxrl_struct import scenes
from jaxrl_struct.scenes import physics

KEYS = jax.random.split(jax.random.key(0), 40)


def many(function, **options):
    return jax.tree.map(np.asarray, jax.jit(jax.vmap(partial(function, **options)))(KEYS))


@pytest.mark.usefixtures("float64")
def test_bodies_keep_their_momentum():
    objects = many(scenes.n_body, steps=300).objects
    momentum = (objects[..., 2:4] * objects[..., 4:]).sum(2)
    assert np.ptp(objects[..., 2], 1).max() > 100
    assert np.ptp(momentum, 1).max() < 1e-8


def test_a_lone_planet_keeps_the_pull_of_a_circular_orbit():
    motion = many(scenes.n_body, bodies=2, steps=1)
    has_star = motion.objects[:, 0, 0, 4] == 100
    planet, change = motion.objects[has_star, 0, 1], motion.changes[has_star, 0, 1]
    radius, speed = np.hypot(*planet[:, :2].T), np.hypot(*planet[:, 2:4].T)
    inward = -planet[:, :2] * (speed**2 / radius**2)[:, None]
    assert 10 < has_star.sum() < 30
    np.testing.assert_allclose(change, 0.001 * inward, rtol=1e-4)


def test_a_collision_keeps_momentum_and_reverses_the_closing_speed_by_the_restitution():
    pair = jnp.array([[0, 0, 3, 1, 1.0, 0.2, 0.5, 0, 0], [0.3, 0, -1, 2, 0.5, 0.2, 0.5, 0, 0]])
    change = np.asarray(physics._impacts(pair))
    np.testing.assert_allclose(change[0] + 2 * change[1], 0, atol=1e-6)
    np.testing.assert_allclose(pair[:, 2:4] + change, [[-1, 1], [1, 2]], atol=1e-6)


def test_balls_stay_in_their_box_and_lose_energy():
    objects = many(scenes.bouncing_balls).objects
    balls, half = objects[:, :, :6], abs(objects[:, 0, 6, 0])
    assert (abs(balls[..., :2]).max((1, 2, 3)) < half + 0.05).all()
    energy = ((balls[..., 2:4] ** 2).sum(-1) / balls[..., 4]).sum(-1)
    assert (energy[:, -1] < energy[:, 0]).all()
    assert not objects[:, :, 6:, 2:4].any()


@pytest.mark.parametrize("change", [physics._pull, physics._impacts])
def test_the_physics_has_finite_gradients_where_objects_coincide(change):
    assert np.isfinite(jax.grad(lambda x: change(x).sum())(jnp.ones((3, 9)))).all()


def test_clevr_answers_agree_with_plain_python():
    made = many(scenes.clevr_scene)
    ask = jax.jit(scenes.clevr_question)
    for scene in made[:12]:
        assert pdist(scene[:, :2]).min() >= 0.3
        for it in scene:
            others = sorted(
                (x for x in scene if x[0] != it[0]), key=lambda x: math.dist(x[:2], it[:2])
            )
            shape = ["square", "circle"]
            expected = [shape[int(it[8])], *("yes" if x < 0 else "no" for x in it[:2])]
            expected += [shape[int(others[0][8])], shape[int(others[-1][8])]]
            expected += [str(Counter(scene[:, 8])[it[8]])]
            bits, answers = zip(
                *(ask(scene, it[2:8].argmax(), kind) for kind in range(6)), strict=True
            )
            assert [scenes.ANSWERS[x] for x in answers] == expected
            assert np.unique(bits, axis=0).shape == (6, 11)


def test_an_image_has_the_area_and_place_of_each_shape():
    for is_circle, area in ((0, 100), (1, 25 * math.pi)):
        image = np.asarray(
            scenes.clevr_image(jnp.array([[0.4, -0.4, 1, 0, 0, 0, 0, 0, is_circle]]))
        )
        assert image.sum((0, 1)) == pytest.approx([area, 0, 0], rel=0.02)
        assert image[22, 52, 0] == 1


def test_each_graph_is_distinct_and_puts_children_beside_their_parents():
    assert len({scenes.parents_in(graph) for graph in range(scenes.NUM_GRAPHS)}) == 24
    describe = jax.jit(scenes.described_scene)
    for graph in range(scenes.NUM_GRAPHS):
        scene = np.asarray(describe(KEYS[graph], graph))
        places = [scene[scene[:, 2 + kind] == 1, :2] for kind in range(4)]
        for child, parent in enumerate(scenes.parents_in(graph)):
            beside = [
                (abs(cdist(places[child], x) - 0.15) < 1e-5).sum() == 4 for x in places[:child]
            ]
            assert beside == [kind == parent for kind in range(child)]


def test_training_finds_the_least_squares_solution():
    x, y = np.split(np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32), [3], 1)
    weights, losses = jrs.train(
        KEYS[0],
        jnp.zeros((3, 1)),
        lambda w, _: ((x @ w - y) ** 2).mean(),
        updates=400,
        learning_rate=0.02,
    )
    np.testing.assert_allclose(weights, np.linalg.lstsq(x, y)[0], atol=1e-4)
    assert losses[0] == pytest.approx((y**2).mean())


def test_training_reports_bad_settings_and_divergence():
    train = partial(jrs.train, KEYS[0], jnp.ones(()), lambda w, _: jnp.log(w), updates=9)
    for bad in ({"updates": 0}, {"learning_rate": -1}, {"max_gradient_norm": 0}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            train(**bad)
    with pytest.raises(jrs.FailedRunsError, match="non-finite"):
        train(learning_rate=0.5)
