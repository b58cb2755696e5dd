"""A planner with one table of values, which it starts afresh whenever its aim changes."""

from functools import partial
from typing import Any, NoReturn

import jax.numpy as jnp
from jaxtyping import Array

from jaxrl_struct.agents.skills.clustered_options import ClusteredOptions
from jaxrl_struct.agents.skills.learner import SkillState
from jaxrl_struct.agents.tabular import at
from jaxrl_struct.core import Signals, Transition
from jaxrl_struct.core.small import in_pairs, larger


class ClusteredReplanner(ClusteredOptions):
    """The same two clusterings, with one plan for all possible goals and no skills kept.

    The plan restarts with each context, and when a goal is ruled out or the cluster changes.
    """

    find_rooms = False
    all_skills = False
    waypoints_per_step = 35.0
    steps_per_sweep = 1e-3

    def targets(self, state: SkillState, cell: Any, skill: Any) -> Array:
        belief, each = state.goals.belief, partial(super().targets, state, cell)
        worth = in_pairs(larger, [belief[i] * each(i) for i in range(self.max_goals + 1)])
        return at(state.goals.searches, skill) * worth / belief.max()

    def chosen_skill(self, state: SkillState, values: Array) -> Array:
        return jnp.int32(self.max_goals)

    def begin_episode(self, state: SkillState, obs: Array) -> SkillState:
        return self._replanned(state, super().begin_episode(state, obs))

    def update(self, state: SkillState, transition: Transition) -> tuple[SkillState, Signals]:
        learned, signals = super().update(state, transition)
        return self._replanned(state, learned), signals

    def skills(self, state: SkillState, context: int | None = None) -> NoReturn:
        raise ValueError("ClusteredReplanner keeps no skills; train ClusteredOptions for them")

    def _replanned(self, before: SkillState, state: SkillState) -> SkillState:
        changed = ((before.goals.belief > 0) != (state.goals.belief > 0)).any()
        changed |= before.dynamics.owner != state.dynamics.owner
        return self.restarted(state, changed & state.goals.searches)
