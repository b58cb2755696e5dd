"""A key and a door far apart, in place of Montezuma's Revenge in Kulkarni et al. (2016)."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.core import Environment, Noise, Params, Step, param
from jaxrl_struct.core.small import look_up
from jaxrl_struct.envs.world import drawn_world

_WORLD = drawn_world("""
    .........
    ########.
    .........
    .########
    .........
    ########.
    .........
""")
_CELLS = len(_WORLD.cells)
_START, _KEY, _DOOR = (int(_WORLD.states[cell]) for cell in ((0, 2), (6, 0), (0, 0)))
_GAPS = tuple(int(_WORLD.states[cell]) for cell in ((1, 8), (3, 0), (5, 8)))


class KeyDoorParams(Params):
    """What the key pays, once, and what the door pays if the key is held."""

    key_reward: float = param(1.0)
    door_reward: float = param(3.0)
    max_steps_in_episode = 120


class KeyDoorState(struct.PyTreeNode):
    """The agent's cell, numbered row by row, and whether it has the key."""

    cell: Int[Array, ""]
    has_key: Bool[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class KeyDoor(Environment):
    """Fetch a key from the end of a winding corridor, and take it back to a door.

    The actions are up, down, left and right. The observation is the cell, plus 39 with the key.
    """

    defaults = KeyDoorParams()
    uniforms_per_step = 0
    num_actions = 4  # type: ignore[assignment]

    landmarks = tuple((cell, cell + _CELLS) for cell in (*_GAPS, _KEY, _DOOR))
    """The observations at the three gaps, the key and the door, to give an agent as goals."""

    cells = tuple(np.tile(np.arange(_CELLS), 2).tolist())
    """The cell of each observation."""

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(4)

    def observation_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(2 * _CELLS)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, KeyDoorState]:
        return jnp.int32(_START), KeyDoorState(jnp.int32(_START), jnp.array(False), jnp.int32(0))

    def step_with(self, noise: Noise, state: KeyDoorState, action: Any, params: Any) -> Step:
        cell = look_up(jnp.asarray(_WORLD.moves), (state.cell, action))
        takes, opens = (cell == _KEY) & ~state.has_key, (cell == _DOOR) & state.has_key
        state = KeyDoorState(cell, state.has_key | takes, state.time + 1)
        reward = takes * params.key_reward + opens * params.door_reward
        return self.get_obs(state), state, reward, opens, {}

    def get_obs(self, state: KeyDoorState, params: Any = None, key: Any = None) -> Array:
        return state.cell + _CELLS * state.has_key.astype(jnp.int32)
