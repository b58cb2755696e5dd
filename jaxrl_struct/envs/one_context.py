"""One context of `ContextRooms`, held fixed as an ordinary navigation task."""

import dataclasses
from functools import lru_cache
from typing import Any

import numpy as np

from jaxrl_struct.core import static
from jaxrl_struct.envs.rooms import Rooms, RoomsParams
from jaxrl_struct.envs.world import DrawnWorld, drawn_world


class OneContextParams(RoomsParams):
    """A map with its keys reordered and some cells closed, which keep their numbers.

    Attributes:
        keys: Each key's direction, in a row for every state or in one for all.
    """

    keys: tuple[tuple[int, ...], ...] = static(((0, 1, 2, 3),))
    closed: tuple[int, ...] = static(())


@dataclasses.dataclass(frozen=True)
class OneContext(Rooms):
    """What `ContextRooms.one_context` returns."""

    defaults = OneContextParams()

    def world(self, params: Any) -> DrawnWorld:
        return _changed(params.map, params.keys, params.closed)

    def terminal(self, goal: Any, params: Any) -> Any:
        states = np.arange(len(self.world(params).moves))
        return super().terminal(goal, params) | np.isin(states, params.closed)


@lru_cache(maxsize=16)
def _changed(text: str, keys: Any, closed: Any) -> DrawnWorld:
    world = drawn_world(text)
    here = np.arange(len(world.moves), dtype=np.int32)[:, None]
    directions = np.broadcast_to(keys, world.moves.shape)
    aims = world.moves[here, directions]
    return dataclasses.replace(
        world,
        moves=np.where(np.isin(aims, closed) | np.isin(here, closed), here, aims),
        states=np.where(np.isin(world.states, closed), -1, world.states),
        directions=directions,
    )
