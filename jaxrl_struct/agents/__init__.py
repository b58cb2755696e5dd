"""Agents, with a subpackage for each family."""

from jaxrl_struct.agents.clustering import (
    FlatModelBased,
    IndependentClustering,
    JointClustering,
    MetaClustering,
)
from jaxrl_struct.agents.flat import ActorCritic, QLearning, Sarsa, TDLambda
from jaxrl_struct.agents.games import AlphaZero
from jaxrl_struct.agents.options import Courier, IntraOptionLearning, OptionCritic, SMDPQLearning
from jaxrl_struct.agents.skills import ClusteredOptions, ClusteredQLearning, ClusteredReplanner
from jaxrl_struct.agents.tasksets import (
    CTS,
    RLWM,
    CorticostriatalNetwork,
    DeltaRule,
    FlatCTS,
    GeneralisedCTS,
    MixtureOfExperts,
    ObservingCTS,
    OpAL,
    OpALStar,
    TrialAgent,
)
from jaxrl_struct.core import Agent

AGENTS: dict[str, type[Agent]] = {
    "flat-model-based": FlatModelBased,
    "joint-clustering": JointClustering,
    "independent-clustering": IndependentClustering,
    "meta-clustering": MetaClustering,
    "cts": CTS,
    "flat-cts": FlatCTS,
    "generalised-cts": GeneralisedCTS,
    "observing-cts": ObservingCTS,
    "corticostriatal-network": CorticostriatalNetwork,
    "mixture-of-experts": MixtureOfExperts,
    "opal": OpAL,
    "opal-star": OpALStar,
    "rlwm": RLWM,
    "delta-rule": DeltaRule,
    "td-lambda": TDLambda,
    "q-learning": QLearning,
    "sarsa": Sarsa,
    "actor-critic": ActorCritic,
    "smdp-q-learning": SMDPQLearning,
    "intra-option-learning": IntraOptionLearning,
    "option-critic": OptionCritic,
    "courier": Courier,
    "clustered-options": ClusteredOptions,
    "clustered-replanner": ClusteredReplanner,
    "clustered-q-learning": ClusteredQLearning,
}
"""The agents by their names on the command line."""

__all__ = [
    "AGENTS",
    "CTS",
    "RLWM",
    "ActorCritic",
    "AlphaZero",
    "ClusteredOptions",
    "ClusteredQLearning",
    "ClusteredReplanner",
    "CorticostriatalNetwork",
    "Courier",
    "DeltaRule",
    "FlatCTS",
    "FlatModelBased",
    "GeneralisedCTS",
    "IndependentClustering",
    "IntraOptionLearning",
    "JointClustering",
    "MetaClustering",
    "MixtureOfExperts",
    "ObservingCTS",
    "OpAL",
    "OpALStar",
    "OptionCritic",
    "QLearning",
    "SMDPQLearning",
    "Sarsa",
    "TDLambda",
    "TrialAgent",
]
