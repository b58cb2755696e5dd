"""Goals and events as users give them: states, lists of states, or tests of an observation."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxrl_struct.agents.tabular import at
from jaxrl_struct.core import Interval

MOST_CONDITIONS = 1024
_STATES = Interval(0, integer=True, ranks=(0, 1))


def conditions_domain(name: str, value: Any) -> tuple[Any, ...]:
    """Read a list of conditions, or a dict of them by name."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise ValueError(
            f"{name} must be a list, each entry a state, a list of states or a function of an "
            f"observation, not {reprlib.repr(value)}"
        )
    given = list(value.values() if isinstance(value, Mapping) else value)
    if not 0 < len(given) <= MOST_CONDITIONS:
        raise ValueError(f"{name} must have 1 to {MOST_CONDITIONS} entries, not {len(given)}")

    def read(place: int, entry: Any) -> Any:
        if callable(entry):
            return entry
        states = _STATES(f"{name}[{place}]", sorted(entry) if isinstance(entry, set) else entry)
        if not states.size:
            raise ValueError(f"{name}[{place}] holds no state")
        return tuple(states.ravel().tolist())

    return tuple(read(*each) for each in enumerate(given))


def resolved(name: str, conditions: Any, num_states: int | None) -> tuple[Any, ...]:
    """Return the conditions, by default one for each state; raise a ValueError if they misfit."""
    if conditions is None:
        if num_states is None or num_states > MOST_CONDITIONS:
            raise ValueError(
                f"give {name}; the default, one for each state, needs a task with at most "
                f"{MOST_CONDITIONS} numbered states"
            )
        return tuple((state,) for state in range(num_states))
    for place, entry in enumerate(conditions):
        if not callable(entry) and num_states is None:
            raise ValueError(
                f"{name}[{place}] names states, but this task's are not numbered; give a function "
                "of an observation"
            )
        if not callable(entry) and max(entry) >= (num_states or 0):
            raise ValueError(
                f"{name}[{place}] has state {max(entry)}, but this task has only {num_states}"
            )
    return conditions


def holding(conditions: Any, obs: Any) -> Bool[Array, " conditions"]:
    """Return which conditions one observation meets."""
    if not any(map(callable, conditions)):
        # A last row stands for all higher states.
        rows = np.zeros((max(map(max, conditions)) + 2, len(conditions)), bool)
        for place, states in enumerate(conditions):
            rows[list(states), place] = True
        return at(jnp.asarray(rows), jnp.minimum(obs, len(rows) - 1))
    met: Any = [x(obs) if callable(x) else holding([x], obs)[0] for x in conditions]
    for place, each in enumerate(map(jnp.asarray, met)):
        if each.shape or each.dtype != bool:
            raise ValueError(
                f"the function of goal or event {place} must return one True or False, "
                f"not {jax.typeof(each)}"
            )
    return jnp.stack(met)
