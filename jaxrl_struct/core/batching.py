"""Operations with a batching rule of their own."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, ArrayLike


def with_batch_axes(size: int, batched: list[Any], arguments: tuple[Any, ...]) -> Any:
    """Give a leading batch axis to those arguments of a `custom_vmap` rule that lack one."""

    def widen(x: Array, has_axis: bool) -> Array:
        return x if has_axis else jnp.broadcast_to(x, (size, *jnp.shape(x)))

    return jax.tree.map(widen, arguments, tuple(batched))


def add_count(table: Array, index: tuple[Array, ...], amount: ArrayLike) -> Array:
    """Return `table.at[index].add(amount)` for one entry, with no gradient.

    Under vmap that would be a scatter, which cannot run inside a CPU kernel, so there it loops.
    """
    return _add(*lax.stop_gradient((table, index, jnp.asarray(amount, table.dtype))))


def _add_directly(table: Array, index: tuple[Array, ...], amount: Array) -> Array:
    return table.at[index].add(amount, mode="clip", wrap_negative_indices=False)


_add = custom_vmap(_add_directly)


@_add.def_vmap
def _add_to_batch(size: int, batched: list[Any], *arguments: Any) -> tuple[Array, bool]:
    def in_turn(table: Array, index: tuple[Array, ...], amount: Array) -> Array:
        def add_one(lane: Array, table: Array) -> Array:
            return _add_directly(table, (lane, *(axis[lane] for axis in index)), amount[lane])

        return lax.fori_loop(jnp.int32(0), jnp.int32(size), add_one, table)

    arguments = with_batch_axes(size, batched, arguments)
    return lax.platform_dependent(*arguments, cpu=in_turn, default=jax.vmap(_add_directly)), True
