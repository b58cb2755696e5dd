"""Pictures of a GoalGrid task."""

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from jaxrl_struct.core import checked
from jaxrl_struct.envs import GoalGridParams
from jaxrl_struct.envs.goal_grid import start_cells
from jaxrl_struct.envs.grid_geometry import WAIT, index_of, is_solid

_ARROWS = "↑↓←→"
_OPEN, _START, _GOAL, _SOLID = range(4)
_COLOURS = ListedColormap(["white", "#dce9f5", "#ffd75e", "#333333"])


def goal_grid(params: GoalGridParams, ax: Axes | None = None) -> Axes:
    """Draw the walls, the start cells in blue, and each goal in gold with its contexts' numbers."""
    ax, params = ax or plt.gca(), checked(jax.device_get(params))
    width, height = params.size
    kinds = np.full(width * height, _OPEN)
    kinds[start_cells(params)[0]] = _START
    kinds[index_of(params.goals, params.size)] = _GOAL
    kinds[is_solid(np.arange(len(kinds)), params.size, params.walls)] = _SOLID
    cells = kinds.reshape(width, height).T
    ax.pcolormesh(
        cells, shading="auto", cmap=_COLOURS, vmin=0, vmax=_SOLID, edgecolors="0.75", lw=0.5
    )
    for one, other in params.walls:
        if (one != other).any():
            middle, half = (one + other + 1) / 2, (other - one)[::-1] / 2
            ax.plot(*np.transpose([middle - half, middle + half]), color="black", lw=3)
    for goal in np.unique(params.goals, axis=0):
        contexts = np.flatnonzero((params.goals == goal).all(1))
        ax.annotate(", ".join(map(str, contexts)), goal + 0.5, ha="center", va="center")
    ax.set(aspect="equal", xticks=[], yticks=[], xlabel="x", ylabel="y")
    return ax


def key_mappings(params: GoalGridParams, ax: Axes | None = None) -> Axes:
    """Draw a table of the movement that each key gives in each context; blank keys wait."""
    ax, mappings = ax or plt.gca(), np.asarray(params.mappings)
    ax.imshow(np.where(mappings == WAIT, _OPEN, _START), cmap=_COLOURS, vmin=0, vmax=_SOLID)
    for context, key in np.argwhere(mappings != WAIT):
        ax.text(
            int(key),
            int(context),
            _ARROWS[mappings[context, key]],
            ha="center",
            va="center",
            size="large",
        )
    ax.set(
        xticks=range(mappings.shape[1]), yticks=range(len(mappings)), xlabel="key", ylabel="context"
    )
    return ax
