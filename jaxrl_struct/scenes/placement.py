"""Placing objects apart."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

_CANDIDATES = 32


def scattered(
    key: PRNGKeyArray, count: int, low: Any, high: Any, gap: Any, away_from: Any = None
) -> Float[Array, "count 2"]:
    """Draw points in a square, each at least `gap` from the others and from the point `away_from`.

    Each is the first of 32 uniform candidates that is clear, or the clearest if none is.
    """

    def placed(points: Array, turn: Any) -> Any:
        slot, candidates = turn
        clearance = ((candidates[:, None] - points) ** 2).sum(-1).min(1)
        return points.at[slot].set(candidates[jnp.minimum(clearance, gap**2).argmax()]), None

    points = jnp.full((count + 1, 2), jnp.inf)
    points = points if away_from is None else points.at[-1].set(jnp.asarray(away_from, float))
    candidates = jax.random.uniform(key, (count, _CANDIDATES, 2), minval=low, maxval=high)
    return lax.scan(placed, points, (jnp.arange(count), candidates))[0][:-1]
