"""Finding rooms in the links seen so far: the regions that a few bottlenecks enclose."""

from typing import Any, Self

import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxrl_struct.agents.skills.links import Links
from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core.small import one_hot
from jaxrl_struct.core.staging import once

NO_ROOM = -1


class Region(struct.PyTreeNode):
    """The cells reached from a seed without passing a bottleneck, the bottlenecks included."""

    cells: Int[Array, " all_cells+1"]
    size: Int[Array, ""]
    holds: Bool[Array, " all_cells"]
    exits: Int[Array, " exits"]
    exit_count: Int[Array, ""]

    @classmethod
    def around(cls, seed: Array, links: Links, is_wide: Array, max_exits: int) -> Self:
        """Search breadth first, going on only from wide cells."""

        def visit(loop: tuple[Array, Self]) -> tuple[Array, Self]:
            place, region = loop
            cell = at(region.cells, place)
            cells, size, holds, wide = region.cells, region.size, region.holds, at(is_wide, cell)
            for neighbour in links.around(cell):
                was_held = at(holds, neighbour)
                cells, holds = put(cells, neighbour, size), put(holds, was_held | wide, neighbour)
                size += wide & ~was_held
            exits = jnp.where(~wide & one_hot(region.exit_count, max_exits), cell, region.exits)
            return place + 1, cls(cells, size, holds, exits, region.exit_count + ~wide)

        count, zero = len(is_wide), jnp.int32(0)
        cells, exits = jnp.full(count + 1, seed), jnp.full(max_exits, seed)
        start = cls(cells, zero + 1, one_hot(seed, count), exits, zero)
        return lax.while_loop(lambda loop: loop[0] < loop[1].size, visit, (zero, start))[1]


class Rooms(struct.PyTreeNode):
    """The rooms found so far. Every known cell outside them is a waypoint.

    Attributes:
        room: A label that the cells of one room share.
        exits: The waypoints next to each cell's room. A free place holds a cell that is not one.
        surveyed: The links when rooms were last looked for.
    """

    room: Int[Array, " cells"]
    exits: Int[Array, "cells exits"] | Any
    waypoints: Int[Array, " cells+1"]
    waypoint_count: Int[Array, ""]
    surveyed: Links

    @classmethod
    def none(cls, links: Links, max_exits: int) -> Self:
        """Return the rooms of a world not yet seen; with no exits, there will never be any."""
        cells = len(links.neighbours)
        return cls(
            room=jnp.full(cells, NO_ROOM, jnp.int32),
            exits=jnp.zeros((cells, max_exits), jnp.int32) if max_exits else None,
            waypoints=jnp.zeros(cells + 1, jnp.int32),
            waypoint_count=jnp.int32(0),
            surveyed=links,
        )

    def is_inside(self, cell: Any) -> Bool[Array, ""]:
        """Return whether a cell belongs to a room."""
        return at(self.room, cell) != NO_ROOM

    def with_region(self, region: Region, is_wide: Array) -> tuple[Self, Bool[Array, ""]]:
        """Make a region one room, or none if it has too many exits; return whether it is one."""
        members, is_room = region.holds & is_wide, region.exit_count <= len(region.exits)
        return self.replace(
            room=jnp.where(members, jnp.where(is_room, region.cells[0], NO_ROOM), self.room),
            exits=jnp.where(members[:, None], region.exits, self.exits),
        ), is_room

    def with_exit(self, cell: Any, waypoint: Any) -> Self:
        """Make a waypoint an exit of a cell's room, if there is such a room and it has a place."""
        exits = at(self.exits, cell)
        is_free = self.room[exits] != NO_ROOM
        is_new = self.is_inside(cell) & ~self.is_inside(waypoint) & (exits != waypoint).all()
        place = is_new & is_free & one_hot(jnp.argmax(is_free), len(exits))
        place, members = once((place, self.room == at(self.room, cell)))
        return self.replace(exits=jnp.where(members[:, None] & place, waypoint, self.exits))

    def with_waypoint(self, cell: Any, is_new: Any) -> Self:
        """Add a cell to the waypoints, if it `is_new`."""
        return self.replace(
            waypoints=put(self.waypoints, cell, self.waypoint_count),
            waypoint_count=self.waypoint_count + is_new,
        )

    def relisted(self, links: Links) -> Self:
        """List the waypoints afresh, in order, and remember the links that they came from."""

        def add(cell: Array, rooms: Self) -> Self:
            return rooms.with_waypoint(cell, links.is_known(cell) & ~self.is_inside(cell))

        empty = self.replace(waypoint_count=jnp.int32(0), surveyed=links)
        return lax.fori_loop(jnp.int32(0), jnp.int32(len(self.room)), add, empty)


def there_and_back(turn: Array, count: Array) -> Int[Array, ""]:
    """Return 0, 1, ..., count − 1, count − 1, ..., 0, 0, 1, ... as `turn` counts up."""
    place = lax.rem(turn, 2 * jnp.maximum(count, 1))
    return jnp.maximum(jnp.minimum(place, 2 * count - 1 - place), 0)
