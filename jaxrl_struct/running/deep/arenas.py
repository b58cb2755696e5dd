"""An agent's environments, stepped together."""

import dataclasses
import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import minatar, spaces
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.core import DeepAgent, Environment, Spec, Wrapper
from jaxrl_struct.core.batching import in_any_lane, where_rows
from jaxrl_struct.envs.atari import Atari, Consoles
from jaxrl_struct.envs.seaquest import Seaquest
from jaxrl_struct.running.contracts import strongly_typed, typed_like

# These give pictures of zeros and ones as floats; as Booleans they are cheaper to keep and read.
_BINARY = (
    *(minatar.MinAsterix, minatar.MinBreakout, minatar.MinFreeway),
    *(minatar.MinSeaquest, minatar.MinSpaceInvaders, Seaquest),
)


NO_HANDLE = np.zeros(8, np.uint8)
"""A handle for pure environments, and for tracing any."""


class Outcome(NamedTuple):
    """What a step led to, before any new episode."""

    obs: Any
    state: Any
    reward: Array
    terminated: Array
    truncated: Array


@dataclasses.dataclass(frozen=True)
class Arena:
    """Copies of a pure environment."""

    env: Environment
    count: int

    def spec(self, params: Any) -> Spec:
        """Return what the agent is told. A continuous action is flat."""
        spec, space = self.env.spec(params), self.env.action_space(params)
        if isinstance(space, spaces.Discrete):
            return spec
        if not isinstance(space, spaces.Box):
            raise ValueError(
                f"deep agents need Discrete or Box actions, not {type(space).__name__}"
            )
        return spec.replace(num_actions=math.prod(space.shape))

    def untrained(self, key: PRNGKeyArray, agent: DeepAgent, params: Any) -> Any:
        """Return the state of an agent with no experience."""
        arena = self.set_by(agent, None, True)
        shapes = jax.eval_shape(lambda key: arena.reset(key, params, NO_HANDLE)[0], key)
        obs = jax.tree.map(jnp.zeros_like, shapes)
        return jax.tree.map(strongly_typed, agent.init(key, arena.spec(params), obs))

    def set_by(self, agent: DeepAgent, state: Any, learning: bool) -> Arena:
        """Return copies of the environment as the agent plays it."""
        env = agent.practice(self.env, state, learning)
        return self if env is self.env else Arena(env, self.count)

    def opened(self) -> AbstractContextManager[Any]:
        """Hold whatever lives outside JAX, and yield the handle that `reset` takes."""
        return nullcontext(NO_HANDLE)

    def reset(self, key: PRNGKeyArray, params: Any, handle: Any) -> tuple[Any, Any]:
        """Return the first observations and states."""
        keys = jax.random.split(key, self.count)
        if has_hidden_structure(self.env):  # which belongs to the run, so every copy gets the same
            keys = jnp.broadcast_to(keys[0], keys.shape)
        obs, state = jax.vmap(self.env.reset_env, (0, None))(keys, params)
        return jax.tree.map(strongly_typed, (self._compact(obs), state))

    def step(self, keys: PRNGKeyArray, before: Any, actions: Array, params: Any) -> Outcome:
        """Step every copy; `before` holds the observations and the states."""
        space = self.env.action_space(params)

        def one(key: PRNGKeyArray, state: Any, action: Array) -> Outcome:
            if isinstance(space, spaces.Box):
                action = jnp.clip(action.reshape(space.shape), space.low, space.high)
            obs, state, reward, terminated, _ = self.env.step_env(key, state, action, params)
            flags = (
                jnp.asarray(x, bool).reshape(())
                for x in (terminated, self.env.is_truncated(state, params))
            )
            return Outcome(
                self._compact(obs), state, jnp.asarray(reward, float).reshape(()), *flags
            )

        outcome = jax.vmap(one)(keys, before[1], actions)
        obs, state = typed_like(before, outcome[:2], "env")
        return outcome._replace(obs=obs, state=state)

    def restarted(self, keys: PRNGKeyArray, ended: Array, current: Any, params: Any) -> Any:
        """Return the observations and states, with new episodes where the old ones `ended`."""

        def restart() -> Any:
            obs, state = jax.vmap(self.env.next_episode, (0, 0, None))(keys, current[1], params)
            return where_rows(
                ended, typed_like(current, (self._compact(obs), state), "env"), current
            )

        return lax.cond(in_any_lane(ended.any()), restart, lambda: current)

    def _compact(self, obs: Any) -> Any:
        return obs != 0 if type(getattr(self.env, "env", None)) in _BINARY else obs


@dataclasses.dataclass(frozen=True)
class Arcade(Arena):
    """Atari emulators, which draw their own random numbers once they are seeded."""

    consoles: Consoles

    def set_by(self, agent: DeepAgent, state: Any, learning: bool) -> Arena:
        if super().set_by(agent, state, learning) is not self:
            raise ValueError(
                f"{type(agent).__name__} sets its own starts or goals, which Atari's emulator "
                "does not allow; use a MinAtar game"
            )
        return self

    def opened(self) -> AbstractContextManager[Any]:
        return self.consoles.switched_on()

    def reset(self, key: PRNGKeyArray, params: Any, handle: Any) -> tuple[Any, Any]:
        return self.consoles.reset(key, handle)

    def step(self, keys: PRNGKeyArray, before: Any, actions: Array, params: Any) -> Outcome:
        return Outcome(*self.consoles.step(before[1], actions))

    def restarted(self, keys: PRNGKeyArray, ended: Array, current: Any, params: Any) -> Any:
        return self.consoles.restarted(ended, *current)


def arena_of(env: Environment, params: Any, count: int) -> Arena:
    """Return `count` copies of an environment."""
    return (
        Arcade(env, count, Consoles(params, count)) if isinstance(env, Atari) else Arena(env, count)
    )


def has_hidden_structure(env: Any) -> bool:
    """Return whether an environment, or one that it wraps, keeps anything between episodes."""
    if isinstance(env, Wrapper):
        return has_hidden_structure(env.env)
    following = getattr(getattr(env, "env", env), "next_episode", None)
    return getattr(following, "__func__", following) not in (None, Environment.next_episode)
