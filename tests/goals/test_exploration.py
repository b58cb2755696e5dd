"""R-max, zero-order exploration, and networks that tell actions apart."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents import DQN, PPO, RMax, ZeroOrder
from jaxrl_struct.agents.exploration.twice import Twice
from jaxrl_struct.core import Rollout
from jaxrl_struct.networks import CommandNetwork
from jaxrl_struct.running.deep.arenas import Arena

pytestmark = pytest.mark.slow


KEY = jax.random.key(0)


def final(agent, task, **budget):
    runs = jrs.sweep(agent, *task, seeds=1, final_states=True, **budget).sel(seed=0)
    return runs, jrs.final_state(runs, agent, *task)


@pytest.mark.parametrize("horizon", [None, 7])
def test_rmax_plans_as_dense_value_iteration_does_on_its_samples(horizon):
    agent = RMax(known_after=3, discount=0.9, horizon=horizon, tolerance=1e-6)
    state = final(agent, jrs.make("Rooms", map="S..\n..G"), steps=55)[1]
    visits, rewards, successors = map(np.asarray, jax.tree.leaves(state.model))
    assert 0 < (visits == 3).mean() < 0.83
    moves, values = (successors[..., None] == np.arange(6)).mean(2), np.zeros(6)
    for left in range(1, horizon or 300):
        unknown = (1 - 0.9**left) / 0.1
        values = np.where(visits == 3, rewards + 0.9 * moves @ values, unknown).max(1)
    np.testing.assert_allclose(state.values[-1], values, rtol=1e-4)


def test_rmax_walks_the_cliffs_edge_once_it_knows_it():
    runs, _ = final(RMax(known_after=1, max_reward=-1.0), jrs.make("Cliff"), episodes=40)
    assert runs["reward"].values[-5:].tolist() == [-13] * 5


def test_rmax_raises_a_bound_that_proves_too_low():
    task = jrs.make("Rooms", map="GS.....", slip_probability=0.0, goal_reward=500.0)
    state = final(RMax(known_after=1), task, episodes=30)[1]
    assert (state.max_reward, state.model.visits[1:].min()) == (500, 1)


def test_rmax_plans_with_its_new_settings_when_it_goes_on():
    task, agent = jrs.make("Rooms", map="S.G", slip_probability=0.0), RMax(known_after=1)
    runs = jrs.sweep(agent, *task, seeds=1, episodes=20, final_states=True)
    state = final(agent.replace(discount=0.5, max_reward=5.0), task, steps=1, start=runs)[1]
    assert (state.max_reward, state.values[0, 0]) == (5, pytest.approx(0.5, abs=1e-3))


def test_copies_of_a_task_without_hidden_structure_start_differently():
    obs = Arena(jrs.envs.PointSpiral(), 4).reset(KEY, jrs.make("PointSpiral")[1], None)[0]
    assert len(np.unique(obs, axis=0)) == 4


def test_rmax_needs_a_discount_or_a_horizon():
    with pytest.raises(ValueError, match="needs a horizon"):
        jrs.sweep(RMax(discount=1.0), *jrs.make("Cliff"), seeds=1, episodes=1)


def test_every_second_episode_repeats_the_first_with_its_luck():
    env, params = jrs.make("FourRooms", max_steps_in_episode=10)
    twice = Twice(env)

    def step(state, key):
        _, state, *_, info = twice.step(key, state, 1, params.replace(slip_probability=0.75))
        return state, info["final_observation"]

    paths = jax.lax.scan(step, twice.reset_env(KEY, params)[1], jax.random.split(KEY, 40))[1]
    first, again, third, fourth = paths.reshape(4, 10).tolist()
    assert first == again != third == fourth


def test_credit_is_the_return_by_team_size_less_the_pairs_mean_and_only_for_whole_pairs():
    def column(values):
        return jnp.array(values)[:, None]

    first, second = column([0, 1, 0, 1, 1, 1]) == 1, column([1, 0, 0, 1, 0, 1]) == 1
    ended, reward = column([1, 0, 1, 1, 1, 0]) == 1, column([9.0, 2, 6, 1, 9, 9])
    obs, extras = {"team_size": column([1, 2, 1, 1, 1, 1])}, {"is_second": second}
    rollout = Rollout(obs, reward, reward, obs, ended, ended & False, extras, first=first)
    credit, pairs = ZeroOrder().credits(rollout)
    # The whole pair has n = (4, 6) and (1,), whose means average 3.
    assert (credit[:, 0].tolist(), pairs) == ([0, 0.5, 1.5, -2, 0, 0], 1)


def test_one_direction_lasts_an_episode_and_the_next_takes_its_opposite():
    agent = ZeroOrder(num_envs=1, rollout_length=64, network=jrs.networks.MLP((4,)))
    task = jrs.make("Catch-bsuite", max_steps_in_episode=9)
    directions = jrs.simulate(KEY, agent, *task, steps=64, record="direction")["direction"]
    episodes = np.asarray(directions[:36]).reshape(4, 9, -1)
    assert (episodes == episodes[:, :1]).all()
    overlaps = episodes[:, 0] @ episodes[0, 0]
    np.testing.assert_allclose(overlaps[:2], [1, -1], rtol=1e-5)
    assert abs(overlaps[2]) < 0.9


def test_a_rollout_must_hold_a_pair():
    with pytest.raises(ValueError, match="raise it to 4000"):
        jrs.sweep(ZeroOrder(), *jrs.make("FourRooms"), seeds=1, steps=2048)


@pytest.fixture(scope="module")
def scene():
    """Two observations of a battle in which the second and the last enemy are dead."""
    env, params = jrs.make("Battle")
    states = jax.vmap(env.reset_env, (0, None))(jax.random.split(KEY), params)[1]
    states = states.replace(health=states.health.at[:, jnp.array([6, 9])].set(0))
    return jax.vmap(env.get_obs, (0, None))(states, params)


def test_command_features_ignore_the_order_of_objects_and_absent_ones(scene):
    network = CommandNetwork(8)
    apply = jax.jit(lambda obs: network.apply(network.init(KEY, scene), obs))
    order = np.array([8, 3, 0, 7, 1, 5, 2, 4])
    fewer = {x: scene[x][:, order] for x in ("objects", "present")} | {
        "pairs": scene["pairs"][:, :, order]
    }
    features = apply(scene)
    assert features.std(1).max() > 0.01
    np.testing.assert_allclose(apply(scene | fewer), features, atol=1e-5)
    narrowed = apply(network.narrowed(scene, jnp.array([3, 11])))[:, 0]
    np.testing.assert_allclose(narrowed, features[[0, 1], [3, 11]], atol=1e-5)


@pytest.mark.parametrize("kind", [PPO, DQN, ZeroOrder, jrs.agents.A2OC, jrs.agents.HDQN])
def test_unavailable_actions_are_never_taken(kind, scene):
    env, params = jrs.make("Battle")
    agent = kind(network=CommandNetwork(8), num_envs=2)
    if kind is jrs.agents.HDQN:
        agent = agent.replace(meta_network=CommandNetwork(4), goals=(lambda x: x["team_size"] < 3,))

    @jax.jit
    def actions(agent):
        state = Arena(env, 2).untrained(KEY, agent, params)
        noise = jax.random.uniform(KEY, (300, agent.uniforms_per_step(env.spec(params)), 2))
        carry, first = agent.blank_carry(state, scene), jnp.ones(2, bool)
        return jax.vmap(lambda x: agent.act(x, state, carry, scene, first)[1])(noise)

    taken = set(actions(agent).ravel().tolist())
    assert not taken & {10, 13}
    assert taken & {9, 11, 12}
