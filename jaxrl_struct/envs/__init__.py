"""Environments, each a gymnax environment."""

from jaxrl_struct.envs.goal_grid import GoalGrid, GoalGridParams, GoalGridSpec
from jaxrl_struct.envs.registry import ENVIRONMENTS, make

__all__ = ["ENVIRONMENTS", "GoalGrid", "GoalGridParams", "GoalGridSpec", "make"]
