"""Tiny tasks whose values are known. All are tables, so that they share compiled code."""

import dataclasses

import jax
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

import jaxrl_struct as jrs

END = -1


@struct.dataclass
class ProbeParams(environment.EnvParams):
    moves: jax.Array = None
    rewards: jax.Array = None
    shown: jax.Array = None
    starts: jax.Array = None


@struct.dataclass
class ProbeState(environment.EnvState):
    place: jax.Array


@dataclasses.dataclass(frozen=True)
class Probe(environment.Environment):
    """Four states and two actions. A continuous action loses its squared distance from a reward."""

    continuous: bool = False
    num_actions = 2

    @property
    def default_params(self):
        return probe([END] * 4, np.zeros(4))

    def action_space(self, params):
        return spaces.Box(-1, 1, (2,)) if self.continuous else spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Discrete(4)

    def reset_env(self, key, params):
        place = params.starts[jax.random.bernoulli(key).astype(int)]
        return params.shown[place], ProbeState(0, place)

    def step_env(self, key, state, action, params):
        place, row = params.moves[state.place], params.rewards[state.place]
        reward = -((action - row) ** 2).sum() if self.continuous else row[action]
        return params.shown[place], ProbeState(state.time + 1, place), reward, place == END, {}


def probe(moves, rewards, starts=(0, 0), limit=100, shown=range(4)):
    rewards = np.broadcast_to(np.reshape(rewards, (4, -1)), (4, 2)).astype(float)
    return ProbeParams(limit, np.array(moves), rewards, np.array(shown), np.array(starts))


SMALL = {"network": jrs.networks.MLP((16,)), "num_envs": 32, "discount": 0.5}
REPLAY = SMALL | {
    "replay_size": 2048,
    "batch_size": 64,
    "target_period": 256,
    "learning_rate": 0.005,
}
REPLAY |= {"exploration_steps": 5000, "epsilon": 0.02}
AGENTS = {
    "ppo": jrs.agents.PPO(**SMALL, rollout_length=8, minibatches=2, learning_rate=0.005),
    "a2oc": jrs.agents.A2OC(**SMALL, deliberation_cost=0.0, learning_rate=0.01),
    "ppoc": jrs.agents.PPOC(
        **SMALL, rollout_length=8, minibatches=2, deliberation_cost=0.0, learning_rate=0.005
    ),
    "dqn": jrs.agents.DQN(**REPLAY),
    "replay": jrs.agents.ReplayOptionCritic(**REPLAY, num_options=2, policy_learning_rate=0.05),
}


def late_steps(
    agent, params, env=None, steps=51_200, record=("observation", "value", "step_reward")
):
    """Return the last steps of one training run."""
    runs = jrs.sweep(agent, env or Probe(), params, seeds=1, steps=steps, record=record)
    return runs.isel(seed=0, time=slice(-2048, None))
