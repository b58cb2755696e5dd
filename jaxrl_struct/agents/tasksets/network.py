"""A reduction of the two-loop corticostriatal network of Collins & Frank (2013).

The architecture is theirs. The equations and constants are ours, in place of a far larger network.
"""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct.agents.tasksets.trial_agent import TrialAgent
from jaxrl_struct.core import (
    NON_NEGATIVE,
    PROBABILITY,
    Interval,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    optional,
    param,
    static,
)
from jaxrl_struct.core.small import first_largest, largest, one_hot, pick, softmax, total
from jaxrl_struct.envs.trials import Trial, TrialSpec

MAX_CYCLES = 100
STIMULUS_DELAY = 5  # cycles before the stimulus reaches the motor loop
TIME_STEP, STRIPE_GAIN, SELF_EXCITATION, URGENCY = 0.1, 10.0, 0.2, 0.02
DIFFUSE_INPUT, INITIAL_VALUE = 0.1, 0.25


class Pathways(struct.PyTreeNode):
    """Go and NoGo weights."""

    go: Array
    no_go: Array

    @classmethod
    def even(cls, *shape: int) -> Self:
        """Return weights of 0.5."""
        return cls(jnp.full(shape, 0.5), jnp.full(shape, 0.5))

    @property
    def drive(self) -> Array:
        """D = G − N."""
        return self.go - self.no_go

    def reinforced(self, rates: Array, dopamine: Float[Array, ""]) -> Self:
        """Move G towards 1 and N towards 0 after a burst, and the other way after a dip."""
        step, burst = rates * jnp.abs(dopamine), 1.0 * (dopamine > 0)
        go, no_go = self.go + step * (burst - self.go), self.no_go + step * (1 - burst - self.no_go)
        return self.replace(go=go, no_go=no_go)


class NetworkState(struct.PyTreeNode):
    """The fixed input B, the three sets of pathways, the critic V and the stripes' potentials u."""

    wiring: Float[Array, "contexts stripes"]
    gating: Pathways
    motor: Pathways
    diagonal: Pathways
    critic: Float[Array, " contexts"]
    potentials: Float[Array, " stripes"]


class Settling(struct.PyTreeNode):
    """The activity within a trial: u, the stripes' shares p, and the actions' potentials v."""

    potentials: Float[Array, " stripes"]
    shares: Float[Array, " stripes"]
    actions: Float[Array, " actions"]
    cycles: Int[Array, ""]


