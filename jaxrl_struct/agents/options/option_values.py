"""Learning the values of given options (Sutton, Precup & Singh 1999)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.tabular import NO_OPTION, at, put, table
from jaxrl_struct.core import (
    PROBABILITY,
    RATE,
    Agent,
    Choice,
    Noise,
    Options,
    Scalar,
    Signals,
    Spec,
    Transition,
    optional,
    param,
    rate_at,
    static,
)
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.options import options_domain
from jaxrl_struct.core.small import largest


class Journey(struct.PyTreeNode):
    """Where the running option began, its discounted reward since, and γ to the steps it took."""

    origin: Any
    reward: Float[Array, ""]
    discount: Float[Array, ""]

    def extended(self, t: Transition, discount: Scalar) -> Journey:
        """Return the journey after a step, which begins it anew if an option was chosen there."""
        fresh = Journey(t.obs, jnp.zeros(()), jnp.ones(()))
        now = jax.tree.map(partial(jnp.where, t.extras["chose_option"]), fresh, self)
        return Journey(now.origin, now.reward + now.discount * t.reward, now.discount * discount)


class OptionState(struct.PyTreeNode):
    """The options' values, the running option, and how many steps were learned from.

    Attributes:
        stop_draw: The uniform number that decides whether the option stops where it arrives.
    """

    q: Float[Array, "states options"]
    option: Int[Array, ""]
    stop_draw: Float[Array, ""]
    steps: Int[Array, ""]
    journey: Journey | Any = None
    action_q: Float[Array, "states actions options"] | Any = None


class OptionValues(Agent):
    """Chooses ε-greedily among the available options, and runs each until it stops.

    Attributes:
        options: The set to choose from, exactly; by default the primitive actions.
        interrupt: Also stop an option wherever it could start but another is worth more.
    """

    options: Any = param(None, optional(options_domain))
    learning_rate: Any = param(0.125, RATE, fit=(0.0, 1.0))
    discount: Scalar = param(0.9, PROBABILITY)
    epsilon: Any = param(0.1, RATE)
    interrupt: bool = static(False, flag)

    def check(self, env: Any, params: Any) -> None:
        if self.options is not None:
            self.options.require_fit(
                getattr(env.observation_space(params), "n", None),
                getattr(env.action_space(params), "n", 0),
            )
            self.options.require_everywhere(exempt=env.always_terminal(params))

    def init(self, key: PRNGKeyArray, spec: Spec) -> OptionState:
        q = table(self, spec, spec.num_actions if self.options is None else len(self.options))
        return OptionState(q, jnp.int32(NO_OPTION), jnp.zeros(()), jnp.int32(0))

    def transfer(self, state: OptionState, spec: Spec) -> OptionState:
        if state.q.shape != (needed := self.init(jax.random.key(0), spec).q.shape):
            raise ValueError(
                f"start has values of shape {state.q.shape}, but these options need {needed}"
            )
        return state

    def uniforms_per_step(self, spec: Spec) -> int:
        return 3

    def begin_episode(self, state: OptionState, obs: Array) -> OptionState:
        return state.replace(option=jnp.int32(NO_OPTION))

    def act(self, noise: Noise, state: OptionState, obs: Array) -> tuple[Any, Array, Any]:
        values, epsilon = self.startable(state, obs), rate_at(self.epsilon, state.steps)
        fresh = ops.draw_epsilon_greedy(noise[0], values, epsilon)
        chooses = (state.option == NO_OPTION) | self.stops(state, obs)
        option = jnp.where(chooses, fresh, state.option)
        action = ops.draw(noise[1], self.options_at(state, obs, option).policy)
        state = state.replace(option=option, stop_draw=noise[2])
        return state, jnp.where(option < 0, -1, action), {"option": option, "chose_option": chooses}

    def options_at(self, state: OptionState, obs: Array, *option: Array) -> Options:
        """Return the parts of all options in one state, or of one option."""
        if self.options is not None:
            return jax.tree.map(lambda part: at(part, obs, *option), self.options)
        actions = Options.actions(1, state.q.shape[1])
        return jax.tree.map(lambda part: at(jnp.asarray(part), 0, *option), actions)

    def best_value(self, state: OptionState, obs: Array) -> Float[Array, ""]:
        """Return max Q[s, ·] over the available options."""
        return largest(self.startable(state, obs))

    def startable(self, state: OptionState, obs: Array) -> Float[Array, " options"]:
        """Return Q[s, ·], with −∞ for the options that cannot start there."""
        return jnp.where(self.options_at(state, obs).initiation, at(state.q, obs), -jnp.inf)

    def stops(self, state: OptionState, obs: Array) -> Bool[Array, ""]:
        """Return whether the running option stops on arriving at `obs`."""
        running = self.options_at(state, obs, state.option)
        stops = state.stop_draw < running.termination
        if not self.interrupt:
            return stops
        is_beaten = at(state.q, obs, state.option) < self.best_value(state, obs)
        return stops | (running.initiation & is_beaten)

    def signals(self, state: OptionState, t: Transition) -> Signals:
        """Return the running option, and the error in its prediction of its own pseudo-reward."""
        before, after = (self.options_at(state, s, t.extras["option"]) for s in (t.obs, t.next_obs))
        return t.extras | {"pseudo_reward_error": after.pseudo_targets - before.pseudo_values}


class SMDPQLearning(OptionValues):
    """SMDP Q-learning, which updates an option where it began once it has stopped.

    After k steps from s to s′: Q[s, o] += α (r₁ + γ r₂ + ... + γᵏ max Q[s′, ·] − Q[s, o]).
    Q is −∞ where an option cannot start.
    """

    def init(self, key: PRNGKeyArray, spec: Spec) -> OptionState:
        journey = Journey(jnp.int32(0), jnp.zeros(()), jnp.ones(()))
        return self._masked(super().init(key, spec).replace(journey=journey))

    def transfer(self, state: OptionState, spec: Spec) -> OptionState:
        """Let the values follow these options' initiation sets."""
        state = super().transfer(state, spec)
        return self._masked(state.replace(q=jnp.where(state.q == -jnp.inf, 0, state.q)))

    def startable(self, state: OptionState, obs: Array) -> Float[Array, " options"]:
        return at(state.q, obs)

    def _masked(self, state: OptionState) -> OptionState:
        if self.options is None:
            return state
        return state.replace(q=jnp.where(self.options.initiation, state.q, -jnp.inf))

    def update(self, state: OptionState, transition: Transition) -> tuple[OptionState, Signals]:
        t, option = transition, transition.extras["option"]
        journey = state.journey.extended(t, self.discount)
        origin, reward = journey.origin, journey.reward
        value, best = at(state.q, origin, option), self.best_value(state, t.next_obs)
        stopped = t.terminated | t.truncated | self.stops(state, t.next_obs)
        error = jnp.where(
            stopped, ops.td_target(reward, journey.discount, best, t.terminated) - value, 0
        )
        value += rate_at(self.learning_rate, state.steps) * error
        learned = state.replace(
            q=put(state.q, value, origin, option),
            option=jnp.where(stopped, NO_OPTION, option),
            steps=state.steps + 1,
            journey=journey,
        )
        return learned, self.signals(state, t) | {"reward_error": error}


