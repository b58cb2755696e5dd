"""What agents that keep tables by state have in common."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxrl_struct.core import NON_NEGATIVE, Agent, Interval, Spec, scheduled

NO_OPTION = -1
STEP_SIZE = scheduled(NON_NEGATIVE)
TEMPERATURE = Interval(1e-12, 1e12)
INVERSE_TEMPERATURE = Interval(0, 1e6)


def table(agent: Agent, spec: Spec, *shape: int) -> Array:
    """Return zeros with a row for each state."""
    if spec.num_states is None or spec.continuous_actions:
        raise ValueError(
            f"{type(agent).__name__} needs a task whose observation is one integer and whose "
            "actions are discrete, such as FourRooms"
        )
    return jnp.zeros((spec.num_states, *shape))


def at(values: Array, *index: Any) -> Array:
    """Return `values[index]` for integers and `:`, without wrapping negative indices."""
    whole = [isinstance(i, slice) for i in index] + [True] * (values.ndim - len(index))
    size = [length if kept else 1 for length, kept in zip(values.shape, whole, strict=True)]
    corner = _corner(values, tuple(0 if isinstance(i, slice) else i for i in index))
    return lax.dynamic_slice(values, corner, size).squeeze(
        np.flatnonzero(~np.array(whole)).tolist()
    )


def put(values: Array, new: Array, *index: Any) -> Array:
    """Return `values.at[index].set(new)`, likewise."""
    return lax.dynamic_update_slice(values, new[(None,) * len(index)], _corner(values, index))


def _corner(values: Array, index: tuple[Any, ...]) -> list[Array]:
    return [jnp.uint32(i) for i in (*index, *[0] * (values.ndim - len(index)))]
