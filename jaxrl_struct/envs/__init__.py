"""Environments, each a gymnax environment."""

from jaxrl_struct.envs.atari import Atari
from jaxrl_struct.envs.conditioning import Conditioning
from jaxrl_struct.envs.context_rooms import ContextRooms, ContextSpec
from jaxrl_struct.envs.delivery import Delivery
from jaxrl_struct.envs.diabolical_rooms import DiabolicalRooms
from jaxrl_struct.envs.goal_grid import GoalGrid, GoalGridParams, GoalGridSpec
from jaxrl_struct.envs.graph import Graph
from jaxrl_struct.envs.labelled_goals import LabelledGoals
from jaxrl_struct.envs.registry import ENVIRONMENTS, make
from jaxrl_struct.envs.rooms import Cliff, FourRooms, Rooms
from jaxrl_struct.envs.trials import (
    InfantWords,
    LeanBandit,
    ProbabilisticSelection,
    RichBandit,
    RuleLearning,
    SetSize,
    SixteenContexts,
    ThreePhaseTransfer,
    Trial,
    Trials,
    TrialSpec,
    TwoPhaseTransfer,
)

__all__ = [
    "ENVIRONMENTS",
    "Atari",
    "Cliff",
    "Conditioning",
    "ContextRooms",
    "ContextSpec",
    "Delivery",
    "DiabolicalRooms",
    "FourRooms",
    "GoalGrid",
    "GoalGridParams",
    "GoalGridSpec",
    "Graph",
    "InfantWords",
    "LabelledGoals",
    "LeanBandit",
    "ProbabilisticSelection",
    "RichBandit",
    "Rooms",
    "RuleLearning",
    "SetSize",
    "SixteenContexts",
    "ThreePhaseTransfer",
    "Trial",
    "TrialSpec",
    "Trials",
    "TwoPhaseTransfer",
    "make",
]
