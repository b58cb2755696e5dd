"""Agents that cluster contexts by dynamics and by goal, and keep a skill for each pair."""

from jaxrl_struct.agents.skills.clustered_options import ClusteredOptions
from jaxrl_struct.agents.skills.clustered_q import ClusteredQLearning
from jaxrl_struct.agents.skills.replanner import ClusteredReplanner

__all__ = ["ClusteredOptions", "ClusteredQLearning", "ClusteredReplanner"]
