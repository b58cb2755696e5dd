"""Learned skills as ordinary options."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.agents.skills.backups import AtWaypoint, InRoom
from jaxrl_struct.agents.skills.goals import NOWHERE
from jaxrl_struct.agents.skills.learner import SkillState
from jaxrl_struct.agents.skills.rooms import NO_ROOM
from jaxrl_struct.core import Interval, Options, checked
from jaxrl_struct.core.small import TIE
from jaxrl_struct.options.subgoals import MAX_OPTION_ENTRIES


@dataclasses.dataclass(frozen=True)
class Skills:
    """An option to each goal that the agent holds, up to `max_goals`, and to each door found.

    Attributes:
        to_goals: These run anywhere, and stop at their goal.
        to_doors: These run in the rooms beside their door, and stop on leaving them.
        goals, doors: The cell that each option heads for.
    """

    to_goals: Options
    to_doors: Options
    goals: NDArray[np.int32]
    doors: NDArray[np.int32]

    @property
    def options(self) -> Options:
        """The primitive actions, and then both sets: what a learner over options needs."""
        return Options.actions(*self.to_goals.policy.shape[::2]) + self.to_goals + self.to_doors


def skills(agent: Any, state: SkillState, context: int | None) -> Skills:
    """Return an agent's skills in one context, or in each in turn."""
    if not isinstance(state, SkillState) or jnp.ndim(state.context):
        raise ValueError("skills takes one run's state; get it from the runs with jrs.final_state")
    agent, (count, cells, keys, _) = checked(agent), state.dynamics.set_aside[0].shape
    contexts = np.arange(count, dtype=np.int32)
    if context is not None:
        contexts = Interval(0, count - 1, integer=True)("context", context)[None]
    # Beginning an episode settles the last one, whose goal and rooms may be new.
    settled = jax.device_get(_begun(agent, state, np.maximum(state.context, 0)))
    rooms, landmarks = settled.method.rooms, settled.goals.landmarks
    exits = rooms.exits if agent.find_rooms else np.zeros((cells, agent.max_exits), np.int32)
    is_exit = (rooms.room != NO_ROOM)[:, None] & (rooms.room[exits] == NO_ROOM)
    doors, columns = np.unique(exits[is_exit]), np.flatnonzero(landmarks != NOWHERE)
    if (entries := len(contexts) * cells * (len(doors) + len(columns)) * keys) > MAX_OPTION_ENTRIES:
        raise ValueError(f"the options would have {entries:,} entries; ask for one context")

    anywhere, in_room = (np.asarray(q) for q in _key_values(agent, settled, contexts))
    leads = is_exit[..., None] & (exits[..., None] == doors)
    to_doors = np.einsum("ncke,ced->nckd", in_room[..., agent.max_goals + 1 :], leads)
    goals = landmarks[columns]
    return Skills(
        _options(anywhere[..., columns], goals, agent.discount),
        _options(to_doors, doors, agent.discount),
        goals,
        doors,
    )


@jax.jit
def _begun(agent: Any, state: SkillState, context: Any) -> SkillState:
    return agent.begin_episode(state, context * len(state.links.neighbours))


@jax.jit
def _key_values(agent: Any, state: SkillState, contexts: Any) -> tuple[Any, Any]:
    """Return Q across rooms and within them, each as [context, cell, key, skill]."""

    def at_cell(now: SkillState, cell: Any) -> tuple[Any, Any]:
        kinds = AtWaypoint, InRoom if agent.find_rooms else AtWaypoint
        backups = (kind(agent, now, now.method.rooms, cell) for kind in kinds)
        anywhere, in_room = (jnp.stack(backup.key_values()) for backup in backups)
        return anywhere, in_room

    def in_context(context: Any) -> tuple[Any, Any]:
        cells = jnp.arange(len(state.links.neighbours))
        return jax.vmap(partial(at_cell, agent.entered(state, context)))(cells)

    return jax.lax.map(in_context, contexts)


def _options(q: Any, targets: Any, discount: float) -> Options:
    """Return greedy options, given Q as [context, cell, key, option] and their target cells."""
    arrived = np.tile(np.arange(q.shape[1])[:, None] == targets, (len(q), 1))
    q = np.moveaxis(q, 2, 3).reshape(len(arrived), len(targets), q.shape[2])
    values = np.where(arrived, 0, q.max(2))
    best = q >= q.max(2, keepdims=True) * (1 - TIE)
    return Options(
        initiation=values > 0,
        policy=(best / best.sum(2, keepdims=True)).astype(np.float32),
        termination=(values <= 0).astype(np.float32),
        pseudo_values=values,
        pseudo_targets=discount * np.maximum(values, arrived),
    )