class CorticostriatalNetwork(TrialAgent):
    """One loop gates a prefrontal stripe by context, and a second an action, with reaction times.

    Its choices depend on noise within the trial, so it has no likelihood.

    Attributes:
        sparseness: σ. At 0 each context projects to all stripes, and at 1 to one of its own.
        num_stripes: K; by default one for each context.
        gating_learning_rate: η from contexts to stripes.
        motor_learning_rate: η from a stripe and a stimulus to actions.
        diagonal_learning_rate: η from a stripe to actions, whatever the stimulus.
        critic_learning_rate: The rate of V.
        stripe_noise: The standard deviation of each stripe's input.
        motor_noise: The standard deviation of each action's input.
        persistence: The share of u that is left at the start of the next trial.
        brake: How far conflict between stripes raises the threshold, as the subthalamic nucleus.
    """

    sparseness: Scalar = param(0.0, PROBABILITY)
    num_stripes: Any = static(None, optional(Interval(1, 316, integer=True)))
    gating_learning_rate: Scalar = param(0.4, PROBABILITY)
    motor_learning_rate: Scalar = param(0.4, PROBABILITY)
    diagonal_learning_rate: Scalar = param(0.1, PROBABILITY)
    critic_learning_rate: Scalar = param(0.03, PROBABILITY)
    stripe_noise: Scalar = param(0.1, NON_NEGATIVE)
    motor_noise: Scalar = param(0.3, NON_NEGATIVE)
    persistence: Scalar = param(0.8, PROBABILITY)
    brake: Scalar = param(0.5, NON_NEGATIVE)

    def uniforms_per_step(self, spec: Spec) -> int | None:
        draws = self._stripes(spec) + spec.num_actions
        return draws if draws <= 16 else None

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> NetworkState:
        contexts, stripes = spec.num_contexts, self._stripes(spec)
        diffuse = jax.random.uniform(key, (contexts, stripes), maxval=DIFFUSE_INPUT)
        own = jnp.arange(contexts)[:, None] % stripes == jnp.arange(stripes)
        return NetworkState(
            wiring=(1 - self.sparseness) * diffuse + self.sparseness * own,
            gating=Pathways.even(contexts, stripes),
            motor=Pathways.even(stripes, spec.num_stimuli, spec.num_actions),
            diagonal=Pathways.even(stripes, spec.num_actions),
            critic=jnp.full(contexts, INITIAL_VALUE),
            potentials=jnp.zeros(stripes),
        )

    def act(
        self, noise: Noise, state: NetworkState, obs: Trial
    ) -> tuple[NetworkState, Array, dict[str, Any]]:
        stripes, actions = state.diagonal.go.shape
        if isinstance(noise, tuple):
            normals = math.sqrt(2) * lax.erf_inv(2 * jnp.stack(noise) - 1)
        else:
            normals = jax.random.normal(noise, (stripes + actions,))
        gating = pick(state.wiring + state.gating.drive, obs.context)
        settled = self._settled(
            potentials=self.persistence * state.potentials,
            gating=gating + self.stripe_noise * normals[:stripes],
            bias=self.motor_noise * normals[stripes:],
            diagonal=state.diagonal.drive,
            motor=pick(state.motor.drive, obs.stimulus, axis=1),
            available=obs.available,
        )
        action = first_largest(jnp.where(obs.available, settled.actions, -jnp.inf))
        extras = {"shares": settled.shares, "cycles": settled.cycles}
        return state.replace(potentials=settled.potentials), action, extras

    def learned(self, state: NetworkState, trial: Transition) -> tuple[NetworkState, Signals]:
        obs, shares = trial.obs, trial.extras["shares"]
        (contexts, stripes), (_, *inputs) = state.wiring.shape, state.motor.go.shape
        stripe, value = first_largest(shares), pick(state.critic, obs.context)
        dopamine = trial.reward - value
        gated = one_hot((obs.context, stripe), (contexts, stripes))
        responded = shares[:, None, None] * one_hot((obs.stimulus, trial.action), tuple(inputs))
        prepared = shares[:, None] * one_hot(trial.action, inputs[1])
        here = one_hot(obs.context, contexts)
        learned = state.replace(
            gating=state.gating.reinforced(self.gating_learning_rate * gated, dopamine),
            motor=state.motor.reinforced(self.motor_learning_rate * responded, dopamine),
            diagonal=state.diagonal.reinforced(self.diagonal_learning_rate * prepared, dopamine),
            critic=state.critic + self.critic_learning_rate * dopamine * here,
        )
        return learned, {
            "stripe": stripe,
            "conflict": _conflict(shares),
            "reaction_time": trial.extras["cycles"],
            "value": value,
            "reward_error": dopamine,
        }

    def _settled(
        self,
        potentials: Float[Array, " stripes"],
        gating: Float[Array, " stripes"],
        bias: Float[Array, " actions"],
        diagonal: Float[Array, "stripes actions"],
        motor: Float[Array, "stripes actions"],
        available: Array,
    ) -> Settling:
        """Run both loops until an action passes the threshold."""

        def cycle(now: Settling) -> Settling:
            shares, cycles = softmax(now.potentials, STRIPE_GAIN), now.cycles + 1
            drive = diagonal + jnp.where(cycles > STIMULUS_DELAY, motor, 0)
            to_stripes = gating + SELF_EXCITATION * shares
            to_actions = bias + total(shares[:, None] * drive)
            return Settling(
                now.potentials + TIME_STEP * (to_stripes - now.potentials),
                shares,
                now.actions + TIME_STEP * (to_actions - now.actions),
                cycles,
            )

        def undecided(now: Settling) -> Array:
            leading = largest(jnp.where(available, now.actions, -jnp.inf))
            passed = leading + URGENCY * now.cycles > 1 + self.brake * _conflict(now.shares)
            return ~passed & (now.cycles < MAX_CYCLES)

        rest = Settling(potentials, jnp.zeros_like(potentials), jnp.zeros_like(bias), jnp.int32(0))
        return lax.while_loop(undecided, cycle, rest)

    def _stripes(self, spec: Any) -> int:
        return self.num_stripes or spec.num_contexts


def _conflict(shares: Float[Array, " stripes"]) -> Float[Array, ""]:
    return 1 - total(shares * shares)
