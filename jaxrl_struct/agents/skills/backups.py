"""Backing up skills at one cell, inside a room or across rooms.

A row of values has a column for each landmark, one for search and, last, one for each exit. Rooms
share one table, whose skills stop on leaving the room. Its exit columns are the options' models,
the discounted chance of stopping there. Waypoints have a table for each cluster of dynamics.

Where a method takes a `column`, that is one skill or `ALL`.
"""

import dataclasses
from collections.abc import Callable
from functools import cached_property, partial, reduce
from operator import mul
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrl_struct.agents.skills.learner import SkillState
from jaxrl_struct.agents.skills.links import STAYED
from jaxrl_struct.agents.skills.rooms import Rooms
from jaxrl_struct.agents.tabular import at
from jaxrl_struct.core.small import in_pairs, larger
from jaxrl_struct.core.staging import opaque

ALL = slice(None)

Row = Float[Array, " skills"]


class _Key(NamedTuple):
    """A key's counts c, and γ over the denominator of its value."""

    moves: list[Array]
    scale: Array
    chance_of_door: Array


@dataclasses.dataclass(frozen=True)
class Backup:
    """A look one step ahead from a cell, under the best hypothesis about the dynamics."""

    agent: Any
    state: SkillState
    rooms: Rooms
    cell: Any

    def chance_open(self, neighbour: Array) -> Any:
        """Return the chance that a neighbour can be entered."""
        raise NotImplementedError

    def worth(self, neighbour: Array, column: Any) -> Array:
        """Return the value of arriving at a neighbour."""
        raise NotImplementedError

    @property
    def floor(self) -> Any:
        """The least that an untried key is hoped to reach."""
        return 0.0

    def key_values(self, column: Any = ALL) -> list[Array]:
        """Return each key's value, if it is pressed until the agent moves.

        With counts c, chances p and values u by neighbour, and n the steps that go nowhere,

            q = γ (Σ c p u + κ max(floor, max p u)) / (Σ c p + κ + (1 − γ) n).

        The κ imagined moves to the best neighbour make an untried key worth trying. A wall on the
        map may have been a closed door, so to search it is worth that chance until it is tried.
        """
        near, chances, keys = self._model
        gains = [p * self.worth(y, column) for p, y in zip(chances, near, strict=True)]
        hope = self.agent.curiosity * reduce(larger, gains, self.floor)
        searches = self._numbers(column) == self.state.goals.search
        return [
            larger(
                key.scale * sum((c * u for c, u in zip(key.moves, gains, strict=True)), hope),
                jnp.where(searches, key.chance_of_door, 0),
            )
            for key in keys
        ]

    def row(self) -> Row:
        """Return the cell's new values: its pseudo-reward, or more if some key is worth more."""
        targets = self.agent.targets(self.state, self.cell, ALL)
        return in_pairs(larger, [targets, *self.key_values()])

    def by_exits(self, cell: Any, read: Callable[[Any], Array], column: Any) -> list[Array]:
        """Return the values of staying in a cell's room, and of leaving it by each exit e.

        The latter are P(e) × open(e) × V(e), so value crosses a room in one backup. `read` gives
        a column of the cell's row.
        """
        state, ways = self.state, [read(column)]
        for place in range(self.agent.max_exits if self.agent.find_rooms else 0):
            door, model = at(self.rooms.exits, cell, place), read(self.exit_column(place))
            beyond = at(state.values, state.dynamics.owner, door, column)
            ways.append(model * state.dynamics.chance_open(door) * beyond)
        return ways

    def exit_column(self, place: Any) -> Any:
        """Return the column of the option to one of a room's exits."""
        return self.state.goals.search + 1 + place

    def table_of(self, cell: Any) -> Array:
        """Return the index of the table that holds a cell's values. Rooms have the last."""
        last = len(self.state.values) - 1
        return jnp.where(self.rooms.is_inside(cell), last, self.state.dynamics.owner)

    def _numbers(self, column: Any) -> Any:
        width = self.state.values.shape[-1]
        return jnp.arange(width, dtype=jnp.int32) if column is ALL else column

    @cached_property
    def _model(self) -> tuple[list[Array], list[Array], list[_Key]]:
        """The neighbours, their chances of being open, and the keys; worked out once."""
        agent, dynamics = self.agent, self.state.dynamics

        def of_key(key: int, chances: list[Array]) -> _Key:
            stays, *moves = dynamics.counts(agent, self.cell, key)
            moved, left = sum(moves), sum(map(mul, moves, chances, strict=True))
            whole = (1 - agent.discount) * (stays + moved) + agent.discount * left
            is_untried_wall = (stays >= moved) & (at(dynamics.own, self.cell, key, STAYED) == 0)
            scale = agent.discount / (whole + agent.curiosity)
            return _Key(moves, scale, jnp.where(is_untried_wall, agent.closed_prior, 0))

        def model() -> Any:
            near = self.state.links.around(self.cell)
            chances = [(y != self.cell) * self.chance_open(y) for y in near]
            return near, chances, [of_key(key, chances) for key in range(len(near))]

        return opaque(model)()


class InRoom(Backup):
    """For skills that stop on leaving the cell's room. They count on its doors being open."""

    def chance_open(self, neighbour: Array) -> float:
        return 1.0

    def worth(self, neighbour: Array, column: Any) -> Array:
        rooms, reached = self.rooms, -1
        for place in range(self.agent.max_exits):
            is_there = at(rooms.exits, self.cell, place) == neighbour
            reached = jnp.where(is_there, self.exit_column(place), reached)
        return jnp.where(
            at(rooms.room, neighbour) == at(rooms.room, self.cell),
            at(self.state.values, len(self.state.values) - 1, neighbour, column),
            self._numbers(column) == reached,
        )


class AtWaypoint(Backup):
    """For skills that may go anywhere."""

    def chance_open(self, neighbour: Array) -> Array:
        return self.state.dynamics.chance_open(neighbour)

    def worth(self, neighbour: Array, column: Any) -> Array:
        read = partial(at, self.state.values, self.table_of(neighbour), neighbour)
        return in_pairs(larger, self.by_exits(neighbour, read, column))

    @property
    def floor(self) -> Any:
        return self.agent.optimism

    def row(self) -> Row:
        return jnp.where(self._numbers(ALL) < self.exit_column(0), super().row(), 0)
