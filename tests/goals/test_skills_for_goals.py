"""h-DQN and intrinsically motivated skills."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.agents import HDQN, IntrinsicSkills, ReplayQLearning, TabularHDQN
from jaxrl_struct.agents.ring import Ring
from jaxrl_struct.core import checked
from jaxrl_struct.running.deep.arenas import Arena

GAMMA = 0.9

pytestmark = pytest.mark.slow


def corridor(**fields):
    """States 0 to 4 in a line, from the first to a reward at the last."""
    return jrs.make("Rooms", map="S...G", slip_probability=0.0, **fields)


def learned(agent, task, steps):
    runs = jrs.sweep(agent, *task, seeds=1, steps=steps, final_states=True)
    return jrs.final_state(runs.sel(seed=0), agent, *task)


def distances(goals):
    return abs(np.arange(4)[:, None] - np.array(goals))


@pytest.mark.parametrize("limit", [3, 1000])
def test_tabular_values_are_powers_of_the_discount_also_under_a_time_limit(limit):
    agent = TabularHDQN(goals=[0, 2, 4], discount=GAMMA, controller_discount=0.8, epsilon=0.3)
    task = corridor(max_steps_in_episode=limit, starts=[(0, x) for x in range(4)])
    state = learned(agent.replace(exploration_steps=0), task, 30_000)
    away = distances([0, 2, 4]) > 0
    best = np.asarray(state.controller).max(1)[:4]
    np.testing.assert_allclose(best[away], 0.8 ** (distances([0, 2, 4]) - 1)[away], rtol=1e-4)
    assert not np.asarray(state.meta)[:4][~away].any()


def test_the_meta_controller_discounts_by_the_length_of_an_option():
    agent = TabularHDQN(goals=[0, 2, 4], discount=GAMMA, controller_discount=0.8, epsilon=0.0)
    meta = learned(agent.replace(exploration_steps=20_000), corridor(), 40_000).meta
    np.testing.assert_allclose([meta[0].max()], [GAMMA**3], rtol=1e-3)


def test_an_option_ends_at_its_goal_its_cap_or_the_episodes_end_and_nowhere_else():
    signals = ["option", "chose_option", "observation", "reached"]
    agent = TabularHDQN(goals=[0, 2], option_steps=3)
    run = jrs.sweep(agent, *corridor(), seeds=1, steps=3000, record=signals, learn=False).sel(
        seed=0
    )
    option, chose, obs, reached = (run[name].values for name in signals)
    age = np.arange(3000) - np.maximum.accumulate(np.arange(3000) * chose) + 1
    ends = (reached | (age == 3))[:-1] | (np.diff(run["episode_index"]) > 0)
    assert (chose[1:] == ends).all()
    assert not (obs == 2 * option).any()


def test_deep_values_near_the_same_powers_even_for_a_goal_that_ends_the_episode():
    goals = [0, lambda state: state == 2, [4]]
    agent = HDQN(
        goals=goals, discount=GAMMA, controller_discount=0.8, epsilon=0.02, target_period=256
    )
    state = learned(
        agent.replace(
            exploration_steps=20_000,
            meta_replay_size=256,
            learning_rate=optax.linear_schedule(0.003, 0, 80_000),
        ),
        corridor(),
        80_000,
    )
    outputs = state.model.outputs(
        state.weights, state.model.features(state.weights, {}, jnp.arange(4))[1]
    )
    away, best = distances([0, 2, 4]) > 0, np.asarray(outputs["value"]).max(1).T
    np.testing.assert_allclose(best[away], 0.8 ** (distances([0, 2, 4]) - 1)[away], atol=0.03)
    assert outputs["meta_value"][1:, 0].max() == pytest.approx(GAMMA**3, abs=0.03)


def test_skills_learn_exact_models_and_their_surprise_fades_geometrically():
    agent = IntrinsicSkills(events=[2, 4], discount=GAMMA, epsilon=0.3, event_value=2.0)
    signals = ["events", "intrinsic_reward"]
    runs = jrs.sweep(agent, *corridor(), seeds=1, steps=20_000, record=signals, final_states=True)
    run = runs.sel(seed=0)
    surprises = run["intrinsic_reward"].values[run["events"].values[:, 1], 1]
    np.testing.assert_allclose(surprises[:20], 0.5 * 0.8 ** np.arange(20), rtol=1e-3)
    state, steps = jrs.final_state(run, agent, *corridor()), 4 - np.arange(4)
    np.testing.assert_allclose(state.skills.arrivals[:4, 1::2].sum(1), GAMMA**steps, rtol=1e-3)
    worth = GAMMA ** (steps - 1) - 0.01 * (1 - GAMMA**steps) / (1 - GAMMA)
    np.testing.assert_allclose(state.skills.rewards[:4, 1], worth, rtol=1e-3)
    np.testing.assert_allclose(state.q[:4].max(1), worth, rtol=1e-3)
    assert state.q[0, 4] == pytest.approx(worth[0], 1e-3)  # by way of the first event


def test_an_option_does_not_exist_before_its_event():
    signals = ["events", "option"]
    agent = IntrinsicSkills(events=jrs.envs.Playroom.events, epsilon=1.0)
    run = jrs.sweep(agent, *jrs.make("Playroom"), seeds=1, steps=20_000, record=signals).sel(seed=0)
    option, exists = run["option"].values[1:], run["events"].values.cumsum(0)[:-1] > 0
    assert len(set(option)) > 4
    assert exists[np.flatnonzero(option >= 0), option[option >= 0]].all()


@pytest.mark.parametrize("kind", [TabularHDQN, IntrinsicSkills, ReplayQLearning, jrs.agents.RMax])
def test_each_learns_four_rooms(kind):
    task = jrs.make("FourRooms")
    doors = [*task[0].world(task[1]).doorways]
    agent = kind(
        **{TabularHDQN: {"goals": doors}, IntrinsicSkills: {"events": doors}}.get(kind, {})
    )
    steps = jrs.sweep(agent, *task, seeds=4, episodes=1000)["steps"]
    assert steps.isel(episode=slice(-200, None)).mean() < 75  # a random walk takes over 300


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"goals": [1, 5]}, r"goals\[1\] has state 5, but this task has only 5"),
        ({"goals": [[1], [-1]]}, r"goals\[1\] must be a whole number"),
        ({"goals": [(0.5,)]}, "whole number"),
        ({"goals": []}, "must have 1 to"),
        ({"goals": 3}, "must be a list"),
        ({"goals": [lambda state: state + 1]}, "must return one True or False"),
        ({"controller_view": [0, 0]}, "controller_view needs"),
    ],
)
def test_bad_goals_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        jrs.sweep(TabularHDQN(**fields), *corridor(), seeds=1, steps=10)


def test_states_cannot_be_goals_where_they_have_no_numbers():
    with pytest.raises(ValueError, match="give a function"):
        jrs.sweep(HDQN(goals=[1]), *jrs.make("CartPole-v1"), seeds=1, steps=2048)


def test_the_deep_controller_cannot_tell_apart_states_of_one_view():
    agent = checked(HDQN(controller_view=[4, 4, 0, 1, 1], num_envs=5))
    state = Arena(corridor()[0], 5).untrained(jax.random.key(0), agent, corridor()[1])
    features = state.model.features(state.weights, {}, jnp.arange(5))[1]
    assert [len(np.unique(features[x], axis=0)) for x in ("network", "meta_network")] == [3, 5]


def test_an_agent_that_replays_at_random_has_no_likelihood():
    trials = pd.DataFrame({"participant": [0, 0], "choice": [0, 1], "reward": [1, 0]})
    with pytest.raises(ValueError, match="has no likelihood"):
        jrs.regressors(ReplayQLearning(), trials, actions=[0, 1])


def test_a_ring_holds_the_newest_of_the_rows_that_are_kept():
    ring, kept = Ring.empty(jnp.int32(0), 4), np.random.default_rng(0).random((5, 3)) < 0.6
    for rows, mask in zip(np.arange(15).reshape(5, 3), kept, strict=True):
        ring = ring.with_rows(jnp.int32(rows), mask)
    drawn = jax.vmap(ring.with_row(99).row)(jnp.linspace(0, 0.999, 20))
    assert set(drawn.tolist()) == {*np.flatnonzero(kept)[-3:], 99}
