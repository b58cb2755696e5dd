"""Setting a task's goals from a list, and giving goals to a task that has none."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.core import GoalEnvironment, Noise, Scalar, Spec, Step, Wrapper

_UNBOUNDED = 1e30  # gymnax writes the largest float for no bound


class Errand(struct.PyTreeNode):
    """A task's state, and the goal that it was given."""

    inner: Any
    goal: Float[Array, " size"]


class PosedSpec(Spec):
    """The sizes of a task with goals, and the box of those, by its centre and half-widths."""

    centre: Float[Array, " size"] | Any = None
    radius: Float[Array, " size"] | Any = None


@dataclasses.dataclass(frozen=True)
class Reaching(Wrapper, GoalEnvironment):  # type: ignore[misc]
    """Any task with a vector of observations, as one of bringing some `entries` to a goal.

    Its own goals are uniform within the entries' bounds, and its rewards are dropped. The goal is
    reached within `tolerance`, in units of the entries' half-widths.
    """

    entries: Any
    tolerance: Scalar
    ends_episodes = True

    def chosen(self, params: Any) -> list[int]:
        """Return the entries, which by default are all."""
        size = math.prod(self.env.observation_space(params).shape)
        return np.ravel(np.arange(size) if self.entries is None else self.entries).tolist()

    def goal_size(self, params: Any) -> int:
        return len(self.chosen(params))

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        entries = np.array(self.chosen(params))
        low, high = (self._shown(x, x[entries], params) for x in bounds(self.env, params))
        return spaces.Box(low, high, low.shape)

    def begun(self, key: PRNGKeyArray, obs: Any, inner: Any, before: Any, params: Any) -> Any:
        centre, radius = _goal_box(self, params)
        goal = centre + radius * jax.random.uniform(key, centre.shape, minval=-1)
        return self._shown(obs, goal, params), Errand(inner, goal)

    def with_goal(self, obs: Array, state: Errand, goal: Array, params: Any) -> Any:
        return obs.at[-len(goal) :].set(goal), state.replace(goal=goal)

    def step_with(self, noise: Noise, state: Errand, action: Any, params: Any) -> Step:
        obs, inner, _, terminated, _ = self.env.step_with(noise, state.inner, action, params)
        obs, radius = self._shown(obs, state.goal, params), _goal_box(self, params)[1]
        reached = jnp.linalg.norm((obs[: len(radius)] - state.goal) / radius) < self.tolerance
        return obs, state.replace(inner=inner), reached.astype(float), reached | terminated, {}

    def _shown(self, obs: Array, goal: Array, params: Any) -> Array:
        entries = self.chosen(params)
        order = np.append(entries, np.delete(np.arange(obs.size), entries))
        return jnp.concatenate([obs.ravel()[order], goal], dtype=float)


@dataclasses.dataclass(frozen=True)
class Posed(Wrapper):
    """A task with its observations scaled to [−1, 1], and its goals drawn from `goals` if given.

    The point reached is scaled as the goals are, and entries without bounds are left alone.
    """

    env: Any
    goals: Float[Array, "goals size"] | None

    def spec(self, params: Any) -> PosedSpec:
        task, shape = self.env.spec(params), self.env.observation_space(params).shape
        return PosedSpec(
            task.num_actions, None, shape, task.continuous_actions, *_goal_box(self.env, params)
        )

    def begun(self, key: PRNGKeyArray, obs: Any, inner: Any, before: Any, params: Any) -> Any:
        centre, radius = _goal_box(self.env, params)
        goal = (obs[-len(centre) :] - centre) / radius
        if self.goals is not None:
            goal = self.goals[(jax.random.uniform(key) * len(self.goals)).astype(jnp.int32)]
            obs, inner = self.env.with_goal(obs, inner, centre + radius * goal, params)
        return self._scaled(obs, goal, params), Errand(inner, goal)

    def step_with(self, noise: Noise, state: Errand, action: Any, params: Any) -> Step:
        obs, inner, *rest = self.env.step_with(noise, state.inner, action, params)
        return self._scaled(obs, state.goal, params), state.replace(inner=inner), *rest  # type: ignore

    def _scaled(self, obs: Array, goal: Array, params: Any) -> Array:
        size = len(goal)
        centre, radius = (
            jnp.concatenate([x[-size:], x[size:-size]]) for x in _box(self.env, params)
        )
        return jnp.concatenate([(obs[:-size] - centre) / radius, goal])


def bounds(env: Any, params: Any) -> tuple[Array, Array]:
    """Return the lowest and highest value of each entry of an observation."""
    space = env.observation_space(params)
    low, high = (jnp.broadcast_to(x, space.shape).ravel() for x in (space.low, space.high))
    return low.astype(float), high.astype(float)


def is_bounded(low: Any, high: Any) -> Any:
    """Return which entries have two distinct, finite bounds."""
    return (low > -_UNBOUNDED) & (high < _UNBOUNDED) & (low < high)


def _box(env: Any, params: Any) -> tuple[Array, Array]:
    low, high = bounds(env, params)
    known = is_bounded(low, high)
    return jnp.where(known, (low + high) / 2, 0), jnp.where(known, (high - low) / 2, 1)


def _goal_box(env: Any, params: Any) -> tuple[Array, Array]:
    centre, radius = _box(env, params)
    return centre[-env.goal_size(params) :], radius[-env.goal_size(params) :]
