"""Navigation on a drawn map: four rooms, the cliff, and the user's own."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxrl_struct.core import Interval, optional, param, static
from jaxrl_struct.envs.grid_geometry import cells_domain
from jaxrl_struct.envs.navigation import Navigation, NavigationParams, Places
from jaxrl_struct.envs.world import DrawnWorld, drawn_world, map_domain

FOUR_ROOMS = """
    #############
    #.....#.....#
    #.....#.....#
    #...........#
    #.....#.....#
    #.....#.....#
    ##.####.....#
    #.....###G###
    #.....#ggggg#
    #.....#ggggg#
    #......ggggg#
    #.....#ggggg#
    #############
"""
CLIFF = """
    ............
    ............
    ............
    SCCCCCCCCCCG
"""


def _cell_domain(name: str, value: Any) -> Any:
    cell = Interval(integer=True, ranks=(1,))(name, value)
    if cell.shape != (2,):
        raise ValueError(f"{name} must be one (row, column), not {value!r}")
    return cell


class RoomsParams(NavigationParams):
    """A map, and any changes to the places marked on it. Cells are (row, column).

    Attributes:
        map: # or w is a wall, and . or a space is floor. G is the goal, S a start, g a place that
            the goal may move to, and C a cliff, which sends the agent back to the first start.
        cliff_cost: What a fall costs, in place of `step_cost`.
    """

    map: str = static(FOUR_ROOMS, map_domain)
    goal: Any = param(None, optional(_cell_domain))
    starts: Any = param((), cells_domain)
    later_goals: Any = param((), cells_domain)
    cliff_cost: float = param(100.0)


@dataclasses.dataclass(frozen=True)
class Rooms(Navigation):
    """Find the goal on a map that you draw. The actions are up, down, left and right."""

    defaults = RoomsParams()

    def world(self, params: RoomsParams) -> DrawnWorld:
        return drawn_world(params.map)

    def name_of(self, state: int, params: RoomsParams) -> str:
        return str(tuple(self.world(params).cells[state].tolist()))

    def places(self, params: RoomsParams, xp: Any = jnp) -> Places:
        world = self.world(params)

        def states(cells: Any, mark: str) -> Any:
            if cells is None or len(cells) == 0:
                return xp.asarray(world.marked(mark))
            return xp.asarray(world.states)[tuple(xp.reshape(xp.asarray(cells), (-1, 2)).T)]

        return Places(
            states(params.goal, "G")[0], states(params.starts, "S"), states(params.later_goals, "g")
        )

    def terminal(self, goal: Any, params: RoomsParams) -> Any:
        return super().terminal(goal, params) | (self.world(params).marks == "C")

    def arrive(
        self, reached: Any, goal: Any, params: RoomsParams, xp: Any = jnp
    ) -> tuple[Any, Any]:
        position, reward = super().arrive(reached, goal, params, xp)
        if not (cliffs := self.world(params).marks == "C").any():
            return position, reward
        fell, start = xp.asarray(cliffs)[reached], self.places(params, xp).starts[0]
        return xp.where(fell, start, position), xp.where(fell, -params.cliff_cost, reward)

    def check(self, params: RoomsParams) -> None:
        world = self.world(params)
        if params.goal is None and (goals := len(world.marked("G"))) != 1:
            raise ValueError(f"map has {goals or 'no'} goals; mark one cell with G, or give goal")
        for name in ("goal", "starts", "later_goals"):
            cells = getattr(params, name)
            for cell in () if cells is None else cells.reshape(-1, 2):
                inside = ((cell >= 0) & (cell < world.states.shape)).all()
                if not inside or (at := world.states[tuple(cell)]) < 0 or world.marks[at] == "C":
                    raise ValueError(
                        f"{name} has {tuple(cell.tolist())}, which is not floor; give a (row, "
                        f"column) of the {' × '.join(map(str, world.states.shape))} map, from 0"
                    )
        if len(world.marked("C")) and len(self.places(params, np).starts) == 0:
            raise ValueError("map has a cliff but no start to fall back to; mark one with S")
        super().check(params)


@dataclasses.dataclass(frozen=True)
class FourRooms(Rooms):
    """The four rooms of Sutton, Precup & Singh (1999), with the goal in the east hallway."""


@dataclasses.dataclass(frozen=True)
class Cliff(Rooms):
    """Cliff walking: the shortest way runs along an edge that costs 100 to fall from."""

    defaults = RoomsParams(
        map=CLIFF, slip_probability=0.0, goal_reward=0.0, step_cost=1.0, max_steps_in_episode=10_000
    )
