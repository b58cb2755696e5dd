"""Every deep agent finds values and policies that are known in closed form."""

import numpy as np
import pytest
from flax import linen as nn

import jaxrl_struct as jrs
from tests.deep.probes import AGENTS, END, Probe, late_steps, probe

# With a discount of 0.5: a task, and the value of each observation.
PROBES = {
    "a reward that depends on the state": (probe([END] * 4, [1, -1, 0, 0], (0, 1)), [1, -1]),
    "a delayed reward": (probe([1, 2, END, END], [0, 0, 1, 0]), [0.25, 0.5, 1]),
    "a time limit is no end": (probe([0] * 4, [1] * 4, limit=3), [2]),
    # The next episode's first observation would give 1/3, and no bootstrap 0.
    "a limit bootstraps from the last observation": (
        probe([1, END, END, END], [0, 1, 0, 0], (0, 1), limit=1),
        [0.5, 1],
    ),
    "an end at the limit is an end": (probe([1, END, 0, 0], [0, 1, 0, 0], limit=2), [0.5, 1]),
}

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("task", PROBES)
@pytest.mark.parametrize("name", AGENTS)
def test_values(name, task):
    params, expected = PROBES[task]
    late = late_steps(AGENTS[name], params)
    found = late["value"].groupby(late["observation"]).mean()
    np.testing.assert_allclose(found, expected, atol=0.03)


@pytest.mark.parametrize("name", AGENTS)
def test_each_state_gets_its_best_action(name):
    late = late_steps(AGENTS[name], probe([END] * 4, [[1, 0], [0, 1], [0, 0], [0, 0]], (0, 1)))
    assert late["step_reward"].mean() > 0.95
    assert late["value"].mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("name", AGENTS)
def test_a_recurrent_network_values_a_state_by_what_came_before(name):
    cell = jrs.networks.Recurrent(jrs.networks.MLP((8,)), nn.OptimizedLSTMCell(8))
    # At PPO's usual rate the optimiser's jitter alone can reach the bound.
    gru = {"network": nn.GRUCell(16), "learning_rate": 0.00125}
    agent = AGENTS[name].replace(**(gru if name == "ppo" else {"network": cell}))
    aliased = probe([2, 3, END, END], [0, 0, 1, -1], (0, 1), shown=[0, 1, 2, 2])
    late = late_steps(agent, aliased)
    hidden = late["observation"] == 2
    assert abs(late["value"] - late["step_reward"])[hidden].mean() < 0.05


@pytest.mark.parametrize(
    "agent",
    [
        AGENTS["ppo"].replace(critic_network=jrs.networks.MLP((8,))),
        AGENTS["ppoc"].replace(num_options=2, option_choice="learned"),
    ],
    ids=["ppo", "ppoc"],
)
def test_continuous_actions_reach_their_targets_or_the_edge_of_the_box(agent):
    targets = probe([END] * 4, [[0.5, -0.3], [-0.6, 2], [0, 0], [0, 0]], (0, 1))
    late = late_steps(agent, targets, Probe(continuous=True))
    rewards = late["step_reward"].groupby(late["observation"]).mean()
    np.testing.assert_allclose(rewards, [0, -1], atol=0.05)


@pytest.mark.parametrize("name", ["a2oc", "ppoc"])
def test_a_cost_stops_needless_terminations(name):
    late = late_steps(AGENTS[name].replace(deliberation_cost=0.1), probe([0] * 4, [1] * 4))
    assert late["termination_rate"][-1] < 0.01
    assert late["value"].mean() == pytest.approx(2, abs=0.02)


def test_rewards_are_scaled_and_clipped_for_learning_but_not_in_results():
    agent = AGENTS["a2oc"].replace(reward_scale=0.1, reward_limit=1.0)
    late = late_steps(agent, probe([END] * 4, [5, -30, 0, 0], (0, 1)))
    means = late[["value", "step_reward"]].groupby(late["observation"]).mean()
    np.testing.assert_allclose(means.to_dataarray(), [[0.5, -1], [5, -30]], atol=0.03)


@pytest.mark.parametrize("kind", [jrs.agents.DQN, jrs.agents.ReplayOptionCritic])
def test_the_defaults_learn_cartpole_whose_values_are_large(kind):
    runs = jrs.sweep(kind(), *jrs.make("CartPole-v1"), seeds=2, steps=307_200, window=102_400)
    assert (runs["episode_reward"][:, -1] > 100).all()  # random play lasts 22 steps
