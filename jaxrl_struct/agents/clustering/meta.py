"""The agent that learns whether to cluster jointly or independently."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.clustering.clustered import (
    Clustering,
    independent_clusters,
    joint_clusters,
)
from jaxrl_struct.agents.clustering.counts import Cluster
from jaxrl_struct.agents.clustering.model_based import GridState, keyword
from jaxrl_struct.agents.tabular import INVERSE_TEMPERATURE
from jaxrl_struct.core import (
    PROBABILITY,
    Choice,
    Interval,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    param,
    static,
)

DOUBT = 0.001  # keeps one wrong prediction from ruling an actor out for good
CERTAIN, TINY = 80.0, 1e-36  # log-odds that float32 still holds as odds, and a floor beside them


class MetaClustering(Clustering):
    """Lets a joint or an independent agent act, weighted by how well each predicts rewards.

    Both learn from every step. Each predicts u = R[s′], or 0 if its cluster never visited s′; with
    labelled goals, it predicts u = p[g] on reaching goal g.

    Attributes:
        form: "bayesian" adds the log-likelihood of each reward to both log weights l. "rl"
            updates the actor's alone, by l ← l + η (r − u).
        meta_learning_rate: η, in the RL form.
        meta_inverse_temperature: Multiplies l before the softmax, in the RL form.
        draw_actor: At every "step", as in the authors' corrected code of 2018, or once in a
            "trial", as in 2020.
        start_joint_weight: z, which starts l at log z and log(1 − z), up to a constant.
    """

    form: str = static("bayesian", Choice("bayesian", "rl"))
    meta_learning_rate: Scalar = param(0.2, PROBABILITY)
    meta_inverse_temperature: Scalar = param(5.0, INVERSE_TEMPERATURE)
    draw_actor: str = keyword(static("step", Choice("step", "trial")))
    start_joint_weight: Scalar = keyword(param(0.5, Interval(1e-7, 1 - 1e-7)))

    partitions = ("joint", "reward", "mapping")
    own_published: ClassVar = {
        "LabelledGoals": Clustering.own_published["LabelledGoals"] | {"draw_actor": "trial"}
    }

    def uniforms_per_step(self, spec: Spec) -> int:
        return 2

    def init(self, key: PRNGKeyArray, spec: Spec) -> GridState:
        log_weights = jnp.log(2 * jnp.array([self.start_joint_weight, 1 - self.start_joint_weight]))
        return self._with_actor_undrawn(super().init(key, spec).replace(log_weights=log_weights))

    def begin_episode(self, state: GridState, obs: Array) -> GridState:
        return self._with_actor_undrawn(super().begin_episode(state, obs))

    def joint_weight(self, state: GridState) -> Float[Array, ""]:
        """Return the probability that a newly drawn actor is the joint agent."""
        return jax.nn.sigmoid(self._fresh_log_odds(state))

    def policy(self, state: GridState, obs: Array) -> Float[Array, " keys"]:
        joint, independent = self._shares(state, obs)
        return jnp.log(joint + independent)

    def act(
        self, noise: Noise, state: GridState, obs: Array
    ) -> tuple[GridState, Array, dict[str, Any]]:
        """Draw the actor first, so that only one of the two has to plan."""
        jointly = noise[1] < jax.nn.sigmoid(self._log_odds(state))
        keys = self.key_probabilities(state, obs, _actors_clusters(state, jointly))
        if self.draw_actor == "trial":
            state = state.replace(trial_log_odds=jnp.where(jointly, CERTAIN, -CERTAIN))
        return state, ops.draw(noise[0], keys), {"acted_jointly": jointly}

    def update(self, state: GridState, transition: Transition) -> tuple[GridState, Signals]:
        """Learn; the signals describe the actor, or the likelier one if the choice was given."""
        is_given = "acted_jointly" not in transition.extras
        if self.form == "rl" and is_given:
            raise ValueError(
                "the RL form learns from who acted, so given choices have no likelihood; "
                "its update needs the extras that act returns"
            )
        jointly = transition.extras.get("acted_jointly", self._log_odds(state) >= 0)
        signals = self.beliefs(state, _actors_clusters(state, jointly))
        signals |= {"joint_weight": self.joint_weight(state), "acted_jointly": jointly}
        learned = self.learned(state, transition)
        if self.draw_actor == "trial" and is_given:
            # The trial's actor is hidden, and each key is evidence of who it is.
            joint, independent = (p[transition.action] for p in self._shares(state, transition.obs))
            log_odds = jnp.log(joint + TINY) - jnp.log(independent + TINY)
            learned = learned.replace(trial_log_odds=log_odds)

        # No cluster may know the reward that it predicts. With labels, it has seen the movement.
        judged = learned if state.counts.scored_by_trial else state
        (joint, tested), (independent, _) = (
            state.counts.prediction(rewards, transition, self.prior_count)
            for rewards, _ in (joint_clusters(judged), independent_clusters(judged))
        )
        predicted = jnp.stack([joint, independent])
        if self.form == "rl":
            acted = jnp.stack([jointly, ~jointly])
            change = acted * self.meta_learning_rate * (transition.reward - predicted)
        else:
            chance = jnp.maximum((1 - DOUBT) * predicted, DOUBT)
            change = jnp.log(jnp.where(transition.reward > 0, chance, 1 - chance))
        change *= tested & transition.feedback
        return learned.replace(log_weights=state.log_weights + change), signals

    def _fresh_log_odds(self, state: GridState) -> Float[Array, ""]:
        sharpness = self.meta_inverse_temperature if self.form == "rl" else 1.0
        return sharpness * (state.log_weights[0] - state.log_weights[1])

    def _log_odds(self, state: GridState) -> Float[Array, ""]:
        """Return the log-odds that the joint agent takes this step."""
        return state.trial_log_odds if self.draw_actor == "trial" else self._fresh_log_odds(state)

    def _with_actor_undrawn(self, state: GridState) -> GridState:
        if self.draw_actor == "step":
            return state
        return state.replace(trial_log_odds=self._fresh_log_odds(state))

    def _shares(self, state: GridState, obs: Array) -> tuple[Array, Array]:
        """Return the probability that the joint agent acts and presses each key; and the other."""
        log_odds = self._log_odds(state)
        joint = self.key_probabilities(state, obs, joint_clusters(state))
        independent = self.key_probabilities(state, obs, independent_clusters(state))
        return jax.nn.sigmoid(log_odds) * joint, jax.nn.sigmoid(-log_odds) * independent


def _actors_clusters(state: GridState, jointly: Bool[Array, ""]) -> tuple[Cluster, Cluster]:
    joint, (rewards, mapping) = joint_clusters(state)[0], independent_clusters(state)
    return jnp.where(jointly, joint, rewards), jnp.where(jointly, joint, mapping)
