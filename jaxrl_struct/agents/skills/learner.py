"""What the agents that keep a skill for each cluster of dynamics and each goal share."""

from functools import partial
from typing import Any, ClassVar

import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct.agents.skills.dynamics import Dynamics
from jaxrl_struct.agents.skills.goals import NOWHERE, Goals
from jaxrl_struct.agents.skills.links import Links
from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core import (
    PROBABILITY,
    Agent,
    Interval,
    Scalar,
    Signals,
    Spec,
    Transition,
    param,
    static,
)
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.small import one_hot, where_largest
from jaxrl_struct.core.staging import once, when
from jaxrl_struct.envs import ContextSpec

MAX_KEYS = 5  # every order of the keys is a hypothesis
_WEIGHT, _POSITIVE_WEIGHT = Interval(0, 1e6), Interval(1e-6, 1e6)
_TIE, _DIGITS, _LEAST = 1e-4, 32, 1e-30
_CAPACITY = Interval(1, 255, integer=True)


class SkillState(struct.PyTreeNode):
    """What is known of the world, and the skills' values.

    Attributes:
        values: A table for each cluster, then one for a new cluster and one for unrelated
            contexts. Its last axis runs over the skills.
        method: Whatever else the way of learning those values needs.
    """

    context: Int[Array, ""]
    links: Links
    dynamics: Dynamics
    goals: Goals
    values: Float[Array, "tables cells ... skills"]
    method: Any

    def cell_of(self, obs: Any) -> Int[Array, ""]:
        """Return the cell that an observation of the current context names."""
        return obs - self.context * len(self.links.neighbours)


