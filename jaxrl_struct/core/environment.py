"""The contract of an environment."""

import dataclasses
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from gymnax.environments import environment
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.core.agent import Noise, Signals
from jaxrl_struct.core.domains import COUNT
from jaxrl_struct.core.fields import Settings, checked, param
from jaxrl_struct.core.spec import Spec

Step = tuple[Any, Any, Array, Array, dict[str, Any]]
"""Observation, state, reward, terminated and info: what gymnax's `step_env` returns."""


class Params(Settings):
    """A task's parameters. Subclass it, and declare fields with `param` and `static`."""

    max_steps_in_episode: int = param(1000, COUNT)


@dataclasses.dataclass(frozen=True)
class Environment(environment.Environment[Any, Any]):
    """A gymnax environment whose hidden structure outlives an episode.

    `reset` starts a run. At an episode's end `step` calls `next_episode`, which sees the old
    state, where gymnax would reset. Equal instances share their compiled code.
    """

    defaults: ClassVar[Params] = Params()
    """The parameters that `default_params` gives."""

    uniforms_per_step: ClassVar[int | None] = None
    """How many uniform numbers `step_with` takes as its `noise`. With None it takes a key."""

    one_step_episodes: ClassVar[bool] = False
    """Whether every step terminates its episode, which lets a sweep keep all runs in lockstep."""

    @property
    def default_params(self) -> Any:
        """`defaults`, checked and as arrays."""
        return jax.device_put(checked(self.defaults))

    def spec(self, params: Any) -> Spec:
        """Return what every agent is told."""
        return Spec.of(self, params)

    def check(self, params: Any) -> None:
        """Raise a ValueError if fields that are each valid do not fit together."""

    def labels(self, params: Any) -> dict[str, Any]:
        """Return what the task's indices stand for. A trained agent cannot go on to other ones."""
        return {}

    def num_episodes(self, params: Any) -> int | None:
        """Return how many episodes the task has, or None if there is no end to them."""
        return None

    def always_terminal(self, params: Any) -> Any:
        """Return a mask of the states in which no agent ever has to act, or False if unknown."""
        return False

    def next_episode(self, key: PRNGKeyArray, state: Any, params: Any) -> tuple[Any, Any]:
        """Return the first observation and state of the episode that follows `state`."""
        return self.reset_env(key, params)

    def abandoned(self, key: PRNGKeyArray, state: Any, params: Any) -> tuple[Any, Any]:
        """Return what `next_episode` does, from a `state` whose episode may not have ended."""
        return self.next_episode(key, state, params)

    def without_goal(self, key: PRNGKeyArray, obs: Any, state: Any, params: Any) -> tuple[Any, Any]:
        """Return an episode's start for self-play, which may hide the task's own goal."""
        return obs, state

    def starts_block(self, state: Any, params: Any) -> Any:
        """Return whether the episode that begins in `state` sets the agent an unrelated task."""
        return False

    def assess(self, state: Any, params: Any, signals: Signals) -> Signals:
        """Return further signals that compare an agent's own, and its `action`, with the truth."""
        return {}

    def step_with(self, noise: Noise, state: Any, action: Any, params: Any) -> Step:
        """Take one step. Write this in place of `step_env` when declaring `uniforms_per_step`."""
        return self.step_env(noise, state, action, params)

    def step_env(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> Step:
        """Take one step, with no reset and no time limit."""
        if self.uniforms_per_step is None:
            raise NotImplementedError(f"{self.name} must define step_env")
        uniforms = jax.random.uniform(key, (self.uniforms_per_step,))
        return self.step_with(tuple(uniforms), state, action, params)

    @partial(jax.jit, static_argnames="self")
    def step(  # type: ignore[override]
        self, key: PRNGKeyArray, state: Any, action: Any, params: Any = None
    ) -> tuple[Any, Any, Array, Array, Array, dict[str, Any]]:
        """Take one step as gymnax does, and go on to `next_episode` if the episode ends."""
        params = self.default_params if params is None else params
        step_key, episode_key = jax.random.split(key)
        final_obs, state, reward, terminated, info = self.step_env(step_key, state, action, params)
        truncated = self.is_truncated(state, params)
        obs, state = jax.tree.map(
            partial(jnp.where, terminated | truncated),
            self.next_episode(episode_key, state, params),
            (final_obs, state),
        )
        ending = {"terminated": terminated, "truncated": truncated, "final_observation": final_obs}
        return obs, state, reward, terminated, truncated, info | ending
