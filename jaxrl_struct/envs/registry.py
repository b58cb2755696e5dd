"""Environments by name."""

import copy
import inspect
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any

import gymnax
import jax

from jaxrl_struct.core import Environment, checked
from jaxrl_struct.core.fields import fields_of, is_traced
from jaxrl_struct.core.names import require_known
from jaxrl_struct.envs import trials
from jaxrl_struct.envs.atari import Atari
from jaxrl_struct.envs.battle import Battle
from jaxrl_struct.envs.conditioning import Conditioning
from jaxrl_struct.envs.context_rooms import ContextRooms
from jaxrl_struct.envs.crosses_and_circles import CrossesAndCircles
from jaxrl_struct.envs.delivery import Delivery
from jaxrl_struct.envs.diabolical_rooms import DiabolicalRooms
from jaxrl_struct.envs.goal_grid import GoalGrid
from jaxrl_struct.envs.graph import Graph
from jaxrl_struct.envs.hallway import Hallway
from jaxrl_struct.envs.hard_chains import Antishaping, CombinationLock
from jaxrl_struct.envs.key_door import KeyDoor
from jaxrl_struct.envs.labelled_goals import LabelledGoals
from jaxrl_struct.envs.light_key import LightKey
from jaxrl_struct.envs.playroom import Playroom
from jaxrl_struct.envs.point_mass import PointSlab, PointSpiral
from jaxrl_struct.envs.reach import Reach
from jaxrl_struct.envs.rooms import Cliff, FourRooms, Rooms
from jaxrl_struct.envs.schema_breakout import SchemaBreakout
from jaxrl_struct.envs.seaquest import Seaquest
from jaxrl_struct.envs.sorting import Sorting
from jaxrl_struct.envs.stochastic_chain import StochasticChain
from jaxrl_struct.envs.taxi import Taxi
from jaxrl_struct.envs.teacher import Teacher
from jaxrl_struct.envs.wall_pong import WallPong

ENVIRONMENTS: dict[str, type[Environment]] = {
    kind.__name__: kind
    for kind in (
        *(GoalGrid, LabelledGoals, DiabolicalRooms),
        *trials.TASKS,
        *(FourRooms, Rooms, Cliff, Graph, Conditioning, Delivery, ContextRooms, Atari),
        *(StochasticChain, KeyDoor, Playroom, Hallway, LightKey, PointSpiral, PointSlab),
        *(Antishaping, CombinationLock, Battle),
        *(Taxi, SchemaBreakout, Reach, CrossesAndCircles, WallPong, Teacher, Sorting),
    )
}


@jax.ensure_compile_time_eval()  # under jit too, checks need values, and the cache no tracers
def make(name: str, /, **fields: Any) -> tuple[Any, Any]:
    """Return an environment, ours or gymnax's, and its parameters with `fields` changed.

    For a gymnax environment, `fields` may also hold arguments of its constructor.
    """
    require_known("environment", name, [*ENVIRONMENTS, *gymnax.registered_envs])
    env = ENVIRONMENTS[name]() if name in ENVIRONMENTS else copy.copy(_from_gymnax(name))
    parameters, constructor = fields_of(env.default_params), inspect.signature(type(env)).parameters
    for field in fields:
        require_known(f"{name} field", field, [*parameters, *constructor])
    if arguments := {field: fields.pop(field) for field in list(fields) if field not in parameters}:
        env = _built(name, **arguments)
    params = checked(env.default_params, fields)
    if isinstance(env, Environment):
        # The checks go on until one needs the value of a traced field.
        with suppress(TypeError) if is_traced(params) else nullcontext():
            env.check(params)
    return env, jax.device_put(params)


@cache
def _from_gymnax(name: str) -> Any:
    """Build each once: copies then hold the same arrays, and so share compiled code."""
    return _built(name)


def _built(name: str, **arguments: Any) -> Any:
    if name == "Seaquest-MinAtar":
        return Seaquest(**arguments)
    return gymnax.make(name, **arguments)[0]
