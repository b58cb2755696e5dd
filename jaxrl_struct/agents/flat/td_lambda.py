"""Linear TD(λ)."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.tabular import at
from jaxrl_struct.core import (
    PROBABILITY,
    RATE,
    Agent,
    Scalar,
    Signals,
    Spec,
    Transition,
    param,
    rate_at,
)


class TDState(struct.PyTreeNode):
    """w, e, how many steps they were learned from, and the fixed policy."""

    weights: Float[Array, " features"]
    traces: Float[Array, " features"]
    steps: Int[Array, ""]
    policy: Float[Array, " actions"]


class TDLambda(Agent):
    """Linear TD(λ), which learns the value of acting uniformly at random.

    With V = w · x:  δ = r + γ V(s′) − V(s);  e ← γ λ e + x(s);  w ← w + α δ e. The features x are
    the observation, or a one-hot vector if that is one integer. A step touches every weight.

    Attributes:
        trace_decay: λ.
    """

    learning_rate: Any = param(0.1, RATE, fit=(0.0, 1.0))
    discount: Scalar = param(0.98, PROBABILITY)
    trace_decay: Scalar = param(0.9, PROBABILITY, fit=(0.0, 1.0))

    def init(self, key: PRNGKeyArray, spec: Spec) -> TDState:
        if spec.observation_shape is None or spec.continuous_actions:
            raise ValueError("TDLambda needs observations that are one array, and discrete actions")
        zeros = jnp.zeros(spec.num_states or math.prod(spec.observation_shape))
        return TDState(
            zeros, zeros, jnp.int32(0), jnp.full(spec.num_actions, -math.log(spec.num_actions))
        )

    def begin_episode(self, state: TDState, obs: Array) -> TDState:
        return state.replace(traces=jnp.zeros_like(state.traces))

    def policy(self, state: TDState, obs: Array) -> Float[Array, " actions"]:
        return state.policy

    def update(self, state: TDState, transition: Transition) -> tuple[TDState, Signals]:
        t, weights = transition, state.weights
        if t.obs.ndim == 0 and jnp.issubdtype(t.obs.dtype, jnp.integer):
            features = jax.nn.one_hot(t.obs, len(weights))
            value, ahead = at(weights, t.obs), at(weights, t.next_obs)
        else:
            features = t.obs.ravel()
            value, ahead = (
                jnp.dot(weights, x.ravel(), precision="highest") for x in (t.obs, t.next_obs)
            )
        error = ops.td_target(t.reward, self.discount, ahead, t.terminated) - value
        traces = self.discount * self.trace_decay * state.traces + features
        weights += rate_at(self.learning_rate, state.steps) * error * traces
        state = state.replace(weights=weights, traces=traces, steps=state.steps + 1)
        return state, {"value": value, "reward_error": error}
