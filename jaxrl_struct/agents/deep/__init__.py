"""Agents with neural networks: flat baselines, and option-critic in three forms."""

from jaxrl_struct.agents.deep.a2oc import A2OC, PPOC
from jaxrl_struct.agents.deep.atari import AtariA2OC, AtariDQN, AtariOptionCritic
from jaxrl_struct.agents.deep.dqn import DQN
from jaxrl_struct.agents.deep.option_critic import ReplayOptionCritic
from jaxrl_struct.agents.deep.ppo import PPO

__all__ = [
    "A2OC",
    "DQN",
    "PPO",
    "PPOC",
    "AtariA2OC",
    "AtariDQN",
    "AtariOptionCritic",
    "ReplayOptionCritic",
]
