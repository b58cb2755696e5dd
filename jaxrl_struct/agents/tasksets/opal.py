"""Opponent actor learning, as in the code of Jaskir & Frank (2023), amjaskir/opal-star."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.agents.tabular import INVERSE_TEMPERATURE
from jaxrl_struct.agents.tasksets.trial_agent import (
    TrialAgent,
    by_input,
    chosen,
    row,
)
from jaxrl_struct.core import (
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Interval,
    Scalar,
    Signals,
    Transition,
    param,
    static,
)
from jaxrl_struct.core.small import pick
from jaxrl_struct.envs.trials import Trial, TrialSpec
from jaxrl_struct.ops.mixtures import log_softmax

UNIFORM_VARIANCE = 1 / 12


def _range_domain(name: str, value: Any) -> tuple[float, ...]:
    ends = Interval(ranks=(1,))(name, value)
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"{name} must be (lowest, highest), not {value!r}")
    return tuple(np.asarray(value, float).tolist())


class OpALState(struct.PyTreeNode):
    """The critic V and the actors G and N, with the meta-critic's counts e and f in OpAL*."""

    critic: Float[Array, "contexts stimuli actions"]
    go: Float[Array, "contexts stimuli actions"]
    no_go: Float[Array, "contexts stimuli actions"]
    wins: Float[Array, ""] | Any = None
    losses: Float[Array, ""] | Any = None


class OpAL(TrialAgent):
    """Go and NoGo actors that learn in proportion to their own weights, balanced by dopamine.

    π = softmax(β max(0, 1 + ρ) G − β max(0, 1 − ρ) N). With δ = r − V, G grows by the factor
    1 + η δ and N by 1 − η δ.

    Attributes:
        critic_learning_rate: αc.
        actor_learning_rate: αa, which is η.
        inverse_temperature: β.
        dopamine: ρ. Above 0 choice follows benefits, and below 0 costs.
        reward_range: The critic starts midway, and the actors' δ is divided by its width.
    """

    critic_learning_rate: Scalar = param(0.1, PROBABILITY, fit=(0.0, 1.0))
    actor_learning_rate: Scalar = param(0.5, NON_NEGATIVE, fit=(0.0, 1.0))
    inverse_temperature: Scalar = param(1.0, INVERSE_TEMPERATURE, fit=(0.0, 50.0))
    dopamine: Scalar = param(0.0, REAL, fit=(-1.0, 1.0))
    reward_range: tuple[float, float] = static((0.0, 1.0), _range_domain)

    def reward_domain(self) -> Interval:
        return Interval(*self.reward_range)

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> OpALState:
        ones = by_input(spec, 1)
        return OpALState(by_input(spec, sum(self.reward_range) / 2), ones, ones)

    def modulation(self, state: OpALState) -> tuple[Scalar, Scalar]:
        """Return ρ and η."""
        return self.dopamine, self.actor_learning_rate

    def policy(self, state: OpALState, obs: Trial) -> Float[Array, " actions"]:
        dopamine, _ = self.modulation(state)
        benefits = jnp.maximum(0, 1 + dopamine) * row(state.go, obs)
        costs = jnp.maximum(0, 1 - dopamine) * row(state.no_go, obs)
        return log_softmax(self.inverse_temperature * (benefits - costs), obs.available)

    def learned(self, state: OpALState, trial: Transition) -> tuple[OpALState, Signals]:
        tables = state.critic, state.go, state.no_go
        value, go, no_go = (pick(row(table, trial.obs), trial.action) for table in tables)
        (dopamine, rate), error = self.modulation(state), trial.reward - value
        step, here = rate * error / np.ptp(self.reward_range).item(), chosen(state.go, trial)
        learned = state.replace(
            critic=jnp.where(here, value + self.critic_learning_rate * error, state.critic),
            go=jnp.where(here, jnp.maximum(0, go * (1 + step)), state.go),
            no_go=jnp.where(here, jnp.maximum(0, no_go * (1 - step)), state.no_go),
        )
        signals = {"value": value, "go": go, "no_go": no_go, "reward_error": error}
        return learned, signals | {"dopamine_level": jnp.asarray(dopamine)}


class OpALStar(OpAL):
    """OpAL whose dopamine follows how rich the task is, and whose actors anneal.

    A meta-critic estimates the rate of reward, with mean m and variance v. Once |m − ½| > √v,
    k (m − ½) is added to ρ. The actors learn at η = αa / (1 + 1 / (T v)).

    Attributes:
        dopamine_gain: k. At 0 this is the paper's OpAL+.
        annealing: T.
    """

    critic_learning_rate = 0.05
    actor_learning_rate = 1.0
    dopamine: Scalar = param(0.0, REAL)
    dopamine_gain: Scalar = param(20.0, NON_NEGATIVE)
    annealing: Scalar = param(100.0, POSITIVE)

    smooth_likelihood = False

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> OpALState:
        return super().blank(key, spec).replace(wins=jnp.ones(()), losses=jnp.ones(()))

    def modulation(self, state: OpALState) -> tuple[Scalar, Scalar]:
        count, arms = state.wins + state.losses, state.go.shape[-1]
        mean = state.wins / count
        variance = jnp.where(count > 2, mean * (1 - mean) / (count / arms + 1), UNIFORM_VARIANCE)
        # The two sides are often equal, and rounding must not decide.
        is_sure = (mean - 0.5) ** 2 > variance * (1 + 1e-5)
        dopamine = self.dopamine + jnp.where(is_sure, self.dopamine_gain * (mean - 0.5), 0)
        return dopamine, self.actor_learning_rate / (1 + 1 / (self.annealing * variance))

    def learned(self, state: OpALState, trial: Transition) -> tuple[OpALState, Signals]:
        (low, high), (learned, signals) = self.reward_range, super().learned(state, trial)
        won = (trial.reward - low) / (high - low)
        signals["richness"] = state.wins / (state.wins + state.losses)
        return learned.replace(wins=state.wins + won, losses=state.losses + 1 - won), signals
