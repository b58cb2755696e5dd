"""Each deep agent learns a task that was not written for it."""

import pytest

import jaxrl_struct as jrs
from jaxrl_struct import agents

pytestmark = pytest.mark.training


@pytest.mark.parametrize("kind", [agents.GoalGAN, agents.RejectionSampling, agents.GoalConditioned])
def test_a_curriculum_teaches_the_mountain_car_to_reach_any_place(kind):
    agent, task = kind(goal_entries=[0], rollouts_per_round=8), jrs.make("MountainCar-v0")
    runs = jrs.sweep(agent, *task, seeds=1, steps=614_400, final_states=True)
    tests = jrs.sweep(agent, *task, seeds=1, episodes=256, start=runs, learn=False)
    assert tests["reward"].mean() > 0.7  # untrained, it reaches 0.2


def test_goals_on_the_hills_get_the_mountain_car_home():
    hills = [lambda obs: obs[0] < -0.9, lambda obs: obs[0] > 0, lambda obs: obs[0] >= 0.5]
    agent = agents.HDQN(goals=hills, option_steps=100)
    runs = jrs.sweep(agent, *jrs.make("MountainCar-v0"), seeds=2, steps=1_024_000, window=512_000)
    assert (1 - runs["truncated"] / runs["episodes"])[:, -1].mean() > 0.1  # by chance, never


def test_zero_order_exploration_balances_a_pole():
    agent = agents.ZeroOrder(network=jrs.networks.MLP((16,)))
    runs = jrs.sweep(agent, *jrs.make("CartPole-v1"), seeds=1, steps=204_800, window=51_200)
    assert runs["episode_reward"][0, -1] > 200  # random actions last 22 steps


def test_bob_learns_to_cross_four_rooms_between_games():
    task = jrs.make("FourRooms", max_steps_in_episode=100)
    agent = agents.AsymmetricSelfPlay(self_play_share=0.5)
    runs = jrs.sweep(agent, *task, seeds=1, steps=409_600, window=20 * 2048).sel(seed=0)
    success = runs["episode_reward"] * runs["episodes"] / (20 * runs["target_episodes"])
    assert success[0] < 0.5 < 0.7 < success[-1]
