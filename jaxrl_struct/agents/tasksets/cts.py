"""The context and task-set model of Collins & Frank (2013)."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.agents.tabular import INVERSE_TEMPERATURE
from jaxrl_struct.agents.tasksets.task_sets import TaskSets
from jaxrl_struct.agents.tasksets.trial_agent import TrialAgent
from jaxrl_struct.core import (
    PROBABILITY,
    Choice,
    Interval,
    Scalar,
    Signals,
    Transition,
    param,
    static,
)
from jaxrl_struct.core.domains import float_dtype
from jaxrl_struct.core.small import first_largest, pick, total
from jaxrl_struct.envs.trials import Trial, TrialSpec
from jaxrl_struct.ops.mixtures import log_softmax, softmax_mixture


def _concentration_domain(name: str, value: Any) -> Any:
    if np.shape(value) == () and value == math.inf:
        return np.asarray(value, float_dtype())
    return Interval(1e-12)(name, value)


class TaskSetLearner(TrialAgent):
    """Infers each context's task-set by Bayes' rule. A subclass says how likely an outcome is.

    Attributes:
        concentration: α, the prior's taste for new task-sets. Infinity never reuses one.
        prior_strength: n₀, the pseudo-count of each outcome.
        forgetting: φ, the share of all counts that is lost on each trial.
    """

    concentration: Scalar = param(2.0, _concentration_domain, fit=(0.1, 100.0))
    prior_strength: Scalar = param(0.3, Interval(1e-6, 1e6), fit=(0.01, 10.0))
    forgetting: Scalar = param(0.12, PROBABILITY, fit=(0.0, 1.0))

    needs = ("context", "stimulus")
    smooth_likelihood = False

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> TaskSets:
        return TaskSets.blank(spec.num_contexts, spec.num_stimuli, spec.num_actions)

    def idle(self, state: TaskSets) -> TaskSets:
        return state.faded(self.forgetting)

    def inferred(
        self, state: TaskSets, trial: Transition, likelihoods: Float[Array, " sets"], reward: Scalar
    ) -> tuple[TaskSets, Signals]:
        """Update on each task-set's likelihood ℓ of the outcome. The evidence is Z = Σ P ℓ."""
        prior = state.prior(trial.obs.context, self.concentration)
        evidence = total(prior * likelihoods)
        posterior = prior * likelihoods * (1 / evidence)
        place = trial.obs.context, trial.obs.stimulus, trial.action
        task_set = first_largest(jnp.where(trial.feedback, posterior, prior))
        signals = {"beliefs": prior, "task_set": task_set, "surprise": -jnp.log(evidence)}
        return state.updated(place, posterior, reward, self.forgetting), signals


class CTS(TaskSetLearner):
    """Clusters contexts into task-sets under a Chinese restaurant prior (Collins & Frank 2013).

    Task-set k values action a at Q = (n₀ + W) / (2 n₀ + W + L), and chooses by softmax(β Q).

    Attributes:
        inverse_temperature: β.
        lapse: ε, the chance of choosing at random.
        selection: "mix" weights the task-sets' policies by belief; "map" follows the likeliest.
    """

    inverse_temperature: Scalar = param(7.0, INVERSE_TEMPERATURE, fit=(0.0, 50.0))
    lapse: Scalar = param(0.0, PROBABILITY, fit=(0.0, 1.0))
    selection: str = static("mix", Choice("mix", "map"))

    def expected(self, wins: Array, losses: Array) -> Array:
        """Return Q."""
        return (self.prior_strength + wins) / (2 * self.prior_strength + wins + losses)

    def policy(self, state: TaskSets, obs: Trial) -> Float[Array, " actions"]:
        beliefs, counts = state.prior(obs.context, self.concentration), state.counts(obs.stimulus)
        if self.selection == "map":
            best = first_largest(beliefs)
            beliefs, counts = jnp.ones(1), [pick(x, best)[None] for x in counts]
        preferences = self.inverse_temperature * self.expected(*counts)
        return softmax_mixture(beliefs, preferences, obs.available, self.lapse)

    def learned(self, state: TaskSets, trial: Transition) -> tuple[TaskSets, Signals]:
        wins, losses = (pick(x, trial.action, axis=1) for x in state.counts(trial.obs.stimulus))
        # Swapping the counts gives 1 − Q, which rounding would otherwise turn to 0.
        alike, unlike = (jnp.where(trial.reward > 0, *x) for x in ((wins, losses), (losses, wins)))
        state, signals = self.inferred(state, trial, self.expected(alike, unlike), trial.reward)
        value = total(signals["beliefs"] * self.expected(wins, losses))
        surprise = jnp.where(trial.feedback, signals["surprise"], 0)
        return state, signals | {
            "value": value,
            "structure_error": trial.reward - value,
            "surprise": surprise,
        }


class FlatCTS(CTS):
    """C-TS with a task-set of its own for every context, so that nothing transfers."""

    concentration: Scalar = param(math.inf, _concentration_domain)

    smooth_likelihood = True

    def learned(self, state: TaskSets, trial: Transition) -> tuple[TaskSets, Signals]:
        state, signals = super().learned(state, trial)
        signals["reward_error"] = signals.pop("structure_error")
        return state, signals


class ObservingCTS(TaskSetLearner):
    """C-TS for an infant who watches actions, and whose surprise stands for looking time.

    Task-set k expects action a with probability (n₀ + M[k, s, a]) / Σₐ′ (n₀ + M[k, s, a′]), where
    M counts what it was shown. Rewards play no part.
    """

    forgetting = 0.0

    def expected(self, state: TaskSets, obs: Trial) -> Float[Array, "sets actions"]:
        """Return each task-set's prediction of the action."""
        counts = self.prior_strength + state.counts(obs.stimulus)[0]
        return counts / total(counts, axis=1)[:, None]

    def policy(self, state: TaskSets, obs: Trial) -> Float[Array, " actions"]:
        beliefs = state.prior(obs.context, self.concentration)
        predicted = total(beliefs[:, None] * self.expected(state, obs))
        return log_softmax(jnp.log(predicted), obs.available)

    def learned(self, state: TaskSets, trial: Transition) -> tuple[TaskSets, Signals]:
        likelihoods = pick(self.expected(state, trial.obs), trial.action, axis=1)
        return self.inferred(state, trial, likelihoods, 1.0)
