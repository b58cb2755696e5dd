"""Agents that learn skills for goals or salient events that the user names."""

from jaxrl_struct.agents.goals.hdqn_deep import HDQN
from jaxrl_struct.agents.goals.hdqn_tabular import TabularHDQN
from jaxrl_struct.agents.goals.intrinsic_skills import IntrinsicSkills

__all__ = ["HDQN", "IntrinsicSkills", "TabularHDQN"]