class ContextLearner(Agent):
    """Infers a context's dynamics and its goal apart, and follows the skill for that pair.

    Attributes:
        discount: γ.
        optimism: ω, the value of a cell that nothing is known about.
        dynamics_concentration: α of the Chinese restaurant process over dynamics.
        unrelated_concentration: The prior weight of a context that does not fit the map.
        goal_concentration: α of the process over goals.
        prior_count: η, added to the count of each outcome in inference.
        closed_prior: The chance that a cell not yet entered is closed, or that a wall is a door.
        memory: The most counts that the map keeps for a move; older ones fade.
        trust: The weight of the map's counts, against the context's own.
        novelty_decay: What each arrival multiplies a cell's novelty by.
        share_dynamics, share_goals: If False, every context learns these for itself.
        max_dynamics, max_goals: Past these, a new cluster replaces the smallest.
    """

    wide_work: ClassVar[bool] = True

    discount: Scalar = param(0.9, Interval(0, 0.9999, open_low=True))
    optimism: Scalar = param(1e-6, PROBABILITY)
    dynamics_concentration: Scalar = param(1.0, _WEIGHT)
    unrelated_concentration: Scalar = param(0.1, _WEIGHT)
    goal_concentration: Scalar = param(0.03, _POSITIVE_WEIGHT)
    prior_count: Scalar = param(0.1, _POSITIVE_WEIGHT)
    closed_prior: Scalar = param(0.2, Interval(0, 0.5))
    memory: Scalar = param(30.0, _POSITIVE_WEIGHT)
    trust: Scalar = param(1.0, PROBABILITY)
    novelty_decay: Scalar = param(0.85, Interval(0, 0.99))
    share_dynamics: Any = param(True, flag)
    share_goals: Any = param(True, flag)
    max_dynamics: int = static(7, _CAPACITY)
    max_goals: int = static(11, _CAPACITY)

    def uniforms_per_step(self, spec: Spec) -> int:
        return 1

    def blank(self, spec: Spec, tables: int, *shape: int) -> SkillState:
        """Return a state with no experience, whose tables have entries of `shape` for a cell."""
        if not isinstance(spec, ContextSpec) or spec.num_actions > MAX_KEYS:
            raise ValueError(
                f"{type(self).__name__} needs a task that shows a context and a cell, and has at "
                f"most {MAX_KEYS} actions, such as ContextRooms"
            )
        contexts, cells, keys = spec.num_contexts, spec.num_cells, spec.num_actions
        return SkillState(
            context=jnp.int32(NOWHERE),
            links=Links.none(cells, keys),
            dynamics=Dynamics.unknown(contexts, cells, keys, self.max_dynamics),
            goals=Goals.unknown(contexts, cells, self.max_goals, shape[-1]),
            values=jnp.zeros((tables, cells, *shape)),
            method=None,
        )

    def first_values(self, state: SkillState, skill: Array) -> Array:
        """Return what a skill's values start from, in every table and cell."""
        return jnp.full(state.values.shape[:-1], self.optimism)

    def begin_episode(self, state: SkillState, obs: Array) -> SkillState:
        return self.admitted(state, obs)[0]

    def admitted(self, state: SkillState, obs: Array) -> tuple[SkillState, Bool[Array, " skills"]]:
        """Settle the last episode and enter this one's context; return the skills begun anew."""
        context, last = (obs // len(state.links.neighbours)).astype(jnp.int32), state.context
        goals = when(state.goals.has_news(last), lambda old: old.settled(last), state.goals)
        for cell in (goals.paid, at(goals.goal, context)):
            adopt = partial(Goals.with_landmark, cell=cell, shared=self.share_goals)
            goals = when(goals.lacks(cell), adopt, goals)
        anew = (goals.landmarks != state.goals.landmarks) | (goals.searches & (context != last))
        goals = goals.begun(context, self.goal_concentration, self.share_goals)
        return self.restarted(self.entered(state, context).replace(goals=goals), anew), anew

    def entered(self, state: SkillState, context: Array) -> SkillState:
        """File the current context under its best cluster, and weigh the clusters for another."""
        last = state.context

        def leave(held: tuple[Dynamics, Array]) -> tuple[Dynamics, Array]:
            dynamics, cluster = held[0].left(self, last)
            # An unrelated context's table lands on that of new clusters, which is replaced next.
            return dynamics, put(held[1], at(held[1], held[0].owner), cluster)

        def enter(held: tuple[Dynamics, Array]) -> tuple[Dynamics, Array]:
            commonest = at(held[1], jnp.argmax(held[0].sizes[:-1]))
            return held[0].entered(self, context), put(held[1], commonest, self.max_dynamics)

        held = when((context != last) & (last != NOWHERE), leave, (state.dynamics, state.values))
        dynamics, values = when(context != last, enter, held)
        return state.replace(context=context, dynamics=dynamics, values=values)

    def restarted(self, state: SkillState, skills: Bool[Array, " skills"]) -> SkillState:
        """Return the state with some skills back at their first values."""

        def restart(loop: tuple[Array, Array]) -> tuple[Array, Array]:
            skill = jnp.argmax(loop[0]).astype(jnp.int32)
            first = self.first_values(state, skill)
            values = lax.dynamic_update_index_in_dim(loop[1], first, skill, -1)
            return loop[0] & ~one_hot(skill, len(skills)), values

        values = lax.while_loop(lambda loop: loop[0].any(), restart, (skills, state.values))[1]
        return state.replace(values=values)

    def chosen_skill(self, state: SkillState, values: Float[Array, " skills"]) -> Int[Array, ""]:
        """Return the skill with the most belief × value. Choosing at each step is interruption."""
        worth = jnp.unstack(once(state.goals.belief * values))
        place = where_largest([worth[self.max_goals], *worth[: self.max_goals]])
        return once(jnp.where(place == 0, self.max_goals, place - 1))

    def linked(self, links: Links, method: Any, here: Array, there: Array) -> tuple[Links, Any]:
        """Take in a new link."""
        return links.joined(here, there), method

    def inferred(self, state: SkillState, t: Transition) -> SkillState:
        """Return the state after learning about the map, the dynamics and the goal from a step."""
        here, there = state.cell_of(t.obs), state.cell_of(t.next_obs)
        paid, context = t.reward > 0, state.context
        links, method = when(
            state.links.lacks(here, there),
            lambda held: self.linked(*held, here, there),
            (state.links, state.method),
        )

        def look_again(held: tuple[Goals, Array]) -> tuple[Goals, Array]:
            goals = held[0].forgotten(context)
            goals = goals.begun(context, self.goal_concentration, self.share_goals)
            now = state.replace(goals=goals, values=held[1])
            return goals, self.restarted(now, goals.searches).values

        goal_moved = ~paid & (there == at(state.goals.goal, context))
        goals, values = when(goal_moved, look_again, (state.goals, state.values))
        outcome, near = links.outcome(here, there), links.around(here)
        return state.replace(
            links=links,
            dynamics=state.dynamics.after(self, here, t.action, outcome, near),
            goals=goals.after(context, there, paid, self.novelty_decay),
            values=values,
            method=method,
        )

    def signals(self, state: SkillState, skill: Array) -> Signals:
        """Return what can be recorded of a step, from the state in which it was chosen."""
        return {
            "dynamics_cluster": state.dynamics.owner,
            "dynamics_clusters": (state.dynamics.sizes[:-1] > 0).sum(),
            "goal_clusters": (state.goals.landmarks != NOWHERE).sum(),
            "subgoal": state.goals.landmarks[skill],
        }


def best_key(uniform: Array, values: list[Array], links: Links) -> Int[Array, ""]:
    """Return the best key, or −1 if the links have overflowed.

    Each key gets its own digits of `uniform` to break ties. Values can be tiny, so ties are
    relative.
    """
    digits = (uniform * _DIGITS**key for key in range(len(values)))
    nudges = (1 + _TIE * (each - jnp.floor(each)) for each in digits)
    key = where_largest([(q + _LEAST) * nudge for q, nudge in zip(values, nudges, strict=True)])
    return jnp.where(links.overflowed, -1, key)
