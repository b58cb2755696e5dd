"""Asymmetric self-play: the game's rules, and both learners."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers.purerl import LogWrapper

import jaxrl_struct as jrs
from jaxrl_struct.agents import AsymmetricSelfPlay, TabularSelfPlay
from jaxrl_struct.agents.curricula.self_play_game import ALICE, BOB, TARGET
from jaxrl_struct.core import Rollout
from jaxrl_struct.running.adapter import as_environment

KEY = jax.random.key(0)
LEFT, RIGHT, STOP = 2, 3, 4
CORRIDOR = jrs.make("Rooms", map="..S..G", slip_probability=0.0)

pytestmark = pytest.mark.slow


def played(actions, task=CORRIDOR, **rules):
    """Return the views, the first included, and whether each step ended the episode."""
    game = TabularSelfPlay(self_play_share=1.0, **rules).practice(task[0], None, True)
    (view, state), ends = game.reset_env(KEY, task[1]), []
    views, step = [view], jax.jit(game.step_env)
    for action in actions:
        view, state, reward, terminated, _ = step(KEY, state, jnp.int32(action), task[1])
        views.append(view), ends.append(bool(terminated))
        assert reward == 0
    return views, ends


@pytest.mark.parametrize(
    ("rules", "actions", "handed", "score"),
    [
        ({}, [LEFT, LEFT, STOP, RIGHT, RIGHT], (0, 2), (3, 2, True)),
        ({"mode": "repeat"}, [LEFT, LEFT, STOP, RIGHT, LEFT, LEFT, LEFT], (2, 0), (3, 4, True)),
        ({}, [STOP], (2, 2), (1, 0, True)),
        ({"game_steps": 5}, [LEFT, STOP, LEFT, LEFT, LEFT], (1, 2), (2, 3, False)),
        ({"turn_steps": 2}, [LEFT, LEFT, LEFT, LEFT], (0, 2), (2, 2, False)),
        ({"game_steps": 2}, [LEFT, LEFT], (0, 2), (2, 0, False)),
        ({}, [RIGHT, RIGHT, RIGHT, RIGHT], (4, 2), (3, 30, False)),  # both step on the task's goal
    ],
)
def test_a_scripted_game(rules, actions, handed, score):
    views, ends = played(actions, **rules)
    first, last = next(view for view in views if view.role == BOB), views[-1]
    assert ends == [False] * (len(actions) - 1) + [True]
    assert (first.seen, first.goal) == handed
    assert (last.alice_steps, last.bob_steps, last.matched) == score


@pytest.mark.parametrize(("moves", "score"), [([], (30, False)), ([0], (2, True))])
def test_in_the_hallway_bob_must_say_stop_and_a_wrong_one_costs_all_his_time(moves, score):
    views, ends = played([1, 2, *moves, 2], jrs.make("Hallway"))
    assert (views[-1].bob_steps, views[-1].matched, ends[-1], sum(ends)) == (*score, True, 1)


def test_self_play_hides_the_flag_and_the_target_task_does_not():
    env, params = jrs.make("LightKey", dark_in_self_play=0.3)
    game = AsymmetricSelfPlay(self_play_share=0.25).practice(env, None, True)
    view, state = jax.vmap(game.reset_env, (0, None))(jax.random.split(KEY, 4000), params)
    plays = np.asarray(view.role == ALICE)
    assert (plays.mean(), state.inner.is_lit[plays].mean()) == pytest.approx((0.25, 0.7), abs=0.04)
    assert (state.inner.has_flag == ~plays).all()
    assert (view.available[:, -1] == plays).all()
    assert not view.goal[~plays].any()


def test_the_tasks_own_mask_holds_in_the_game():
    env, params = jrs.make("Battle")
    view = AsymmetricSelfPlay().practice(env, None, False).reset_env(KEY, params)[0]
    seen = view.seen | {"available": view.seen["available"].at[10].set(False)}
    assert np.flatnonzero(~view.replace(seen=seen).available).tolist() == [10, 14]


def test_the_deep_learners_returns_are_the_papers_rewards():
    views, ends = played([LEFT, STOP, LEFT, LEFT, RIGHT, LEFT, RIGHT, RIGHT])
    now, after = (
        jax.tree.map(lambda *x: jnp.stack(x)[:, None], *v) for v in (views[:-1], views[1:])
    )
    zeros, ends = jnp.zeros((8, 1)), jnp.array(ends)[:, None]
    rollout = Rollout(now, zeros, zeros, after, ends, ends & False)
    returns = AsymmetricSelfPlay(scale=0.1, trace_decay=1.0).returns({"value": zeros + 7}, rollout)
    np.testing.assert_allclose(returns[:, 0], 0.1 * np.array([4, 4, -6, -5, -4, -3, -2, -1]), 1e-5)


def test_the_tables_follow_reinforce_on_the_recorded_episodes():
    agent = TabularSelfPlay(self_play_share=0.7, batch_episodes=4, learning_rate=1.0, turn_steps=8)
    task, signals = (
        jrs.make("Hallway", length=3),
        ("role", "place", "goal", "action", "step_reward"),
    )
    runs = jrs.sweep(agent, *task, seeds=1, episodes=40, record=signals, final_states=True)
    steps = runs.sel(seed=0)[[*signals, "episode_index"]].to_dataframe().astype(float)
    theta, slopes, baselines = np.zeros((2, 3, 3, 3)), np.zeros((2, 3, 3, 3)), np.zeros(3)
    for number, episode in steps.groupby("episode_index"):
        last, counts = episode.iloc[-1], np.bincount(episode["role"].astype(int), minlength=3)
        bob = counts[BOB] if last["action"] == 2 and last["place"] == last["goal"] else 8
        returns = np.array(
            [0.033 * max(bob - counts[ALICE], 0), -0.033 * bob, episode["step_reward"].sum()]
        )
        for role, place, goal, action in episode[list(signals[:4])].astype(int).to_numpy():
            index = min(role, BOB), place, goal
            score = np.eye(3)[action] - np.exp(theta[index]) / np.exp(theta[index]).sum()
            slopes[index] += (returns - baselines)[role] * score
        baselines += 0.01 * (counts > 0) * (returns - baselines)
        if number % 4 == 3:
            theta, slopes = theta + slopes, 0 * slopes
    assert set(steps["role"]) == {ALICE, BOB, TARGET}
    np.testing.assert_allclose(runs["state.preferences"][0], theta, atol=1e-4)


def test_tables_learn_four_rooms_and_evaluation_has_no_self_play():
    agent, task = (
        TabularSelfPlay(self_play_share=0.2, learning_rate=0.02),
        jrs.make("FourRooms", step_cost=0.01, max_steps_in_episode=100),
    )
    runs = jrs.sweep(agent, *task, seeds=2, episodes=30_000, final_states=True)
    tests = jrs.sweep(agent, *task, seeds=2, episodes=200, start=runs, learn=False, record="role")
    assert tests["steps"].mean() < 30
    assert set(tests["role"].where(tests["episode_index"] >= 0, TARGET).values.ravel()) == {TARGET}


@pytest.mark.parametrize(
    ("agent", "task", "message"),
    [
        (AsymmetricSelfPlay(), "Pendulum-v1", "needs discrete actions"),
        (AsymmetricSelfPlay(network=jrs.networks.Recurrent()), "LightKey", "without memory"),
        (TabularSelfPlay(), "Cliff", "raise longest_episode"),
        (TabularSelfPlay(), "RichBandit", "series of trials"),
    ],
)
def test_an_unsuitable_task_is_refused(agent, task, message):
    with pytest.raises(ValueError, match=message):
        jrs.sweep(agent, *jrs.make(task), seeds=1, steps=2048)


def test_evaluation_changes_no_table():
    agent, task = TabularSelfPlay(batch_episodes=1), jrs.make("Hallway")
    runs = jrs.sweep(agent, *task, seeds=2, steps=100, final_states=True)
    tests = jrs.sweep(agent, *task, seeds=2, steps=100, start=runs, learn=False, final_states=True)
    assert runs["state.preferences"].any()
    assert tests["state.preferences"].equals(runs["state.preferences"])


@pytest.mark.parametrize("agent", [AsymmetricSelfPlay(), jrs.agents.GoalGAN()])
def test_a_wrapped_task_starts_afresh_when_a_curriculum_ends_its_episode(agent):
    env, params = jrs.make("MountainCar-v0")
    task = agent.practice(as_environment(LogWrapper(env)), None, True)
    state = task.step_env(KEY, task.reset_env(KEY, params)[1], 2, params)[1]

    def time(state):
        return next(x for path, x in jax.tree.leaves_with_path(state) if path[-1].name == "time")

    assert (time(state), time(task.next_episode(KEY, state, params)[1])) == (1, 0)
