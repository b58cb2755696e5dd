"""The point masses of Florensa et al. (2018): in a spiral, and in a thin slab."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.core import (
    POSITIVE,
    GoalEnvironment,
    Interval,
    Noise,
    Params,
    Step,
    param,
    static,
)
from jaxrl_struct.core.small import look_up, total

TICK = 0.02
_SPIRAL = np.array(
    [
        [cell == "." for cell in row]
        for row in ("#######", "#.....#", "#.###.#", "#.#...#", "#.#####", "#.....#", "#######")
    ]
)
_CELL = 2.0


class PointParams(Params):
    """What both tasks share.

    Attributes:
        tolerance: The goal is reached within this distance, on any tick.
        ticks: How many ticks of 0.02 s an action lasts.
    """

    tolerance: float = param(0.3, POSITIVE)
    ticks: int = static(5, Interval(1, 100, integer=True))
    max_steps_in_episode = 100


class SlabParams(PointParams):
    """The tolerance is that in two dimensions; it grows with √(dimensions / 2)."""

    dimensions: int = static(5, Interval(2, 16, integer=True))
    max_steps_in_episode = 40


class PointState(struct.PyTreeNode):
    """Where the point and its goal are."""

    position: Float[Array, " size"]
    velocity: Float[Array, " size"]
    goal: Float[Array, " size"]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class PointMass(GoalEnvironment):
    """A point starts at rest at the origin. An action is its acceleration, as a share of the most.

    The observation is position, velocity and goal. The task's own goals are uniform over the
    places that can be reached, so its mean reward is the coverage. A wall stops one axis alone.
    """

    uniforms_per_step = 0
    acceleration, top_speed, box = 0.0, 0.0, 0.0

    def is_free(self, position: list[Array], axis: int) -> Bool[Array, ""]:
        """Return whether a move along `axis` may end at `position`."""
        raise NotImplementedError

    def feasible_goal(self, key: PRNGKeyArray, params: Any) -> Float[Array, " size"]:
        """Draw one of the places that can be reached."""
        raise NotImplementedError

    @property
    def num_actions(self) -> int:
        """The size of an action in the default task."""
        return self.goal_size(self.defaults)

    def spec(self, params: Any) -> Any:
        return super().spec(params).replace(num_actions=self.goal_size(params))

    def action_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(-1, 1, (self.goal_size(params),))

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        high: Any = np.repeat([self.box, self.top_speed, self.box], self.goal_size(params))
        return spaces.Box(-high, high, high.shape)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, PointState]:
        goal = self.feasible_goal(key, params)
        state = PointState(jnp.zeros_like(goal), jnp.zeros_like(goal), goal, jnp.int32(0))
        return self.get_obs(state), state

    def with_goal(self, obs: Array, state: PointState, goal: Array, params: Any) -> Any:
        return self.get_obs(state := state.replace(goal=goal)), state

    def step_with(self, noise: Noise, state: PointState, action: Any, params: Any) -> Step:
        pushes = jnp.unstack(TICK * self.acceleration * jnp.clip(action, -1, 1))
        nearest = params.tolerance**2 * len(pushes) / 2

        def tick(_: Any, now: Any) -> Any:
            position, velocity, reached = list(now[0]), list(now[1]), now[2]
            for axis, push in enumerate(pushes):
                speed = jnp.clip(velocity[axis] + push, -self.top_speed, self.top_speed)
                before = position[axis]
                position[axis] = before + TICK * speed
                is_free = self.is_free(position, axis)
                position[axis] = jnp.where(is_free, position[axis], before)
                velocity[axis] = jnp.where(is_free, speed, 0)
            reached |= total((jnp.stack(position) - state.goal) ** 2) < nearest
            return position, velocity, reached

        start = list(state.position), list(state.velocity), jnp.array(False)
        position, velocity, reached = lax.fori_loop(0, params.ticks, tick, start)
        state = PointState(jnp.stack(position), jnp.stack(velocity), state.goal, state.time + 1)
        return self.get_obs(state), state, reached.astype(float), reached, {}

    def get_obs(self, state: PointState, params: Any = None, key: Any = None) -> Array:
        return jnp.concatenate([state.position, state.velocity, state.goal])


@dataclasses.dataclass(frozen=True)
class PointSpiral(PointMass):
    """Push a point mass to a goal in a corridor that winds outwards from the start."""

    defaults = PointParams()
    # The longest straight is too short to reach this speed.
    acceleration, top_speed, box = 2 / 0.42, 10.0, 7.0

    def goal_size(self, params: Any) -> int:
        return 2

    def is_free(self, position: list[Array], axis: int) -> Bool[Array, ""]:
        column, row = (((x + self.box) / _CELL).astype(jnp.int32) for x in position)
        return look_up(jnp.asarray(_SPIRAL.ravel()), row * len(_SPIRAL) + column)

    def feasible_goal(self, key: PRNGKeyArray, params: Any) -> Float[Array, "2"]:
        cells, draws = np.argwhere(_SPIRAL.T), jax.random.uniform(key, (3,))
        cell = jnp.asarray(cells)[(draws[0] * len(cells)).astype(jnp.int32)]
        return (cell + draws[1:]) * _CELL - self.box


@dataclasses.dataclass(frozen=True)
class PointSlab(PointMass):
    """Push a point mass to a goal in a slab that fills almost none of the box of goals."""

    defaults = SlabParams()
    acceleration, top_speed, box = 2.0, 5.0, 5.0

    def goal_size(self, params: Any) -> int:
        return params.dimensions

    def is_free(self, position: list[Array], axis: int) -> Bool[Array, ""]:
        return abs(position[axis]) <= _limits(len(position))[axis]

    def feasible_goal(self, key: PRNGKeyArray, params: Any) -> Float[Array, " size"]:
        limits = jnp.array(_limits(params.dimensions))
        return jax.random.uniform(key, limits.shape, minval=-limits, maxval=limits)


def _limits(dimensions: int) -> list[float]:
    return [1.0, 5.0] + [0.3] * (dimensions - 2)
