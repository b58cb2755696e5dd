"""Boolean grids with each row in one integer, so that one operation works on a whole row."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, UInt32

MOST_COLUMNS = 32


def bit_planes(grid: Bool[Array, "rows columns attributes"]) -> UInt32[Array, "attributes rows"]:
    """Pack a grid, with column x as bit x."""
    if grid.shape[1] > MOST_COLUMNS:
        raise ValueError(f"a grid may have {MOST_COLUMNS} columns, but has {grid.shape[1]}")
    places = jnp.arange(grid.shape[1], dtype=jnp.uint32)[:, None]
    return (jnp.asarray(grid, jnp.uint32) << places).sum(1, jnp.uint32).T


def grid_of(planes: UInt32[Array, "attributes rows"], columns: int) -> Array:
    """Undo `bit_planes`."""
    return planes.T[:, None] >> jnp.arange(columns, dtype=jnp.uint32)[:, None] & 1 > 0


def seen_at(plane: UInt32[Array, "rows ..."], down: int, right: int) -> Array:
    """Return, for each cell, the plane's value at this offset from it; 0 beyond the edges."""
    ends = [(max(-down, 0), max(down, 0))] + [(0, 0)] * (plane.ndim - 1)
    rows = jnp.pad(plane, ends)[max(down, 0) :][: len(plane)]
    return rows >> right if right >= 0 else rows << -right
