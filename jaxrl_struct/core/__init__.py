"""The contracts that agents and environments follow."""

from jaxrl_struct.core import startup as startup
from jaxrl_struct.core.agent import Agent, Noise, Signals
from jaxrl_struct.core.deep_agent import DeepAgent, Rollout
from jaxrl_struct.core.domains import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    RATE,
    REAL,
    Choice,
    Interval,
    optional,
    rate_at,
    scheduled,
)
from jaxrl_struct.core.environment import Environment, Params, Step
from jaxrl_struct.core.fields import Scalar, checked, param, static
from jaxrl_struct.core.goal_tasks import AnnouncedGoal, GoalEnvironment
from jaxrl_struct.core.objects import ObjectSpec, RulesSpec
from jaxrl_struct.core.options import Options
from jaxrl_struct.core.spec import Spec
from jaxrl_struct.core.tabular import TabularModel
from jaxrl_struct.core.transition import Transition
from jaxrl_struct.core.wrapper import Wrapper

__all__ = [
    "COUNT",
    "NON_NEGATIVE",
    "POSITIVE",
    "PROBABILITY",
    "RATE",
    "REAL",
    "Agent",
    "AnnouncedGoal",
    "Choice",
    "DeepAgent",
    "Environment",
    "GoalEnvironment",
    "Interval",
    "Noise",
    "ObjectSpec",
    "Options",
    "Params",
    "Rollout",
    "RulesSpec",
    "Scalar",
    "Signals",
    "Spec",
    "Step",
    "TabularModel",
    "Transition",
    "Wrapper",
    "checked",
    "optional",
    "param",
    "rate_at",
    "scheduled",
    "static",
]
