"""Q-learning and SARSA."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.tabular import TEMPERATURE, at, put, table
from jaxrl_struct.core import (
    PROBABILITY,
    RATE,
    Agent,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    optional,
    param,
    rate_at,
)
from jaxrl_struct.core.small import largest, total

DEFAULT_EPSILON = 0.1


class Pending(struct.PyTreeNode):
    """A step whose update waits for the next action, if `waits`."""

    obs: Int[Array, ""]
    action: Int[Array, ""]
    reward: Float[Array, ""]
    waits: Bool[Array, ""]


class QState(struct.PyTreeNode):
    """The action values, and how many steps they were learned from."""

    q: Float[Array, "states actions"]
    steps: Int[Array, ""]
    pending: Pending | Any = None
    replay: Any = None


class ActionValues(Agent):
    """Chooses by a table Q[s, a]: ε-greedily, or by softmax if given a temperature.

    Attributes:
        learning_rate: α, or a schedule of the step count.
        discount: γ.
        epsilon: ε, 0.1 unless given, or a schedule. Give this or `temperature`.
        temperature: T, in softmax(Q / T).
        initial_value: What every Q starts at. A high one directs exploration.
    """

    learning_rate: Any = param(0.5, RATE, fit=(0.0, 1.0))
    discount: Scalar = param(0.99, PROBABILITY)
    epsilon: Any = param(None, optional(RATE))
    temperature: Any = param(None, optional(TEMPERATURE))
    initial_value: Scalar = param(0.0)

    def init(self, key: PRNGKeyArray, spec: Spec) -> QState:
        if self.epsilon is not None and self.temperature is not None:
            raise ValueError(
                "give epsilon for ε-greedy choice or temperature for softmax, not both"
            )
        return QState(table(self, spec, spec.num_actions) + self.initial_value, jnp.int32(0))

    def uniforms_per_step(self, spec: Spec) -> int:
        return 1

    def probabilities(self, state: QState, obs: Array) -> Float[Array, " actions"]:
        """Return the probability of each action."""
        if self.temperature is None:
            return ops.epsilon_greedy(at(state.q, obs), self._epsilon(state))
        return ops.softmax(at(state.q, obs), 1 / self.temperature)

    def policy(self, state: QState, obs: Array) -> Float[Array, " actions"]:
        if self.temperature is None:
            return jnp.log(self.probabilities(state, obs))
        return jax.nn.log_softmax(at(state.q, obs) / self.temperature)  # exact where p underflows

    def act(self, noise: Noise, state: QState, obs: Array) -> tuple[QState, Array, dict[str, Any]]:
        return state, ops.draw(noise[0], self.probabilities(state, obs)), {}

    def moved(self, state: QState, obs: Array, action: Array, error: Array) -> QState:
        """Return the state after Q[s, a] += α δ."""
        value = at(state.q, obs, action) + rate_at(self.learning_rate, state.steps) * error
        return state.replace(q=put(state.q, value, obs, action))

    def _epsilon(self, state: QState) -> Scalar:
        return DEFAULT_EPSILON if self.epsilon is None else rate_at(self.epsilon, state.steps)


class QLearning(ActionValues):
    """Tabular Q-learning: Q[s, a] += α (r + γ max Q[s′, ·] − Q[s, a])."""

    def update(self, state: QState, transition: Transition) -> tuple[QState, Signals]:
        state, signals = self.backed_up(state, transition)
        return state.replace(steps=state.steps + 1), signals

    def backed_up(self, state: QState, t: Transition) -> tuple[QState, Signals]:
        """Apply the rule to one step, new or remembered."""
        value, best = at(state.q, t.obs, t.action), largest(at(state.q, t.next_obs))
        error = ops.td_target(t.reward, self.discount, best, t.terminated) - value
        return self.moved(state, t.obs, t.action, error), {"value": value, "reward_error": error}


class Sarsa(ActionValues):
    """Tabular SARSA: Q[s, a] += α (r + γ Q[s′, a′] − Q[s, a]).

    A step is learned once a′ has been taken, so `previous_error` belongs to the step before. An
    episode's last step is learned at once, with `final_error`. At a time limit there is no a′, and
    the policy's mean value stands in.
    """

    def init(self, key: PRNGKeyArray, spec: Spec) -> QState:
        nothing = Pending(jnp.int32(0), jnp.int32(0), jnp.zeros(()), jnp.array(False))
        return super().init(key, spec).replace(pending=nothing)

    def begin_episode(self, state: QState, obs: Array) -> QState:
        return state.replace(pending=state.pending.replace(waits=jnp.array(False)))

    def update(self, state: QState, transition: Transition) -> tuple[QState, Signals]:
        t, before = transition, state.pending
        value = at(state.q, t.obs, t.action)
        error = before.reward + self.discount * value - at(state.q, before.obs, before.action)
        error = jnp.where(before.waits, error, 0.0)
        state = self.moved(state, before.obs, before.action, error)

        mean = total(self.probabilities(state, t.next_obs) * at(state.q, t.next_obs))
        target = ops.td_target(t.reward, self.discount, mean, t.terminated)
        ended = jnp.logical_or(t.terminated, t.truncated)
        final = jnp.where(ended, target - at(state.q, t.obs, t.action), 0.0)
        state = self.moved(state, t.obs, t.action, final).replace(
            steps=state.steps + 1, pending=Pending(t.obs, t.action, t.reward, ~ended)
        )
        return state, {"value": value, "previous_error": error, "final_error": final}
