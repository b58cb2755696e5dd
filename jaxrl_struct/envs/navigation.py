"""Finding a goal in a world where moves can slip: what rooms and graphs share."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int, PRNGKeyArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from jaxrl_struct.core import (
    PROBABILITY,
    Choice,
    Environment,
    Interval,
    Noise,
    Params,
    Signals,
    Step,
    TabularModel,
    checked,
    param,
    static,
)
from jaxrl_struct.core.domains import LARGEST_INTEGER
from jaxrl_struct.core.small import look_up
from jaxrl_struct.envs.world import SLIP_RULES, World

NEVER = LARGEST_INTEGER


def _episodes_or_never(name: str, value: Any) -> Any:
    return Interval(0, integer=True)(name, NEVER if value is None else value)


class NavigationParams(Params):
    """What rooms and graphs have in common.

    Attributes:
        slip: What happens instead when a move slips. "direction": another action, uniformly.
            "neighbour": a move to an open neighbour, uniformly. "extra_step": an open move is
            followed by a second, to an open neighbour.
        goal_reward: Paid on entering the goal, which ends the episode.
        step_cost: Charged on every step.
        move_goal_after: After this many episodes the goal moves to one of `later_goals`.
    """

    slip: str = static("direction", Choice(*SLIP_RULES))
    slip_probability: float = param(1 / 3, PROBABILITY)
    goal_reward: float = param(1.0)
    step_cost: float = param(0.0)
    move_goal_after: int = param(NEVER, _episodes_or_never)


class Places(NamedTuple):
    """States with a role. With no `starts`, an episode starts anywhere but at the goal."""

    goal: Any
    starts: Any
    later_goals: Any


class NavigationState(struct.PyTreeNode):
    """Where the agent and the goal are, and where the goal will move."""

    position: Int[Array, ""]
    goal: Int[Array, ""]
    later_goal: Int[Array, ""]
    episode: Int[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Navigation(Environment):
    """A tabular task whose observation is the state's number. `model` gives its exact dynamics."""

    uniforms_per_step = 1

    def world(self, params: Any) -> World:
        """Return the states and moves."""
        raise NotImplementedError

    def places(self, params: Any, xp: Any = jnp) -> Places:
        """Return the states with a role. `xp` is NumPy for checks, which must not compile."""
        raise NotImplementedError

    def name_of(self, state: int, params: Any) -> str:
        """Return a state as the user knows it."""
        raise NotImplementedError

    def terminal(self, goal: Any, params: Any) -> Any:
        """Return a mask of the states in which the agent never acts, given the goal."""
        return np.arange(len(self.world(params).moves)) == goal

    def arrive(self, reached: Any, goal: Any, params: Any, xp: Any = jnp) -> tuple[Any, Any]:
        """Return where a move that reaches a state leaves the agent, and its reward."""
        return reached, xp.where(reached == goal, params.goal_reward, 0) - params.step_cost

    @property
    def num_actions(self) -> int:
        """The actions of the default task. `action_space(params)` follows the parameters."""
        return self.action_space(self.default_params).n

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(self.world(params).moves.shape[1])

    def observation_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(len(self.world(params).moves))

    def model(self, params: Any = None) -> TabularModel:
        """Return the exact dynamics under the first goal, as NumPy arrays in float64."""
        params = checked(jax.device_get(self.default_params if params is None else params))
        self.check(params)
        return self._model(params)

    def always_terminal(self, params: Any) -> Any:
        moved = params.move_goal_after != NEVER
        return self.terminal(-1 if moved else self.places(params, np).goal, params)

    def check(self, params: Any) -> None:
        goal, starts, later = self.places(params, np)
        moves = params.move_goal_after != NEVER
        if moves and len(later) == 0:
            raise ValueError("move_goal_after needs places to move to; give later_goals")
        goals = np.append(goal, later if moves else []).astype(int)
        for state in np.intersect1d(goals, starts):
            raise ValueError(f"{self.name_of(state, params)} is both a start and a goal; move one")
        model = self._model(params)
        count, possible = len(model.terminal), np.nonzero(model.probabilities)
        if count < 2:
            raise ValueError("the task needs a state beside the goal")
        back = csr_array(
            (possible[0] * 0 + 1, (model.successors[possible], possible[0])), (count,) * 2
        )
        starts = starts if len(starts) else np.arange(count)
        while len(goals):
            leads_there = breadth_first_order(back, goals[0], return_predecessors=False)
            for start in np.setdiff1d(starts, leads_there):
                raise ValueError(
                    f"the goal {self.name_of(goals[0], params)} is unreachable from the start "
                    f"{self.name_of(int(start), params)}; open a way, or change the starts"
                )
            onwards = breadth_first_order(back.T, goals[0], return_predecessors=False)
            goals = np.setdiff1d(goals, onwards)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, NavigationState]:
        start_key, goal_key = jax.random.split(key)
        goal, _, later = self.places(params)
        later = _one_of(later, jax.random.uniform(goal_key)) if len(later) else goal
        before = NavigationState(goal, goal, later, jnp.int32(-1), jnp.int32(0))
        return self.next_episode(start_key, before, params)

    def next_episode(
        self, key: PRNGKeyArray, state: NavigationState, params: Any
    ) -> tuple[Array, NavigationState]:
        episode, uniform = state.episode + 1, jax.random.uniform(key)
        starts = self.places(params).starts
        goal = jnp.where(episode >= params.move_goal_after, state.later_goal, state.goal)
        if len(starts):
            position = _one_of(starts, uniform)
        else:
            position = _below(len(self.world(params).moves) - 1, uniform)
            position += position >= goal
        return position, NavigationState(position, goal, state.later_goal, episode, jnp.int32(0))

    def step_with(self, noise: Noise, state: NavigationState, action: Any, params: Any) -> Step:
        (outcomes, slips), move = self.world(params).outcomes(params.slip), (state.position, action)
        # XLA would fill a table of equal counts afresh on every step.
        count = slips[0, 0] if np.ptp(slips) == 0 else look_up(jnp.asarray(slips), move)
        chance = params.slip_probability
        # Given a slip, the same number, stretched, is again uniform.
        slip = jnp.minimum(1 + _below(count, noise[0] / chance), count)
        outcome = jnp.where(noise[0] < chance, slip, 0)
        reached = look_up(jnp.asarray(outcomes), (*move, outcome))
        position, reward = self.arrive(reached, state.goal, params)
        state = state.replace(position=position, time=state.time + 1)
        return position, state, reward, position == state.goal, {}

    def get_obs(self, state: NavigationState, params: Any = None, key: Any = None) -> Array:
        return state.position

    def assess(self, state: NavigationState, params: Any, signals: Signals) -> Signals:
        return {"goal_state": state.goal}

    def _model(self, params: Any) -> TabularModel:
        outcomes, slips = self.world(params).outcomes(params.slip)
        goal, chance = self.places(params, np).goal, float(params.slip_probability)
        listed, slips = np.arange(outcomes.shape[2]), slips[..., None]
        probabilities: Any = np.where(listed == 0, 1 - chance, chance * (listed <= slips) / slips)
        successors, rewards = self.arrive(outcomes, goal, params, np)
        return TabularModel(
            successors, probabilities, rewards.astype(float), self.terminal(goal, params)
        )


def _below(count: Any, uniform: Array) -> Int[Array, ""]:
    return (uniform * count).astype(jnp.int32)


def _one_of(states: Any, uniform: Array) -> Int[Array, ""]:
    return jnp.asarray(states)[_below(len(states), uniform)]
