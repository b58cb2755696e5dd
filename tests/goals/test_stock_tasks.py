"""Each deep agent learns a task that was not written for it."""

import pytest

import jaxrl_struct as jrs
from jaxrl_struct import agents


def evaluated(agent, task, steps):
    """Return the test episodes of one trained agent."""
    runs = jrs.sweep(agent, *task, seeds=1, steps=steps, final_states=True)
    return jrs.sweep(agent, *task, seeds=1, episodes=128, start=runs, learn=False)


@pytest.mark.parametrize("kind", [agents.GoalGAN, agents.RejectionSampling, agents.GoalConditioned])
def test_a_curriculum_teaches_a_pendulum_to_reach_any_speed(kind):
    agent = kind(goal_entries=[2], rollouts_per_round=8, network=jrs.networks.MLP((32,)))
    task = jrs.make("Pendulum-v1", max_steps_in_episode=40)
    runs = jrs.sweep(agent, *task, seeds=1, steps=307_200, final_states=True)
    tests = jrs.sweep(agent, *task, seeds=1, episodes=256, start=runs, learn=False)
    assert tests["reward"].mean() > 0.8  # random torques reach 0.6


def test_zero_order_exploration_balances_a_pole():
    agent = agents.ZeroOrder(network=jrs.networks.MLP((16,)))
    assert evaluated(agent, jrs.make("CartPole-v1"), 204_800)["reward"].mean() > 150


def test_bob_learns_to_match_alice_and_to_cross_four_rooms():
    task = jrs.make("FourRooms", max_steps_in_episode=100)
    agent = agents.AsymmetricSelfPlay(self_play_share=0.5)
    runs = jrs.sweep(agent, *task, seeds=1, steps=409_600, window=40_960)
    assert (runs["episode_reward"] * runs["episodes"] / runs["target_episodes"])[0, -1] > 0.9 * 20
    assert runs["matched"][0, -1] > 0.8
