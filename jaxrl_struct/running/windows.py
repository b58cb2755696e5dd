"""Totals over a window of steps."""

from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int
from numpy.typing import NDArray

from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.run import Run, Sum


class Window(struct.PyTreeNode):
    """The reward of a window's steps, and totals over the episodes that ended in it."""

    index: Int[Array, ""]
    reward: Sum
    episode_reward: Sum
    episodes: Int[Array, ""]
    episode_steps: Int[Array, ""]
    truncated: Int[Array, ""]

    @classmethod
    def at(cls, index: Int[Array, ""]) -> Self:
        """Return an empty window."""
        zero = jnp.int32(0)
        return cls(index, Sum.zero(), Sum.zero(), zero, zero, zero)

    @property
    def results(self) -> dict[str, Array]:
        """The totals by name."""
        sums = {"reward": self.reward.total, "episode_reward": self.episode_reward.total}
        counts = ("episodes", "episode_steps", "truncated")
        return sums | {name: getattr(self, name) for name in counts}

    def after(self, run: Run, reward: Array) -> Self:
        """Count the step that led to `run`."""
        ended = run.waiting
        return self.replace(
            reward=self.reward.plus(reward),
            episode_reward=self.episode_reward.plus(jnp.where(ended, run.episode_reward.total, 0)),
            episodes=self.episodes + ended,
            episode_steps=self.episode_steps + ended * run.episode_steps,
            truncated=self.truncated + run.truncated,
        )

    def has_ended(self, run: Run, budget: Budget) -> Bool[Array, ""]:
        """Return whether `run` has taken the window's last step."""
        is_last = self.index >= budget.bins - 1
        return run.step == jnp.where(is_last, budget.steps or 0, (self.index + 1) * budget.width)

    def following(self, run: Run, budget: Budget) -> Self:
        """Return the window that the next step belongs to."""
        choose = partial(jnp.where, self.has_ended(run, budget))
        return jax.tree.map(choose, self.at(self.index + 1), self)


def one_step_windows(rewards: NDArray[Any], budget: Budget) -> dict[str, NDArray[Any]]:
    """Return the results of runs whose every step is an episode, from rewards [run, step]."""
    if budget.steps is None:
        ones = np.broadcast_to(np.int32(1), rewards.shape)
        return {"steps": ones, "reward": rewards, "truncated": np.broadcast_to(False, ones.shape)}
    starts = budget.width * np.arange(budget.bins)
    sums = np.add.reduceat(rewards, starts, axis=1, dtype=float).astype(rewards.dtype)
    counts = np.broadcast_to(np.diff(starts, append=budget.steps).astype(np.int32), sums.shape)
    tallies = {"reward": sums, "episode_reward": sums, "truncated": np.zeros_like(counts)}
    return tallies | {"episodes": counts, "episode_steps": counts}
