"""Curricula: agents that set the goals on which they practise."""

from jaxrl_struct.agents.curricula.goal_conditioned import GoalConditioned
from jaxrl_struct.agents.curricula.goal_gan import GoalGAN
from jaxrl_struct.agents.curricula.levels import LevelledPPO
from jaxrl_struct.agents.curricula.rejection import RejectionSampling
from jaxrl_struct.agents.curricula.self_play_deep import AsymmetricSelfPlay
from jaxrl_struct.agents.curricula.self_play_tabular import TabularSelfPlay

__all__ = [
    "AsymmetricSelfPlay",
    "GoalConditioned",
    "GoalGAN",
    "LevelledPPO",
    "RejectionSampling",
    "TabularSelfPlay",
]
