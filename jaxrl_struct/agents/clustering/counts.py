"""What each context has taught an agent: what its keys do, and where it pays."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from jaxrl_struct import ops
from jaxrl_struct.agents.clustering.inference import Pool
from jaxrl_struct.core import Scalar, Transition
from jaxrl_struct.core.small import look_up, total
from jaxrl_struct.envs.grid_geometry import WAIT

Cluster = Bool[Array, " contexts"]


class Counts(struct.PyTreeNode):
    """Arrivals at each place, those of them that paid, and what each key did.

    A subclass is a model of the goal. It says what the places are, and how to score them.
    """

    visits: Float[Array, "contexts places"]
    wins: Float[Array, "contexts places"]
    presses: Float[Array, "contexts keys 5"]

    softmaxes: ClassVar[int]
    """How many times the authors apply the softmax to this model's values."""

    scored_by_trial: ClassVar[bool]
    """Whether arrivals reach the partitions when the next trial begins, and not at each step."""

    def arrived(self, step: Transition) -> Self:
        """Count where one step ended, if its outcome was shown."""
        raise NotImplementedError

    def estimate(self, wins: Array, visits: Array, prior_count: Scalar) -> Array:
        """Return each place's chance of paying, from one cluster's counts."""
        raise NotImplementedError

    def log_likelihood(self, wins: Array, visits: Array, prior_count: Scalar) -> Array:
        """Return the log-likelihood of one cluster's arrivals."""
        raise NotImplementedError

    def reward_gain(self, step: Transition, prior_count: Scalar, order: Any, pool: Pool) -> Array:
        """Return how the step counted last changed that, unless the model is `scored_by_trial`."""
        raise NotImplementedError

    def scored(self) -> Self:
        """Return the counts with nothing put off."""
        return self

    def payoffs(self, estimate: Array, obs: Array, cells: int) -> tuple[Array, Array | None]:
        """Return each cell's reward to plan with, and the cells that absorb, if any do."""
        raise NotImplementedError

    def prediction(
        self, cluster: Cluster, step: Transition, prior_count: Scalar
    ) -> tuple[Float[Array, ""], Any]:
        """Return the reward that `cluster` predicts for a step, and whether the step tests it."""
        raise NotImplementedError

    def widened(self, contexts: int) -> Self:
        """Add contexts without data until there are at least `contexts`."""
        more = max(contexts - len(self.visits), 0)

        def pad(x: Array) -> Array:
            return jnp.pad(x, [(0, more)] + [(0, 0)] * (x.ndim - 1))

        return self.replace(visits=pad(self.visits), wins=pad(self.wins), presses=pad(self.presses))

    def add(self, step: Transition) -> Self:
        """Count one step, also one that waited or was blocked."""
        context, _, movement = step.next_obs[:3]
        presses = self.presses.at[context, step.action, movement].add(1.0)
        return self.arrived(step).replace(presses=presses)

    def rewards(self, cluster: Cluster, prior_count: Scalar) -> Float[Array, " places"]:
        """Return the reward estimate of the contexts in `cluster`, pooled."""
        return self.estimate(pooled(self.wins, cluster), pooled(self.visits, cluster), prior_count)

    def keys(self, cluster: Cluster, prior_count: Scalar) -> Float[Array, "keys 4"]:
        """Return P(key | movement) of the contexts in `cluster`, pooled."""
        return ops.key_estimate(pooled(self.presses, cluster), prior_count)

    def evidence(self, prior_count: Scalar, pool: Pool) -> dict[str, Array]:
        """Return the log-likelihoods of each of a pool's clusters."""
        reward = jax.vmap(self.log_likelihood, (0, 0, None))(
            pool(self.wins), pool(self.visits), prior_count
        )
        mapping = jax.vmap(ops.mapping_log_likelihood, (0, None))(pool(self.presses), prior_count)
        return by_partition(reward=reward, mapping=mapping)

    def gains(
        self, step: Transition, prior_count: Scalar, order: Any, pool: Pool
    ) -> dict[str, Array]:
        """Return how the step counted last changed the log-likelihoods of a pool's clusters.

        The clusters all hold the step's context, and the pool takes the contexts in `order`.
        """
        parts, movement = {}, step.next_obs[2]
        if not self.scored_by_trial:
            parts["reward"] = self.reward_gain(step, prior_count, order, pool)
            parts["reward"] = jnp.where(step.feedback, parts["reward"], 0.0)
        moved, presses = movement != WAIT, look_up(self.presses, (order, step.action))
        alike = total(jnp.where(jnp.arange(WAIT) == movement, presses[:, :WAIT], 0.0), axis=1)
        unlike, waits = total(presses[:, :WAIT], axis=1) - alike, presses[:, WAIT]
        mapping = ops.mapping_log_likelihood_gain(
            pool(alike) - moved, pool(unlike), pool(waits) - ~moved, moved, prior_count
        )
        if self.scored_by_trial:  # two partitions have this same gain; work it out once
            mapping = jax.lax.optimization_barrier(mapping)
        return by_partition(**parts, mapping=mapping)


def by_partition(**parts: Array) -> dict[str, Array]:
    """Return the reward and mapping parts of some log-likelihoods, with their sum as "joint"."""
    first, *others = parts.values()
    return parts | {"joint": sum(others, first)}


def pooled(by_context: Array, cluster: Cluster) -> Array:
    """Sum the leading axis over the contexts in `cluster`."""
    flat = by_context.reshape(len(cluster), -1)
    return total(flat * cluster[:, None]).reshape(by_context.shape[1:])
