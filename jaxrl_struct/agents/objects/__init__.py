"""Agents that see the world as objects and their relations."""

from jaxrl_struct.agents.objects.ball_follower import BallFollower
from jaxrl_struct.agents.objects.beam_planner import BeamPlanner
from jaxrl_struct.agents.objects.detector import Detector
from jaxrl_struct.agents.objects.doormax import DOORmax
from jaxrl_struct.agents.objects.factored_rmax import FactoredRMax
from jaxrl_struct.agents.objects.schema_learning import learn_schemas
from jaxrl_struct.agents.objects.schemas import Schemas
from jaxrl_struct.agents.objects.symbolic import DeepSymbolic

__all__ = [
    "BallFollower",
    "BeamPlanner",
    "DOORmax",
    "DeepSymbolic",
    "Detector",
    "FactoredRMax",
    "Schemas",
    "learn_schemas",
]
