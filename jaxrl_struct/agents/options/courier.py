"""The hierarchical agent of Ribas-Fernandes et al. (2011)."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.core import Agent, Interval, Noise, Scalar, Signals, Spec, Transition, param


class Courier(Agent):
    """Drives straight in the delivery task, with separate errors for reward and for its subgoal.

    It knows its values. With the package d₁ away and the house d₂ beyond, the root value is
    γ^(d₁ + d₂). The option that fetches the package, for a pseudo-reward of 1, is worth γ^d₁.
    Pseudo-reward never enters the root value, so a flat agent has the same `reward_error`.
    """

    discount: Scalar = param(0.9, Interval(0, 1, open_low=True))

    def init(self, key: PRNGKeyArray, spec: Spec) -> tuple[()]:
        if (spec.observation_shape, spec.num_actions, spec.continuous_actions) != ((7,), 2, True):
            raise ValueError("Courier drives a truck; use the Delivery task")
        return ()

    def uniforms_per_step(self, spec: Spec) -> int:
        return 0

    def act(self, noise: Noise, state: Any, obs: Array) -> tuple[Any, Array, dict[str, Any]]:
        truck, package, house = obs[:6].reshape(3, 2)
        way = jnp.where(obs[6] > 0, house, package) - truck
        return state, way / jnp.maximum(jnp.hypot(*way), 1), {}

    def update(self, state: Any, transition: Transition) -> tuple[Any, Signals]:
        t = transition
        (root, fetch), (next_root, next_fetch) = self._values(t.obs), self._values(t.next_obs)
        # Time is distance, and a reward comes at the end of the step that earns it.
        decay = self.discount ** jnp.hypot(*(t.next_obs[:2] - t.obs[:2]))
        return state, {
            "value": root,
            "reward_error": ops.td_target(decay * t.reward, decay, next_root, t.terminated) - root,
            "pseudo_reward_error": jnp.where(t.obs[6] > 0, 0.0, decay * next_fetch - fetch),
        }

    def _values(self, obs: Array) -> tuple[Array, Array]:
        truck, package, house = obs[:6].reshape(3, 2)
        fetch = self.discount ** jnp.hypot(*(package - truck))
        return fetch * self.discount ** jnp.hypot(*(house - package)), fetch
