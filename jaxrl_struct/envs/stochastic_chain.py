"""The six-state chain of Kulkarni et al. (2016)."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.core import PROBABILITY, Environment, Interval, Noise, Params, Step, param, static


class StochasticChainParams(Params):
    """The chain and its rewards.

    Attributes:
        right_probability: The chance that a move to the right works. Otherwise it goes left.
        small_reward: What the end pays if the last state was not visited. Otherwise it pays 1.
    """

    length: int = static(6, Interval(3, 10_000, integer=True))
    right_probability: float = param(0.5, PROBABILITY)
    small_reward: float = param(0.01)
    max_steps_in_episode = 200


class StochasticChainState(struct.PyTreeNode):
    """The position, and whether the last state was visited, which the agent is not shown."""

    position: Int[Array, ""]
    visited: Bool[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class StochasticChain(Environment):
    """Visit the far end of a slippery chain before leaving it by the near end.

    An episode starts in state 1 and ends in state 0. The actions are left and right.
    """

    defaults = StochasticChainParams()
    uniforms_per_step = 1
    num_actions = 2  # type: ignore[assignment]

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(2)

    def observation_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(params.length)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, StochasticChainState]:
        return jnp.int32(1), StochasticChainState(jnp.int32(1), jnp.array(False), jnp.int32(0))

    def step_with(self, noise: Noise, state: Any, action: Any, params: Any) -> Step:
        goes_right, last = (action == 1) & (noise[0] < params.right_probability), params.length - 1
        position = jnp.where(goes_right, jnp.minimum(state.position + 1, last), state.position - 1)
        state = StochasticChainState(position, state.visited | (position == last), state.time + 1)
        reward = jnp.where(position == 0, jnp.where(state.visited, 1, params.small_reward), 0)
        return position, state, reward, position == 0, {}

    def get_obs(self, state: StochasticChainState, params: Any = None, key: Any = None) -> Array:
        return state.position
