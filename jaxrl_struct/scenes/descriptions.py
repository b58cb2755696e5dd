"""Scenes made by a hidden graph of relations, after Raposo et al. (2017)."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.core import Interval
from jaxrl_struct.core.fields import is_traced

NUM_GRAPHS = 24
"""The forests on four types of object in which a parent comes before its child."""

_TYPES, _COPIES, _DISTANCE = 4, 4, 0.15


def parents_in(graph: Any) -> tuple[Any, ...]:
    """Return each type's parent, or −1, in the graph of this number below `NUM_GRAPHS`."""
    if not is_traced(graph):
        Interval(0, NUM_GRAPHS - 1, integer=True)("graph", graph)
    return -1, graph % 2 - 1, graph // 2 % 3 - 1, graph // 6 - 1


def described_scene(key: PRNGKeyArray, graph: Any) -> Float[Array, "16 6"]:
    """Return four objects of each of four types in random order: x, y and a one-hot type.

    A type with no parent lies anywhere in [−1, 1]². Each object of any other lies 0.15 from its own
    object of the parent type, in a random direction.
    """
    place_key, angle_key, order_key = jax.random.split(key, 3)
    places = jax.random.uniform(place_key, (_TYPES, _COPIES, 2), minval=-1, maxval=1)
    angles = jax.random.uniform(angle_key, (_TYPES, _COPIES), maxval=2 * jnp.pi)
    offsets = _DISTANCE * jnp.stack([jnp.cos(angles), jnp.sin(angles)], -1)
    for child, parent in enumerate(parents_in(graph)):
        own = jnp.where(parent < 0, places[child], places[parent] + offsets[child])
        places = places.at[child].set(own)
    types = jnp.repeat(jnp.eye(_TYPES), _COPIES, 0)
    return jax.random.permutation(order_key, jnp.column_stack([places.reshape(-1, 2), types]))
