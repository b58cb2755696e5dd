"""The base of the environments that curricula put round a task."""

import dataclasses
from typing import Any, ClassVar

import jax
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.core.environment import Environment, Step
from jaxrl_struct.core.spec import Spec

_OWN_STREAM = 2**30  # `split` counts up from 0, so the task never meets this key


@dataclasses.dataclass(frozen=True)
class Wrapper(Environment):
    """Has the parameters, spaces and noise of the task `env`, unless a subclass says otherwise.

    Write `begun` and `step_with`, and keep the task's own state in the field `inner` of yours.
    """

    env: Environment

    ends_episodes: ClassVar[bool] = False
    """Whether it may end an episode before the task does."""

    def begun(self, key: PRNGKeyArray, obs: Any, inner: Any, before: Any, params: Any) -> Any:
        """Return the first observation and state, given the task's; `before` ended, or is None."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self.env.name

    @property
    def uniforms_per_step(self) -> int | None:  # type: ignore[override]
        return self.env.uniforms_per_step

    def action_space(self, params: Any) -> Any:
        return self.env.action_space(params)

    def spec(self, params: Any) -> Spec:
        return self.env.spec(params)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Any, Any]:
        obs, inner = self.env.reset_env(key, params)
        return self.begun(jax.random.fold_in(key, _OWN_STREAM), obs, inner, None, params)

    def next_episode(self, key: PRNGKeyArray, state: Any, params: Any) -> tuple[Any, Any]:
        following = self.env.abandoned if self.ends_episodes else self.env.next_episode
        obs, inner = following(key, state.inner, params)
        return self.begun(jax.random.fold_in(key, _OWN_STREAM), obs, inner, state, params)

    def step_env(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> Step:
        if self.uniforms_per_step is None:
            return self.step_with(key, state, action, params)
        return super().step_env(key, state, action, params)

    def is_truncated(self, state: Any, params: Any) -> Array:
        return self.env.is_truncated(state.inner, params)
