"""Breakout on a grid of Boolean attributes, with the variants of Kansky et al. (2017)."""

import dataclasses
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from jaxrl_struct.core import (
    COUNT,
    Choice,
    Environment,
    Noise,
    Params,
    RulesSpec,
    Step,
    param,
    static,
)
from jaxrl_struct.ops import bit_planes, grid_of, seen_at

ROWS, COLUMNS = 14, 13
VELOCITIES = tuple((down, right) for down in (-1, 1) for right in (-1, 0, 1))
SOLID, BRICK, PADDLE, PIT = range(6, 10)
VARIANTS = ("standard", "offset paddle", "middle wall", "juggling")
_FALLING, _SERVE_ROW, _SERVE_GAP, _JUGGLED = 3, 6, 8, 3


class BreakoutParams(Params):
    """The variants have the paddle in row 9 or 10, a wall under the bricks, or three balls."""

    variant: str = static("standard", Choice(*VARIANTS))
    lives: int = param(3, COUNT)
    max_steps_in_episode = 300


class BreakoutState(struct.PyTreeNode):
    """`wait` is the number of steps before another ball may join those in play."""

    planes: UInt32[Array, "attributes rows"]
    lives: Int[Array, ""]
    wait: Int[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class SchemaBreakout(Environment):
    """The actions are left, stay and right. Breaking bricks pays 1, and a lost ball costs 1.

    An observation is [14, 13, 10]: a ball with each of six velocities (three up, then three down,
    each to the left, straight and to the right), solid, brick, the paddle's centre and the pit. A
    ball that bounces stays where it is for that step. Only the serve is random.
    """

    defaults = BreakoutParams()
    uniforms_per_step = 2
    num_actions = 3  # type: ignore[assignment]

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(3)

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(0, 1, (ROWS, COLUMNS, PIT + 1), jnp.bool_)  # type: ignore[arg-type]

    def spec(self, params: Any) -> RulesSpec:
        return RulesSpec.of(self, params, rules=advanced)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, BreakoutState]:
        *serve, column, height = jax.random.uniform(key, (4,))
        grid = np.zeros((ROWS, COLUMNS, PIT + 1), bool)
        grid[0, :, SOLID] = grid[:, [0, -1], SOLID] = grid[-1, 1:-1, PIT] = True
        grid[2:5, 1:-1, SOLID:PADDLE] = params.variant != "juggling"
        grid[5, 4:9, SOLID] = params.variant == "middle wall"
        row = 9 + jnp.int32(2 * height) if params.variant == "offset paddle" else ROWS - 2
        paddle = jnp.uint32(4) << jnp.uint32(column * (COLUMNS - 4))
        planes = _served(bit_planes(jnp.asarray(grid)).at[PADDLE, row].set(paddle), serve)
        state = BreakoutState(planes, jnp.int32(params.lives), jnp.int32(_SERVE_GAP), jnp.int32(0))
        return self.get_obs(state), state

    def step_with(self, noise: Noise, state: BreakoutState, action: Any, params: Any) -> Step:
        balls = jax.lax.population_count(state.planes[:SOLID]).sum()
        wanted = _JUGGLED if params.variant == "juggling" else 1
        serves = (balls == 0) | ((balls < wanted) & (state.wait <= 1))
        lives = state.lives - (state.planes[:SOLID] & state.planes[PIT]).any()
        planes, reward = advanced(state.planes, action)
        planes = jnp.where(serves, _served(planes, noise), planes)
        wait = jnp.where(serves, _SERVE_GAP, state.wait - 1)
        state = BreakoutState(planes, lives, wait, state.time + 1)
        return self.get_obs(state), state, reward, lives <= 0, {}

    def get_obs(self, state: BreakoutState, params: Any = None, key: Any = None) -> Array:
        return grid_of(state.planes, COLUMNS)


def advanced(planes: UInt32[Array, "attributes rows ..."], action: Array) -> tuple[Array, Array]:
    """Return the planes and the reward after a step, serves aside."""
    solid, brick, paddle, pit = planes[SOLID:]
    balls = dict.fromkeys(VELOCITIES, jnp.zeros_like(solid))
    struck, lost = jnp.zeros_like(solid), jnp.zeros_like(solid)
    for (down, right), ball in zip(VELOCITIES, planes, strict=False):
        lost, ball = lost | (ball & pit), ball & ~pit
        for offset in (-1, 0, 1) if down > 0 else ():
            caught = ball & seen_at(paddle, 1, -offset)
            balls[-1, offset], ball = balls[-1, offset] | caught, ball & ~caught
        side, ahead = ball & seen_at(solid, 0, right), ball & seen_at(solid, down, 0)
        corner = ball & seen_at(solid, down, right) & ~side & ~ahead
        balls[down, -right] |= side & ~ahead
        balls[-down, right] |= ahead & ~side
        balls[-down, -right] |= (side & ahead) | corner
        balls[down, right] |= seen_at(ball & ~(side | ahead | corner), -down, -right)
        struck |= (
            seen_at(side, 0, -right) | seen_at(ahead, -down, 0) | seen_at(corner, -down, -right)
        )
    broken = struck & brick
    to_left = jnp.where(action == 0, paddle & ~seen_at(solid, 0, -2), 0)
    to_right = jnp.where(action == 2, paddle & ~seen_at(solid, 0, 2), 0)
    paddle = (paddle & ~(to_left | to_right)) | seen_at(to_left, 0, 1) | seen_at(to_right, 0, -1)
    after = jnp.stack([*balls.values(), solid & ~broken, brick & ~broken, paddle, pit])
    return after, broken.any(0).astype(float) - lost.any(0)


def _served(planes: Array, uniforms: Any) -> Array:
    """Add a falling ball above one of the paddle's three cells, from where it can be reached."""
    column = reduce(jnp.bitwise_or, planes[PADDLE]) >> 1 << jnp.uint32(3 * uniforms[0])
    direction = jnp.arange(len(planes))[:, None] == _FALLING + jnp.int32(3 * uniforms[1])
    return planes | jnp.where(direction & (jnp.arange(ROWS) == _SERVE_ROW), column, 0)
