"""What the tasks with visible, labelled goals have in common."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int

from jaxrl_struct.core import Environment, Noise, Signals, Step
from jaxrl_struct.core.small import total
from jaxrl_struct.envs import grid_geometry as geometry
from jaxrl_struct.envs.goal_grid import MAPPINGS, GoalGridSpec, divergences
from jaxrl_struct.envs.grid_geometry import WAIT

_NO_WALLS = np.zeros((0, 2, 2), np.int32)


class LabelledSpec(GoalGridSpec):
    """A grid whose observations end with the cell of each of `num_goals` labelled goals."""

    num_goals: int = struct.field(pytree_node=False, kw_only=True)


class TrialState(struct.PyTreeNode):
    """One trial's context and goal cells, where the agent is, and what its last key produced."""

    context: Int[Array, ""]
    goal_cells: Int[Array, " goals"]
    cell: Int[Array, ""]
    movement: Int[Array, ""]
    time: Int[Array, ""]
    order: Any = None

    @classmethod
    def at_start(cls, context: Any, goal_cells: Any, cell: Any, order: Any = None) -> TrialState:
        """Return the state before a trial's first key."""
        places = (jnp.asarray(x, jnp.int32) for x in (context, goal_cells, cell))
        return cls(*places, movement=jnp.int32(WAIT), time=jnp.int32(0), order=order)


@dataclasses.dataclass(frozen=True)
class Contexts:
    """Each context's paying label and its mapping, out of `num_goals` labels."""

    goals: Any
    mappings: Any
    num_goals: int


@dataclasses.dataclass(frozen=True)
class VisibleGoals(Environment):
    """A square grid on which entering any goal ends the trial, and one label in each context pays.

    The observation is the integers (context, cell, movement, cell of goal 0, cell of goal 1, ...).
    A subclass gives the contexts and starts the trials. Its parameters have a static `side`.
    """

    uniforms_per_step = 0

    def contexts(self, params: Any) -> Contexts:
        """Return what is hidden in each context."""
        raise NotImplementedError

    @property
    def num_actions(self) -> int:
        """The papers' eight keys. `action_space(params)` follows the given mappings."""
        return len(MAPPINGS[0])

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(self.contexts(params).mappings.shape[1])

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        contexts, last = self.contexts(params), params.side**2 - 1
        high: Any = np.array([len(contexts.goals) - 1, last, WAIT, *[last] * contexts.num_goals])
        return spaces.Box(0, high, high.shape, jnp.int32)

    def spec(self, params: Any) -> LabelledSpec:
        contexts, size = self.contexts(params), (params.side, params.side)
        return LabelledSpec.of(
            self,
            params,
            num_contexts=len(contexts.goals),
            num_goals=contexts.num_goals,
            size=size,
            successors=geometry.successor_table(size, _NO_WALLS),
        )

    def step_with(self, noise: Noise, state: TrialState, action: Any, params: Any) -> Step:
        movement = jnp.asarray(self.contexts(params).mappings)[state.context, action]
        cell = geometry.move(state.cell, movement, (params.side, params.side), _NO_WALLS)
        state = state.replace(cell=cell, movement=movement, time=state.time + 1)
        arrived = total((state.goal_cells == cell).astype(jnp.int32)) > 0
        return self.get_obs(state), state, self.is_paid(state, params).astype(float), arrived, {}

    def is_paid(self, state: TrialState, params: Any) -> Array:
        """Return whether the agent stands on the goal that pays in its context."""
        goal = jnp.asarray(self.contexts(params).goals)[state.context]
        return state.cell == state.goal_cells[goal]

    def get_obs(self, state: TrialState, params: Any = None, key: Any = None) -> Array:
        return jnp.stack([state.context, state.cell, state.movement, *state.goal_cells])

    def assess(self, state: TrialState, params: Any, signals: Signals) -> Signals:
        """Score a `reward_estimate` [label] and a `key_estimate` [key, movement], if reported."""
        contexts = self.contexts(params)
        truth = (jnp.asarray(x)[state.context] for x in (contexts.goals, contexts.mappings))
        return {"context": state.context, "cell": state.cell} | divergences(signals, *truth)
