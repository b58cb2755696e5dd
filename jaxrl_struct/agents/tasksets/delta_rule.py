"""The flat Q-learner that structured models are compared with."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.agents.tabular import INVERSE_TEMPERATURE
from jaxrl_struct.agents.tasksets.trial_agent import (
    TrialAgent,
    by_input,
    chosen,
    row,
)
from jaxrl_struct.core import (
    PROBABILITY,
    REAL,
    Interval,
    Scalar,
    Signals,
    Transition,
    optional,
    param,
)
from jaxrl_struct.core.small import pick
from jaxrl_struct.envs.trials import Trial, TrialSpec
from jaxrl_struct.ops.mixtures import log_softmax


class DeltaRule(TrialAgent):
    """Flat Q-learning for trial tasks: Q[c, s, a] += α (r − Q[c, s, a]), with softmax choice.

    Attributes:
        learning_rate: α.
        inverse_temperature: β.
        initial_value: Where Q starts; by default at 1 / the number of actions.
    """

    learning_rate: Scalar = param(0.3, PROBABILITY, fit=(0.0, 1.0))
    inverse_temperature: Scalar = param(5.0, INVERSE_TEMPERATURE, fit=(0.0, 50.0))
    initial_value: Any = param(None, optional(REAL))

    def reward_domain(self) -> Interval:
        return REAL

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> Array:
        given = self.initial_value
        return by_input(spec, 1 / spec.num_actions if given is None else given)

    def policy(self, state: Array, obs: Trial) -> Float[Array, " actions"]:
        return log_softmax(self.inverse_temperature * row(state, obs), obs.available)

    def learned(self, state: Array, trial: Transition) -> tuple[Array, Signals]:
        value = pick(row(state, trial.obs), trial.action)
        error = trial.reward - value
        state = jnp.where(chosen(state, trial), value + self.learning_rate * error, state)
        return state, {"value": value, "reward_error": error}
