"""A run's random draws, each a function of a stream and of a step or episode number alone."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry_2x32
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

Stream = UInt32[Array, "2"]


def key_at(stream: Stream, index: Any) -> PRNGKeyArray:
    """Return a stream's key for one step or episode."""
    return jax.random.fold_in(jax.random.wrap_key_data(stream, impl="threefry2x32"), index)


def uniform_block(
    stream: Stream, first: Int[Array, ""], steps: int, count: int
) -> Float[Array, "2 steps pairs"]:
    """Return at least `count` uniforms in (0, 1) for each step from `first`, as `row` reads them.

    A hash of (step, counter) gives two. One flat call for many steps is what vectorises.
    """
    pairs = (count + 1) // 2
    if pairs == 0:
        return jnp.zeros((2, steps, 0))
    offsets, counters = np.indices((steps, pairs), np.uint32).reshape(2, -1)
    counters = jnp.concatenate([first.astype(jnp.uint32) + offsets, counters])
    bits = threefry_2x32((stream[0], stream[1]), counters)
    return (((bits >> 9).astype(jnp.int32).astype(float) + 0.5) * 2.0**-23).reshape(2, steps, pairs)


def row(block: Float[Array, "2 steps pairs"], offset: Any, count: int) -> Float[Array, " count"]:
    """Return one step's numbers from a block."""
    return jax.lax.dynamic_index_in_dim(block, offset, 1).ravel()[:count]
