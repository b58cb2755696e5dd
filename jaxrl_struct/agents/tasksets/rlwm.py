"""Reinforcement learning with working memory (Collins & Frank 2012)."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct.agents.tabular import INVERSE_TEMPERATURE
from jaxrl_struct.agents.tasksets.trial_agent import (
    TrialAgent,
    by_input,
    chosen,
    row,
)
from jaxrl_struct.core import (
    NON_NEGATIVE,
    PROBABILITY,
    REAL,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    param,
)
from jaxrl_struct.core.small import one_hot, pick
from jaxrl_struct.envs.trials import Trial, TrialSpec
from jaxrl_struct.ops.mixtures import softmax_mixture

NO_ACTION = -1


class RLWMState(struct.PyTreeNode):
    """The slow learner's values Q, working memory W, and the block's last action."""

    q: Float[Array, "contexts stimuli actions"]
    memory: Float[Array, "contexts stimuli actions"]
    previous: Int[Array, ""]


class RLWM(TrialAgent):
    """A slow learner beside a working memory that is fast, small and fades.

    The equations are those of Collins's code, AnneCollins/WMH at 5a31904, which is later than the
    2012 paper. Memory has the weight w = ρ min(1, K / set size).

    Attributes:
        learning_rate: α, of the slow learner. Memory learns at the rate 1.
        stickiness: κ, added to both values of the previous action.
        memory_reliance: ρ.
        forgetting: φ, how far memory fades towards its start on each trial.
        lapse: ε, the chance of choosing at random.
        loss_weight: b, which scales both learning rates when there is no reward.
        capacity: K.
        interaction: i. At 1, memory enters the slow learner's prediction with its weight w.
        inverse_temperature: β.
    """

    learning_rate: Scalar = param(0.04, PROBABILITY, fit=(0.0, 1.0))
    stickiness: Scalar = param(0.0, REAL, fit=(-1.0, 1.0))
    memory_reliance: Scalar = param(0.95, PROBABILITY, fit=(0.0, 1.0))
    forgetting: Scalar = param(0.17, PROBABILITY, fit=(0.0, 1.0))
    lapse: Scalar = param(0.02, PROBABILITY, fit=(0.0, 1.0))
    loss_weight: Scalar = param(0.35, PROBABILITY, fit=(0.0, 1.0))
    capacity: Scalar = param(3.0, NON_NEGATIVE, fit=[2, 3, 4, 5])
    interaction: Scalar = param(0.0, PROBABILITY)
    inverse_temperature: Scalar = param(25.0, INVERSE_TEMPERATURE)

    needs = ("stimulus", "set_size")

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> RLWMState:
        start = by_input(spec, 1 / spec.num_actions)
        return RLWMState(start, start, jnp.int32(NO_ACTION))

    def memory_weight(self, obs: Trial) -> Float[Array, ""]:
        """Return w."""
        return self.memory_reliance * jnp.minimum(1, self.capacity / obs.set_size)

    def policy(self, state: RLWMState, obs: Trial) -> Float[Array, " actions"]:
        weight, values = self.memory_weight(obs), [row(state.memory, obs), row(state.q, obs)]
        sticky = jnp.stack(values) + self.stickiness * one_hot(state.previous, len(obs.available))
        weights = jnp.stack([weight, 1 - weight])
        return softmax_mixture(
            weights, self.inverse_temperature * sticky, obs.available, self.lapse
        )

    def uniforms_per_step(self, spec: Spec) -> int:
        return 1

    def act(self, noise: Noise, state: RLWMState, obs: Trial) -> tuple[RLWMState, Array, Any]:
        """Note the action here too, since evaluation discards what `update` changes."""
        _, action, extras = super().act(noise, state, obs)
        return state.replace(previous=action), action, extras

    def learned(self, state: RLWMState, trial: Transition) -> tuple[RLWMState, Signals]:
        value, held = (pick(row(x, trial.obs), trial.action) for x in (state.q, state.memory))
        remembered, weight = self._faded(held, state), self.memory_weight(trial.obs)
        error = trial.reward - (value + self.interaction * weight * (remembered - value))
        memory_error = trial.reward - remembered
        gain, here = jnp.where(trial.reward == 1, 1, self.loss_weight), chosen(state.q, trial)
        learned = state.replace(
            q=jnp.where(here, value + gain * self.learning_rate * error, state.q),
            memory=jnp.where(here, remembered + gain * memory_error, self.idle(state).memory),
        )
        signals = {"value": value, "memory_value": held, "memory_weight": weight}
        return learned, signals | {"reward_error": error, "memory_error": memory_error}

    def idle(self, state: RLWMState) -> RLWMState:
        return state.replace(memory=self._faded(state.memory, state))

    def update(self, state: RLWMState, transition: Transition) -> tuple[RLWMState, Signals]:
        """An action is sticky even if its outcome was not shown."""
        state, signals = super().update(state, transition)
        return state.replace(previous=jnp.int32(transition.action)), signals

    def _faded(self, memory: Array, state: RLWMState) -> Array:
        return memory + self.forgetting * (1 / state.q.shape[-1] - memory)
