"""An array and three pointers, on which Reed & de Freitas (2016) teach bubble sort."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.core import Environment, Interval, Noise, Params, Step, param

LONGEST, DIGITS = 32, 10
DONE, SWAP, RIGHT_1, RIGHT_2, RIGHT_3, LEFT_1, LEFT_2 = range(7)
_MOVES = np.vstack([np.zeros((2, 3)), np.eye(3), -np.eye(2, 3)]).astype(np.int32)
_FIRST_AT_START, _FIRST_AT_END, _THIRD_AT_END = 20, 23, 25


class SortingParams(Params):
    """`length` is the number of digits."""

    length: int = param(8, Interval(1, LONGEST, integer=True))
    max_steps_in_episode = 6000


class SortingState(struct.PyTreeNode):
    """The digits, of which the first `length` count, and the pointers."""

    digits: Int[Array, " longest"]
    pointers: Int[Array, "3"]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Sorting(Environment):
    """Say "done", swap the digits under pointers 1 and 2, or move 1, 2 or 3 right or 1 or 2 left.

    "Done" ends the episode, and pays 1 if the digits are in order. An observation has those two
    digits, one-hot, and then whether each pointer is at the start, and whether at the end.
    """

    defaults = SortingParams()
    uniforms_per_step = 0
    num_actions = len(_MOVES)  # type: ignore[assignment]

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(len(_MOVES))

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(0.0, 1.0, (2 * DIGITS + 6,))

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, SortingState]:
        digits = jax.random.randint(key, (LONGEST,), 0, DIGITS, jnp.int32)
        state = SortingState(digits, jnp.zeros(3, jnp.int32), jnp.int32(0))
        return self.get_obs(state, params), state

    def step_with(self, noise: Noise, state: SortingState, action: Any, params: Any) -> Step:
        (one, two, _), places = state.pointers, jnp.arange(LONGEST)
        swapped = jnp.where(places == one, two, jnp.where(places == two, one, places))
        digits = jnp.where(action == SWAP, state.digits[swapped], state.digits)
        pointers = jnp.clip(state.pointers + jnp.asarray(_MOVES)[action], 0, params.length - 1)
        state, done = SortingState(digits, pointers, state.time + 1), action == DONE
        in_order = ((jnp.diff(digits) >= 0) | (places[1:] >= params.length)).all()
        return self.get_obs(state, params), state, (done & in_order).astype(float), done, {}

    def get_obs(self, state: SortingState, params: Any = None, key: Any = None) -> Array:
        digits = jax.nn.one_hot(state.digits[state.pointers[:2]], DIGITS).ravel()
        return jnp.concatenate([digits, state.pointers == 0, state.pointers == params.length - 1])


type _See = Callable[[], Any]


def _sort(see: _See) -> Iterator[str | int]:
    while not see()[_THIRD_AT_END]:
        yield from ("bubble", "reset", RIGHT_3)


def _bubble(see: _See) -> Iterator[str | int]:
    yield RIGHT_2
    while not see()[_FIRST_AT_END]:
        yield "step"


def _reset(see: _See) -> Iterator[str | int]:
    while not see()[_FIRST_AT_START]:
        yield "left"


def _compare(see: _See) -> Iterator[str | int]:
    if see()[:DIGITS].argmax() > see()[DIGITS : 2 * DIGITS].argmax():
        yield SWAP


BUBBLE_SORT = {
    "sort": _sort,
    "bubble": _bubble,
    "reset": _reset,
    "step": lambda _: ("compare", "right"),
    "compare": _compare,
    "right": lambda _: (RIGHT_1, RIGHT_2),
    "left": lambda _: (LEFT_1, LEFT_2),
}
"""Programs that sort, for `agents.record_calls`."""
