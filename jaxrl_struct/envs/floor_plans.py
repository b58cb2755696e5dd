"""Square lattices of rooms, and drawing which of their doors are closed."""

import dataclasses
import math
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray
from scipy import ndimage

from jaxrl_struct.core import Interval
from jaxrl_struct.envs.rooms import FOUR_ROOMS
from jaxrl_struct.envs.world import DrawnWorld, Ints, drawn_world

MAX_ROOMS = 400
_PITCH = 6  # five cells and a wall


def rooms_domain(name: str, value: Any) -> Any:
    """The domain of square numbers of rooms."""
    rooms = Interval(1, MAX_ROOMS, integer=True)(name, value)
    if (side := math.isqrt(rooms)) ** 2 != rooms:
        raise ValueError(
            f"{name} must be a square number, such as {side**2} or {(side + 1) ** 2}, not {value}"
        )
    return rooms


@dataclasses.dataclass(frozen=True, eq=False)
class FloorPlan:
    """A map with all its doors open.

    Attributes:
        floor, doors: The cells inside rooms, and those between them.
        joins: [door, room], whether the door opens onto the room.
    """

    map: str
    world: DrawnWorld
    floor: Ints
    doors: Ints
    joins: Any

    def draw_closed(self, key: PRNGKeyArray) -> Bool[Array, " cells"]:
        """Close a quarter of the doors, uniformly among the ways that leave all rooms joined."""
        cells, doors = len(self.world.moves), len(self.doors)
        if not doors:
            return jnp.zeros(cells, bool)

        def attempt(loop: tuple[Array, Array]) -> tuple[Array, Array]:
            chosen = distinct(jax.random.fold_in(key, loop[0]), doors // 4, doors)
            return loop[0] + 1, (chosen[:, None] == jnp.arange(doors)).any(0)

        start = jnp.int32(0), jnp.ones(doors, bool)
        closed = lax.while_loop(lambda loop: ~self._all_joined(loop[1]), attempt, start)[1]
        door_at = np.full(cells, doors)
        door_at[self.doors] = np.arange(doors)
        return jnp.append(closed, False)[door_at]

    def _all_joined(self, closed: Array) -> Bool[Array, ""]:
        sides = np.nonzero(self.joins)[1].reshape(-1, 2)
        doors_of = np.stack([np.resize(np.flatnonzero(room), 4) for room in self.joins.T])

        def spread(loop: tuple[Array, Array]) -> tuple[Array, Array]:
            passed = loop[1][sides].any(1) & ~closed
            return loop[1], loop[1] | passed[doors_of].any(1)

        first = jnp.arange(len(doors_of)) == 0
        grows = lambda loop: (loop[0] != loop[1]).any()  # noqa: E731
        return lax.while_loop(grows, spread, (~first, first))[1].all()


@lru_cache(maxsize=16)
def floor_plan(rooms: int) -> FloorPlan:
    """Return the classic four rooms, or a lattice of 5 × 5 rooms with a door in each inner wall."""
    text = FOUR_ROOMS.replace("G", ".").replace("g", ".") if rooms == 4 else _lattice(rooms)
    world = drawn_world(text)
    doors = world.doorways
    floor = np.setdiff1d(np.arange(len(world.moves), dtype=np.int32), doors)
    labels: Any = ndimage.label(np.isin(world.states, floor))
    room_of = labels[0][tuple(world.cells.T)] - 1
    joins = (room_of[world.moves[doors]][..., None] == np.arange(rooms)).any(1)
    return FloorPlan(text, world, floor, doors, joins)


def _lattice(rooms: int) -> str:
    size = _PITCH * math.isqrt(rooms) + 1
    symbols = np.full((size, size), ".")
    symbols[::_PITCH] = symbols[:, ::_PITCH] = "#"
    middles, inner_walls = slice(_PITCH // 2, None, _PITCH), slice(_PITCH, -1, _PITCH)
    symbols[middles, inner_walls] = symbols[inner_walls, middles] = "."
    return "\n".join(map("".join, symbols))


def distinct(key: PRNGKeyArray, count: int, size: int) -> Int[Array, " count"]:
    """Draw `count` different numbers below `size`. A sort would take a sweep out of its kernel."""
    places = jnp.arange(count, dtype=jnp.int32)
    partners = jax.random.randint(key, (count,), places, size, jnp.int32)

    def swap(left: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        place, partner = pair
        return left.at[partner].set(left[place]), left[partner]

    return lax.scan(swap, jnp.arange(size, dtype=jnp.int32), (places, partners))[1]
