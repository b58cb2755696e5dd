"""The long hallway of Sukhbaatar et al. (2018)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.core import AnnouncedGoal, Interval, Noise, Params, Step, static

LEFT, RIGHT, STOP = range(3)


class HallwayParams(Params):
    """The hallway has `length` places."""

    length: int = static(25, Interval(2, 1000, integer=True))
    max_steps_in_episode = 30


class HallwayState(struct.PyTreeNode):
    """Where the agent and its goal are."""

    position: Int[Array, ""]
    goal: Int[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Hallway(AnnouncedGoal):
    """Walk left or right from a random start to a random goal, and say stop there.

    With a limit of T steps, an episode pays −t / T in all for success after t steps, and −1 for
    running out of time or stopping elsewhere.
    """

    defaults = HallwayParams()
    uniforms_per_step = 0
    num_actions = 3  # type: ignore[assignment]
    stop_action = STOP

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(params.length**2)

    def succeeded(self, runs: Any, params: HallwayParams) -> Any:
        """Return which episodes of a sweep paid more than a failure does."""
        return runs["reward"] > -1 + 0.5 / int(params.max_steps_in_episode)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, HallwayState]:
        obs = (jax.random.uniform(key) * params.length**2).astype(jnp.int32)
        return obs, HallwayState(obs // params.length, obs % params.length, jnp.int32(0))

    def step_with(self, noise: Noise, state: HallwayState, action: Any, params: Any) -> Step:
        move = jnp.int32(action == RIGHT) - jnp.int32(action == LEFT)
        position, limit = (
            (state.position + move).clip(0, params.length - 1),
            params.max_steps_in_episode,
        )
        charged = jnp.where((action == STOP) & (position != state.goal), limit - state.time, 1)
        state = state.replace(position=position, time=state.time + 1)
        return self.get_obs(state, params), state, -charged / limit, action == STOP, {}

    def get_obs(self, state: HallwayState, params: Any = None, key: Any = None) -> Array:
        return state.position * params.length + state.goal
