"""A convolution that is differentiated as one matrix product.

Inside a loop, XLA's CPU compiler leaves a convolution's gradients to scalar code, which is several
times slower than copying out the patches and multiplying.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def convolution(x: Array, kernel: Array, strides: Any, padding: Any, **options: Any) -> Array:
    """Stand in for `lax.conv_general_dilated` in an `nn.Conv`, as its field of that name."""
    shape = {"window_strides": strides, "padding": padding}
    plain = partial(lax.conv_general_dilated, **shape, **options)
    factors = *options["lhs_dilation"], *options["rhs_dilation"], options["feature_group_count"]
    if x.ndim != 4 or set(factors) != {1}:
        return plain(x, kernel)
    on_cpu = jax.custom_jvp(lambda x, kernel: plain(x, kernel))
    on_cpu.defjvp(lambda *given: jax.jvp(partial(_by_patches, **shape), *given))
    return lax.platform_dependent(x, kernel, cpu=on_cpu, default=plain)


def _by_patches(
    x: Float[Array, "batch rows columns channels"], kernel: Array, window_strides: Any, padding: Any
) -> Array:
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(x.shape[1:3], kernel.shape[:2], window_strides, padding)
    x = jnp.pad(x, ((0, 0), *padding, (0, 0)))
    for axis in (2, 1):  # each pass lays a window's entries side by side along the channels
        size, stride = kernel.shape[axis - 1], window_strides[axis - 1]
        span = x.shape[axis] - size + 1
        shifts = [lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(size)]
        x = jnp.concatenate(shifts, -1)
    return x @ kernel.reshape(-1, kernel.shape[-1])
