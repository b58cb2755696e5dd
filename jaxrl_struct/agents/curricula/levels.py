"""A curriculum that unlocks a task's levels one after another."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.agents.deep.learner import LearnerState
from jaxrl_struct.agents.deep.ppo import PPO
from jaxrl_struct.core import COUNT, PROBABILITY, Noise, Rollout, Scalar, Spec, Step, Wrapper, param
from jaxrl_struct.core.small import draw


class Standing(struct.PyTreeNode):
    """The highest level unlocked, and its episodes and successes since they were last judged."""

    newest: Int[Array, ""]
    episodes: Int[Array, ""]
    successes: Int[Array, ""]


class _Graded(struct.PyTreeNode):
    inner: Any
    level: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class _Unlocked(Wrapper):
    """Draws each episode's level, and shows it. Without a `newest`, the task's mix applies."""

    newest: Any
    share: Any

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Any, Any]:
        return self._at_a_level(key, params, self.env.reset_env)

    def next_episode(self, key: PRNGKeyArray, state: _Graded, params: Any) -> tuple[Any, Any]:
        return self._at_a_level(
            key, params, lambda key, params: self.env.next_episode(key, state.inner, params)
        )

    def _at_a_level(self, key: PRNGKeyArray, params: Any, begin: Any) -> tuple[Any, Any]:
        level_key, key = jax.random.split(key)
        weights, levels = jnp.asarray(params.levels), jnp.arange(len(params.levels))
        if self.newest is not None:
            top = jnp.minimum(self.newest, jnp.where(weights > 0, levels, 0).max())
            earlier = (levels < top) * (1 - self.share) / jnp.maximum(top, 1)
            weights = earlier + (levels == top) * jnp.where(top > 0, self.share, 1)
        level = draw(jax.random.uniform(level_key), weights)
        obs, inner = begin(key, params.replace(levels=(levels == level).astype(float)))
        return _Graded(obs, level), _Graded(inner, level)

    def step_with(self, noise: Noise, state: _Graded, action: Any, params: Any) -> Step:
        obs, inner, *rest = self.env.step_with(noise, state.inner, action, params)
        return _Graded(obs, state.level), _Graded(inner, state.level), *rest  # type: ignore[return-value]


class LevelledPPO(PPO):
    """PPO on a task whose parameters have weights `levels`, such as `Teacher`.

    It starts at level 0, and goes up to the last level of any weight. An episode succeeds if its
    last reward is positive. While learning is off, the task's own weights apply.

    Attributes:
        mastery, trial_episodes: The next level is unlocked at this rate of success, over at least
            this many episodes of the newest.
        newest_share: Of the episodes; the earlier levels share the rest.
    """

    mastery: Scalar = param(0.8, PROBABILITY)
    trial_episodes: int = param(200, COUNT)
    newest_share: Scalar = param(0.5, PROBABILITY)

    def check(self, env: Any, params: Any) -> None:
        super().check(env, params)
        if not hasattr(params, "levels"):
            raise ValueError(
                f"LevelledPPO needs a task with levels, such as Teacher, not {env.name}"
            )

    def practice(self, env: Any, state: Any, learning: bool) -> Any:
        newest = state.goals.newest if learning and state is not None else None
        return _Unlocked(env, newest, self.newest_share)

    def init(self, key: PRNGKeyArray, spec: Spec, obs: Any) -> LearnerState:
        return super().init(key, spec, obs.inner).replace(goals=Standing(*jnp.zeros(3, jnp.int32)))

    def blank_carry(self, state: LearnerState, obs: Any) -> Any:
        return super().blank_carry(state, obs.inner)

    def act(self, noise: Array, state: LearnerState, carry: Any, obs: Any, first: Array) -> Any:
        return super().act(noise, state, carry, obs.inner, first)

    def learn(self, key: PRNGKeyArray, state: LearnerState, rollout: Rollout) -> Any:
        r, old = rollout, state.goals
        ended = (r.terminated | r.truncated) & (r.obs.level == old.newest)
        episodes, successes = (
            old.episodes + ended.sum(),
            old.successes + (ended & (r.reward > 0)).sum(),
        )
        goes_on = episodes < self.trial_episodes
        passed = ~goes_on & (successes >= self.mastery * episodes)
        standing = Standing(
            old.newest + passed, *(jnp.int32(x * goes_on) for x in (episodes, successes))
        )
        state, reports = super().learn(
            key, state, r.replace(obs=r.obs.inner, next_obs=r.next_obs.inner)
        )
        return state.replace(goals=standing), reports | {"mastered": standing.newest.astype(float)}
