"""Environments, each a gymnax environment."""

from jaxrl_struct.envs.atari import Atari
from jaxrl_struct.envs.battle import Battle
from jaxrl_struct.envs.conditioning import Conditioning
from jaxrl_struct.envs.context_rooms import ContextRooms, ContextSpec
from jaxrl_struct.envs.crosses_and_circles import CrossesAndCircles
from jaxrl_struct.envs.delivery import Delivery
from jaxrl_struct.envs.diabolical_rooms import DiabolicalRooms
from jaxrl_struct.envs.goal_grid import GoalGrid, GoalGridParams, GoalGridSpec
from jaxrl_struct.envs.graph import Graph
from jaxrl_struct.envs.hallway import Hallway
from jaxrl_struct.envs.hard_chains import Antishaping, CombinationLock
from jaxrl_struct.envs.key_door import KeyDoor
from jaxrl_struct.envs.labelled_goals import LabelledGoals
from jaxrl_struct.envs.light_key import LightKey
from jaxrl_struct.envs.playroom import Playroom
from jaxrl_struct.envs.point_mass import PointSlab, PointSpiral
from jaxrl_struct.envs.reach import Reach
from jaxrl_struct.envs.registry import ENVIRONMENTS, make
from jaxrl_struct.envs.rooms import Cliff, FourRooms, Rooms
from jaxrl_struct.envs.schema_breakout import SchemaBreakout
from jaxrl_struct.envs.sorting import BUBBLE_SORT, Sorting
from jaxrl_struct.envs.stochastic_chain import StochasticChain
from jaxrl_struct.envs.taxi import Taxi
from jaxrl_struct.envs.teacher import Teacher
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
from jaxrl_struct.envs.wall_pong import WallPong

__all__ = [
    "BUBBLE_SORT",
    "ENVIRONMENTS",
    "Antishaping",
    "Atari",
    "Battle",
    "Cliff",
    "CombinationLock",
    "Conditioning",
    "ContextRooms",
    "ContextSpec",
    "CrossesAndCircles",
    "Delivery",
    "DiabolicalRooms",
    "FourRooms",
    "GoalGrid",
    "GoalGridParams",
    "GoalGridSpec",
    "Graph",
    "Hallway",
    "InfantWords",
    "KeyDoor",
    "LabelledGoals",
    "LeanBandit",
    "LightKey",
    "Playroom",
    "PointSlab",
    "PointSpiral",
    "ProbabilisticSelection",
    "Reach",
    "RichBandit",
    "Rooms",
    "RuleLearning",
    "SchemaBreakout",
    "SetSize",
    "SixteenContexts",
    "Sorting",
    "StochasticChain",
    "Taxi",
    "Teacher",
    "ThreePhaseTransfer",
    "Trial",
    "TrialSpec",
    "Trials",
    "TwoPhaseTransfer",
    "WallPong",
    "make",
]
