"""Agents that cluster contexts under a Chinese restaurant prior."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.agents.clustering.counts import Cluster
from jaxrl_struct.agents.clustering.inference import Partitions
from jaxrl_struct.agents.clustering.model_based import GridState, ModelBased
from jaxrl_struct.core import POSITIVE, Scalar, Spec, Transition, param
from jaxrl_struct.envs import GoalGridSpec
from jaxrl_struct.ops.partitions import MAX_ITEMS


class Clustering(ModelBased):
    """Finds the best partitions of the contexts again before every step, and acts on them alone.

    Attributes:
        concentration: α, the prior's taste for new clusters.
    """

    concentration: Scalar = param(1.0, POSITIVE, fit=(0.01, 100.0))

    partitions: ClassVar[tuple[str, ...]]
    """The evidence behind each partition: "reward", "mapping", or "joint" for their sum."""

    def init(self, key: PRNGKeyArray, spec: Spec) -> GridState:
        contexts = self._grid_spec(spec).num_contexts
        partitions = Partitions.blank(contexts, self.partitions)
        return super().init(key, spec).replace(partitions=partitions)

    def transfer(self, state: GridState, spec: Spec) -> GridState:
        """Also score the counts afresh, as there may be new contexts or other hyperparameters."""
        state = super().transfer(state, spec)
        arrival, evidence = state.partitions.arrival, state.counts.evidence(self.prior_count)
        arrival = jnp.pad(arrival, (0, len(state.counts.visits) - len(arrival)), constant_values=-1)
        evidence = {name: evidence[name] for name in self.partitions}
        return state.replace(partitions=Partitions.of(arrival, evidence, self.concentration))

    def begin_episode(self, state: GridState, obs: Array) -> GridState:
        return state.replace(partitions=state.partitions.enter(obs[0], self.concentration))

    def learned(self, state: GridState, step: Transition) -> GridState:
        state = super().learned(state, step)
        gains = state.counts.gains(step, state.partitions.order, self.prior_count)
        return state.replace(partitions=state.partitions.observe(gains))

    def _grid_spec(self, spec: Spec) -> GoalGridSpec:
        spec = super()._grid_spec(spec)
        if spec.num_contexts > MAX_ITEMS:
            raise ValueError(
                f"goals lists {spec.num_contexts} contexts, but the exact search of "
                f"{type(self).__name__} takes at most {MAX_ITEMS}; use fewer, or FlatModelBased"
            )
        return spec


class JointClustering(Clustering):
    """Clusters contexts by goal and mapping together, so the two generalise as a pair."""

    partitions = ("joint",)

    def clusters(self, state: GridState, obs: Array) -> tuple[Cluster, Cluster]:
        return joint_clusters(state)


class IndependentClustering(Clustering):
    """Clusters contexts by goal and by mapping apart, so the two recombine freely."""

    partitions = ("reward", "mapping")

    def clusters(self, state: GridState, obs: Array) -> tuple[Cluster, Cluster]:
        return independent_clusters(state)


def joint_clusters(state: GridState) -> tuple[Cluster, Cluster]:
    """Return the one cluster that serves for both rewards and the mapping."""
    cluster = state.partitions.cluster("joint")
    return cluster, cluster


def independent_clusters(state: GridState) -> tuple[Cluster, Cluster]:
    """Return the cluster for rewards and the cluster for the mapping."""
    return state.partitions.cluster("reward"), state.partitions.cluster("mapping")
