"""The grid task of Franklin & Frank (2018)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.core import (
    COUNT,
    Environment,
    Interval,
    Noise,
    Params,
    Signals,
    Spec,
    Step,
    param,
    static,
)
from jaxrl_struct.envs import grid_geometry as geometry
from jaxrl_struct.envs.context_order import ContextOrder
from jaxrl_struct.envs.grid_geometry import WAIT

MAX_CONTEXTS = 1000
CORNERS = ((0, 0), (0, 5), (5, 0), (5, 5))
MAPPINGS = (
    (2, 0, 1, 3, 4, 4, 4, 4),
    (4, 4, 4, 4, 0, 2, 3, 1),
    (2, 0, 4, 4, 4, 4, 3, 1),
    (4, 4, 1, 3, 0, 2, 4, 4),
)
"""The paper's four goals and four mappings."""


class GoalGridParams(Params):
    """The task's design. The defaults are the paper's first simulation.

    Attributes:
        goals: One (x, y) for each context.
        mappings: For each context, each key's movement: 0 up, 1 down, 2 left, 3 right, 4 wait.
        trials_per_context: One count for all contexts, or one for each.
        hazard: The chance of leaving a context after 1, 2, ... trials in a row; the last repeats.
        size: One side, or (width, height).
        walls: Solid cells (x, y), and walls between neighbours ((x, y), (x′, y′)).
        starts: The cells where a trial may start; if empty, all open cells off the border.
    """

    goals: Any = param((CORNERS[0], CORNERS[3]) * 2, geometry.cells_domain)
    mappings: Any = param((MAPPINGS[0],) * 2 + (MAPPINGS[1],) * 2, geometry.mappings_domain)
    trials_per_context: Any = param(4, Interval(0, 10**6, integer=True, ranks=(0, 1)))
    hazard: Any = param((0.5, 0.67, 0.67, 0.75, 1.0, 1.0), Interval(0, 1, ranks=(0, 1)))
    size: tuple[int, int] = static((6, 6), geometry.size_domain)
    walls: Any = param((), geometry.walls_domain)
    starts: Any = param((), geometry.cells_domain)
    max_steps_in_episode: int = param(10_000, COUNT)


class GoalGridSpec(Spec):
    """What agents know of the grid: how many contexts there are, and what movements do."""

    num_contexts: int = struct.field(pytree_node=False, kw_only=True)
    size: tuple[int, int] = struct.field(pytree_node=False, kw_only=True)
    successors: Int[Array, "cells 4"] = struct.field(kw_only=True)


