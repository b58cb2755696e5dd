"""Tabular option-critic (Bacon, Harb & Precup 2017)."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.tabular import NO_OPTION, STEP_SIZE, TEMPERATURE, at, put, table
from jaxrl_struct.core import (
    PROBABILITY,
    RATE,
    Agent,
    Interval,
    Noise,
    Options,
    Scalar,
    Signals,
    Spec,
    Transition,
    param,
    rate_at,
    static,
)
from jaxrl_struct.core.small import largest


class OptionCriticState(struct.PyTreeNode):
    """The tables Q, QU, θ and ϑ, the running option, and how many steps were learned from.

    Attributes:
        last_change: What the last step added to ϑ where it arrived. Termination there is drawn
            from the earlier value.
    """

    q: Float[Array, "states options"]
    action_q: Float[Array, "states options actions"]
    preferences: Float[Array, "states options actions"]
    stop_logits: Float[Array, "states options"]
    option: Int[Array, ""]
    last_change: Float[Array, ""]
    steps: Int[Array, ""]


class OptionCritic(Agent):
    """Learns options' policies and terminations together with their values, from reward alone.

    With β = sigmoid(ϑ[s′, o]) and V = max Q[s′, ·], each step does, in this order:

        y = r + γ ((1 − β) Q[s′, o] + β V)
        ϑ[s′, o] −= αϑ β (1 − β) (Q[s′, o] − V + ξ)
        Q[s, o] += α (y − Q[s, o]);   QU[s, o, a] += α (y − QU[s, o, a])
        θ[s, o, ·] += αθ (QU[s, o, a] − Q[s, o]) (onehot(a) − π)

    Attributes:
        temperature: T, of the softmax over options and of π = softmax(θ / T).
        margin: ξ. An option stops more only where it is worse than the best by over this.
    """

    num_options: int = static(4, Interval(1, 1024, integer=True))
    temperature: Scalar = param(0.001, TEMPERATURE)
    discount: Scalar = param(0.99, PROBABILITY)
    learning_rate: Any = param(0.5, RATE)
    policy_learning_rate: Any = param(0.25, STEP_SIZE)
    termination_learning_rate: Any = param(0.25, STEP_SIZE)
    margin: Scalar = param(0.0)

    def init(self, key: PRNGKeyArray, spec: Spec) -> OptionCriticState:
        by_option = table(self, spec, self.num_options)
        by_action = table(self, spec, self.num_options, spec.num_actions)
        none, zero = jnp.int32(NO_OPTION), jnp.zeros(())
        return OptionCriticState(
            by_option, by_action, by_action, by_option, none, zero, jnp.int32(0)
        )

    def learned_options(self, state: OptionCriticState) -> Options:
        """Return the learned options, to plot, plan with, or give to another learner."""
        policy, zeros = (
            jax.nn.softmax(state.preferences / self.temperature),
            jnp.zeros_like(state.q),
        )
        return Options(zeros == 0, policy, jax.nn.sigmoid(state.stop_logits), zeros, zeros)

    def uniforms_per_step(self, spec: Spec) -> int:
        return 3

    def begin_episode(self, state: OptionCriticState, obs: Array) -> OptionCriticState:
        return state.replace(option=jnp.int32(NO_OPTION))

    def act(self, noise: Noise, state: OptionCriticState, obs: Array) -> tuple[Any, Array, Any]:
        stop = jax.nn.sigmoid(at(state.stop_logits, obs, state.option) - state.last_change)
        chooses = (state.option == NO_OPTION) | (noise[0] < stop)
        fresh = ops.draw(noise[1], ops.softmax(at(state.q, obs), 1 / self.temperature))
        option = jnp.where(chooses, fresh, state.option)
        action = ops.draw(
            noise[2], ops.softmax(at(state.preferences, obs, option), 1 / self.temperature)
        )
        state = state.replace(option=option, last_change=jnp.zeros_like(state.last_change))
        return state, action, {"option": option, "chose_option": chooses}

    def update(self, state: OptionCriticState, transition: Transition) -> tuple[Any, Signals]:
        t, option, steps = transition, transition.extras["option"], state.steps
        stop_logit = at(state.stop_logits, t.next_obs, option)
        stop, best = jax.nn.sigmoid(stop_logit), largest(at(state.q, t.next_obs))
        ahead = at(state.q, t.next_obs, option)
        target = ops.td_target(
            t.reward, self.discount, ops.option_arrival_value(ahead, best, stop), t.terminated
        )
        gradient = jnp.where(t.terminated, 0.0, stop * (1 - stop) * (ahead - best + self.margin))
        change = -rate_at(self.termination_learning_rate, steps) * gradient

        rate, value = rate_at(self.learning_rate, steps), at(state.q, t.obs, option)
        action_value = at(state.action_q, t.obs, option, t.action)
        new_value = value + rate * (target - value)
        action_value += rate * (target - action_value)
        push = rate_at(self.policy_learning_rate, steps) * (action_value - new_value)
        preferences = ops.reinforced(
            at(state.preferences, t.obs, option), t.action, push, self.temperature
        )
        learned = state.replace(
            q=put(state.q, new_value, t.obs, option),
            action_q=put(state.action_q, action_value, t.obs, option, t.action),
            preferences=put(state.preferences, preferences, t.obs, option),
            stop_logits=put(state.stop_logits, stop_logit + change, t.next_obs, option),
            last_change=change,
            steps=steps + 1,
        )
        return learned, t.extras | {
            "value": value,
            "reward_error": target - value,
            "termination": stop,
        }
