"""Deep option-critic in its replay form (Bacon, Harb & Precup 2017)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxrl_struct import ops
from jaxrl_struct.agents.deep.learner import LearnerState
from jaxrl_struct.agents.deep.model import Head, Outputs
from jaxrl_struct.agents.deep.off_policy import OffPolicy
from jaxrl_struct.agents.deep.options import (
    OPTION_COUNT,
    OPTION_UNIFORMS,
    follow_options,
    option_heads,
    termination,
)
from jaxrl_struct.agents.deep.policies import chosen, policy_of
from jaxrl_struct.core import (
    NON_NEGATIVE,
    Rollout,
    Scalar,
    Signals,
    Spec,
    param,
    rate_at,
    scheduled,
    static,
)
from jaxrl_struct.core.small import largest

_CRITIC = ("network", "value")


class ReplayOptionCritic(OffPolicy):
    """Option-critic whose trunk and Q learn from replay, and whose options learn online.

    With Q⁻ the target network, replay moves Q(s, o) towards

        y = r + γ ((1 − β(s′, o)) Q⁻(s′, o) + β(s′, o) max Q⁻(s′, ·)).

    Plain gradient descent trains the heads of π and β alone, on each new step, with the loss

        −ln π(a | s, o) (y − Q(s, o)) + β(s′, o) (Q(s′, o) − max Q(s′, ·) + ξ).

    Attributes:
        policy_learning_rate: The rate of that descent, for each step.
        margin: ξ. An option stops more only where it is worse than the best by over this.
    """

    num_options: int = static(8, OPTION_COUNT)
    policy_learning_rate: Any = param(0.01, scheduled(NON_NEGATIVE))
    margin: Scalar = param(0.01)
    entropy_weight: Scalar = param(0.01, NON_NEGATIVE)

    def heads(self, actions: int) -> tuple[Head, ...]:
        return option_heads(self.num_options, actions)

    def uniforms_per_step(self, spec: Spec) -> int:
        return OPTION_UNIFORMS + super().uniforms_per_step(spec)

    def choose(self, noise: Array, state: Any, outputs: Outputs, running: Any, first: Any) -> Any:
        chances = ops.epsilon_greedy(outputs["value"], self.exploration(state))
        return follow_options(noise, outputs, running, first, chances)

    def optimised(self, weights: dict[str, Any]) -> dict[str, Any]:
        return {name: weights[name] for name in _CRITIC}

    def tried(self, values: Array, batch: Rollout) -> Array:
        return chosen(values, batch.extras["option"])

    def targets(self, state: LearnerState, batch: Rollout) -> Array:
        return self._targets(state, batch, state.model.ahead(state.weights, batch))

    def from_newest(
        self, state: LearnerState, rollout: Rollout, is_ready: Array
    ) -> tuple[LearnerState, Signals]:
        model, option = state.model, rollout.extras["option"]
        features = model.along(state.weights, rollout)
        targets = self._targets(state, rollout, model.outputs(state.weights, features[1]))
        advantage = targets - rollout.extras["value"]

        def loss(heads: dict[str, Any]) -> tuple[Array, Signals]:
            now, ahead = (model.outputs(state.weights | heads, each) for each in features)
            policy, q = policy_of(now, option), ahead["value"]
            stop = termination(ahead, option)
            stopping = ops.termination_loss(stop, chosen(q, option), largest(q), self.margin)
            terms = {
                "policy_loss": -(policy.log_probability(rollout.action) * advantage).mean(),
                "termination_loss": jnp.where(rollout.terminated, 0, stopping).mean(),
                "entropy": policy.entropy().mean(),
            }
            bonus = self.entropy_weight * terms["entropy"]
            return option.size * (terms["policy_loss"] + terms["termination_loss"] - bonus), terms

        heads = {name: x for name, x in state.weights.items() if name not in _CRITIC}
        slopes, terms = jax.grad(loss, has_aux=True)(heads)
        rate = is_ready * rate_at(self.policy_learning_rate, state.steps)
        return state.replace(
            weights=state.weights | optax.tree.add_scale(heads, -rate, slopes)
        ), terms

    def _targets(self, state: LearnerState, batch: Rollout, ahead: Outputs) -> Array:
        option, q = batch.extras["option"], state.model.ahead(state.target, batch)["value"]
        arrival = ops.option_arrival_value(
            chosen(q, option), largest(q), termination(ahead, option)
        )
        return ops.td_target(batch.reward, self.discount, arrival, batch.terminated)
