"""Pong against a wall, with the changes of appearance of Rusu et al. (2016)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.core import NON_NEGATIVE, Environment, Noise, Params, Step, param
from jaxrl_struct.core.domains import flag

SIDE = 12
_PATTERN = np.random.default_rng(0).standard_normal((SIDE, SIDE, 1), np.float32)


class PongParams(Params):
    """How frames look. `noise` scales one fixed Gaussian pattern; flips leave the actions alone."""

    noise: float = param(0.0, NON_NEGATIVE)
    inverted: bool = param(False, flag)
    flip_vertical: bool = param(False, flag)
    flip_horizontal: bool = param(False, flag)
    max_steps_in_episode = 200


class PongState(struct.PyTreeNode):
    """The ball's row and column and the paddle's row, a step ago and now."""

    before: Int[Array, "3"]
    now: Int[Array, "3"]
    velocity: Int[Array, "2"]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class WallPong(Environment):
    """Move a paddle up, not at all, or down. A return pays 1, and a miss costs 1 and ends the game.

    An observation is the last two frames, [12, 12, 2]. The paddle, 3 high in the last column, sets
    the ball's slope by where it hits, and the far wall sets it at random.
    """

    defaults = PongParams()
    uniforms_per_step = 1
    num_actions = 3  # type: ignore[assignment]

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(3)

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(-np.inf, np.inf, (SIDE, SIDE, 2))

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, PongState]:
        row, slope = jax.random.randint(
            key, (2,), np.array([0, -1]), np.array([SIDE, 2]), jnp.int32
        )
        now = jnp.array([row, 0, SIDE // 2], jnp.int32)
        state = PongState(now, now, jnp.array([slope, 1], jnp.int32), jnp.int32(0))
        return self.get_obs(state, params), state

    def step_with(self, noise: Noise, state: PongState, action: Any, params: Any) -> Step:
        (row, column, paddle), (down, right) = state.now, state.velocity
        paddle = jnp.clip(paddle + action - 1, 1, SIDE - 2)
        arrives, at_wall = column + right == SIDE - 1, column + right < 0
        returned = arrives & (abs(row - paddle) <= 1)
        down = jnp.where(
            returned, row - paddle, jnp.where(at_wall, jnp.int32(3 * noise[0]) - 1, down)
        )
        down = jnp.where((row + down < 0) | (row + down >= SIDE), -down, down)
        right = jnp.where(returned | at_wall, -right, right)
        now = jnp.array([row + down, column + right, paddle], jnp.int32)
        state = PongState(state.now, now, jnp.array([down, right], jnp.int32), state.time + 1)
        missed = arrives & ~returned
        return self.get_obs(state, params), state, returned.astype(float) - missed, missed, {}

    def get_obs(self, state: PongState, params: Any = None, key: Any = None) -> Array:
        cells, (row, column, paddle) = jnp.arange(SIDE), jnp.stack([state.before, state.now], 1)
        rows = jnp.where(params.flip_vertical, cells[::-1], cells)[:, None, None]
        columns = jnp.where(params.flip_horizontal, cells[::-1], cells)[:, None]
        lit = ((rows == row) & (columns == column)) | (
            (abs(rows - paddle) <= 1) & (columns == SIDE - 1)
        )
        return (lit != params.inverted) + params.noise * jnp.asarray(_PATTERN, float)
