"""Any gymnax environment, seen as one of ours."""

import copy
import dataclasses
from functools import partial
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.core import Environment, Signals, Spec, Step

_PLAIN = str | int | float


def as_environment(env: Any) -> Environment:
    """Return `env` behind the contract that the runner uses."""
    if isinstance(env, Environment):
        return env
    if not all(hasattr(env, name) for name in ("reset", "step", "action_space")):
        raise ValueError(f"env must be a gymnax environment, such as jrs.make returns, not {env!r}")
    stock = gymnax.environments.environment.Environment  # type: ignore[attr-defined]
    plain = all(
        getattr(type(env), name, None) is getattr(stock, name) for name in ("reset", "step")
    )
    if not plain:
        return _SelfResetting(env, identity=env)
    # gymnax hashes an environment by its address, so an equal one would compile again.
    held = [(name, x if isinstance(x, _PLAIN) else id(x)) for name, x in vars(env).items()]
    return _Plain(copy.copy(env), identity=(type(env), *held))


def options_of(env: Any) -> dict[str, Any]:
    """Return the plain values that an environment was constructed with, and any that it wraps."""
    held = getattr(env, "__dict__", {})
    options = {name: x for name, x in held.items() if isinstance(x, _PLAIN | tuple)}
    if "_env" in held:
        options |= {"wrapper": type(env).__name__, "wrapped": options_of(held["_env"])}
    return options


def _innermost(state: Any) -> Any:
    while hasattr(state, "env_state"):  # where gymnax's wrappers keep the wrapped state
        state = state.env_state
    return state


@dataclasses.dataclass(frozen=True)
class _Foreign(Environment):
    """Passes on the hooks of ours that a wrapper forwards."""

    env: Any = dataclasses.field(compare=False)
    identity: Any

    @property
    def name(self) -> str:
        return getattr(self.env, "name", type(self.env).__name__)

    @property
    def num_actions(self) -> int:
        return self.env.num_actions

    def action_space(self, params: Any) -> Any:
        return self.env.action_space(params)

    def observation_space(self, params: Any) -> Any:
        if self.name == "BernoulliBandit-misc":  # selects between its time limit and a float
            params = params.replace(
                max_steps_in_episode=jnp.asarray(params.max_steps_in_episode, float)
            )
        return self.env.observation_space(params)

    def always_terminal(self, params: Any) -> Any:
        return self._wraps_ours and self.env.always_terminal(params)

    def spec(self, params: Any) -> Spec:
        sizes = Spec.of(self, params)
        return self.env.spec(params).replace(**vars(sizes)) if self._wraps_ours else sizes

    def check(self, params: Any) -> None:
        if self._wraps_ours:
            self.env.check(params)

    def labels(self, params: Any) -> dict[str, Any]:
        return self.env.labels(params) if self._wraps_ours else {}

    def num_episodes(self, params: Any) -> int | None:
        return self.env.num_episodes(params) if self._wraps_ours else None

    def starts_block(self, state: Any, params: Any) -> Any:
        return self._wraps_ours and self.env.starts_block(_innermost(state), params)

    def assess(self, state: Any, params: Any, signals: Signals) -> Signals:
        return self.env.assess(_innermost(state), params, signals) if self._wraps_ours else {}

    @property
    def _wraps_ours(self) -> bool:
        return hasattr(self.env, "next_episode")


@dataclasses.dataclass(frozen=True)
class _Plain(_Foreign):
    """An environment with gymnax's own `step`, so the reset can wait for an episode's end."""

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Any, Any]:
        return self.env.reset_env(key, params)

    def step_env(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> Step:
        return self.env.step_env(key, state, action, params)

    def is_truncated(self, state: Any, params: Any) -> Array:
        return self.env.is_truncated(state, params)


class _Stepped(struct.PyTreeNode):
    obs: Any
    env_state: Any
    truncated: Array


@dataclasses.dataclass(frozen=True)
class _SelfResetting(_Foreign):
    """A wrapper, or another environment whose own `step` must run and starts the next episode."""

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Any, _Stepped]:
        obs, state = self.env.reset(key, params)
        return obs, _Stepped(obs, state, jnp.array(False))

    def step_env(self, key: PRNGKeyArray, state: _Stepped, action: Any, params: Any) -> Step:
        obs, inner, reward, terminated, truncated, info = self.env.step(
            key, state.env_state, action, params
        )
        return info["final_observation"], _Stepped(obs, inner, truncated), reward, terminated, info

    def is_truncated(self, state: _Stepped, params: Any) -> Array:
        return state.truncated

    def next_episode(self, key: PRNGKeyArray, state: _Stepped, params: Any) -> tuple[Any, Any]:
        return state.obs, state

    def abandoned(self, key: PRNGKeyArray, state: _Stepped, params: Any) -> tuple[Any, Any]:
        if self._wraps_ours:
            raise ValueError(
                f"this agent ends episodes itself, and {type(self.env).__name__} could then only "
                f"start a whole new run; pass {self.name} without the wrapper"
            )
        return self.reset_env(key, params)

    def check(self, params: Any) -> None:
        super().check(params)
        if not self._shows_final_observations(params):
            raise ValueError(
                f"{type(self.env).__name__} changes the observation but not "
                'info["final_observation"], which agents learn from; make its step change both'
            )

    @partial(jax.jit, static_argnums=0)
    def _shows_final_observations(self, params: Any) -> Array:
        key = jax.random.key(0)
        state, action = self.env.reset(key, params)[1], self.action_space(params).sample(key)
        obs, _, _, terminated, truncated, info = self.env.step(key, state, action, params)
        shown, final = (jax.tree.leaves(x) for x in (obs, info["final_observation"]))
        if list(map(jnp.shape, shown)) != list(map(jnp.shape, final)):
            return jnp.array(False)
        same = [jnp.allclose(*pair, equal_nan=True) for pair in zip(shown, final, strict=True)]
        return jnp.stack(same).all() | jnp.any(terminated | truncated)
