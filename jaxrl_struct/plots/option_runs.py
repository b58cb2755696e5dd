"""How an agent uses its options: over training, and step by step in an episode."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import NDArray

from jaxrl_struct.plots.maps import state_points, state_values

Show = Callable[[int], Any]


def option_use(run: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw each option's share of the steps over one run. Two runs' options do not correspond."""
    if "option_use" not in run:
        raise ValueError("this takes a sweep of a deep agent that has options")
    run, ax = _one_run(run, run["option_use"].dims[:-2]), ax or plt.gca()
    use = run["option_use"].dropna("option_index", how="all")
    along, options = use[use.dims[0]], use["option_index"].values
    labels = [f"option {option}" for option in options]
    ax.stackplot(along, use.T, colors=_colours(options), labels=labels)
    ax.set(xlabel=along.name, ylabel="share of steps", ylim=(0, 1))
    ax.margins(x=0)
    return ax


def option_timeline(run: Any, episode: int = 0, ax: Axes | None = None) -> Axes:
    """Draw an episode as a strip coloured by option, with a mark where each option stopped.

    `run` is what `simulate` returns, or one run of a sweep, with `option` and `chose_option`
    recorded.
    """
    options, stops = _options_and_stops(run, episode)
    ax = ax or plt.gca()
    ax.imshow(_colours(options)[None], aspect="auto", interpolation="nearest")
    ax.plot(np.flatnonzero(stops) - 0.5, np.full(stops.sum(), -0.6), "v", color="black", ms=4)
    ax.set(xlabel="step (▼ an option stops)", yticks=[], ylim=(0.5, -0.75))
    ax.spines[["left", "right", "top"]].set_visible(False)
    return ax


def option_animation(
    run: Any, episode: int = 0, task: tuple[Any, Any] | None = None, fps: float = 8
) -> FuncAnimation:
    """Animate an episode above its `option_timeline`, framed in the running option's colour.

    `run` must also have `observation` recorded. Pictures are shown, vectors are drawn over time,
    and numbered states are placed on the map of `task`, which is `(env, params)`. Call
    `.save("episode.gif")` on the result, or `.to_jshtml()` in a notebook.
    """
    options, stops = _options_and_stops(run, episode)
    seen, colours = _signal(run, "observation", episode), _colours(options)
    figure = Figure(figsize=(5, 5.6), layout="constrained")
    scene, strip = figure.subplots(2, height_ratios=(10, 1))
    cursor = option_timeline(run, episode, strip).axvline(0, color="black")
    if task is not None:
        show = _walk(scene, task, seen.astype(int), colours, stops)
    else:
        show = _pictures(scene, seen) if seen.ndim in (3, 4) else _traces(scene, seen)

    def draw(step: int) -> Any:
        show(step)
        cursor.set_xdata([step, step])
        scene.set_title(f"option {options[step]}" + ", after a termination" * int(stops[step]))
        scene.spines[:].set(color=colours[step], linewidth=6, linestyle=":" if stops[step] else "-")
        return ()

    draw(0)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # laying out each frame would take longer than drawing it
    return FuncAnimation(figure, draw, len(options), interval=1000 / fps)


def _pictures(ax: Axes, seen: NDArray[Any]) -> Show:
    if seen.ndim == 4 and np.isin(seen, (0, 1)).all():  # a channel for each kind of thing
        kinds = (seen * np.arange(1, seen.shape[-1] + 1)).max(-1)
        seen, style = np.where(kinds > 0, kinds, np.nan), {"cmap": "cividis"}
    else:
        is_stack = seen.ndim == 4 and seen.shape[-1] != 3
        seen, style = seen[..., -1] if is_stack else seen, {"cmap": "gray"}
    image = ax.imshow(seen[0], vmin=np.nanmin(seen), vmax=np.nanmax(seen), **style)  # type: ignore
    ax.set(xticks=[], yticks=[])
    return lambda step: image.set_data(seen[step])


def _traces(ax: Axes, seen: NDArray[Any]) -> Show:
    seen = seen.reshape(len(seen), -1)
    lines = ax.plot(seen, color="0.3", lw=1)
    ax.set(xlim=(-0.5, len(seen) - 0.5), ylabel="observation")
    return lambda step: [
        line.set_data(range(step + 1), seen[: step + 1, i]) for i, line in enumerate(lines)
    ]


def _walk(ax: Axes, task: Any, states: NDArray[Any], colours: NDArray[Any], stops: Any) -> Show:
    env, params = task
    points = state_points(env, params)
    state_values(env, params, np.full(len(points), np.nan), ax, colorbar=False)
    path = points[states]
    trail, marks = ax.scatter([], [], zorder=3), ax.plot([], [], "x", color="black", zorder=4)[0]

    def show(step: int) -> None:
        trail.set(offsets=path[: step + 1], color=colours[: step + 1], sizes=[70] * step + [260])
        marks.set_data(*path[: step + 1][stops[: step + 1]].T)

    return show


def _options_and_stops(run: Any, episode: int) -> tuple[NDArray[Any], NDArray[Any]]:
    stops = _signal(run, "chose_option", episode).astype(bool)
    stops[0] = False  # nothing was running
    return _signal(run, "option", episode).astype(int), stops


def _signal(run: Any, name: str, episode: int) -> NDArray[Any]:
    if name not in run:
        raise ValueError(f"this needs the signal {name}; add it to record=")
    if isinstance(run, xr.Dataset):
        run = _one_run(run, run["episode_index"].dims[:-1])
    if not (steps := np.asarray(run["episode_index"]) == episode).any():
        raise ValueError(f"this run has no episode {episode}")
    return np.asarray(run[name])[steps]


def _one_run(runs: xr.Dataset, dims: tuple[Any, ...]) -> xr.Dataset:
    for dim in dims:
        if runs.sizes[dim] > 1:
            raise ValueError(f"this takes one run; select one {dim} with .sel({dim}=...)")
    return runs.squeeze(dims)


def _colours(options: NDArray[Any]) -> NDArray[Any]:
    return to_rgba_array([f"C{option}" for option in options])
