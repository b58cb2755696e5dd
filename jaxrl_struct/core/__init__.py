"""The contracts that agents and environments follow."""

from jaxrl_struct.core.agent import Agent, Signals
from jaxrl_struct.core.domains import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Choice,
    Interval,
)
from jaxrl_struct.core.environment import Environment, Params, Step
from jaxrl_struct.core.fields import Scalar, checked, param, static
from jaxrl_struct.core.spec import Spec
from jaxrl_struct.core.transition import Transition

__all__ = [
    "COUNT",
    "NON_NEGATIVE",
    "POSITIVE",
    "PROBABILITY",
    "REAL",
    "Agent",
    "Choice",
    "Environment",
    "Interval",
    "Params",
    "Scalar",
    "Signals",
    "Spec",
    "Step",
    "Transition",
    "checked",
    "param",
    "static",
]
