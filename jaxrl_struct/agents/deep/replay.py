"""A replay buffer that holds each observation once."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.core import Rollout
from jaxrl_struct.core.batching import taken


class Replay(struct.PyTreeNode):
    """A ring of rows for each environment. A step's next observation is in the row after it.

    The observation that meets a time limit gets a row of its own, which is no step.

    Attributes:
        seen: Observations, or only their newest picture if they stack `frames`. They are flat,
            as XLA copies the whole of an array whose last axis is one channel on every call.
        shapes: What each of their arrays was flattened from.
        steps: All else of a step, [envs, rows, ...].
        is_step: False for a row that holds an observation alone.
        ends: How many rows each ring was ever given.
    """

    frames: int = struct.field(pytree_node=False)
    shapes: tuple[tuple[int, ...], ...] = struct.field(pytree_node=False)
    seen: Any
    steps: Rollout
    is_step: Bool[Array, "envs rows"]
    ends: Int[Array, " envs"]

    @classmethod
    def empty(cls, like: Rollout, rows: int, frames: int) -> Self:
        """Return a buffer for rollouts that are shaped `like` this one."""
        envs = like.reward.shape[1]
        zeros = jax.tree.map(lambda x: jnp.zeros((envs, rows, *x.shape[2:]), x.dtype), like)
        steps, no = zeros.replace(obs=None, next_obs=None), jnp.zeros((envs, rows), bool)
        shapes = tuple(x.shape[2 : None if frames == 1 else -1] for x in jax.tree.leaves(like.obs))
        return cls(
            frames, shapes, _newest(zeros.obs, frames), steps, no, jnp.zeros(envs, jnp.int32)
        )

    def added(self, rollout: Rollout) -> Self:
        """Return the buffer with a rollout written over its oldest rows."""
        envs, rows = self.is_step.shape
        truncated = jnp.asarray(rollout.truncated)
        taken = jnp.cumsum(1 + truncated, 0, jnp.int32)
        places, lanes = self.ends + taken - 1 - truncated, jnp.arange(envs)
        # A row past the ring is dropped: the next step brings these observations again.
        after = jnp.where(truncated.at[-1].set(True), (places + 1) % rows, rows)

        def written(table: Any, values: Any, at: Array) -> Any:
            return jax.tree.map(lambda x, y: x.at[lanes, at].set(y, mode="drop"), table, values)

        seen = written(self.seen, _newest(rollout.next_obs, self.frames), after)
        steps = self.steps.replace(first=written(self.steps.first, False, after))
        return self.replace(
            seen=written(seen, _newest(rollout.obs, self.frames), places % rows),
            steps=written(steps, rollout.replace(obs=None, next_obs=None), places % rows),
            is_step=written(written(self.is_step, False, after), True, places % rows),
            ends=self.ends + taken[-1],
        )

    def sample(self, key: PRNGKeyArray, count: int, length: int) -> tuple[Rollout, Array]:
        """Return `count` runs of `length` rows, and which of those rows are steps."""
        envs, rows = self.is_step.shape
        lane_key, row_key = jax.random.split(key)
        lanes = jax.random.randint(lane_key, (count,), 0, envs)
        ends = self.ends[lanes]
        oldest = jnp.maximum(ends - rows + self.frames, 0)
        places = jax.random.randint(row_key, (count,), oldest, ends - length + 1)
        places += jnp.arange(length)[:, None]

        def read(table: Any, at: Array) -> Any:
            return taken(table, lanes * rows + at % rows, 2)

        def seen(at: Array) -> Any:
            rows, structure = jax.tree.flatten(read(self.seen, at))
            pairs = zip(rows, self.shapes, strict=True)
            return structure.unflatten(x.reshape(at.shape + shape) for x, shape in pairs)

        def observations(at: Array) -> Any:
            if self.frames == 1:
                return seen(at)
            pictures, within = [], jnp.ones(at.shape, bool)
            for age in range(self.frames):
                pictures.append(seen(at - age) * within[..., None, None])
                within &= ~read(self.steps.first, at - age)
            return jnp.stack(pictures[::-1], -1)

        batch = read(self.steps, places)
        batch = batch.replace(obs=observations(places), next_obs=observations(places + 1))
        return batch, read(self.is_step, places)


def _newest(obs: Any, frames: int) -> Any:
    newest = obs if frames == 1 else obs[..., -1]
    return jax.tree.map(lambda x: x.reshape(*x.shape[:2], -1) if x.ndim > 2 else x, newest)
