"""Rooms whose contexts recombine a few hidden dynamics and goals."""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.core import (
    COUNT,
    PROBABILITY,
    Environment,
    Interval,
    Noise,
    Params,
    Signals,
    Spec,
    Step,
    checked,
    param,
    static,
)
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.small import look_up
from jaxrl_struct.envs.floor_plans import distinct, floor_plan, rooms_domain
from jaxrl_struct.envs.one_context import OneContext, OneContextParams

MAX_CONTEXTS, MAX_STATES = 10_000, 2_000_000
SHUFFLED_TOGETHER = 10

_KEY_ORDERS = np.array(list(itertools.permutations(range(4))), np.int8)
_HOW_MANY = Interval(1, MAX_CONTEXTS, integer=True)


class ContextSpec(Spec):
    """A task whose observation is one integer: context × `num_cells` + cell."""

    num_contexts: int = struct.field(pytree_node=False, default=1)

    @property
    def num_cells(self) -> int:
        """The cells that all contexts share."""
        return (self.num_states or 0) // self.num_contexts


class ContextRoomsParams(Params):
    """The task's design.

    Attributes:
        rooms: A square number. Four are the classic map; any other is a lattice of 5 × 5 rooms.
        dynamics: How many are drawn for a run. Each orders the four keys, and closes a quarter
            of the doors.
        goals: How many different cells are drawn as goals.
        unrelated: Give every context its own doors, its own keys in every cell and, while cells
            last, its own goal. `dynamics` and `goals` then have no effect.
        shuffled: Mix the episodes of each ten contexts, which otherwise come in a row.
        slip_probability: The chance that a move goes in one of the three other directions.
    """

    rooms: int = static(4, rooms_domain)
    contexts: int = static(60, _HOW_MANY)
    episodes_per_context: int = param(5, Interval(1, 100_000, integer=True))
    dynamics: int = static(4, _HOW_MANY)
    goals: int = static(6, _HOW_MANY)
    unrelated: bool = static(False, flag)
    shuffled: bool = static(False, flag)
    slip_probability: float = param(1 / 3, PROBABILITY)
    max_steps_in_episode: int = param(2000, COUNT)


class Structure(struct.PyTreeNode):
    """What a run hides from the agent. The properties allow leading axes, such as seeds.

    Attributes:
        keys: The direction of each key, in every cell or once for all: up, down, left or right.
        dynamics, goal: Each context's row of `keys` and `closed`, and its goal's cell.
    """

    keys: Int[Array, "dynamics cells 4"]
    closed: Bool[Array, "dynamics cells"]
    dynamics: Int[Array, " contexts"]
    goal: Int[Array, " contexts"]

    @property
    def new_pairs(self) -> Any:
        """Whether a context's dynamics and goal both came earlier, but never together."""
        dynamics, goal = np.asarray(self.dynamics, np.int64), np.asarray(self.goal, np.int64)
        pair = dynamics * self.closed.shape[-1] + goal
        return _came_earlier(dynamics) & _came_earlier(goal) & ~_came_earlier(pair)

    @property
    def has_twins(self) -> Any:
        """Whether two dynamics have the same keys and different doors."""
        keys, closed = np.asarray(self.keys), np.asarray(self.closed)
        twins = np.zeros(keys.shape[:-3], bool)
        for run in np.ndindex(twins.shape):
            orders = keys[run].reshape(len(keys[run]), -1)
            whole = np.hstack([orders, closed[run]])
            twins[run] = len(np.unique(orders, axis=0)) < len(np.unique(whole, axis=0))
        return twins


