"""The diabolical rooms of Franklin & Frank (2018)."""

import dataclasses
import json
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.core import COUNT, Interval, Params, param, static
from jaxrl_struct.envs import grid_geometry as geometry
from jaxrl_struct.envs.goal_grid import MAPPINGS, MAX_CONTEXTS
from jaxrl_struct.envs.visible_goals import Contexts, TrialState, VisibleGoals

ROOM_MAPPINGS = (MAPPINGS[0], MAPPINGS[1], (0, 2, 1, 3, 4, 4, 4, 4))


class StillInsideError(ValueError):
    """Some runs were too short to get through all the rooms."""


class DiabolicalRoomsParams(Params):
    """The task's design. The defaults are the paper's standard problem.

    Attributes:
        rooms: How many rooms lie between the start and the way out.
        side: Of each room. Below 3, the wrong doors would block the way to the right one.
        mappings: Each key's movement. The rows go, in order, to equal shares of the rooms.
    """

    rooms: int = static(6, Interval(1, MAX_CONTEXTS, integer=True))
    side: int = static(6, Interval(3, geometry.MAX_SIDE, integer=True))
    mappings: Any = param(ROOM_MAPPINGS, geometry.mappings_domain)
    max_steps_in_episode: int = param(100_000, COUNT)


@dataclasses.dataclass(frozen=True)
class DiabolicalRooms(VisibleGoals):
    """Cross a chain of rooms, where two of each room's three doors lead back to the first room.

    A room is a context, and an episode is one visit to it, from the corner (0, 0) to a door in
    another corner. Door A, opposite, pays 1 and leads on. After the last room, as after the time
    limit, the agent starts again in the first.
    """

    defaults = DiabolicalRoomsParams()

    def contexts(self, params: DiabolicalRoomsParams) -> Contexts:
        rooms = np.arange(params.rooms, dtype=np.int32)
        mappings = params.mappings[rooms * len(params.mappings) // params.rooms]
        return Contexts(goals=np.zeros_like(rooms), mappings=mappings, num_goals=3)

    def check(self, params: DiabolicalRoomsParams) -> None:
        if len(params.mappings) == 0:
            raise ValueError("mappings must hold at least one row of movements")

    def reset_env(
        self, key: PRNGKeyArray, params: DiabolicalRoomsParams
    ) -> tuple[Array, TrialState]:
        return self._enter(0, params)

    def next_episode(
        self, key: PRNGKeyArray, state: TrialState, params: DiabolicalRoomsParams
    ) -> tuple[Array, TrialState]:
        room = jnp.where(self.is_paid(state, params), (state.context + 1) % params.rooms, 0)
        return self._enter(room, params)

    def first_escape(self, runs: xr.Dataset, params: DiabolicalRoomsParams) -> xr.Dataset:
        """Return the room `visits` and key presses (`steps`) until each run first got out.

        `runs` comes from a sweep with `episodes=` in `params.rooms` rooms. It is an error if a
        run never got out, as a mean over the others would be too low.
        """
        if "episode" not in runs.dims or "rooms" in runs.dims or "env.rooms" in runs.dims:
            raise ValueError("first_escape takes a sweep with episodes= and one number of rooms")
        swept = json.loads(runs.attrs.get("config", "{}")).get("env", {}).get("fields", {})
        rooms = runs.coords.get("rooms", runs.coords.get("env.rooms", swept.get("rooms")))
        if rooms is not None and (rooms := np.asarray(rooms).item()) != params.rooms:
            raise ValueError(f"these runs had {rooms} rooms, but params has {params.rooms}")
        paid = runs["reward"].cumsum("episode")
        is_out = paid - paid.shift(episode=params.rooms, fill_value=0) == params.rooms
        if inside := int((~is_out.any("episode")).sum()):
            raise StillInsideError(
                f"{inside} runs did not get through all {params.rooms} rooms in "
                f"{runs.sizes['episode']} visits; ask for more episodes"
            )
        before = is_out.cumsum("episode").shift(episode=1, fill_value=0) == 0
        steps = (runs["steps"] * before).sum("episode")
        return xr.Dataset({"visits": before.sum("episode"), "steps": steps}, attrs=runs.attrs)

    def _enter(self, room: Any, params: DiabolicalRoomsParams) -> tuple[Array, TrialState]:
        far, size = params.side - 1, (params.side, params.side)
        doors = geometry.index_of(np.array([(far, far), (far, 0), (0, far)]), size)
        state = TrialState.at_start(room, doors, cell=0)
        return self.get_obs(state), state
