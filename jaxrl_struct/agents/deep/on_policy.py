"""Actor-critic learning from the newest rollout."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.deep.learner import Learner, LearnerState
from jaxrl_struct.agents.deep.model import Model, Outputs, is_recurrent
from jaxrl_struct.agents.deep.policies import Gaussian, Softmax
from jaxrl_struct.core import (
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    Interval,
    Rollout,
    Scalar,
    Signals,
    optional,
    param,
    static,
)
from jaxrl_struct.core.batching import taken
from jaxrl_struct.core.deep_agent import SIZE
from jaxrl_struct.core.domains import flag
from jaxrl_struct.networks import network_domain


class OnPolicy(Learner):
    """The base of PPO, A2OC and PPOC.

    Attributes:
        critic_network: A trunk of its own for the values; by default they share `network`.
        trace_decay: λ, of the returns.
        epochs, minibatches: A rollout is learned from this often, in this many parts. With a
            recurrent network a part holds whole environments.
        clip: How far the ratio of an action's new and old probabilities may usefully leave 1.
        standardise: Whether each minibatch's advantages are given mean 0 and variance 1.
        value_weight, entropy_weight: Of ½ (G − value)² and of the entropy, in the loss.
    """

    rollout_length = 64
    critic_network: Any = static(None, optional(network_domain))
    trace_decay: Scalar = param(0.95, PROBABILITY)
    epochs: int = static(2, Interval(1, 1000, integer=True))
    minibatches: int = static(8, SIZE)
    clip: Scalar = param(0.2, POSITIVE)
    standardise: bool = static(True, flag)
    value_weight: Scalar = param(1.0, NON_NEGATIVE)
    entropy_weight: Scalar = param(0.01, NON_NEGATIVE)

    def returns(self, ahead: Outputs, rollout: Rollout) -> Array:
        """Return G for each step, given the network's outputs for `next_obs`."""
        raise NotImplementedError

    def losses(self, outputs: Outputs, batch: Rollout) -> Signals:
        """Return the means of the terms of the loss, and of the entropy, by name."""
        raise NotImplementedError

    def check(self, env: Any, params: Any) -> None:
        whole = any(map(is_recurrent, (self.network, self.critic_network)))
        name = "num_envs, as the network is recurrent" if whole else "num_envs × rollout_length"
        size = self.num_envs * (1 if whole else self.rollout_length)
        if size % self.minibatches:
            raise ValueError(f"minibatches is {self.minibatches}, but must divide {name}: {size}")
        if self.standardise and self.steps_to_learn() == self.minibatches:
            raise ValueError(
                "a minibatch of one step cannot be standardised; use fewer minibatches"
            )

    def learn(self, key: PRNGKeyArray, state: LearnerState, rollout: Rollout) -> Any:
        rollout = self.with_targets(state, rollout)

        def descend(state: LearnerState, batch: Rollout) -> Any:
            return self.descended(state, partial(self.loss, state.model, batch=batch))

        if self.epochs == self.minibatches == 1:
            state, reports = descend(state, rollout)
        else:
            # Each column is a run of steps that stay together.
            length = self.rollout_length if state.model.is_recurrent else 1
            columns = jnp.arange(rollout.reward.size).reshape(length, -1)
            orders = shuffles(key, self.epochs, columns.shape[1])
            state, reports = lax.scan(
                lambda state, chosen: descend(state, taken(rollout, columns[:, :1] + chosen, 2)),
                state,
                orders.reshape(self.epochs * self.minibatches, -1),
            )
        steps = state.steps + rollout.reward.size
        return state.replace(steps=steps), jax.tree.map(jnp.mean, reports)

    def with_targets(self, state: LearnerState, rollout: Rollout) -> Rollout:
        """Return the rollout with each step's `target`, G, among its extras."""
        target = self.returns(state.model.ahead(state.weights, rollout), self.as_felt(rollout))
        return rollout.replace(extras=rollout.extras | {"target": target})

    def loss(self, model: Model, weights: Any, batch: Rollout) -> tuple[Array, Signals]:
        """Return what is minimised, and its terms."""
        terms = self.losses(model.now(weights, batch), batch)
        factors = {"value_loss": self.value_weight, "entropy": -self.entropy_weight}
        return sum(factors.get(name, 1) * term for name, term in terms.items()), terms  # type: ignore

    def actor_critic_losses(
        self, policy: Softmax | Gaussian, value: Array, batch: Rollout
    ) -> Signals:
        """Return the terms that a flat agent and each option have alike."""
        target = batch.extras["target"]
        advantage = target - batch.extras["value"]
        if self.standardise:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        change = policy.log_probability(batch.action) - batch.extras["log_probability"]
        return {
            "policy_loss": ops.clipped_surrogate(change, advantage, self.clip).mean(),
            "value_loss": ((value - target) ** 2).mean() / 2,
            "entropy": policy.entropy().mean(),
        }

    @property
    def critic_trunk(self) -> str:
        """The field that holds the trunk of the values."""
        return "network" if self.critic_network is None else "critic_network"


def shuffles(key: PRNGKeyArray, count: int, size: int) -> Int[Array, "count size"]:
    """Return random orders of `size` things.

    Sorting integers that carry their index in their low bits is several times faster on a CPU
    than `jax.random.permutation`. The rare ties keep their order.
    """
    low = jnp.uint32(2 ** (size - 1).bit_length() - 1)
    tagged = jax.random.bits(key, (count, size), jnp.uint32) & ~low | jnp.arange(
        size, dtype=low.dtype
    )
    return (jnp.sort(tagged, stable=False) & low).astype(jnp.int32)
