"""C-TS that must also find out which dimension of the input is the context."""

import math
from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.agents.tasksets.cts import CTS
from jaxrl_struct.agents.tasksets.task_sets import TaskSets
from jaxrl_struct.core import Signals, Transition
from jaxrl_struct.core.fields import fields_of
from jaxrl_struct.core.small import total
from jaxrl_struct.envs.trials import Trial, TrialSpec
from jaxrl_struct.ops.mixtures import log_mixture, log_softmax


class GeneralisedState(struct.PyTreeNode):
    """The three experts' task-sets, and their normalised log weights."""

    experts: tuple[TaskSets, ...]
    log_weights: Float[Array, "3"]


class GeneralisedCTS(CTS):
    """Weighs C-TS, its twin with context and stimulus swapped, and a flat learner.

    All three learn from every trial, and each one's weight is multiplied by its evidence.
    """

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> Any:
        swapped = TrialSpec.sized(spec.num_actions, spec.num_stimuli, (spec.num_contexts,))
        blank = super().blank
        experts = tuple(blank(key, each) for each in (spec, swapped, spec))
        return GeneralisedState(experts, jnp.full(3, -math.log(3)))

    def idle(self, state: Any) -> Any:
        return state.replace(experts=tuple(map(super().idle, state.experts)))

    def policy(self, state: Any, obs: Trial) -> Float[Array, " actions"]:
        policies = [expert.policy(held, seen) for expert, held, seen in self._experts(state, obs)]
        return log_mixture(jnp.exp(state.log_weights), jnp.stack(policies))

    def learned(self, state: Any, trial: Transition) -> tuple[Any, Signals]:
        experts = self._experts(state, trial.obs)
        results = [expert.learned(held, trial.replace(obs=seen)) for expert, held, seen in experts]
        surprises, values = (jnp.stack([s[k] for _, s in results]) for k in ("surprise", "value"))
        weights = jnp.exp(state.log_weights)
        value = total(weights * values)
        signals = {
            "expert_weights": weights,
            "expert_error": trial.reward - values,
            "value": value,
            "structure_error": trial.reward - value,
        }
        log_weights = log_softmax(state.log_weights - surprises)
        return GeneralisedState(tuple(held for held, _ in results), log_weights), signals

    def _experts(self, state: GeneralisedState, obs: Trial) -> list[tuple[CTS, TaskSets, Trial]]:
        plain = CTS(**{name: getattr(self, name) for name in fields_of(CTS)})
        swapped = obs.replace(context=obs.stimulus, stimulus=obs.context)
        experts = plain, plain, plain.replace(concentration=math.inf)
        return list(zip(experts, state.experts, (obs, swapped, obs), strict=True))