class ContextRoomsState(struct.PyTreeNode):
    """The run's structure, and where the agent is.

    Attributes:
        remaining: The episodes to come of each context in the current group, of one or ten.
    """

    structure: Structure
    remaining: Int[Array, " group"]
    context: Int[Array, ""]
    position: Int[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class ContextRooms(Environment):
    """Find the goal in rooms where each context hides an order of keys, closed doors and a goal.

    The observation is context × cells + cell, so a flat tabular agent learns each context apart.
    The goal pays 1 and ends the episode. After the last context, the first comes again.
    """

    defaults = ContextRoomsParams()
    uniforms_per_step = 1

    @property
    def num_actions(self) -> int:
        return 4

    def action_space(self, params: Any = None) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(params.contexts * len(floor_plan(params.rooms).world.moves))

    def spec(self, params: ContextRoomsParams) -> ContextSpec:
        return ContextSpec.of(self, params, num_contexts=params.contexts)

    def num_episodes(self, params: ContextRoomsParams) -> int:
        return params.contexts * int(params.episodes_per_context)

    def check(self, params: ContextRoomsParams) -> None:
        plan = floor_plan(params.rooms)
        if params.goals > len(plan.floor) and not params.unrelated:
            raise ValueError(f"goals is {params.goals}, but the rooms have {len(plan.floor)} cells")
        for name in ("contexts", "dynamics"):
            if (states := getattr(params, name) * len(plan.world.moves)) > MAX_STATES:
                raise ValueError(
                    f"{name} × cells is {states:,}, and may be at most {MAX_STATES:,}; "
                    f"use fewer {name} or rooms"
                )

    def one_context(
        self, structure: Structure, params: ContextRoomsParams, context: int
    ) -> tuple[OneContext, OneContextParams]:
        """Return one context of a run as a `Rooms` task, for plots, models and other learners."""
        params, structure = checked(jax.device_get(params)), jax.device_get(structure)
        plan = floor_plan(params.rooms)
        if structure.closed.shape[1:] != (len(plan.world.moves),):
            raise ValueError("structure must come from one seed of the task that params describes")
        context = int(Interval(0, len(structure.goal) - 1, integer=True)("context", context))
        dynamics, goal = structure.dynamics[context], structure.goal[context]
        fixed = OneContextParams(
            map=plan.map,
            keys=tuple(map(tuple, structure.keys[dynamics].tolist())),
            closed=tuple(np.flatnonzero(structure.closed[dynamics]).tolist()),
            goal=plan.world.cells[goal],
            starts=plan.world.cells[plan.floor[plan.floor != goal]],
            slip_probability=params.slip_probability,
            max_steps_in_episode=params.max_steps_in_episode,
        )
        return OneContext(), jax.device_put(checked(fixed))

    def reset_env(
        self, key: PRNGKeyArray, params: ContextRoomsParams
    ) -> tuple[Array, ContextRoomsState]:
        structure_key, episode_key = jax.random.split(key)
        remaining = jnp.zeros(SHUFFLED_TOGETHER if params.shuffled else 1, jnp.int32)
        last, zero = jnp.int32(params.contexts - 1), jnp.int32(0)
        before = ContextRoomsState(_drawn(structure_key, params), remaining, last, zero, zero)
        return self.next_episode(episode_key, before, params)

    def next_episode(
        self, key: PRNGKeyArray, state: ContextRoomsState, params: ContextRoomsParams
    ) -> tuple[Array, ContextRoomsState]:
        uniforms, size = jax.random.uniform(key, (2,)), len(state.remaining)
        used_up = ~state.remaining.any()
        first = (state.context // size + used_up) * size
        group = jnp.where(first < params.contexts, first, 0) + jnp.arange(size, dtype=jnp.int32)
        dealt = (group < params.contexts) * params.episodes_per_context
        remaining = jnp.where(used_up, dealt, state.remaining)
        context = group[ops.draw(uniforms[0], remaining.astype(float))]

        floor = jnp.asarray(floor_plan(params.rooms).floor)
        place = (uniforms[1] * (len(floor) - 1)).astype(jnp.int32)
        place += floor[place] >= state.structure.goal[context]
        state = state.replace(
            remaining=remaining - (group == context),
            context=context,
            position=floor[place],
            time=jnp.int32(0),
        )
        return self.get_obs(state), state

    def step_with(
        self, noise: Noise, state: ContextRoomsState, action: Any, params: ContextRoomsParams
    ) -> Step:
        hidden, here, chance = state.structure, state.position, params.slip_probability
        dynamics = look_up(hidden.dynamics, state.context)
        direction = look_up(hidden.keys, (dynamics, here if params.unrelated else 0, action))
        # Given a slip, the same number, stretched, is again uniform.
        turn = 1 + jnp.minimum((3 * noise[0] / chance).astype(jnp.int32), 2)
        direction = (direction + jnp.where(noise[0] < chance, turn, 0)) & 3
        aim = look_up(jnp.asarray(floor_plan(params.rooms).world.moves), (here, direction))
        position = jnp.where(look_up(hidden.closed, (dynamics, aim)), here, aim)
        paid = position == look_up(hidden.goal, state.context)
        state = state.replace(position=position, time=state.time + 1)
        return self.get_obs(state), state, paid.astype(float), paid, {}

    def get_obs(self, state: ContextRoomsState, params: Any = None, key: Any = None) -> Array:
        return state.context * state.structure.closed.shape[1] + state.position

    def assess(self, state: ContextRoomsState, params: Any, signals: Signals) -> Signals:
        return {
            "context": state.context,
            "cell": state.position,
            "true_dynamics": state.structure.dynamics[state.context],
            "goal_cell": state.structure.goal[state.context],
        }


def _drawn(key: PRNGKeyArray, params: ContextRoomsParams) -> Structure:
    plan, own = floor_plan(params.rooms), jnp.arange(params.contexts, dtype=jnp.int32)
    orders_key, doors_key, goals_key, pairs_key = jax.random.split(key, 4)
    if params.unrelated:
        shape, goals = (params.contexts, len(plan.world.moves)), min(len(own), len(plan.floor))
        dynamics, goal = own, own % goals
    else:
        shape, goals = (params.dynamics, 1), params.goals
        counts = np.array([[params.dynamics], [goals]])
        dynamics, goal = jax.random.randint(pairs_key, (2, len(own)), 0, counts, jnp.int32)
    orders = jax.random.randint(orders_key, shape, 0, len(_KEY_ORDERS), jnp.int32)
    return Structure(
        keys=jnp.asarray(_KEY_ORDERS)[orders],
        closed=lax.map(plan.draw_closed, jax.random.split(doors_key, shape[0])),
        dynamics=dynamics,
        goal=jnp.asarray(plan.floor)[distinct(goals_key, goals, len(plan.floor))[goal]],
    )


def _came_earlier(labels: Any) -> Any:
    repeated = np.ones(labels.shape, bool)
    for run in np.ndindex(labels.shape[:-1]):
        repeated[run][np.unique(labels[run], return_index=True)[1]] = False
    return repeated
