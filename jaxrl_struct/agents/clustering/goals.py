"""The two models of a goal: a hidden cell, or one of a few visible labels."""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrl_struct import ops
from jaxrl_struct.agents.clustering.counts import Cluster, Counts, by_partition, pooled
from jaxrl_struct.agents.clustering.inference import Pool
from jaxrl_struct.core import Scalar, Transition
from jaxrl_struct.core.small import look_up, total
from jaxrl_struct.envs import GoalGridSpec
from jaxrl_struct.envs.grid_geometry import WAIT
from jaxrl_struct.envs.visible_goals import LabelledSpec

WRONG_GOAL_COST = 0.1


def blank_counts(spec: GoalGridSpec) -> Counts:
    """Return the counts of an agent with no experience, for the goals that the task has."""
    presses = jnp.zeros((spec.num_contexts, spec.num_actions, WAIT + 1))
    if isinstance(spec, LabelledSpec):
        by_label = jnp.zeros((spec.num_contexts, spec.num_goals))
        return LabelCounts(by_label, by_label, presses, by_label[0], by_label[0])
    by_cell = jnp.zeros((spec.num_contexts, len(spec.successors)))
    return CellCounts(by_cell, by_cell, presses)


class CellCounts(Counts):
    """Every step is an arrival at a cell, and any cell may be the goal."""

    softmaxes = 2
    scored_by_trial = False

    def arrived(self, step: Transition) -> Self:
        context, cell, _ = step.next_obs
        return self.replace(
            visits=self.visits.at[context, cell].add(1.0 * step.feedback),
            wins=self.wins.at[context, cell].add(step.reward * step.feedback),
        )

    def estimate(self, wins: Array, visits: Array, prior_count: Scalar) -> Array:
        return ops.reward_estimate(wins, visits, prior_count)

    def log_likelihood(self, wins: Array, visits: Array, prior_count: Scalar) -> Array:
        return ops.reward_log_likelihood(wins, visits, prior_count)

    def reward_gain(self, step: Transition, prior_count: Scalar, order: Any, pool: Pool) -> Array:
        cell = step.next_obs[1]
        won, wins = step.reward > 0, look_up(self.wins, (order, cell))
        losses = look_up(self.visits, (order, cell)) - wins
        alike, unlike = jnp.where(won, wins, losses), jnp.where(won, losses, wins)
        return ops.reward_log_likelihood_gain(pool(alike) - 1, pool(unlike), won, prior_count)

    def payoffs(self, estimate: Array, obs: Array, cells: int) -> tuple[Array, None]:
        return estimate, None

    def prediction(
        self, cluster: Cluster, step: Transition, prior_count: Scalar
    ) -> tuple[Float[Array, ""], bool]:
        """Predict R[s′], or 0 at a cell that the cluster never visited."""
        cell = step.next_obs[1]
        wins, visits = pooled(self.wins[:, cell], cluster), pooled(self.visits[:, cell], cluster)
        return jnp.where(visits > 0, self.estimate(wins, visits, prior_count), 0.0), True


class LabelCounts(Counts):
    """Only a trial's last step is an arrival, at a label. Observations show the labels' cells.

    Attributes:
        last_visit, last_win: What the last step added, until the partitions have scored it.
    """

    last_visit: Float[Array, " places"]
    last_win: Float[Array, " places"]

    softmaxes = 1
    scored_by_trial = True

    def arrived(self, step: Transition) -> Self:
        context, visit = (
            step.next_obs[0],
            (_reached(step) & step.feedback).astype(self.visits.dtype),
        )
        win = visit * step.reward
        return self.replace(
            visits=self.visits.at[context].add(visit),
            wins=self.wins.at[context].add(win),
            last_visit=visit,
            last_win=win,
        )

    def estimate(self, wins: Array, visits: Array, prior_count: Scalar) -> Array:
        return ops.goal_estimate(wins, visits, prior_count)

    def log_likelihood(self, wins: Array, visits: Array, prior_count: Scalar) -> Array:
        return ops.goal_log_likelihood(wins, visits, prior_count)

    def trial_gains(self, prior_count: Scalar, order: Any, pool: Pool) -> dict[str, Array]:
        """Return how the last arrival changed the log-likelihoods of a pool's clusters."""
        # One vector over the clusters for each label; a table would not vectorise.
        wins, visits = ([pool(x) for x in look_up(t, order).T] for t in (self.wins, self.visits))
        now = ops.goal_log_likelihood(wins, visits, prior_count)
        wins = [x - last for x, last in zip(wins, self.last_win, strict=True)]
        visits = [x - last for x, last in zip(visits, self.last_visit, strict=True)]
        return by_partition(reward=now - ops.goal_log_likelihood(wins, visits, prior_count))

    def scored(self) -> Self:
        nothing = jnp.zeros_like(self.last_visit)
        return self.replace(last_visit=nothing, last_win=nothing)

    def payoffs(self, estimate: Array, obs: Array, cells: int) -> tuple[Array, Array]:
        """A goal is worth p − 0.1 (1 − p), again on every step of the plan."""
        holds = obs[3:, None] == jnp.arange(cells)
        worth = estimate - WRONG_GOAL_COST * (1 - estimate)
        return total(jnp.where(holds, worth[:, None], 0.0)), total(holds.astype(jnp.int32)) > 0

    def prediction(
        self, cluster: Cluster, step: Transition, prior_count: Scalar
    ) -> tuple[Float[Array, ""], Array]:
        """Predict p[g] on reaching goal g."""
        reached = _reached(step)
        chance = total(jnp.where(reached, self.rewards(cluster, prior_count), 0.0))
        return chance, total(reached.astype(jnp.int32)) > 0


def _reached(step: Transition) -> Array:
    return step.next_obs[3:] == step.next_obs[1]
