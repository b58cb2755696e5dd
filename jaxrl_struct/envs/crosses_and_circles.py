"""The collecting game of Garnelo, Arulkumaran & Shanahan (2016)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.core import Choice, Environment, Interval, Noise, Params, Step, static
from jaxrl_struct.core.small import pick

_PICTURES = """
    ..#.. #...# .###.
    ..#.. .#.#. #...#
    ##### ..#.. #...#
    ..#.. .#.#. #...#
    ..#.. #...# .###.
"""
GLYPH = 5
_GLYPHS = np.array([list(x) for x in _PICTURES.split()]).reshape(GLYPH, 3, GLYPH) == "#"
_MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)], np.int32)
_COUNT = Interval(0, 500, integer=True)


class CollectingParams(Params):
    """`view` is "objects" or "pixels"; the rest are the board's side and what lies on it."""

    view: str = static("objects", Choice("objects", "pixels"))
    size: int = static(10, Interval(2, 64, integer=True))
    crosses: int = static(8, _COUNT)
    circles: int = static(8, _COUNT)
    max_steps_in_episode = 100


class CollectingState(struct.PyTreeNode):
    """The (row, column) of the agent, the crosses and the circles, and which are still there."""

    places: Int[Array, "objects 2"]
    present: Bool[Array, " objects"]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class CrossesAndCircles(Environment):
    """Walk up, down, left or right, to collect crosses (+1) and avoid circles (−1).

    As objects, an observation has a row for each: its row and column, and a one-hot type (agent,
    cross, circle). A collected object's row is 0. As pixels, each is a glyph of 5 × 5.
    """

    defaults = CollectingParams()
    uniforms_per_step = 0
    num_actions = 4  # type: ignore[assignment]

    def check(self, params: Any) -> None:
        if params.crosses + params.circles >= params.size**2:
            raise ValueError(f"a board of size {params.size} has no room for so many objects")

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(4)

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        if params.view == "pixels":
            return spaces.Box(0.0, 1.0, (GLYPH * params.size, GLYPH * params.size, 1))
        return spaces.Box(0.0, params.size, (len(_types(params)), 5))

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, CollectingState]:
        size, count = params.size, len(_types(params))
        middle = size // 2 * (size + 1)
        cells = jax.lax.top_k(jax.random.uniform(key, (size**2,)).at[middle].set(2), count)[1]
        state = CollectingState(jnp.stack(divmod(cells, size), 1), cells >= 0, jnp.int32(0))
        return self.get_obs(state, params), state

    def step_with(self, noise: Noise, state: CollectingState, action: Any, params: Any) -> Step:
        place = jnp.clip(state.places[0] + pick(jnp.asarray(_MOVES), action), 0, params.size - 1)
        worth = np.array([0.0, 1, -1])[_types(params)]
        taken = state.present & (state.places == place).all(1) & (worth != 0)
        state = CollectingState(
            state.places.at[0].set(place), state.present & ~taken, state.time + 1
        )
        return self.get_obs(state, params), state, (taken * worth).sum(), jnp.array(False), {}

    def get_obs(self, state: CollectingState, params: Any = None, key: Any = None) -> Array:
        types = jnp.eye(3)[_types(params)] * state.present[:, None]
        if params.view == "objects":
            return jnp.column_stack([state.places * state.present[:, None], types])
        rows, columns = jax.nn.one_hot(state.places.T, params.size)
        board = jnp.einsum("or,oc,ot->rct", rows, columns, types)
        side = GLYPH * params.size
        return jnp.einsum("rct,ytx->rycx", board, _GLYPHS.astype(np.float32)).reshape(side, side, 1)


def _types(params: Any) -> Any:
    return np.repeat(np.arange(3), [1, params.crosses, params.circles])
