"""Agents that cluster contexts under a Chinese restaurant prior."""

import math
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.agents.clustering import beam
from jaxrl_struct.agents.clustering.counts import Cluster
from jaxrl_struct.agents.clustering.exact import Exact
from jaxrl_struct.agents.clustering.goals import LabelCounts
from jaxrl_struct.agents.clustering.inference import Partitions
from jaxrl_struct.agents.clustering.model_based import GridState, ModelBased, keyword
from jaxrl_struct.core import POSITIVE, Interval, Scalar, Spec, Transition, optional, param, static
from jaxrl_struct.ops.partitions import MAX_ITEMS


class Clustering(ModelBased):
    """Finds the best partitions of the contexts again before every step, and acts on them alone.

    Attributes:
        concentration: α, the prior's taste for new clusters.
        beam_width: Search a beam of this many partitions, or of one for each context if that is
            more. With None the search is exact up to 14 contexts, and a beam of 128 beyond.
    """

    concentration: Scalar = param(1.0, POSITIVE, fit=(0.01, 100.0))
    beam_width: int | None = keyword(
        static(None, optional(Interval(1, beam.MAX_WIDTH, integer=True)))
    )

    smooth_likelihood = False

    partitions: ClassVar[tuple[str, ...]]
    """The evidence behind each partition: "reward", "mapping", or "joint" for their sum."""

    own_published: ClassVar = {"LabelledGoals": {"concentration": math.exp(-0.5)}}

    def init(self, key: PRNGKeyArray, spec: Spec) -> GridState:
        state = super().init(key, spec)
        return state.replace(partitions=self._blank_partitions(len(state.counts.visits)))

    def transfer(self, state: GridState, spec: Spec) -> GridState:
        """Also score the counts afresh, as there may be new contexts or other hyperparameters."""
        state = super().transfer(state, spec)
        contexts, arrival = len(state.counts.visits), state.partitions.arrival
        arrival = jnp.pad(arrival, (0, contexts - len(arrival)), constant_values=-1)
        evidence = partial(state.counts.evidence, self.prior_count)
        blank = self._blank_partitions(contexts)
        return state.replace(partitions=blank.having_seen(arrival, evidence, self.concentration))

    def begin_episode(self, state: GridState, obs: Array) -> GridState:
        counts, partitions = state.counts, state.partitions
        if isinstance(counts, LabelCounts):
            # The branch also keeps XLA from fusing the scoring into the look-ups that follow.
            partitions = jax.lax.cond(
                counts.last_visit.any(),
                lambda: state.partitions.observe(partial(counts.trial_gains, self.prior_count)),
                lambda: state.partitions,
            )
        evidence = partial(counts.evidence, self.prior_count)
        partitions = partitions.enter(obs[0], evidence, self.concentration)
        return state.replace(counts=counts.scored(), partitions=partitions)

    def learned(self, state: GridState, step: Transition) -> GridState:
        state = super().learned(state, step)
        gains = partial(state.counts.gains, step, self.prior_count)
        return state.replace(partitions=state.partitions.observe(gains))

    def _blank_partitions(self, contexts: int) -> Partitions:
        if self.beam_width is None and contexts <= MAX_ITEMS:
            return Exact.blank(contexts, self.partitions)
        if contexts > beam.MAX_CONTEXTS:
            raise ValueError(
                f"the task has {contexts} contexts, but {type(self).__name__} takes at most "
                f"{beam.MAX_CONTEXTS}; use fewer, or FlatModelBased"
            )
        return beam.Beam.blank(contexts, self.partitions, self.beam_width or beam.DEFAULT_WIDTH)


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
