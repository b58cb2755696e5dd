"""What each context has taught an agent."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct import ops
from jaxrl_struct.core import Scalar, Transition
from jaxrl_struct.core.small import look_up, total
from jaxrl_struct.envs import GoalGridSpec
from jaxrl_struct.envs.grid_geometry import WAIT

Cluster = Bool[Array, " contexts"]


class Counts(struct.PyTreeNode):
    """Steps that ended in each cell, those of them that paid, and what each key did."""

    visits: Float[Array, "contexts cells"]
    wins: Float[Array, "contexts cells"]
    presses: Float[Array, "contexts keys 5"]

    @classmethod
    def blank(cls, spec: GoalGridSpec) -> Self:
        """Return the counts of an agent with no experience."""
        by_cell = jnp.zeros((spec.num_contexts, len(spec.successors)))
        return cls(by_cell, by_cell, jnp.zeros((spec.num_contexts, spec.num_actions, WAIT + 1)))

    def widened(self, contexts: int) -> Self:
        """Add contexts without data until there are at least `contexts`."""
        more = max(contexts - len(self.visits), 0)
        return jax.tree.map(lambda x: jnp.pad(x, [(0, more)] + [(0, 0)] * (x.ndim - 1)), self)

    def add(self, step: Transition) -> Self:
        """Count one step, also one that waited or was blocked."""
        context, cell, movement = step.next_obs
        return self.replace(
            visits=self.visits.at[context, cell].add(1.0),
            wins=self.wins.at[context, cell].add(step.reward),
            presses=self.presses.at[context, step.action, movement].add(1.0),
        )

    def rewards(self, cluster: Cluster, prior_count: Scalar) -> Float[Array, " cells"]:
        """Return the reward estimate of the contexts in `cluster`, pooled."""
        wins, visits = pooled(self.wins, cluster), pooled(self.visits, cluster)
        return ops.reward_estimate(wins, visits, prior_count)

    def keys(self, cluster: Cluster, prior_count: Scalar) -> Float[Array, "keys 4"]:
        """Return P(key | movement) of the contexts in `cluster`, pooled."""
        return ops.key_estimate(pooled(self.presses, cluster), prior_count)

    def evidence(self, prior_count: Scalar) -> dict[str, Float[Array, " subsets"]]:
        """Return the log-likelihoods of every subset of the contexts."""

        def score(counts: Counts) -> dict[str, Array]:
            reward = ops.reward_log_likelihood(counts.wins, counts.visits, prior_count)
            return _by_partition(reward, ops.mapping_log_likelihood(counts.presses, prior_count))

        return jax.vmap(score)(jax.tree.map(ops.subset_sums, self))

    def gains(
        self, step: Transition, order: Int[Array, " contexts"], prior_count: Scalar
    ) -> dict[str, Float[Array, " subsets"]]:
        """Return how the step counted last changed both log-likelihoods of every cluster.

        The clusters are the last context of `order` joined with each subset of the others.
        """

        def earlier(by_context: Array, newest: Array | float = 0.0) -> Array:
            return (by_context[-1] - newest) + ops.subset_sums(by_context[:-1])

        _, cell, movement = step.next_obs
        won, wins = step.reward > 0, look_up(self.wins, (order, cell))
        losses = look_up(self.visits, (order, cell)) - wins
        alike, unlike = jnp.where(won, wins, losses), jnp.where(won, losses, wins)
        reward = ops.reward_log_likelihood_gain(
            earlier(alike, 1), earlier(unlike), won, prior_count
        )

        moved, presses = movement != WAIT, look_up(self.presses, (order, step.action))
        alike = total(jnp.where(jnp.arange(WAIT) == movement, presses[:, :WAIT], 0.0), axis=1)
        unlike, waits = total(presses[:, :WAIT], axis=1) - alike, presses[:, WAIT]
        mapping = ops.mapping_log_likelihood_gain(
            earlier(alike, moved), earlier(unlike), earlier(waits, ~moved), moved, prior_count
        )
        return _by_partition(reward, mapping)


def _by_partition(reward: Array, mapping: Array) -> dict[str, Array]:
    return {"reward": reward, "mapping": mapping, "joint": reward + mapping}


def pooled(by_context: Array, cluster: Cluster) -> Array:
    """Sum the leading axis over the contexts in `cluster`."""
    flat = by_context.reshape(len(cluster), -1)
    return total(flat * cluster[:, None]).reshape(by_context.shape[1:])
