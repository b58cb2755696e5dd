"""Operations on batches, and those with a batching rule of their own."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array

from jaxrl_struct.core.small import look_up
from jaxrl_struct.core.staging import once


def with_batch_axes(size: int, batched: list[Any], arguments: tuple[Any, ...]) -> Any:
    """Give a leading batch axis to those arguments of a `custom_vmap` rule that lack one."""

    def widen(x: Array, has_axis: bool) -> Array:
        return x if has_axis else jnp.broadcast_to(x, (size, *jnp.shape(x)))

    return jax.tree.map(widen, arguments, tuple(batched))


def where_rows(condition: Array, chosen: Any, others: Any) -> Any:
    """Choose between two trees, row by row along their leading axis."""
    return jax.tree.map(partial(jax.vmap(jnp.where), condition), chosen, others)


@custom_vmap
def in_any_lane(condition: Array) -> Array:
    """Return `condition`, or under vmap whether it holds in any lane.

    A `cond` on the result still skips its other branch, where vmap would run both. The branch for
    True must then be right in every lane.
    """
    return condition


@in_any_lane.def_vmap
def _over_lanes(_: int, __: Any, conditions: Array) -> tuple[Array, bool]:
    return in_any_lane(conditions.any(0)), False


def taken(tree: Any, rows: Array, axes: int = 1) -> Any:
    """Return some rows of each array, counting along its first `axes` as if they were one.

    Each is copied whole. A gather that fuses with its user would look up every entry.
    """

    def take(x: Array) -> Array:
        flat = x.reshape(math.prod(x.shape[:axes]), -1)
        return once(look_up(flat, rows.ravel())).reshape(rows.shape + x.shape[axes:])

    return jax.tree.map(take, tree)
