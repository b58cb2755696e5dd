"""Temporal-difference learners without options."""

from jaxrl_struct.agents.flat.action_values import QLearning, Sarsa
from jaxrl_struct.agents.flat.actor_critic import ActorCritic
from jaxrl_struct.agents.flat.replaying import ReplayQLearning
from jaxrl_struct.agents.flat.td_lambda import TDLambda

__all__ = ["ActorCritic", "QLearning", "ReplayQLearning", "Sarsa", "TDLambda"]
