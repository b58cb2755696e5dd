"""Recording which programs call which, on the host."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct.core import Interval
from jaxrl_struct.core.names import require_known

END, ACT, FIRST_PROGRAM = range(3)
PADDING = -1
_MOST_STEPS, _DEEPEST = 1000, 100


class Calls(NamedTuple):
    """A row for each call of a program, with what it saw and did at each of its steps.

    Attributes:
        callees: 0 to end, 1 to act, 2 plus a program's number to call it, and −1 for padding.
    """

    programs: Int[Array, " calls"] | Any
    observations: Float[Array, "calls steps features"] | Any
    callees: Int[Array, "calls steps"] | Any
    actions: Int[Array, "calls steps"] | Any


def record_calls(
    programs: Mapping[str, Callable[[Callable[[], Any]], Iterable[str | int]]],
    env: Any,
    episodes: Iterable[tuple[PRNGKeyArray, Any]],
) -> Calls:
    """Run the first of `programs` once for each key and parameters in `episodes`.

    A program takes `see`, which returns the current observation. It yields actions, and the names
    of programs to call. If the task ends, the calls under way are kept as far as they got.
    """
    names, rows = list(programs), []
    if not names:
        raise ValueError("programs must hold at least one")
    for key, params in episodes:
        space, start = env.action_space(params), _start(env, key, params)
        if not hasattr(space, "n") or not isinstance(start[0], jax.Array):
            raise ValueError("programs need discrete actions, and observations that are one array")
        actions = Interval(0, space.n - 1, integer=True)
        _Episode(programs, env, params, actions, rows, start).call(names[0], 0)
    if not rows:
        raise ValueError("episodes must hold at least one pair of a key and parameters")
    shape = len(rows), max(len(steps) for _, steps in rows)
    seen = np.zeros((*shape, rows[0][1][0][0].size), np.float32)
    callees, taken = np.full(shape, PADDING, np.int32), np.zeros(shape, np.int32)
    for row, (_, steps) in enumerate(rows):
        for table, values in zip((seen, callees, taken), zip(*steps, strict=True), strict=True):
            table[row, : len(steps)] = values
    return Calls(np.array([names.index(name) for name, _ in rows], np.int32), seen, callees, taken)


class _Episode:
    def __init__(
        self, programs: Any, env: Any, params: Any, actions: Interval, rows: list[Any], now: Any
    ) -> None:
        self.programs, self.actions, self.rows, self.now = programs, actions, rows, now
        self.step, self.is_over = partial(_step, env, params), False

    def see(self) -> Any:
        return np.asarray(self.now[0])

    def call(self, name: str, depth: int) -> None:
        steps: list[tuple[Any, int, Any]] = []
        self.rows.append((name, steps))
        callees = self.programs[name](self.see)
        if isinstance(callees, str) or not isinstance(callees, Iterable):
            raise ValueError(f"{name} must yield its actions and calls, not return {callees!r}")
        for callee in callees:
            if len(steps) == _MOST_STEPS or depth == _DEEPEST:
                raise ValueError(
                    f"{name} takes over {_MOST_STEPS} steps, or is {_DEEPEST} calls deep"
                )
            if isinstance(callee, str):
                require_known("program", callee, self.programs)
                steps.append(
                    (self.see().ravel(), FIRST_PROGRAM + list(self.programs).index(callee), 0)
                )
                self.call(callee, depth + 1)
            else:
                steps.append(
                    (self.see().ravel(), ACT, action := self.actions(f"{name}'s action", callee))
                )
                self.now, self.is_over = self.step(self.now, action)
            if self.is_over:
                return
        steps.append((self.see().ravel(), END, 0))


@partial(jax.jit, static_argnums=0)
def _start(env: Any, key: PRNGKeyArray, params: Any) -> Any:
    return *env.reset_env(key, params), jax.random.fold_in(key, 1)


@partial(jax.jit, static_argnums=0)
def _step(env: Any, params: Any, now: Any, action: Array) -> Any:
    step_key, key = jax.random.split(now[2])
    obs, state, _, terminated, truncated, _ = env.step(step_key, now[1], action, params)
    return (obs, state, key), terminated | truncated
