"""The light and key maze of Sukhbaatar et al. (2018)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.core import PROBABILITY, Environment, Interval, Noise, Params, Step, param, static
from jaxrl_struct.envs.world import STEPS

TOGGLE = 4
WORDS = ("light switch", "key switch", "shut door", "open door", "flag")
_LIGHT, _KEY, _DOOR, _FLAG = range(4)


class LightKeyParams(Params):
    """A square maze, with a wall down one of its two middle columns.

    Attributes:
        dark_in_self_play: The chance that self-play starts in the dark, as the task always does.
    """

    size: int = static(6, Interval(4, 16, integer=True))
    step_cost: float = param(0.1)
    dark_in_self_play: float = param(0.5, PROBABILITY)
    max_steps_in_episode = 80


class LightKeyState(struct.PyTreeNode):
    """Cells are (row, column). `things` are the two switches, the door and the flag."""

    position: Int[Array, "2"]
    things: Int[Array, "4 2"]
    is_lit: Bool[Array, ""]
    is_open: Bool[Array, ""]
    has_flag: Bool[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class LightKey(Environment):
    """Turn on the light, open a door with a switch, and walk to a flag, in a new maze each time.

    The actions are up, down, left, right, and toggling the switch underfoot. The observation
    marks how many rows and columns each of `WORDS` lies from the agent, in the dark only the light
    switch. The door's column is the wall.
    """

    defaults = LightKeyParams()
    uniforms_per_step = 0
    num_actions = 5  # type: ignore[assignment]

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(0, 1, (len(WORDS), 2, 2 * params.size - 1), jnp.bool_)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, LightKeyState]:
        size, draws = params.size, iter(jax.random.uniform(key, (7,)))

        def below(count: Any) -> Array:
            return (next(draws) * count).astype(jnp.int32)

        wall, is_mirrored = size // 2 - 1 + below(2), below(2) == 1
        near = size * jnp.where(is_mirrored, size - 1 - wall, wall)
        light, switch, agent = below(near), below(near - 1), below(near)
        switch += switch >= light
        far = near + size + below(size * size - size - near)
        columns, rows = divmod(jnp.stack([agent, light, switch, near + below(size), far]), size)
        cells = jnp.stack([rows, jnp.where(is_mirrored, size - 1 - columns, columns)], 1)
        no = jnp.array(False)
        state = LightKeyState(cells[0], cells[1:], no, no, ~no, jnp.int32(0))
        return self.get_obs(state, params), state

    def without_goal(self, key: PRNGKeyArray, obs: Any, state: Any, params: Any) -> tuple[Any, Any]:
        is_lit = jax.random.uniform(key) >= params.dark_in_self_play
        state = state.replace(is_lit=is_lit, has_flag=jnp.array(False))
        return self.get_obs(state, params), state

    def step_with(self, noise: Noise, state: LightKeyState, action: Any, params: Any) -> Step:
        move = jnp.pad(STEPS.astype(jnp.int32), ((0, 1), (0, 0)))[action]
        aim, door = (state.position + move).clip(0, params.size - 1), state.things[_DOOR]
        is_blocked = (aim[1] == door[1]) & ~(state.is_open & (aim[0] == door[0]))
        position = jnp.where(is_blocked, state.position, aim)
        is_on = (state.things[:, 0] == position[0]) & (state.things[:, 1] == position[1])
        toggled = is_on & (action == TOGGLE)
        state = state.replace(
            position=position,
            is_lit=state.is_lit ^ toggled[_LIGHT],
            is_open=state.is_open ^ toggled[_KEY],
            time=state.time + 1,
        )
        found = state.has_flag & is_on[_FLAG]
        return self.get_obs(state, params), state, -params.step_cost, found, {}

    def get_obs(self, state: LightKeyState, params: Any = None, key: Any = None) -> Array:
        s = state
        offsets = s.things[jnp.array([_LIGHT, _KEY, _DOOR, _DOOR, _FLAG])] - s.position
        shown = jnp.stack(
            [True, *(s.is_lit & x for x in (True, ~s.is_open, s.is_open, s.has_flag))]
        )
        marks = jnp.where(shown[:, None], offsets + params.size - 1, -1)
        return marks[..., None] == jnp.arange(2 * params.size - 1)
