"""Deep symbolic RL, and the contracts of the tasks about objects."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents import DeepSymbolic
from jaxrl_struct.experiments.garnelo2016 import detector_from

pytestmark = pytest.mark.slow


KEY = jax.random.key(0)
AGENT, CROSS, CIRCLE = np.eye(3)


@pytest.mark.parametrize(
    "name", ["Taxi", "SchemaBreakout", "Reach", "CrossesAndCircles", "WallPong"]
)
def test_tasks_keep_the_contracts(name):
    jrs.check_environment(*jrs.make(name))


def test_the_detector_finds_every_object_and_gives_each_glyph_one_type():
    detector = detector_from(KEY)
    (env, pixels), symbols = (
        jrs.make("CrossesAndCircles", view="pixels", crosses=30),
        jrs.make("CrossesAndCircles", crosses=30)[1],
    )
    pairs = set()
    for key in jax.random.split(KEY, 10):
        frame, state = env.reset(key, pixels)
        true = {tuple(x[:2]): x[2:].argmax() for x in np.asarray(env.get_obs(state, symbols))}
        found = {
            tuple(x): kind
            for x, kind in zip(*map(np.asarray, detector(frame)), strict=True)
            if kind >= 0
        }
        assert found.keys() == true.keys()
        pairs |= {(true[place], found[place]) for place in true}
    assert len(pairs) == len({found for _, found in pairs}) == 3


def test_only_a_tracked_object_bootstraps_whatever_the_order_and_padding():
    """The agent steps right onto a cross, beside another cross that it must not be taken for."""
    before = np.array([[5, 5, *AGENT], [5, 6, *CROSS], [5, 7, *CROSS], [0, 0, *CIRCLE], [0] * 5])
    after = np.array([[5, 6, *AGENT], [0] * 5, *before[2:]])
    agent, (env, params) = DeepSymbolic(learning_rate=0.5), jrs.make("CrossesAndCircles")
    state = agent.init(KEY, env.spec(params))
    state = state.replace(q=jnp.full_like(state.q, 2))
    expected = np.array(state.q)
    expected[1, 3, 4, 3], expected[1, 3, 5, 3] = (2 + 1) / 2, (2 + 1 + 0.9 * 2) / 2
    rng = np.random.default_rng(0)
    for count in (4, 5, 5):
        seen = [jnp.array(rng.permutation(x[:count])) for x in (before, after)]
        learned = jax.jit(agent.update)(state, jrs.Transition(seen[0], 3, 1.0, seen[1]))[0]
        np.testing.assert_allclose(learned.q, expected)


def test_the_symbolic_agent_keeps_the_contracts_and_names_a_missing_detector():
    jrs.check_agent(DeepSymbolic(), *jrs.make("CrossesAndCircles"))
    with pytest.raises(ValueError, match="a detector and images"):
        jrs.sweep(DeepSymbolic(), *jrs.make("CrossesAndCircles", view="pixels"), seeds=1, steps=1)


@pytest.mark.parametrize("held_out", [False, True])
def test_reach_names_one_block_and_holds_three_pairs_out(held_out):
    env, params = jrs.make("Reach", held_out=held_out)
    obs, state = jax.vmap(env.reset, (0, None))(jax.random.split(KEY, 200), params)
    assert {int(c == s) for c, s in zip(state.colour, state.shape, strict=True)} == {held_out}
    truths = (state.looks @ jrs.envs.reach._ROTATION.T).round()
    relevant = jax.vmap(jrs.ops.truth_of)(obs["program"], truths.mT)
    np.testing.assert_array_equal(relevant, np.eye(5)[0] + np.eye(5)[state.target])
    assert ((truths[..., :6] * obs["question"][:, None]).sum(1).max(1) == 2).all()


def test_values_go_on_with_the_detector_that_numbered_their_types():
    game = jrs.make("CrossesAndCircles", view="pixels", size=5, crosses=3, circles=3)
    detector = detector_from(KEY)
    renumbered = detector.replace(prototypes=detector.prototypes[np.array([0, 2, 3, 1, 4])])
    size = {"seeds": 1, "episodes": 10, "final_states": True}
    runs = jrs.sweep(DeepSymbolic(detector=detector, slots=8), *game, **size)
    same, other = (
        jrs.sweep(DeepSymbolic(detector=x, slots=8), *game, start=runs, **size)
        for x in (detector, renumbered)
    )
    assert other["state.q"].equals(same["state.q"])
