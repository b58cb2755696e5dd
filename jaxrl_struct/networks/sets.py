"""What networks over sets of objects have in common."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from jaxrl_struct.networks.trunks import he_normal

Objects = Float[Array, "batch objects features"]
Present = Bool[Array, "batch objects"]


def objects_in(obs: Any, reader: nn.Module) -> tuple[Objects, Present]:
    """Return an observation's objects, with any padding set to 0, and the mask of real ones."""
    parts = obs if isinstance(obs, Mapping) else {"objects": obs}
    objects, name = parts.get("objects"), type(reader).__name__
    if objects is None or getattr(objects, "ndim", 0) != 3:
        raise ValueError(
            f"{name} needs observations [objects, features] in a batch, alone or under the key "
            f"'objects', not {getattr(objects, 'shape', type(obs).__name__)}"
        )
    present = jnp.asarray(parts.get("present", jnp.ones(objects.shape[:2])), bool)
    if present.shape != objects.shape[:2]:
        raise ValueError(f"present must have shape {objects.shape[:2]}, not {present.shape}")
    return jnp.where(present[..., None], objects, 0.0), present


def with_question(objects: Objects, obs: Any) -> Objects:
    """Return the objects, each followed by the observation's `question` if it has one."""
    if not isinstance(obs, Mapping) or "question" not in obs:
        return objects
    return jnp.concatenate([objects, jnp.repeat(obs["question"][:, None], objects.shape[1], 1)], -1)


def pairs_of(present: Present, with_itself: bool) -> Bool[Array, "batch objects objects"]:
    """Return which ordered pairs are of real objects."""
    pairs = present[:, :, None] & present[:, None]
    return pairs if with_itself else pairs & ~jnp.eye(present.shape[1], dtype=bool)


def dense(x: Array, width: int) -> Array:
    """Apply a new dense layer to the last axis, as one matrix product."""
    rows = nn.Dense(width, kernel_init=he_normal)(x.reshape(-1, x.shape[-1]))
    return rows.reshape(*x.shape[:-1], width)


def layers(x: Array, widths: tuple[int, ...]) -> Array:
    """Apply new dense layers, each with a ReLU."""
    for width in widths:
        x = nn.relu(dense(x, width))
    return x


def of_pairs(first: Objects, second: Objects, width: int) -> Array:
    """Return A firstᵢ + B secondⱼ, a layer on every pair at the cost of two on each object."""
    return dense(first, width)[:, :, None] + dense(second, width)[:, None]
