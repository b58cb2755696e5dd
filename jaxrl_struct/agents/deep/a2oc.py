"""Option-critic with a deliberation cost (Harb et al. 2018; Klissarov et al. 2017)."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxrl_struct import ops
from jaxrl_struct.agents.deep.model import Head, Outputs
from jaxrl_struct.agents.deep.on_policy import OnPolicy
from jaxrl_struct.agents.deep.options import (
    OPTION_COUNT,
    OPTION_UNIFORMS,
    follow_options,
    option_heads,
    termination,
)
from jaxrl_struct.agents.deep.policies import Softmax, chosen, policy_of
from jaxrl_struct.core import (
    NON_NEGATIVE,
    PROBABILITY,
    Choice,
    Rollout,
    Scalar,
    Signals,
    Spec,
    param,
    static,
)
from jaxrl_struct.core.small import total


class A2OC(OnPolicy):
    """Advantage option-critic, which pays a cost η whenever an option stops.

    With μ the policy over options, V = Σ μ Q, and o⁻ the option of the step before:

        U = (1 − β(s′, o)) Q(s′, o) + β(s′, o) (V(s′) − η)
        G = the λ-return to U, less η for each termination on the way
        loss = −ln π(a | s, o) (G − Q(s, o)) + ½ (G − Q(s, o))² + β(s, o⁻) (Q(s, o⁻) − V(s) + η)

    Attributes:
        deliberation_cost: η, in units of the rewards that are learned from.
        option_choice: μ is "greedy" on Q but for `epsilon`, or a softmax "learned" by the policy
            gradient, as in the authors' PPOC.
    """

    rollout_length = 8
    trace_decay = 1.0
    epochs = 1
    minibatches = 1
    standardise = False
    num_options: int = static(4, OPTION_COUNT)
    deliberation_cost: Scalar = param(0.02, NON_NEGATIVE)
    epsilon: Scalar = param(0.1, PROBABILITY)
    option_choice: str = static("greedy", Choice("greedy", "learned"))

    def heads(self, actions: int) -> tuple[Head, ...]:
        heads = option_heads(self.num_options, actions, self.critic_trunk)
        return (*heads, Head("choice", (self.num_options,))) if self._learns_choice else heads

    def uniforms_per_step(self, spec: Spec) -> int:
        return OPTION_UNIFORMS + super().uniforms_per_step(spec)

    def choose(self, noise: Array, state: Any, outputs: Outputs, running: Any, first: Any) -> Any:
        chances = self._chances(outputs)
        action, extras = follow_options(noise, outputs, running, first, chances)
        if self._learns_choice:
            extras["option_probability"] = chosen(chances, extras["option"])
            extras["state_value"] = self._state_value(outputs)
        return action, extras

    def returns(self, ahead: Outputs, rollout: Rollout) -> Array:
        r, option, cost = rollout, rollout.extras["option"], self.deliberation_cost
        arrival = ops.option_arrival_value(
            chosen(ahead["value"], option),
            self._state_value(ahead) - cost,
            termination(ahead, option),
        )
        stopped = jnp.roll(r.extras["chose_option"], -1, 0)  # the last row's is never used
        return ops.lambda_returns(
            r.reward,
            arrival,
            r.terminated,
            r.truncated,
            self.discount,
            self.trace_decay,
            cost * stopped,
        )

    def losses(self, outputs: Outputs, batch: Rollout) -> Signals:
        q, option, before = (
            outputs["value"],
            batch.extras["option"],
            batch.extras["previous_option"],
        )
        terms = self.actor_critic_losses(policy_of(outputs, option), chosen(q, option), batch)
        stopping = ops.termination_loss(
            termination(outputs, before),
            chosen(q, before),
            self._state_value(outputs),
            self.deliberation_cost,
        )
        terms["termination_loss"] = jnp.where(batch.first, 0, stopping).mean()
        if self._learns_choice:
            terms["choice_loss"] = self._choice_loss(Softmax.of(outputs["choice"]), batch)
        return terms

    def _choice_loss(self, choice: Softmax, batch: Rollout) -> Array:
        """Return μ's clipped objective and entropy bonus, on the steps where it chose."""
        extras = batch.extras
        change = choice.log_probability(extras["option"]) - jnp.log(extras["option_probability"])
        change = jnp.where(extras["chose_option"], change, 0)
        loss = ops.clipped_surrogate(change, extras["target"] - extras["state_value"], self.clip)
        return (extras["chose_option"] * (loss - self.entropy_weight * choice.entropy())).mean()

    def _chances(self, outputs: Outputs) -> Array:
        if self._learns_choice:
            return ops.softmax(outputs["choice"])
        return ops.epsilon_greedy(outputs["value"], self.epsilon)

    def _state_value(self, outputs: Outputs) -> Array:
        return total(self._chances(outputs) * outputs["value"])

    @property
    def _learns_choice(self) -> bool:
        return self.option_choice == "learned"


class PPOC(A2OC):
    """A2OC with PPO's epochs and clipped objective, for discrete or continuous actions."""

    rollout_length = 64
    trace_decay = 0.95
    epochs = 2
    minibatches = 8
    standardise = True
