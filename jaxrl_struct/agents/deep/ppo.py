"""Proximal policy optimisation (Schulman et al. 2017)."""

from typing import Any

from jaxtyping import Array

from jaxrl_struct import ops
from jaxrl_struct.agents.deep.learner import policy_head
from jaxrl_struct.agents.deep.model import Head, Outputs
from jaxrl_struct.agents.deep.on_policy import OnPolicy
from jaxrl_struct.agents.deep.policies import policy_of
from jaxrl_struct.core import Rollout, Signals


class PPO(OnPolicy):
    """A flat actor-critic with a clipped objective, for discrete or continuous actions."""

    def heads(self, actions: int) -> tuple[Head, ...]:
        return policy_head(actions), Head("value", (), trunk=self.critic_trunk)

    def choose(self, noise: Array, state: Any, outputs: Outputs, running: Any, first: Any) -> Any:
        policy = policy_of(outputs)
        action = policy.draw(noise)
        chances = policy.log_probability(action)
        return action, {"log_probability": chances, "value": outputs["value"]}

    def with_targets(self, state: Any, rollout: Rollout) -> Rollout:
        if self.critic_network:  # in one batch, which lets XLA drop the critic from each step
            value = state.model.now(state.weights, rollout)["value"]
            rollout = rollout.replace(extras=rollout.extras | {"value": value})
        return super().with_targets(state, rollout)

    def returns(self, ahead: Outputs, rollout: Rollout) -> Array:
        r = rollout
        return ops.lambda_returns(
            r.reward, ahead["value"], r.terminated, r.truncated, self.discount, self.trace_decay
        )

    def losses(self, outputs: Outputs, batch: Rollout) -> Signals:
        return self.actor_critic_losses(policy_of(outputs), outputs["value"], batch)
