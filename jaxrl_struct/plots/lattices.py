"""Pictures of populations."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from jaxrl_struct.populations import STRATEGIES

_MARKERS = ("x", "^", "s", "o")


def lattice(sites: Any, ax: Axes | None = None) -> Axes:
    """Draw one `lattice` of `populations.evolve`, with tags as colours and strategies as marks."""
    ax, sites = ax or plt.gca(), np.asarray(sites)
    if sites.ndim != 2:
        raise ValueError(f"this draws one lattice [side, side], not shape {sites.shape}")
    for number, (name, marker) in enumerate(zip(STRATEGIES, _MARKERS, strict=True)):
        rows, columns = np.nonzero((sites >= 0) & (sites % 4 == number))
        colours = [f"C{tag}" for tag in sites[rows, columns] // 4]
        ax.scatter(columns, rows, (200 / len(sites)) ** 2, colours or "grey", marker=marker)
        ax.scatter([], [], 25, "grey", marker=marker, label=name)
    ax.set(aspect="equal", xticks=[], yticks=[], xlim=(-1, len(sites)), ylim=(len(sites), -1))
    ax.legend(frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, 0))
    return ax
