"""One-step actor-critic."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.tabular import STEP_SIZE, TEMPERATURE, at, put, table
from jaxrl_struct.core import (
    PROBABILITY,
    RATE,
    Agent,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    param,
    rate_at,
)


class ActorCriticState(struct.PyTreeNode):
    """V, θ, and how many steps they were learned from."""

    values: Float[Array, " states"]
    preferences: Float[Array, "states actions"]
    steps: Int[Array, ""]


class ActorCritic(Agent):
    """Tabular actor-critic, whose one TD error trains both the values and a softmax policy.

    δ = r + γ V[s′] − V[s];  V[s] += α δ;  θ[s, ·] += αθ δ (onehot(a) − π), with π = softmax(θ / T).
    """

    learning_rate: Any = param(0.5, RATE, fit=(0.0, 1.0))
    policy_learning_rate: Any = param(0.25, STEP_SIZE, fit=(0.0, 1.0))
    temperature: Scalar = param(0.1, TEMPERATURE)
    discount: Scalar = param(0.99, PROBABILITY)

    def init(self, key: PRNGKeyArray, spec: Spec) -> ActorCriticState:
        return ActorCriticState(
            table(self, spec), table(self, spec, spec.num_actions), jnp.int32(0)
        )

    def uniforms_per_step(self, spec: Spec) -> int:
        return 1

    def policy(self, state: ActorCriticState, obs: Array) -> Float[Array, " actions"]:
        return jax.nn.log_softmax(at(state.preferences, obs) / self.temperature)

    def act(self, noise: Noise, state: ActorCriticState, obs: Array) -> tuple[Any, Array, Any]:
        return (
            state,
            ops.draw(noise[0], ops.softmax(at(state.preferences, obs), 1 / self.temperature)),
            {},
        )

    def update(self, state: ActorCriticState, transition: Transition) -> tuple[Any, Signals]:
        t, steps = transition, state.steps
        value, ahead = at(state.values, t.obs), at(state.values, t.next_obs)
        error = ops.td_target(t.reward, self.discount, ahead, t.terminated) - value
        push = rate_at(self.policy_learning_rate, steps) * error
        preferences = ops.reinforced(at(state.preferences, t.obs), t.action, push, self.temperature)
        learned = ActorCriticState(
            values=put(state.values, value + rate_at(self.learning_rate, steps) * error, t.obs),
            preferences=put(state.preferences, preferences, t.obs),
            steps=steps + 1,
        )
        return learned, {"value": value, "reward_error": error}
