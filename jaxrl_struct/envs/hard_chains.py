"""Langford's two chains, on which undirected exploration fails."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.core import Environment, Interval, Noise, Params, Step, static
from jaxrl_struct.core.small import look_up


class HardChainParams(Params):
    """A chain of `length` states. An episode lasts twice as many steps."""

    length: int = static(100, Interval(2, 10_000, integer=True))
    max_steps_in_episode = 20_000


class HardChainState(struct.PyTreeNode):
    """The place in the chain, and each place's label and forward action, which a run keeps."""

    place: Int[Array, ""]
    labels: Int[Array, " length"]
    code: Int[Array, " length"]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class HardChain(Environment):
    """Two actions, and a reward of 1 for entering the last state. The labels are shuffled."""

    defaults = HardChainParams()
    uniforms_per_step = 0
    num_actions = 2  # type: ignore[assignment]

    def code(self, coins: Int[Array, " length"]) -> Array:
        """Return the action that leads forward in each place, given some coin flips."""
        raise NotImplementedError

    def fallen(self, place: Array) -> Array:
        """Return where the other action leads."""
        raise NotImplementedError

    def bait(self, place: Array) -> Any:
        """Return the reward for entering any place but the last."""
        raise NotImplementedError

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(2)

    def observation_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(params.length)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, HardChainState]:
        draws, coins = jax.random.uniform(key, (2, params.length))

        def insert(place: Array, labels: Array) -> Array:
            # Fisher and Yates's shuffle; `jax.random.permutation` sorts, which no kernel can.
            other = (draws[place] * (place + 1)).astype(jnp.int32)
            return labels.at[place].set(labels[other]).at[other].set(jnp.int32(place))

        labels = lax.fori_loop(0, params.length, insert, jnp.zeros(params.length, jnp.int32))
        zero = jnp.int32(0)
        return labels[0], HardChainState(zero, labels, self.code(jnp.int32(coins < 0.5)), zero)

    def next_episode(self, key: PRNGKeyArray, state: Any, params: Any) -> tuple[Any, Any]:
        return state.labels[0], state.replace(place=jnp.int32(0), time=jnp.int32(0))

    def step_with(self, noise: Noise, state: HardChainState, action: Any, params: Any) -> Step:
        last, onwards = params.length - 1, action == look_up(state.code, state.place)
        place = jnp.where(onwards, jnp.minimum(state.place + 1, last), self.fallen(state.place))
        state = state.replace(place=place, time=state.time + 1)
        reward = jnp.where(place == last, 1.0, self.bait(place))
        return self.get_obs(state), state, reward, jnp.array(False), {}

    def is_truncated(self, state: HardChainState, params: Any) -> Array:
        return state.time >= jnp.minimum(2 * params.length, params.max_steps_in_episode)

    def get_obs(self, state: HardChainState, params: Any = None, key: Any = None) -> Array:
        return look_up(state.labels, state.place)


@dataclasses.dataclass(frozen=True)
class Antishaping(HardChain):
    """A chain whose rewards, 0.25 / (place + 1), fall all the way to its rich far end."""

    def code(self, coins: Array) -> Array:
        return jnp.ones_like(coins)

    def fallen(self, place: Array) -> Array:
        return jnp.maximum(place - 1, 0)

    def bait(self, place: Array) -> Any:
        return 0.25 / (place + 1)


@dataclasses.dataclass(frozen=True)
class CombinationLock(HardChain):
    """A chain in which one secret action leads on from each state, and the other to the start."""

    def code(self, coins: Array) -> Array:
        return coins

    def fallen(self, place: Array) -> Array:
        return jnp.zeros_like(place)

    def bait(self, place: Array) -> Any:
        return 0.0
