"""Dietterich's Taxi, as the deterministic object-oriented MDP of Diuk et al. (2008)."""

import dataclasses
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int, PRNGKeyArray
from numpy.typing import NDArray

from jaxrl_struct.core import Environment, Noise, ObjectSpec, Params, Step, static
from jaxrl_struct.core.names import require_known
from jaxrl_struct.core.small import look_up

_DEPOTS = {
    5: {"R": (0, 4), "G": (4, 4), "Y": (0, 0), "B": (3, 0)},
    10: {"R": (0, 9), "G": (5, 9), "Y": (0, 1), "B": (4, 0)}
    | {"W": (3, 6), "M": (6, 5), "C": (8, 9), "P": (9, 0)},
}
# Each is (x, lowest y, highest y), of the cells with a wall to their east.
_WALLS = {
    5: ((0, 0, 1), (1, 3, 4), (2, 0, 1)),
    10: ((0, 0, 3), (3, 0, 3), (7, 0, 3), (2, 6, 9), (7, 6, 9), (5, 4, 7)),
}
_PICKUP, _DROPOFF, _ACTIONS, _RELATIONS = 4, 5, 6, 7
_RIDING = 0


class TaxiTables(NamedTuple):
    """The whole task, by state and action."""

    sizes: tuple[int, ...]
    conditions: NDArray[np.int32]
    successors: NDArray[np.int32]
    rewards: NDArray[np.float32]
    delivers: NDArray[np.bool_]


def _size(name: str, value: Any) -> int:
    if np.ndim(value) or value not in tuple(_DEPOTS):
        raise ValueError(f"{name} must be 5 or 10, not {value!r}")
    return int(value)


class TaxiParams(Params):
    """`size` is 5 (4 depots, 500 states) or 10 (8 depots, 7,200 states)."""

    size: int = static(5, _size)
    max_steps_in_episode = 100


class TaxiState(struct.PyTreeNode):
    """The state's number, which is also the observation."""

    number: Int[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Taxi(Environment):
    """Fetch a passenger from one depot and deliver them to another, or to the same one.

    The actions are north, south, east, west, pickup and dropoff. A step costs 1, a futile pickup or
    dropoff 10, and delivery pays 20. The attributes are the taxi's x and y, the
    passenger (0 in the taxi, else 1 + the depot) and the destination. The relations are a wall to
    each side, the taxi on the passenger and on the destination, and the passenger in the taxi.
    """

    defaults = TaxiParams()
    uniforms_per_step = 0
    num_actions = _ACTIONS  # type: ignore[assignment]

    def tables(self, params: Any) -> TaxiTables:
        """Return the true dynamics."""
        return _tables(params.size)

    def number_of(
        self, params: Any, taxi: tuple[int, int], passenger: str, destination: str
    ) -> int:
        """Return the state with the taxi at (x, y), and these depots' letters."""
        depots = list(_DEPOTS[params.size])
        for name in (passenger, destination):
            require_known("depot", name, depots)
        values = *taxi, 1 + depots.index(passenger), depots.index(destination)
        return int(np.ravel_multi_index(values, self.tables(params).sizes))

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(_ACTIONS)

    def observation_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(len(self.tables(params).conditions))

    def spec(self, params: Any) -> ObjectSpec:
        tables, parents = self.tables(params), np.tile(np.eye(5, 4, dtype=bool), (_ACTIONS, 1, 1))
        parents[2:4, 0, 1] = parents[_PICKUP, 2, :2] = parents[_DROPOFF, 4] = True
        return ObjectSpec.of(
            self,
            params,
            sizes=tables.sizes,
            num_relations=_RELATIONS,
            conditions=jnp.asarray(tables.conditions),
            rewards=jnp.asarray(tables.rewards, float),
            parents=jnp.asarray(parents),
        )

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, TaxiState]:
        sizes = self.tables(params).sizes
        values = jax.random.randint(key, (4,), np.array([0, 0, 1, 0]), np.array(sizes), jnp.int32)
        number = jnp.int32(jnp.ravel_multi_index(tuple(values), sizes, mode="clip"))
        return number, TaxiState(number, jnp.int32(0))

    def step_with(self, noise: Noise, state: TaxiState, action: Any, params: Any) -> Step:
        tables, pair = self.tables(params), (state.number, action)
        number, reward, delivers = (look_up(jnp.asarray(table), pair) for table in tables[2:])
        return number, TaxiState(number, state.time + 1), reward.astype(float), delivers, {}


@cache
def _tables(size: int) -> TaxiTables:
    depots = np.array(list(_DEPOTS[size].values()))
    sizes = size, size, len(depots) + 1, len(depots)
    x, y, passenger, destination = np.indices(sizes).reshape(4, -1)
    east = np.zeros((size, size), bool)
    east[-1] = True  # which index −1 also makes the western edge
    for column, low, high in _WALLS[size]:
        east[column, low : high + 1] = True
    walls = [y == size - 1, y == 0, east[x, y], east[x - 1, y]]
    riding, here = passenger == _RIDING, np.column_stack([x, y])
    on_passenger = ~riding & (depots[passenger - 1] == here).all(1)
    on_destination = (depots[destination] == here).all(1)
    relations = [*walls, on_passenger, on_destination, riding]

    moves = zip(((0, 1), (0, -1), (1, 0), (-1, 0)), walls, strict=True)
    after = [(x + dx * ~wall, y + dy * ~wall, passenger) for (dx, dy), wall in moves]
    after += [(x, y, np.where(on_passenger, _RIDING, passenger)), (x, y, passenger)]
    successors = np.column_stack([np.ravel_multi_index((*v, destination), sizes) for v in after])
    rewards, delivers = np.full(successors.shape, -1, np.float32), np.zeros(successors.shape, bool)
    delivers[:, _DROPOFF] = riding & on_destination
    rewards[:, _PICKUP] = np.where(on_passenger, -1, -10)
    rewards[:, _DROPOFF] = np.where(delivers[:, _DROPOFF], 20, -10)
    conditions = (np.column_stack(relations) << np.arange(_RELATIONS)).sum(1, np.int32)
    return TaxiTables(sizes, conditions, successors.astype(np.int32), rewards, delivers)
