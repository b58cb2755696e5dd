"""A run's random draws, each a function of a stream and of a step or episode number alone."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from jaxrl_struct.core import Noise

Stream = tuple[UInt32[Array, ""], UInt32[Array, ""]]
"""A key's two words, held apart so that each is contiguous across lanes."""


def key_at(stream: Stream, index: Any) -> PRNGKeyArray:
    """Return a stream's key for one step or episode."""
    return jax.random.fold_in(
        jax.random.wrap_key_data(jnp.stack(stream), impl="threefry2x32"), index
    )


def noise_at(stream: Stream, step: Int[Array, ""], uniforms: int | None) -> Noise:
    """Return a step's key, or that many uniforms in (0, 1): two for each hash of a counter."""
    if uniforms is None:
        return key_at(stream, step)
    words = [word for i in range((uniforms + 1) // 2) for word in threefry(stream, step, i)]
    floats = (((word >> 9).astype(jnp.int32).astype(float) + 0.5) * 2.0**-23 for word in words)
    # Without the barrier, the hash would be fused into each of its uses, and repeated.
    return jax.lax.optimization_barrier(tuple(floats)[:uniforms])


def threefry(key: Stream, first: Any, second: Any) -> tuple[Array, Array]:
    """Return Threefry-2x32-20 (Salmon et al. 2011) of two counters, the hash behind `jax.random`.

    On a CPU JAX runs its own as a loop through memory, which takes several times as long.
    """
    schedule = key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    x, y = jnp.uint32(first) + schedule[0], second + schedule[1]
    for block in range(1, 6):
        for rotation in (13, 15, 26, 6) if block % 2 else (17, 29, 16, 24):
            x += y
            y = ((y << rotation) | (y >> (32 - rotation))) ^ x
        x, y = x + schedule[block % 3], y + schedule[(block + 1) % 3] + block
    return x, y
