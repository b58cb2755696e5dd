"""The playroom of Singh, Barto & Chentanez (2004), without its grid."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.core import Environment, Noise, Params, Step, param

SWITCH, BALL, BELL, RED, BLUE, MONKEY = range(6)
LOOK_AROUND, EYE_TO_HAND, EYE_TO_MARKER, HAND_TO_EYE, MARKER_TO_EYE, USE = range(6)
SHAPE = (6, 6, 6, 2, 2, 2)
"""An observation ravels eye, hand, marker, light, music and bell in this shape."""


def _events() -> dict[str, tuple[int, ...]]:
    light, music, bell = np.indices(SHAPE).reshape(len(SHAPE), -1)[3:] == 1
    holds = {
        "light on": light,
        "light off": ~light,
        "music on": music,
        "music off": ~music,
        "bell": bell,
        "cry": bell & music & ~light,
    }
    return {name: tuple(np.flatnonzero(mask).tolist()) for name, mask in holds.items()}


class PlayroomParams(Params):
    """The cry pays 1, and every step costs `step_cost`."""

    step_cost: float = param(0.0)
    max_steps_in_episode = 100_000


class PlayroomState(struct.PyTreeNode):
    """The object under each effector, and what is on."""

    eye: Int[Array, ""]
    hand: Int[Array, ""]
    marker: Int[Array, ""]
    light: Bool[Array, ""]
    music: Bool[Array, ""]
    bell: Bool[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Playroom(Environment):
    """Make a toy monkey cry, by ringing a bell in the dark while music plays.

    Using an object needs both eye and hand on it. The switch toggles the light. In the light, the
    blue block starts the music and the red one stops it. With the marker on the bell, the ball
    rings it for a step and sends the marker to the monkey. The cry ends the episode, and the next
    starts dark and silent, with the effectors scattered.
    """

    defaults = PlayroomParams()
    uniforms_per_step = 1
    num_actions = 6  # type: ignore[assignment]

    events = _events()
    """The observations in which each salient event holds, by name."""

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(6)

    def observation_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(math.prod(SHAPE))

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, PlayroomState]:
        eye, hand, marker = (6 * jax.random.uniform(key, (3,))).astype(jnp.int32)
        off = jnp.array(False)
        state = PlayroomState(eye, hand, marker, off, off, off, jnp.int32(0))
        return self.get_obs(state), state

    def step_with(self, noise: Noise, state: PlayroomState, action: Any, params: Any) -> Step:
        s, used = state, jnp.where((action == USE) & (state.eye == state.hand), state.eye, -1)
        eye = jnp.where(action == LOOK_AROUND, (6 * noise[0]).astype(jnp.int32), s.eye)
        eye = jnp.where(action == EYE_TO_HAND, s.hand, eye)
        rings = (used == BALL) & (s.marker == BELL)
        state = PlayroomState(
            eye=jnp.where(action == EYE_TO_MARKER, s.marker, eye),
            hand=jnp.where(action == HAND_TO_EYE, s.eye, s.hand),
            marker=jnp.where(rings, MONKEY, jnp.where(action == MARKER_TO_EYE, s.eye, s.marker)),
            light=s.light ^ (used == SWITCH),
            music=jnp.where(s.light, (s.music | (used == BLUE)) & (used != RED), s.music),
            bell=rings,
            time=s.time + 1,
        )
        cries = rings & state.music & ~state.light
        return self.get_obs(state), state, cries - params.step_cost, cries, {}

    def get_obs(self, state: PlayroomState, params: Any = None, key: Any = None) -> Array:
        s = state
        return jnp.int32(
            ((s.eye * 6 + s.hand) * 6 + s.marker) * 8 + 4 * s.light + 2 * s.music + s.bell
        )
