"""Agents, with a subpackage for each family."""

from jaxrl_struct.agents.clustering import (
    FlatModelBased,
    IndependentClustering,
    JointClustering,
    MetaClustering,
)
from jaxrl_struct.agents.flat import ActorCritic, QLearning, Sarsa, TDLambda
from jaxrl_struct.agents.options import Courier, IntraOptionLearning, OptionCritic, SMDPQLearning
from jaxrl_struct.core import Agent

AGENTS: dict[str, type[Agent]] = {
    "flat-model-based": FlatModelBased,
    "joint-clustering": JointClustering,
    "independent-clustering": IndependentClustering,
    "meta-clustering": MetaClustering,
    "td-lambda": TDLambda,
    "q-learning": QLearning,
    "sarsa": Sarsa,
    "actor-critic": ActorCritic,
    "smdp-q-learning": SMDPQLearning,
    "intra-option-learning": IntraOptionLearning,
    "option-critic": OptionCritic,
    "courier": Courier,
}
"""The agents by their names on the command line."""

__all__ = [
    "AGENTS",
    "ActorCritic",
    "Courier",
    "FlatModelBased",
    "IndependentClustering",
    "IntraOptionLearning",
    "JointClustering",
    "MetaClustering",
    "OptionCritic",
    "QLearning",
    "SMDPQLearning",
    "Sarsa",
    "TDLambda",
]
