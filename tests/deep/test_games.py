"""Seaquest against gymnax's own, and Atari against the emulator's Python interface."""

import gymnax
import jax
import numpy as np
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents.deep.replay import Replay
from jaxrl_struct.envs import atari

pytestmark = pytest.mark.training


def test_seaquest_is_gymnaxs_step_for_step_in_empty_and_crowded_water():
    def player(env):
        def play(params, keys, actions):
            def step(state, draws):
                obs, state, reward, terminated, _ = env.step_env(draws[0], state, draws[1], params)
                return state, (obs, state, reward, terminated)

            return jax.lax.scan(step, env.reset_env(keys[0], params)[1], (keys, actions))[1]

        return jax.jit(jax.vmap(play, (None, 0, 0)))

    (env, params), keys = (
        jrs.make("Seaquest-MinAtar"),
        jax.random.split(jax.random.key(0), (4, 300)),
    )
    ours, theirs = player(env), player(gymnax.make("Seaquest-MinAtar")[0])
    actions, fullest = np.random.default_rng(0).integers(0, 6, (4, 300)), []
    for spawn, shots in ((20, 10), (5, 1), (2, 10)):
        given = params.replace(init_spawn_speed=spawn, enemy_shot_interval=shots), keys, actions
        expected = theirs(*given)
        jax.tree.map(np.testing.assert_array_equal, ours(*given), expected)
        fullest.append(max(expected[1].e_fish_count.max(), expected[1].e_bullet_count.max()))
        assert expected[2].sum() > 0
    assert fullest[0] < 8 < min(fullest[1:])


@pytest.mark.parametrize("game", ["Asterix", "Ms. Pacman", "seaquest", "zaxxon"])
def test_the_papers_agent_trains_on_atari_with_finite_losses(game):
    agent = jrs.agents.AtariOptionCritic(replay_size=1000, replay_start=48)
    runs = jrs.sweep(agent, *jrs.make("Atari", game=game), seeds=1, steps=64)
    assert np.isfinite(runs[["value_loss", "policy_loss", "termination_loss"]].to_dataarray()).all()


def test_atari_episodes_follow_one_another_as_in_the_emulator_and_replay_whole():
    class Pusher(jrs.DeepAgent):
        def init(self, key, spec, obs):
            return Count(0)

        def act(self, noise, state, carry, obs, first):
            return carry, (noise[0] * 9).astype(int), {}

    class Count(jrs.core.fields.Settings):
        steps: int

    env, params = jrs.make("Atari", game="ms_pacman", max_steps_in_episode=90, most_noops=1)
    names = ("observation", "next_observation", "action", "step_reward", "first")
    runs = jrs.sweep(Pusher(num_envs=2), env, params, seeds=1, steps=400, record=names, learn=False)
    obs, after, actions, rewards, first = (
        runs[x].values.reshape(200, 2, *runs[x].shape[2:]) for x in names
    )
    assert np.flatnonzero(first[:, 0]).tolist() == [0, 90, 180]
    assert runs["truncated"].sum() == 4
    assert rewards.max() == 10  # unclipped

    emulator = atari._emulators(params, 2)
    for t in range(200):
        if first[t, 0]:
            np.testing.assert_array_equal(obs[t], np.moveaxis(emulator.reset(seed=0)[0], 1, -1))
        pictures, reward, *_ = emulator.step(actions[t])
        np.testing.assert_array_equal(after[t], np.moveaxis(pictures, 1, -1))
        np.testing.assert_array_equal(rewards[t], reward)

    times, truncated = np.indices((200, 2)), np.roll(first, -1, 0)
    steps = jrs.Rollout(
        obs, times[1], times[0], after, truncated & False, truncated, {}, first, first
    )
    sample = jax.jit(lambda x: Replay.empty(x, 300, 4).added(x).sample(jax.random.key(0), 500, 1))
    batch, is_step = sample(steps)
    at = batch.reward[is_step], batch.action[is_step]
    np.testing.assert_array_equal(batch.obs[is_step], obs[at])
    np.testing.assert_array_equal(batch.next_obs[is_step], after[at])


def test_atari_names_what_it_cannot_do():
    with pytest.raises(ValueError, match="zaxxon"):
        jrs.make("Atari", game="zaxon")
    with pytest.raises(ValueError, match=r"only by deep agents, through jrs\.sweep"):
        jrs.simulate(jax.random.key(0), jrs.agents.PPO(), *jrs.make("Atari"), steps=4096)
