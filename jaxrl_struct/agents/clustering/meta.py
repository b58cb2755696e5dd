"""The agent that learns whether to cluster jointly or independently."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.clustering.clustered import (
    Clustering,
    independent_clusters,
    joint_clusters,
)
from jaxrl_struct.agents.clustering.counts import Cluster, pooled
from jaxrl_struct.agents.clustering.model_based import INVERSE_TEMPERATURE, GridState
from jaxrl_struct.core import (
    PROBABILITY,
    Choice,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    param,
    static,
)

DOUBT = 0.001  # keeps one wrong prediction from ruling an actor out for good


class MetaClustering(Clustering):
    """Lets a joint or an independent agent act, weighted by how well each predicts rewards.

    Both learn from every step, and the actor is drawn anew at every step, as in the authors'
    corrected code. Each predicts u = R[s′], or 0 if its cluster never visited s′.

    Attributes:
        form: "bayesian" adds the log-likelihood of each reward to both log weights l. "rl"
            updates the actor's alone, by l ← l + η (r − u).
        meta_learning_rate: η, in the RL form.
        meta_inverse_temperature: Multiplies l before the softmax, in the RL form.
    """

    form: str = static("bayesian", Choice("bayesian", "rl"))
    meta_learning_rate: Scalar = param(0.2, PROBABILITY)
    meta_inverse_temperature: Scalar = param(5.0, INVERSE_TEMPERATURE)

    partitions = ("joint", "reward", "mapping")

    def uniforms_per_step(self, spec: Spec) -> int:
        return 2

    def init(self, key: PRNGKeyArray, spec: Spec) -> GridState:
        return super().init(key, spec).replace(log_weights=jnp.zeros(2))

    def joint_weight(self, state: GridState) -> Float[Array, ""]:
        """Return the probability that the joint agent acts."""
        sharpness = self.meta_inverse_temperature if self.form == "rl" else 1.0
        return jax.nn.sigmoid(sharpness * (state.log_weights[0] - state.log_weights[1]))

    def policy(self, state: GridState, obs: Array) -> Float[Array, " keys"]:
        weight = self.joint_weight(state)
        joint = self.key_probabilities(state, obs, joint_clusters(state))
        independent = self.key_probabilities(state, obs, independent_clusters(state))
        return jnp.log(weight * joint + (1 - weight) * independent)

    def act(
        self, noise: Noise, state: GridState, obs: Array
    ) -> tuple[GridState, Array, dict[str, Any]]:
        """Draw the actor first, so that only one of the two has to plan."""
        jointly = noise[1] < self.joint_weight(state)
        keys = self.key_probabilities(state, obs, _actors_clusters(state, jointly))
        return state, ops.draw(noise[0], keys), {"acted_jointly": jointly}

    def update(self, state: GridState, transition: Transition) -> tuple[GridState, Signals]:
        """Learn; the signals describe the actor, or the likelier one if the choice was given."""
        weight = self.joint_weight(state)
        if self.form == "rl" and "acted_jointly" not in transition.extras:
            raise ValueError("the RL form learns from who acted; pass the extras that act returns")
        jointly = transition.extras.get("acted_jointly", weight >= 0.5)
        actors = joint_clusters(state), independent_clusters(state)
        cell = transition.next_obs[1]
        predicted = jnp.stack([self._prediction(state, rewards, cell) for rewards, _ in actors])
        if self.form == "rl":
            acted = jnp.stack([jointly, ~jointly])
            change = acted * self.meta_learning_rate * (transition.reward - predicted)
        else:
            chance = jnp.maximum((1 - DOUBT) * predicted, DOUBT)
            change = jnp.log(jnp.where(transition.reward > 0, chance, 1 - chance))
        signals = self.beliefs(state, _actors_clusters(state, jointly))
        signals |= {"joint_weight": weight, "acted_jointly": jointly}
        learned = self.learned(state, transition)
        return learned.replace(log_weights=state.log_weights + change), signals

    def _prediction(self, state: GridState, cluster: Cluster, cell: Array) -> Float[Array, ""]:
        wins = pooled(state.counts.wins[:, cell], cluster)
        visits = pooled(state.counts.visits[:, cell], cluster)
        return jnp.where(visits > 0, ops.reward_estimate(wins, visits, self.prior_count), 0.0)


def _actors_clusters(state: GridState, jointly: Bool[Array, ""]) -> tuple[Cluster, Cluster]:
    joint, (rewards, mapping) = joint_clusters(state)[0], independent_clusters(state)
    return jnp.where(jointly, joint, rewards), jnp.where(jointly, joint, mapping)
