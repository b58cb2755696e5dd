"""Operations on batches, and those with a batching rule of their own."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array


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
