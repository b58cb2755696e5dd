"""Agents, with a subpackage for each family."""

from jaxrl_struct.agents.clustering import (
    FlatModelBased,
    IndependentClustering,
    JointClustering,
    MetaClustering,
)
from jaxrl_struct.core import Agent

AGENTS: dict[str, type[Agent]] = {
    "flat-model-based": FlatModelBased,
    "joint-clustering": JointClustering,
    "independent-clustering": IndependentClustering,
    "meta-clustering": MetaClustering,
}
"""The agents by their names on the command line."""

__all__ = ["AGENTS", "FlatModelBased", "IndependentClustering", "JointClustering", "MetaClustering"]
