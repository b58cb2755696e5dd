"""Rectangular grids with walls. Cell (x, y) has the index x × height + y."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxrl_struct.core import Interval

MOVEMENTS = ("up", "down", "left", "right", "wait")
UP, DOWN, LEFT, RIGHT, WAIT = range(5)
MAX_SIDE = 256

Size = tuple[int, int]


def size_domain(name: str, value: Any) -> Size:
    """Read one side, or (width, height)."""
    sides = Interval(1, MAX_SIDE, integer=True, ranks=(0, 1))(name, value)
    if sides.shape not in ((), (2,)):
        raise ValueError(f"{name} must be one side or (width, height), not {value!r}")
    width, height = np.broadcast_to(sides, 2).tolist()
    return width, height


def cells_domain(name: str, value: Any) -> NDArray[np.int32]:
    """Read a list of (x, y) cells."""
    if hasattr(value, "__len__") and len(value) == 0:
        return np.zeros((0, 2), np.int32)
    cells = Interval(integer=True, ranks=(2,))(name, value)
    if cells.shape[1] != 2:
        raise ValueError(f"{name} must be a list of (x, y) cells, not rows of {cells.shape[1]}")
    return cells


def mappings_domain(name: str, value: Any) -> NDArray[np.int32]:
    """Read rows that give each key's movement, and have a key for every direction."""
    mappings = Interval(0, WAIT, integer=True, ranks=(2,))(name, value)
    for row, movement in np.argwhere(~(mappings[..., None] == np.arange(WAIT)).any(1)):
        raise ValueError(
            f"{name}[{row}] has no key for {MOVEMENTS[movement]}; set one key to {movement}"
        )
    return mappings


def walls_domain(name: str, value: Any) -> NDArray[np.int32]:
    """Read solid cells (x, y) and walls ((x, y), (x′, y′)); a solid cell is paired with itself."""
    forms = f"{name} must be a list of solid cells (x, y) or of neighbours ((x, y), (x2, y2))"
    try:
        pairs = [np.broadcast_to(wall, (2, 2)) for wall in value if np.shape(wall)[-1] == 2]
    except TypeError, ValueError, IndexError:
        raise ValueError(forms) from None
    if len(pairs) != len(value):
        raise ValueError(forms)
    walls = cells_domain(name, np.reshape(pairs, (-1, 2))).reshape(-1, 2, 2)
    for wall in walls[np.abs(walls[:, 0] - walls[:, 1]).sum(1) > 1]:
        raise ValueError(f"{forms}; the cells {wall.tolist()} are not neighbours")
    return walls


def require_on_grid(name: str, cells: Any, size: Size) -> None:
    """Raise a ValueError for a cell that is off the grid."""
    cells = np.reshape(cells, (-1, 2))
    for x, y in cells[((cells < 0) | (cells >= size)).any(1)]:
        raise ValueError(
            f"{name} has ({x}, {y}), which is off the grid; keep x in 0-{size[0] - 1} and "
            f"y in 0-{size[1] - 1}, or change size"
        )


def index_of(cells: Any, size: Size) -> Any:
    """Return the index of each (x, y)."""
    return cells[..., 0] * size[1] + cells[..., 1]


def move(cell: Any, movement: Any, size: Size, walls: Any, xp: Any = jnp) -> Int[Array, "..."]:
    """Return the cell that a movement leads to: the same one at an edge or a wall.

    `xp` is NumPy for checks on the host, which must not compile anything.
    """
    width, height = size
    x, y = cell // height, cell % height
    x = xp.clip(x + (movement == RIGHT) - (movement == LEFT), 0, width - 1)
    y = xp.clip(y + (movement == UP) - (movement == DOWN), 0, height - 1)
    target = x * height + y
    if len(walls) == 0:
        return target
    one, other = index_of(walls, size).T
    leaving, entering = cell[..., None], target[..., None]
    forwards = (entering == other) & ((leaving == one) | (one == other))
    blocked = forwards | ((entering == one) & (leaving == other))
    return xp.where(blocked.any(-1), cell, target)


def successor_table(size: Size, walls: Any, xp: Any = jnp) -> Int[Array, "cells 4"]:
    """Return the cell that each of the four movements leads to from each cell."""
    cells, movements = xp.indices((size[0] * size[1], WAIT), xp.int32)
    return move(cells, movements, size, walls, xp)


def open_successors(size: Any) -> NDArray[np.int32]:
    """Return `successor_table` for a grid without walls."""
    return np.asarray(successor_table(size, (), np))


def is_solid(cells: Any, size: Size, walls: Any) -> Any:
    """Return which of the cells, given by index, cannot be entered."""
    one, other = index_of(walls, size).T
    return ((cells[..., None] == one) & (one == other)).any(-1)


def regions(size: Size, walls: NDArray[np.int32]) -> NDArray[np.int32]:
    """Label the cells so that two share a label when each can be reached from the other."""
    successors = np.asarray(successor_table(size, walls, np))
    cells = len(successors)
    edges = (np.repeat(np.arange(cells), WAIT), successors.ravel())
    graph = coo_array((np.ones(successors.size), edges), shape=(cells, cells))
    return connected_components(graph.tocsr(), connection="strong")[1]
