"""Agents that act through options."""

from jaxrl_struct.agents.options.courier import Courier
from jaxrl_struct.agents.options.option_critic import OptionCritic
from jaxrl_struct.agents.options.option_values import IntraOptionLearning, SMDPQLearning

__all__ = ["Courier", "IntraOptionLearning", "OptionCritic", "SMDPQLearning"]
