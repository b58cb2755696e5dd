"""Summaries over seeds, with one colour for each named result."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

_Z_95 = 1.96


def curves(results: Mapping[str, xr.DataArray], ax: Axes | None = None, window: int = 1) -> Axes:
    """Draw each result's mean over seeds along its one other dimension, with a 95% interval.

    Each run is first averaged over spans of `window` points.
    """
    ax = ax or plt.gca()
    for label, values in results.items():
        dim = _other_dimension(label, values)
        if window > 1:
            values = values.coarsen({dim: window}, boundary="pad").mean()  # type: ignore[attr-defined]
        mean = values.mean("seed")
        deviation = ((values - mean) ** 2).mean("seed") / (values.count("seed") - 1).clip(1)
        margin, along = _Z_95 * deviation**0.5, mean[dim]
        (line,) = ax.plot(along, mean, label=label)
        ax.fill_between(
            along, mean - margin, mean + margin, color=line.get_color(), alpha=0.25, lw=0
        )
        ax.set(xlabel=_words(along.name), ylabel=_words(values.name))
        ax.xaxis.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5], integer=along.dtype.kind == "i")
        )
    ax.legend(frameon=False)
    return ax


def distributions(
    results: Mapping[str, xr.DataArray],
    references: Mapping[str, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each result's distribution over seeds and its mean, beside any published mean."""
    ax = ax or plt.gca()
    samples = [values.dropna("seed").values.ravel() for values in results.values()]
    places = np.arange(len(samples))
    for place, sample in zip(places, samples, strict=True):
        bodies = ax.violinplot([sample], [place], widths=0.8, showextrema=False)["bodies"]
        plt.setp(bodies, facecolor=f"C{place}", alpha=0.6)
    means = [sample.mean() for sample in samples]
    ax.hlines(means, places - 0.3, places + 0.3, color="black", label="mean")
    if references:
        published = [references.get(label, np.nan) for label in results]
        ax.plot(places, published, "o", color="white", mec="black", label="published mean")
    ax.set_xticks(places, list(results))
    ax.legend(frameon=False)
    return ax


def bars(results: Mapping[str, xr.DataArray], ax: Axes | None = None) -> Axes:
    """Draw each result's mean over seeds, grouped by its one other dimension, with a dot a seed."""
    ax, width = ax or plt.gca(), 0.8 / len(results)
    for number, (label, values) in enumerate(results.items()):
        dim = _other_dimension(label, values)
        groups = np.arange(values.sizes[dim])
        places = groups - 0.4 + (number + 0.5) * width
        ax.bar(places, values.mean("seed"), width, label=label)
        ax.plot(places, values.transpose(dim, "seed"), ".", color="black", markersize=3)
        ax.set_xticks(groups, [str(name) for name in values[dim].values])
        ax.set(xlabel=_words(dim), ylabel=_words(values.name))
    ax.legend(frameon=False, ncols=2, loc="upper center")
    return ax


def _other_dimension(label: str, values: xr.DataArray) -> str:
    if values.ndim != 2 or "seed" not in values.dims:
        raise ValueError(f"{label} must have seed and one other dimension, not {values.dims}")
    return next(str(dim) for dim in values.dims if dim != "seed")


def _words(name: object) -> str:
    return str(name or "").replace("_", " ")
