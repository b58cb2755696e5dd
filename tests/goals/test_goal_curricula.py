"""Goal GAN and the other curricula of goals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import jaxrl_struct as jrs
from jaxrl_struct.agents import GoalConditioned, GoalGAN, RejectionSampling
from jaxrl_struct.agents.curricula.goal_conditioned import Lesson
from jaxrl_struct.agents.curricula.goal_gan import Archive
from jaxrl_struct.agents.curricula.posing import Posed
from jaxrl_struct.core import Rollout
from jaxrl_struct.running.adapter import as_environment

KEY = jax.random.key(0)


def lesson_of(goals, tries=0, successes=0, rounds=0):
    counts = (jnp.broadcast_to(jnp.int32(x), len(goals)) for x in (tries, successes))
    size = goals.shape[1]
    return Lesson(goals, *counts, jnp.int32(0), jnp.int32(rounds), jnp.zeros(size), jnp.ones(size))


def rollout_of(obs, reward=0.0, ended=False):
    reward, ended = (jnp.broadcast_to(x, obs.shape[:2]) for x in (reward, ended))
    return Rollout(obs, reward, reward, obs, ended & (reward > 0), ended & (reward == 0))


def test_tries_and_successes_are_counted_by_goal_and_strangers_are_left_out():
    rng = np.random.default_rng(0)
    goals = rng.choice([-1.0, 0.5, 1.0], (40, 3))
    goals = np.unique(goals, axis=0).astype(np.float32)
    which, ended = rng.integers(len(goals), size=(50, 4)), rng.random((50, 4)) < 0.5
    won = ended & (rng.random((50, 4)) < 0.5)
    obs = np.dstack([rng.random((50, 4, 6), np.float32), goals[which]])
    counted = lesson_of(jnp.array(goals[:-2])).counted(rollout_of(jnp.array(obs), 1.0 * won, ended))
    assert counted.tries.tolist() == np.bincount(which[ended], minlength=len(goals))[:-2].tolist()
    assert counted.successes.tolist() == np.bincount(which[won], minlength=len(goals))[:-2].tolist()


def test_only_goals_with_both_outcomes_are_intermediate():
    lesson = lesson_of(jnp.zeros((6, 2)), [0, 1, 2, 4, 4, 20], [0, 1, 1, 0, 4, 1])
    assert np.flatnonzero(GoalConditioned().is_intermediate(lesson)).tolist() == [2]


def test_the_archive_keeps_its_spacing_within_a_batch_and_misses_nothing_far():
    goals = jax.random.uniform(KEY, (300, 2))
    archive = Archive(jnp.zeros((2, 200)), jnp.int32(0)).extended(goals, goals[:, 0] < 0.5, 0.1)
    kept = np.asarray(archive.goals.T[: archive.added])
    assert pdist(kept).min() > 0.1
    assert kept[:, 0].max() < 0.5
    assert np.linalg.norm(goals[goals[:, 0] < 0.5, None] - kept, axis=-1).min(1).max() <= 0.1
    assert np.isin(archive.sample(KEY, 50), kept).all()


def test_the_generator_moves_to_the_intermediate_goals_or_else_to_where_the_learner_was():
    agent = GoalGAN(gan_steps=400, old_share=0.0)
    goals = jax.random.uniform(KEY, (96, 2), minval=-1)
    visited = rollout_of(jnp.array([-0.5, 0.5, 0, 0]) + 0.05 * jax.random.normal(KEY, (8, 8, 4)))

    @jax.jit
    def proposed(successes):
        lesson = agent.first_lesson(KEY, lesson_of(goals, 4, successes, rounds=1))
        return agent.next_lesson(KEY, lesson, visited).goals

    assert (proposed(2 * (goals[:, 0] > 0.4))[:, 0] > 0.3).mean() > 0.85
    np.testing.assert_allclose(proposed(jnp.zeros(96, int)).mean(0), [-0.5, 0.5], atol=0.15)


def test_rejection_sampling_trains_on_the_intermediate_goals_and_then_tries_candidates():
    agent, goals = (
        RejectionSampling(candidates=jnp.array([[0.5]])),
        jnp.linspace(-1, 1, 96)[:, None],
    )
    probed = lesson_of(goals, 4, 2 * (goals[:, 0] < -0.8))
    assert agent.next_lesson(KEY, probed, None).goals.max() < -0.8
    assert (agent.next_lesson(KEY, probed.replace(rounds=1), None).goals == 0.5).all()


def test_a_posed_goal_reaches_the_task_in_its_own_units():
    env, params = jrs.make("PointSpiral")
    obs, state = Posed(env, jnp.array([[0.5, -1.0]])).reset_env(KEY, params)
    assert (obs.tolist(), state.inner.goal.tolist()) == ([0, 0, 0, 0, 0.5, -1], [3.5, -7])


@pytest.mark.parametrize(("offset", "reached"), [(0.04, 1), (0.06, 0)])
def test_any_task_gets_goals_on_the_entries_chosen(offset, reached):
    env, params = jrs.make("MountainCar-v0")
    task = GoalConditioned(goal_entries=(1,)).practice(as_environment(env), None, False).env
    obs, state = task.reset_env(KEY, params)
    speed = env.step_env(KEY, state.inner, 2, params)[0][1]
    state = task.with_goal(obs, state, speed[None] + 0.07 * offset, params)[1]
    obs, _, reward, terminated, _ = task.step_env(KEY, state, 2, params)
    assert (obs[0], reward, terminated) == (speed, reached, reached)


@pytest.mark.parametrize(
    ("fields", "task", "message"),
    [
        ({}, "CartPole-v1", r"finite bounds; choose among \[0, 2\]"),
        ({"goal_entries": [0, 0]}, "MountainCar-v0", "distinct entries"),
        ({"goal_entries": [0]}, "PointSpiral", "has goals of its own"),
        ({}, "FourRooms", "one array of real numbers"),
        ({"lowest_success": 0.95}, "PointSpiral", "must be below"),
    ],
)
def test_unsuitable_settings_are_refused(fields, task, message):
    with pytest.raises(ValueError, match=message):
        jrs.sweep(GoalGAN(**fields), *jrs.make(task), seeds=1, steps=2048)
