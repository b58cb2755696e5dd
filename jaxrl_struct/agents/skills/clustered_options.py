"""Skills owned by clusters of contexts, planned over the rooms that the agent finds."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.agents.skills import export
from jaxrl_struct.agents.skills.backups import ALL, AtWaypoint, Backup, InRoom, Row
from jaxrl_struct.agents.skills.goals import NOWHERE
from jaxrl_struct.agents.skills.learner import ContextLearner, SkillState, best_key
from jaxrl_struct.agents.skills.links import Links
from jaxrl_struct.agents.skills.rooms import Region, Rooms, there_and_back
from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core import (
    Interval,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    param,
    static,
)
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.small import in_pairs, larger, one_hot, where_largest
from jaxrl_struct.core.staging import once, opaque, when

_SWEEPS_OF_A_NEW_ROOM = 4


class Planning(struct.PyTreeNode):
    """The rooms, and the bookkeeping of backups.

    Attributes:
        turn: Counts the backups at waypoints, which go through their list forth and back.
        credit: The fraction of a waypoint's backup that is due.
        unreported: Backups spent on new rooms since the last step.
    """

    rooms: Rooms
    turn: Int[Array, ""]
    credit: Float[Array, ""]
    unreported: Int[Array, ""]


def _cells_domain(name: str, value: Any) -> Any:
    return Interval(0, integer=True, ranks=(1,))(name, value)


class ClusteredOptions(ContextLearner):
    """Clusters dynamics and goals apart, and plans a skill for each pair over options to doors.

    Each step backs up the skills where the agent is, and some waypoints in turn. A waypoint is a
    cell outside every room, such as a door.

    Attributes:
        curiosity: κ, the imagined moves that make an untried key worth trying.
        find_rooms: If False there are no options to doors, and every cell is a waypoint.
        all_skills: If False, backups at waypoints go only to the skill being followed.
        waypoints_per_step: The most that are backed up, on average.
        steps_per_sweep: Fewer are backed up if that still goes through all in this many steps.
        max_exits: A region with more exits than this is no room.
        bottlenecks: Cells to keep as waypoints, beside those that the agent finds; for example
            from `jrs.options.bottlenecks`.
    """

    curiosity: Scalar = param(3.0, Interval(1e-6, 1e6))
    find_rooms: bool = static(True, flag)
    all_skills: bool = static(True, flag)
    waypoints_per_step: Scalar = param(0.5, Interval(0, 1e5))
    steps_per_sweep: Scalar = param(32.0, Interval(1e-3, 1e6))
    max_exits: int = static(4, Interval(1, 32, integer=True))
    bottlenecks: Any = static((), _cells_domain)

    def init(self, key: PRNGKeyArray, spec: Spec) -> SkillState:
        state = self.blank(spec, self.max_dynamics + 3, self.max_goals + 1 + self.max_exits)
        if max(self.bottlenecks, default=0) >= (cells := len(state.links.neighbours)):
            raise ValueError(
                f"bottlenecks has cell {max(self.bottlenecks)}, but the task has {cells} cells"
            )
        rooms, zero = Rooms.none(state.links, self.max_exits * self.find_rooms), jnp.int32(0)
        return state.replace(method=Planning(rooms, zero, jnp.zeros(()), zero))

    def targets(self, state: SkillState, cell: Any, skill: Any) -> Array:
        """Return a skill's pseudo-reward for being in a cell. Either may be `:`, for all."""
        return state.goals.targets(state.context, cell, skill)

    def first_values(self, state: SkillState, skill: Array) -> Array:
        is_of_waypoints = jnp.arange(len(state.values)) < len(state.values) - 1
        targets = once(self.targets(state, ALL, skill))
        return larger(targets, is_of_waypoints[:, None] * self.optimism)

    def begin_episode(self, state: SkillState, obs: Array) -> SkillState:
        state, anew = self.admitted(state, obs)
        new_goals = jnp.where(anew, state.goals.landmarks, NOWHERE)
        is_due = (state.links.count != state.method.rooms.surveyed.count) | (new_goals >= 0).any()

        def survey(held: tuple[Array, Planning]) -> tuple[Array, Planning]:
            if self.find_rooms:
                held = self._with_rooms(state.replace(values=held[0], method=held[1]), new_goals)
            return held[0], held[1].replace(rooms=held[1].rooms.relisted(state.links))

        values, method = when(is_due, survey, (state.values, state.method))
        return state.replace(values=values, method=method)

    def act(self, noise: Noise, state: SkillState, obs: Array) -> tuple[Any, Array, Any]:
        cell, rooms = state.cell_of(obs), state.method.rooms

        def key_for(backup: Backup, column: Array) -> Array:
            return best_key(noise[0], backup.key_values(column), state.links)

        def at_waypoint() -> tuple[Row, Array, Array]:
            backup = AtWaypoint(self, state, rooms, cell)
            row = once(backup.row())
            skill = self.chosen_skill(state, row)
            return self._kept(state, cell, row, skill), skill, key_for(backup, skill)

        def in_room() -> tuple[Row, Array, Array]:
            backup = InRoom(self, state, rooms, cell)
            row = once(backup.row())
            ways = partial(backup.by_exits, cell, partial(at, row))
            skill = self.chosen_skill(state, in_pairs(larger, ways(ALL)))
            way = where_largest(ways(skill))
            option = once(jnp.where(way == 0, skill, backup.exit_column(way - 1)))
            return row, skill, key_for(backup, option)

        if self.find_rooms:
            row, skill, key = lax.cond(rooms.is_inside(cell), in_room, at_waypoint)
        else:
            row, skill, key = once(at_waypoint())
        return state, key, {"skill": skill, "row": row}

    def update(self, state: SkillState, transition: Transition) -> tuple[SkillState, Signals]:
        t, skill, row = transition, transition.extras["skill"], transition.extras["row"]
        here, learned = state.cell_of(t.obs), self.inferred(state, t)
        method, rooms = learned.method, learned.method.rooms
        due = jnp.minimum(self.waypoints_per_step, rooms.waypoint_count / self.steps_per_sweep)
        count = (method.credit + due).astype(jnp.int32)
        table = Backup(self, state, rooms, here).table_of(here)
        learned = learned.replace(values=put(learned.values, row, table, here))
        values, turn = self._swept(learned, skill, count)

        skills = 1 + self.all_skills * (state.goals.landmarks != NOWHERE).sum()
        spent = (1 + count) * skills + rooms.is_inside(here) * (row > 0).sum()
        signals = self.signals(state, skill) | {"backups": spent + method.unreported}
        method = Planning(rooms, turn, method.credit + due - count, jnp.int32(0))
        return learned.replace(values=values, method=method), signals

    def linked(self, links: Links, method: Any, here: Array, there: Array) -> tuple[Links, Any]:
        links = links.joined(here, there)
        is_new = sum(y != there for y in links.around(there)) == 1
        rooms = method.rooms
        if self.find_rooms:  # they are surveyed between episodes, but a new door is of use at once
            rooms = rooms.with_exit(here, there).with_exit(there, here)
        return links, method.replace(rooms=rooms.with_waypoint(there, is_new))

    def skills(self, state: SkillState, context: int | None = None) -> export.Skills:
        """Return what a final state has learned, as options for one context or for all.

        For one context the options' states are cells; for all they are the task's observations.
        """
        return export.skills(self, state, context)

    def _kept(self, state: SkillState, cell: Any, row: Row, skill: Array) -> Row:
        """Return a waypoint's new row, with its old values for the skills that get no backups."""
        if self.all_skills:
            return row
        return jnp.where(
            one_hot(skill, len(row)), row, at(state.values, state.dynamics.owner, cell)
        )

    def _swept(self, state: SkillState, skill: Array, count: Array) -> Any:
        """Back up the next `count` waypoints; return the values and the turn."""
        rooms = state.method.rooms

        def visit(_: Any, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            now, turn = state.replace(values=carry[0]), carry[1]
            cell = once(at(rooms.waypoints, there_and_back(turn, rooms.waypoint_count)))
            row = once(self._kept(now, cell, AtWaypoint(self, now, rooms, cell).row(), skill))
            turn = jnp.where(turn + 1 < 2 * rooms.waypoint_count, turn + 1, 0)
            return put(now.values, row, state.dynamics.owner, cell), turn

        start = state.values, state.method.turn
        return lax.fori_loop(jnp.int32(0), count, opaque(visit), start)

    def _with_rooms(self, state: SkillState, new_goals: Array) -> tuple[Array, Planning]:
        """Find the rooms around new links and new goals, and learn their skills afresh."""
        links, cells = state.links, np.arange(len(state.links.neighbours))
        is_wide = links.on_short_cycle() & ~np.isin(cells, self.bottlenecks)
        changed = (links.neighbours != state.method.rooms.surveyed.neighbours).any(1)
        changed |= (cells[:, None] == new_goals).any(1)

        def next_room(loop: tuple[Bool[Array, " cells"], Array, Planning]) -> Any:
            waiting, values, method = loop
            seed = jnp.argmax(waiting).astype(jnp.int32)
            region = Region.around(seed, links, is_wide, self.max_exits)
            rooms, is_room = method.rooms.with_region(region, is_wide)
            blank = jnp.where(region.holds[:, None], 0, values[-1])
            now = state.replace(values=put(values, blank, len(values) - 1))
            values, spent = self._learned_room(now, rooms, region, is_room)
            method = method.replace(rooms=rooms, unreported=method.unreported + spent)
            return waiting & ~region.holds, values, method

        start = changed & is_wide, state.values, state.method
        return lax.while_loop(lambda loop: loop[0].any(), next_room, start)[1:]

    def _learned_room(
        self, state: SkillState, rooms: Rooms, region: Region, is_room: Array
    ) -> tuple[Array, Array]:
        """Sweep a new room; return the values, and how many backups that took."""

        def visit(turn: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            cell = once(at(region.cells, there_and_back(turn, region.size)))
            row = once(InRoom(self, state.replace(values=carry[0]), rooms, cell).row())
            spent = carry[1] + (row > 0).sum(dtype=jnp.int32)
            return put(carry[0], row, len(state.values) - 1, cell), spent

        turns = is_room * _SWEEPS_OF_A_NEW_ROOM * region.size
        return lax.fori_loop(jnp.int32(0), turns, visit, (state.values, jnp.int32(0)))
