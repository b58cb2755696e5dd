"""Values, policies and terminations, drawn on a task's map or graph."""

from typing import Any

import jax
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from jaxrl_struct.core import Options, checked
from jaxrl_struct.envs.world import STEPS, DrawnWorld

_WALL, _BLANK = "#444444", "white"


def state_values(
    env: Any,
    params: Any,
    values: Any,
    ax: Axes | None = None,
    colorbar: bool = True,
    goal: bool = True,
    **style: Any,
) -> Axes:
    """Colour each state by a value, leaving NaN blank, and star the goal.

    `env` is a `Rooms` or a `Graph` task. `style` is matplotlib's `cmap`, `vmin`, `vmax` or `norm`.
    """
    ax, params = ax or plt.gca(), checked(jax.device_get(params))
    world, values = env.world(params), np.asarray(values, float)
    if values.shape != (states := len(world.moves),):
        raise ValueError(
            f"values must have one entry for each of {states} states, not {values.shape}"
        )
    style["cmap"] = plt.get_cmap(style.get("cmap")).with_extremes(bad=_BLANK)
    points = _points(world)
    if isinstance(world, DrawnWorld):
        walls = world.states < 0
        drawn = ax.imshow(np.where(walls, np.nan, values[world.states]), **style)
        ax.imshow(np.where(walls[..., None], to_rgba(_WALL), 0))
    else:
        ends = np.stack(np.broadcast_arrays(points[:, None], points[world.moves]), axis=2)
        ax.add_collection(LineCollection(list(ends.reshape(-1, 2, 2)), color="0.6", lw=1, zorder=0))
        drawn = ax.scatter(
            *points.T,
            c=values,
            s=130,
            edgecolors="black",
            plotnonfinite=True,
            clip_on=False,
            **style,
        )
        ax.set_axis_off()
    if goal:
        ax.plot(*points[env.places(params, np).goal], "*", color="gold", mec="black", mew=0.6, ms=9)
    ax.set(aspect="equal", xticks=[], yticks=[])
    if colorbar:
        ax.figure.colorbar(drawn, ax=ax, shrink=0.75)
    return ax


def option(
    env: Any,
    params: Any,
    options: Options,
    index: int = 0,
    ax: Axes | None = None,
    goal: bool = True,
) -> Axes:
    """Draw one option: its mean move where it can start or go on, and termination in red."""
    if not -len(options) <= index < len(options):
        raise ValueError(f"index is {index}, but there are {len(options)} options")
    options, world = options.checked()[index], env.world(checked(jax.device_get(params)))
    options.require_fit(*world.moves.shape)
    stops, policy = options.termination[:, 0], options.policy[:, 0]
    ax = state_values(
        env, params, stops, ax, colorbar=False, goal=goal, cmap="Reds", vmin=0, vmax=2
    )
    points, acts = _points(world), options.initiation[:, 0] | (stops < 1)
    is_grid = isinstance(world, DrawnWorld)
    if is_grid:
        acts &= world.states[tuple(world.cells.T)] >= 0  # a closed door is drawn as a wall
        ways = 0.75 * STEPS[np.asarray(world.directions), ::-1]
    else:
        ways = 0.5 * (points[world.moves] - points[:, None])
    arrows = (policy[..., None] * ways).sum(1)
    pivot: Any = "middle" if is_grid else "tail"
    ax.quiver(
        *points[acts].T,
        *arrows[acts].T,
        angles="xy",
        scale_units="xy",
        scale=1,
        pivot=pivot,
        width=0.008,
    )
    return ax


def state_points(env: Any, params: Any) -> np.ndarray:
    """Return where `state_values` draws each state."""
    return _points(env.world(checked(jax.device_get(params))))


def _points(world: Any) -> np.ndarray:
    """Return each state's (x, y) on the axes."""
    if isinstance(world, DrawnWorld):
        return world.cells[:, ::-1]
    graph = nx.from_dict_of_lists(dict(enumerate(world.moves.tolist())))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    places = nx.kamada_kawai_layout(graph) if len(graph) < 300 else nx.spectral_layout(graph)
    return np.array([places[state] for state in range(len(graph))])
