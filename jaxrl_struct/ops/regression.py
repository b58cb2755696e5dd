"""Regressors for brain signals."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def standardised(
    x: Float[Array, "... trials"], where: Bool[Array, "... trials"] | bool = True
) -> Array:
    """Return z-scores over the trials in `where`, and 0 elsewhere or if `x` does not vary."""
    where = jnp.broadcast_to(where, jnp.shape(x))
    centred = jnp.where(where, x - jnp.mean(x, -1, where=where, keepdims=True), 0)
    return _unit(centred, where, floor=jnp.max(jnp.where(where, jnp.abs(x), 0), -1, keepdims=True))


def unique_part(
    x: Float[Array, "... trials"],
    other: Float[Array, "... trials"],
    where: Bool[Array, "... trials"] | bool = True,
) -> Array:
    """Return the z-scored residual of `x` after regressing out `other`, over the trials in `where`.

    For a structure prediction error and a flat one, this is what only structure explains. It is 0
    if nothing is left.
    """
    x, other = standardised(x, where), standardised(other, where)
    where = jnp.broadcast_to(where, x.shape)
    slope = (x * other).sum(-1, keepdims=True) / jnp.maximum(where.sum(-1, keepdims=True), 1)
    return _unit(x - slope * other, where, floor=1.0)


def _unit(centred: Array, where: Array, floor: Array | float) -> Array:
    """Scale to unit variance, unless the spread is only rounding at the scale `floor`."""
    variance = (centred**2).sum(-1, keepdims=True) / jnp.maximum(where.sum(-1, keepdims=True), 1)
    varies = variance > (100 * jnp.finfo(centred.dtype).eps * floor) ** 2
    return jnp.where(varies, centred / jnp.sqrt(jnp.where(varies, variance, 1)), 0)
