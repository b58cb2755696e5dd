"""Regressors for brain signals. Trials lie along the last axis."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def standardised(x: ArrayLike, where: ArrayLike = True) -> Array:
    """Return z-scores over the trials in `where`, and 0 elsewhere or if `x` does not vary."""
    x, where = jnp.broadcast_arrays(jnp.asarray(x), jnp.asarray(where))
    x = jnp.where(where, x, 0)
    centred = jnp.where(where, x - _mean(x, where), 0)
    return _unit(centred, where, scale=jnp.abs(x).max(-1, keepdims=True))


def unique_part(x: ArrayLike, other: ArrayLike, where: ArrayLike = True) -> Array:
    """Return the z-scored residual of `x` after regressing out `other`, over the trials in `where`.

    For a structure prediction error and a flat one, this is what only structure explains. It is 0
    if nothing is left.
    """
    x, other = standardised(x, where), standardised(other, where)
    where = jnp.broadcast_to(jnp.asarray(where), x.shape)
    return _unit(x - _mean(x * other, where) * other, where, scale=1.0)


def _mean(x: Array, where: Array) -> Array:
    return x.sum(-1, keepdims=True) / jnp.maximum(where.sum(-1, keepdims=True), 1)


def _unit(centred: Array, where: Array, scale: Array | float) -> Array:
    """Return unit variance, unless the spread is only the rounding of numbers of size `scale`."""
    variance = _mean(centred**2, where)
    is_rounding = variance <= (100 * jnp.finfo(centred.dtype).eps * scale) ** 2
    return jnp.where(is_rounding, 0, centred / jnp.sqrt(jnp.where(is_rounding, 1, variance)))
