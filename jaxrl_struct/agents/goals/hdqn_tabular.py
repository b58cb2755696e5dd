"""h-DQN with tables."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.flat.replaying import Replaying
from jaxrl_struct.agents.goals.conditions import holding, resolved
from jaxrl_struct.agents.goals.hierarchy import (
    Hierarchy,
    choosable,
    meta_target,
)
from jaxrl_struct.agents.options.option_values import Journey
from jaxrl_struct.agents.tabular import NO_OPTION, at, put, table
from jaxrl_struct.core import (
    PROBABILITY,
    RATE,
    Interval,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    param,
    rate_at,
)
from jaxrl_struct.core.small import largest


class HierarchyState(struct.PyTreeNode):
    """Q₁ and Q₂, each goal's rate of success, and the running goal with the steps spent on it."""

    controller: Float[Array, "views actions goals"]
    meta: Float[Array, "states goals"]
    success: Float[Array, " goals"]
    option: Int[Array, ""]
    elapsed: Int[Array, ""]
    journey: Journey
    steps: Int[Array, ""]
    replay: Any


class TabularHDQN(Hierarchy, Replaying):
    """h-DQN with tables: one level picks among the user's goals, and the other reaches them.

    Only the controller replays.

    Attributes:
        epsilon, exploration_steps: The meta-controller's ε falls in a line from 1 to the first
            over the second.
    """

    learning_rate: Any = param(0.5, RATE)
    meta_learning_rate: Any = param(0.1, RATE)
    discount: Scalar = param(0.99, PROBABILITY)
    epsilon: Scalar = param(0.1, PROBABILITY)
    exploration_steps: int = param(50_000, Interval(0, integer=True))

    def init(self, key: PRNGKeyArray, spec: Spec) -> HierarchyState:
        states = len(table(self, spec))
        goals = len(resolved("goals", self.goals, states))
        zero = jnp.int32(0)
        return HierarchyState(
            controller=jnp.zeros((self.num_views(states), spec.num_actions, goals)),
            meta=table(self, spec, goals),
            success=jnp.zeros(goals),
            option=jnp.int32(NO_OPTION),
            elapsed=zero,
            journey=Journey(zero, jnp.zeros(()), jnp.ones(())),
            steps=zero,
            replay=self.empty_replay(),
        )

    def uniforms_per_step(self, spec: Spec) -> int:
        return 2 + self.replays

    def begin_episode(self, state: HierarchyState, obs: Array) -> HierarchyState:
        return state.replace(option=jnp.int32(NO_OPTION))

    def act(self, noise: Noise, state: HierarchyState, obs: Array) -> tuple[Any, Array, Any]:
        met = self._met(state, obs)
        epsilon = ops.falling_epsilon(state.steps, self.epsilon, self.exploration_steps)
        is_over = at(met, state.option) | (state.elapsed >= self.option_steps)
        chooses = (state.option == NO_OPTION) | is_over
        fresh = ops.draw_epsilon_greedy(noise[0], choosable(at(state.meta, obs), met), epsilon)
        option = jnp.where(chooses, fresh, state.option)
        action = ops.draw_epsilon_greedy(
            noise[1],
            at(state.controller, self._viewed(obs), slice(None), option),
            self.controller_epsilon(epsilon, self.epsilon, at(state.success, option)),
        )
        state = state.replace(option=option, elapsed=jnp.where(chooses, 0, state.elapsed) + 1)
        return state, action, {"option": option, "chose_option": chooses, "replay_draws": noise[2:]}

    def update(self, state: HierarchyState, transition: Transition) -> tuple[Any, Signals]:
        t, option = transition, transition.extras["option"]
        met, journey = self._met(state, t.next_obs), state.journey.extended(t, self.discount)
        reached = at(met, option)
        ends = reached | (state.elapsed >= self.option_steps) | t.terminated | t.truncated
        value, success = at(state.meta, journey.origin, option), at(state.success, option)
        error = ends * (meta_target(journey, at(state.meta, t.next_obs), met, t.terminated) - value)
        value += rate_at(self.meta_learning_rate, state.steps) * error
        success += ends * self.success_rate * (reached - success)
        replay, remembered = self.replayed(state.replay, t)
        for step in (t, *remembered):
            state = self._practised(state, step)
        learned = state.replace(
            meta=put(state.meta, value, journey.origin, option),
            success=put(state.success, success, option),
            journey=journey,
            steps=state.steps + 1,
            replay=replay,
        )
        signals = {"option": option, "chose_option": t.extras["chose_option"]}
        return learned, signals | {"reached": reached, "reward_error": error}

    def _practised(self, state: HierarchyState, t: Transition) -> HierarchyState:
        """Return the state after the controller has learned about all goals from one step."""
        best, here = largest(at(state.controller, self._viewed(t.next_obs))), self._viewed(t.obs)
        targets = self.controller_targets(best, self._met(state, t.next_obs), t.terminated)
        values = at(state.controller, here, t.action)
        values += rate_at(self.learning_rate, state.steps) * (targets - values)
        return state.replace(controller=put(state.controller, values, here, t.action))

    def _met(self, state: HierarchyState, obs: Array) -> Array:
        return holding(resolved("goals", self.goals, len(state.meta)), obs)

    def _viewed(self, obs: Array) -> Array:
        view = self.controller_view
        return obs if view is None else at(jnp.array(view, jnp.int32), obs)