class IntraOptionLearning(OptionValues):
    """Intra-option Q-learning, which updates every option that could have taken the step.

    QU[s, a, o] += α (r + γ U(s′, o) − QU[s, a, o]) for all o, and Q = Σₐ πₒ(a | s) QU[s, a, o].
    For options with one action in each state, that is the paper's rule.

    Attributes:
        behaviour: "options" runs them. "random" takes uniformly random actions, and still learns.
    """

    behaviour: str = static("options", Choice("options", "random"))

    def init(self, key: PRNGKeyArray, spec: Spec) -> OptionState:
        state = super().init(key, spec)
        return state.replace(action_q=table(self, spec, spec.num_actions, state.q.shape[1]))

    def transfer(self, state: OptionState, spec: Spec) -> OptionState:
        """Shift QU so that it averages to the given Q under these options' policies."""
        state = super().transfer(state, spec)
        policy = jnp.eye(spec.num_actions) if self.options is None else self.options.policy
        implied = (jnp.swapaxes(policy, -1, -2) * state.action_q).sum(1)
        return state.replace(action_q=state.action_q + (state.q - implied)[:, None])

    def act(self, noise: Noise, state: OptionState, obs: Array) -> tuple[Any, Array, Any]:
        if self.behaviour == "options":
            return super().act(noise, state, obs)
        return state, ops.draw(noise[0], jnp.ones(state.action_q.shape[1])), {}

    def update(self, state: OptionState, transition: Transition) -> tuple[OptionState, Signals]:
        t = transition
        stops = self.options_at(state, t.next_obs).termination
        best = self.best_value(state, t.next_obs)
        ahead = ops.option_arrival_value(at(state.q, t.next_obs), best, stops)
        values = at(state.action_q, t.obs, t.action)
        errors = ops.td_target(t.reward, self.discount, ahead, t.terminated) - values
        # The barrier keeps XLA from working these out again for each of the two tables.
        changes = jax.lax.optimization_barrier(rate_at(self.learning_rate, state.steps) * errors)
        learned = state.replace(
            q=put(state.q, at(state.q, t.obs) + self._chances(state, t) * changes, t.obs),
            action_q=put(state.action_q, values + changes, t.obs, t.action),
            steps=state.steps + 1,
        )
        if self.behaviour == "random":
            return learned, {}
        return learned, self.signals(state, t) | {"reward_error": at(errors, t.extras["option"])}

    def _chances(self, state: OptionState, t: Transition) -> Float[Array, " options"]:
        """Return each option's probability of the action taken."""
        if self.options is None:
            return jax.nn.one_hot(t.action, state.q.shape[1])
        return at(self.options.policy, t.obs, slice(None), t.action)
