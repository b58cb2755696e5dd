"""Operations with a batching rule of their own."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


def with_batch_axes(size: int, batched: list[Any], arguments: tuple[Any, ...]) -> Any:
    """Give a leading batch axis to those arguments of a `custom_vmap` rule that lack one."""

    def widen(x: Array, has_axis: bool) -> Array:
        return x if has_axis else jnp.broadcast_to(x, (size, *jnp.shape(x)))

    return jax.tree.map(widen, arguments, tuple(batched))
