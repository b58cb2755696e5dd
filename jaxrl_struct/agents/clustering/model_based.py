"""Planning on counts pooled over a cluster of contexts, and the agent that pools nothing."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.clustering.counts import Cluster, Counts
from jaxrl_struct.agents.clustering.inference import Partitions
from jaxrl_struct.core import Agent, Interval, Scalar, Signals, Spec, Transition, param
from jaxrl_struct.core.small import total
from jaxrl_struct.envs import GoalGridSpec

DISCOUNT = Interval(0, 0.999)
INVERSE_TEMPERATURE = Interval(0, 1e6)


class GridState(struct.PyTreeNode):
    """An agent's map and counts, with its partitions and actor weights if it has any."""

    successors: Int[Array, "width height 4"]
    counts: Counts
    partitions: Partitions | Any = None
    log_weights: Float[Array, "2"] | Any = None


class ModelBased(Agent):
    """Plans afresh before every step. A subclass says which contexts pool their counts.

    Attributes:
        discount: γ.
        inverse_temperature: β.
        prior_count: ε, the pseudo-count of both estimates.
        planning_tolerance: Planning stops after a sweep that changes no value by more.
    """

    discount: Scalar = param(0.75, DISCOUNT, fit=(0.0, 0.99))
    inverse_temperature: Scalar = param(5.0, INVERSE_TEMPERATURE, fit=(0.0, 100.0))
    prior_count: Scalar = param(0.01, Interval(1e-12, 1e6))
    planning_tolerance: Scalar = param(0.01, Interval(0, open_low=True))

    serial_work = True

    def clusters(self, state: GridState, obs: Array) -> tuple[Cluster, Cluster]:
        """Return the contexts pooled for rewards, and those pooled for the mapping."""
        raise NotImplementedError

    def init(self, key: PRNGKeyArray, spec: Spec) -> GridState:
        spec = self._grid_spec(spec)
        return GridState(spec.successors.reshape(*spec.size, -1), Counts.blank(spec))

    def transfer(self, state: GridState, spec: Spec) -> GridState:
        """Take the new task's map. A context keeps its number, and higher numbers are new."""
        spec = self._grid_spec(spec)
        learned = state.successors.shape[:2], state.counts.presses.shape[1]
        if learned != (spec.size, spec.num_actions):
            raise ValueError(
                f"start was trained on size {learned[0]} with {learned[1]} keys; "
                "give the new task the same size, and mappings of the same length"
            )
        counts = state.counts.widened(spec.num_contexts)
        return state.replace(successors=spec.successors.reshape(*spec.size, -1), counts=counts)

    def policy(self, state: GridState, obs: Array) -> Float[Array, " keys"]:
        return jnp.log(self.key_probabilities(state, obs, self.clusters(state, obs)))

    def update(self, state: GridState, transition: Transition) -> tuple[GridState, Signals]:
        signals = self.beliefs(state, self.clusters(state, transition.obs))
        return self.learned(state, transition), signals

    def learned(self, state: GridState, step: Transition) -> GridState:
        """Return the state after counting one step."""
        return state.replace(counts=state.counts.add(step))

    def beliefs(self, state: GridState, clusters: tuple[Cluster, Cluster]) -> Signals:
        """Return the clusters and their estimates, as signals."""
        return {
            "reward_cluster": clusters[0],
            "mapping_cluster": clusters[1],
            "reward_estimate": state.counts.rewards(clusters[0], self.prior_count),
            "key_estimate": state.counts.keys(clusters[1], self.prior_count),
        }

    def key_probabilities(
        self, state: GridState, obs: Array, clusters: tuple[Cluster, Cluster]
    ) -> Float[Array, " keys"]:
        """Return P(a) = Σₘ p[m] P(a | m), where p = softmax(β softmax(β Q)).

        The authors' code applies the softmax twice, and their results depend on it.
        """
        beliefs, cell, beta = self.beliefs(state, clusters), obs[1], self.inverse_temperature
        successors = state.successors.reshape(-1, 4)
        values = ops.arrival_values(
            beliefs["reward_estimate"], successors, self.discount, self.planning_tolerance
        )
        movements = ops.softmax(ops.softmax(values[successors[cell]], beta), beta)
        return total(beliefs["key_estimate"] * movements, axis=1)

    def _grid_spec(self, spec: Spec) -> GoalGridSpec:
        if not isinstance(spec, GoalGridSpec):
            raise ValueError(f"{type(self).__name__} plans on a grid of contexts; use GoalGrid")
        return spec


class FlatModelBased(ModelBased):
    """Learns every context from scratch, and plans on what it has learned there.

    The defaults γ = 0.8 and β = 100 are those of the published runs, and differ from the
    clustering agents'.
    """

    discount: Scalar = param(0.8, DISCOUNT, fit=(0.0, 0.99))
    inverse_temperature: Scalar = param(100.0, INVERSE_TEMPERATURE, fit=(0.0, 100.0))

    def clusters(self, state: GridState, obs: Array) -> tuple[Cluster, Cluster]:
        alone = jnp.arange(len(state.counts.visits)) == obs[0]
        return alone, alone