class GoalGridState(struct.PyTreeNode):
    """The context order, the agent's cell, and the movement that its last key produced."""

    order: ContextOrder
    cell: Int[Array, ""]
    movement: Int[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class GoalGrid(Environment):
    """Find each context's hidden goal, with keys whose movements also depend on the context.

    An episode is one trial, and pays 1 on entering the goal. The observation is the integers
    (context, cell, movement); the movement is shown even when a wall blocked it.
    """

    defaults = GoalGridParams()
    uniforms_per_step = 0

    @property
    def num_actions(self) -> int:
        """The paper's eight keys. `action_space(params)` follows the given mappings."""
        return len(MAPPINGS[0])

    def action_space(self, params: GoalGridParams) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(len(params.mappings[0]))

    def observation_space(self, params: GoalGridParams) -> spaces.Box:  # type: ignore[override]
        high: Any = np.array([len(params.goals) - 1, np.prod(params.size) - 1, WAIT])
        return spaces.Box(0, high, (3,), jnp.int32)

    def spec(self, params: GoalGridParams) -> GoalGridSpec:
        successors = geometry.successor_table(params.size, params.walls)
        return GoalGridSpec.of(
            self, params, num_contexts=len(params.goals), size=params.size, successors=successors
        )

    def num_episodes(self, params: GoalGridParams) -> int:
        return int(np.broadcast_to(params.trials_per_context, len(params.goals)).sum())

    def check(self, params: GoalGridParams) -> None:
        contexts = len(params.goals)
        if not 1 <= contexts <= MAX_CONTEXTS:
            raise ValueError(f"goals must list 1 to {MAX_CONTEXTS} contexts, not {contexts}")
        for name in ("mappings", "trials_per_context"):
            entries = getattr(params, name)
            if entries.ndim and len(entries) != contexts:
                raise ValueError(
                    f"goals has length {contexts} but {name} has length {len(entries)}; "
                    "give each one entry for every context"
                )
        if self.num_episodes(params) == 0:
            raise ValueError("trials_per_context must give some context at least 1 trial")
        if params.hazard.size == 0:
            raise ValueError("hazard must hold at least one probability")
        for name in ("goals", "walls", "starts"):
            geometry.require_on_grid(name, getattr(params, name), params.size)
        starts, is_open = start_cells(params)
        if not is_open.any() or (len(params.starts) and not is_open.all()):
            raise ValueError("walls fill cells where trials start; give open cells as starts")
        region = geometry.regions(params.size, params.walls)
        for goal in params.goals:
            for start in starts[is_open & (region[starts] != region[_cell(goal, params)])]:
                raise ValueError(
                    f"walls cut the goal {tuple(goal.tolist())} off from the start "
                    f"{divmod(int(start), params.size[1])}; remove a wall, or change starts"
                )

    def reset_env(self, key: PRNGKeyArray, params: GoalGridParams) -> tuple[Array, GoalGridState]:
        return self._start_trial(key, ContextOrder.before_start(len(params.goals)), params)

    def next_episode(
        self, key: PRNGKeyArray, state: GoalGridState, params: GoalGridParams
    ) -> tuple[Array, GoalGridState]:
        return self._start_trial(key, state.order, params)

    def step_with(
        self, noise: Noise, state: GoalGridState, action: Any, params: GoalGridParams
    ) -> Step:
        context = state.order.context
        movement = params.mappings[context, action]
        cell = geometry.move(state.cell, movement, params.size, params.walls)
        state = state.replace(cell=cell, movement=movement, time=state.time + 1)
        arrived = cell == _cell(params.goals, params)[context]
        return self.get_obs(state), state, arrived.astype(float), arrived, {}

    def get_obs(self, state: GoalGridState, params: Any = None, key: Any = None) -> Array:
        return jnp.stack([state.order.context, state.cell, state.movement])

    def assess(self, state: GoalGridState, params: GoalGridParams, signals: Signals) -> Signals:
        """Score a `reward_estimate` [cell] and a `key_estimate` [key, movement], if reported."""
        context = state.order.context
        goal = _cell(params.goals, params)[context]
        scores = divergences(signals, goal, params.mappings[context])
        return {"context": context, "cell": state.cell} | scores

    def _start_trial(
        self, key: PRNGKeyArray, order: ContextOrder, params: GoalGridParams
    ) -> tuple[Array, GoalGridState]:
        uniforms = jax.random.uniform(key, (3,))
        starts, is_open = start_cells(params)
        state = GoalGridState(
            order=order.advance(uniforms[:2], params.trials_per_context, params.hazard),
            cell=jnp.asarray(starts)[ops.draw(uniforms[2], jnp.asarray(is_open, float))],
            movement=jnp.int32(WAIT),
            time=jnp.int32(0),
        )
        return self.get_obs(state), state


def divergences(signals: Signals, goal: Array, mapping: Array) -> Signals:
    """Return how far from the truth are those of an agent's estimates that `signals` holds."""
    scores = {}
    if "reward_estimate" in signals:
        scores["reward_divergence"] = ops.reward_divergence(signals["reward_estimate"], goal)
    if "key_estimate" in signals:
        scores["mapping_divergence"] = ops.mapping_divergence(signals["key_estimate"], mapping)
    return scores


def _cell(xy: Any, params: GoalGridParams) -> Any:
    return geometry.index_of(xy, params.size)


def start_cells(params: GoalGridParams) -> tuple[Any, Any]:
    """Return the cells where a trial may start, and which of them are open."""
    starts = params.starts
    if len(starts) == 0:
        xs, ys = (range(1, side - 1) or range(side) for side in params.size)
        starts = np.array([(x, y) for x in xs for y in ys], np.int32)
    cells = _cell(starts, params)
    return cells, ~geometry.is_solid(cells, params.size, params.walls)
