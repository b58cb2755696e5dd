"""Model-free skills for clusters of contexts."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct.agents.skills.learner import ContextLearner, SkillState, best_key
from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core import PROBABILITY, Noise, Scalar, Signals, Spec, Transition, param
from jaxrl_struct.core.small import larger, largest, one_hot
from jaxrl_struct.core.staging import once

TRACE_STEPS = 16


class Trace(struct.PyTreeNode):
    """The episode's latest cells and moves, newest first, and how many of them there are."""

    cells: Int[Array, " steps"]
    moves: Int[Array, " steps"]
    length: Int[Array, ""]


class ClusteredQLearning(ContextLearner):
    """The same two clusterings, with a table of Q-values for each pair and no planning.

    Every skill learns from each step. The skill being followed, and search, also pass the error
    back along the last 16 steps.

    Attributes:
        learning_rate: α.
        epsilon: ε.
        trace_decay: λ.
    """

    learning_rate: Scalar = param(0.7, PROBABILITY)
    epsilon: Scalar = param(0.05, PROBABILITY)
    trace_decay: Scalar = param(0.5, PROBABILITY)

    def uniforms_per_step(self, spec: Spec) -> int:
        return 2

    def init(self, key: PRNGKeyArray, spec: Spec) -> SkillState:
        state = self.blank(spec, self.max_dynamics + 2, spec.num_actions, self.max_goals + 1)
        nothing = jnp.zeros(TRACE_STEPS, jnp.int32)
        return state.replace(method=Trace(nothing, nothing, jnp.int32(0)))

    def begin_episode(self, state: SkillState, obs: Array) -> SkillState:
        state = super().begin_episode(state, obs)
        return state.replace(method=state.method.replace(length=jnp.int32(0)))

    def act(self, noise: Noise, state: SkillState, obs: Array) -> tuple[Any, Array, Any]:
        dynamics = state.dynamics
        q = at(state.values, dynamics.owner, state.cell_of(obs))
        skill = self.chosen_skill(state, largest(q))
        values = at(q, slice(None), skill)[at(dynamics.keys, slice(None), dynamics.best)]
        values = list(jnp.where(noise[1] < self.epsilon, 1.0, values))
        return state, best_key(noise[0], values, state.links), {"skill": skill}

    def update(self, state: SkillState, transition: Transition) -> tuple[SkillState, Signals]:
        t, skill, table = transition, transition.extras["skill"], state.dynamics.owner
        here, there = state.cell_of(t.obs), state.cell_of(t.next_obs)
        move, old = at(state.dynamics.keys, t.action, state.dynamics.best), state.method
        trace = Trace(
            jnp.append(here, old.cells[:-1]),
            jnp.append(move, old.moves[:-1]),
            jnp.minimum(old.length + 1, TRACE_STEPS),
        )
        ahead = largest(at(state.values, table, there))
        ahead = larger(state.goals.targets(state.context, there, slice(None)), ahead)
        errors = self.discount * ahead - at(state.values, table, here, move)
        is_traced = state.goals.searches | one_hot(skill, len(errors))

        def pass_back(age: Array, carry: tuple[Array, Float[Array, " skills"]]) -> Any:
            values, change = carry
            place = table, at(trace.cells, age), at(trace.moves, age)
            values = put(values, jnp.maximum(at(values, *place) + change, 0), *place)
            return values, change * is_traced * self.discount * self.trace_decay

        # Passing the step through shows XLA that these reads come before any write.
        errors, t = once((errors, t))
        changes, learned = self.learning_rate * errors, self.inferred(state, t)
        values = lax.fori_loop(0, trace.length, pass_back, (learned.values, changes))[0]
        signals = self.signals(state, skill) | {"reward_error": at(errors, skill)}
        return learned.replace(values=values, method=trace), signals
