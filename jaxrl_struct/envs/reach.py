"""Reaching for the block that a program names, in place of the arm of Denil et al. (2017)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct.core import Environment, Noise, Params, Step, param
from jaxrl_struct.core.domains import flag
from jaxrl_struct.ops import boolean_program
from jaxrl_struct.scenes import scattered

COLOURS, SHAPES = ("red", "green", "blue"), ("cube", "sphere", "cylinder")
WORDS = (*COLOURS, *SHAPES, "hand")
_PROGRAMS = np.array(
    [[boolean_program(f"hand or ({c} and {s})", WORDS) for s in SHAPES] for c in COLOURS]
)
_ROTATION = np.linalg.qr(np.sin(np.arange(1, 50.0) ** 2).reshape(7, 7))[0]
_BLOCKS, _GAP, _SPEED = 4, 0.4, 0.1
WITHIN = 0.15


class ReachParams(Params):
    """`held_out` asks for the red cube, green sphere or blue cylinder, and not the other six."""

    held_out: bool = param(False, flag)
    max_steps_in_episode = 30


class ReachState(struct.PyTreeNode):
    """The objects, of which the hand is the first, and the target's slot, colour and shape."""

    places: Float[Array, "objects 2"]
    looks: Float[Array, "objects words"]
    target: Int[Array, ""]
    colour: Int[Array, ""]
    shape: Int[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Reach(Environment):
    """A hand starts amid four blocks in [−1, 1]², and moves by 0.1 times its action.

    The blocks have two colours and two shapes in all combinations, so neither word is enough. The
    reward is minus the distance to the target, and is differentiable in the actions.

    An observation has the `objects` [5, 9]: a position, and the truth of each of `words` mixed by a
    fixed rotation. `program` is "hand or (colour and shape)", and `question` marks those two words.
    """

    defaults = ReachParams()
    uniforms_per_step = 0
    num_actions = 2  # type: ignore[assignment]

    words = WORDS
    """What the programs are written in."""

    def action_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(-1.0, 1.0, (2,))

    def observation_space(self, params: Any) -> spaces.Dict:  # type: ignore[override]
        return spaces.Dict(
            {
                "objects": spaces.Box(-2.0, 2.0, (1 + _BLOCKS, 2 + len(WORDS))),
                "program": spaces.Box(0, int(_PROGRAMS.max()), _PROGRAMS.shape[2:], jnp.int32),
                "question": spaces.Box(0.0, 1.0, (6,)),
            }
        )

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Any, ReachState]:
        place_key, colour_key, shift_key, order_key = jax.random.split(key, 4)
        colour = jax.random.randint(colour_key, (), 0, 3, jnp.int32)
        shifts = jax.random.randint(shift_key, (3,), 1, 3, jnp.int32)
        shape = jnp.where(params.held_out, colour, (colour + shifts[0]) % 3)
        order = jax.random.permutation(order_key, _BLOCKS)
        colours, shapes = (colour + order % 2 * shifts[1]) % 3, (shape + order // 2 * shifts[2]) % 3
        blocks = jax.nn.one_hot(colours, 7) + jax.nn.one_hot(3 + shapes, 7)
        looks = jnp.vstack([jax.nn.one_hot(6, 7), blocks]) @ _ROTATION
        places = jnp.vstack([jnp.zeros(2), scattered(place_key, _BLOCKS, -1, 1, _GAP, (0, 0))])
        state = ReachState(
            places, looks, jnp.int32(1 + order.argmin()), colour, shape, jnp.int32(0)
        )
        return self.get_obs(state), state

    def step_with(self, noise: Noise, state: ReachState, action: Any, params: Any) -> Step:
        hand = jnp.clip(state.places[0] + _SPEED * jnp.clip(action, -1, 1), -1, 1)
        state = state.replace(places=jnp.vstack([hand, state.places[1:]]), time=state.time + 1)
        distance = jnp.sqrt(((hand - state.places[state.target]) ** 2).sum() + 1e-8)
        return self.get_obs(state), state, -distance, jnp.array(False), {}

    def get_obs(self, state: ReachState, params: Any = None, key: Any = None) -> Any:
        return {
            "objects": jnp.column_stack([state.places, state.looks]),
            "program": jnp.asarray(_PROGRAMS)[state.colour, state.shape],
            "question": jax.nn.one_hot(state.colour, 6) + jax.nn.one_hot(3 + state.shape, 6),
        }
