"""Solway et al. (2014), Optimal behavioral hierarchy.

The graphs are those of its experiments, as listed in tomov/chunking. How the evidence is counted is
our own reading, so its values are regression values.
"""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import options, plots
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import OURS, Claim, Report, matches, same

PEOPLE = "people in Solway et al. 2014"
NEIGHBOURS = {  # each node's higher neighbours
    "town10": [(1, 2, 3), (2, 4), (3,), (4,), (5,), (6, 8), (7, 9), (8, 9), (9,)],
    "town19": [
        *[(1, 3), (2, 4), (5, 9), (4, 6), (5, 7), (8,), (7,), (8,), (9,), (10, 16)],
        *[(11, 13), (12, 14), (15,), (14, 16), (15, 17), (18,), (17,), (18,)],
    ],
    "communities": [
        *[(1, 2, 3, 14), (2, 3, 4), (3, 4), (4,), (5,), (6, 7, 8), (7, 8, 9), (8, 9), (9,), (10,)],
        *[(11, 12, 13), (12, 13, 14), (13, 14), (14,)],
    ],
}
GRAPHS = {
    name: [(a, b) for a, higher in enumerate(rows) for b in higher]
    for name, rows in NEIGHBOURS.items()
}
# The best partition's region sizes and log evidence, and the log evidence of one region.
HIERARCHIES = {
    "town10": ((5, 5), -226.935347, -243.891928),
    "town19": ((9, 10), -1134.447809, -1260.406374),
    "communities": ((5, 5, 5), -674.458287, -707.010124),
}
# The bottlenecks and their betweenness. In the towns, these are the nodes that people singled out.
BOTTLENECKS = {
    "town10": ((4, 5), 20.333333),
    "town19": ((9,), 83.571429),
    "communities": ((0, 4, 5, 9, 10, 14), 20.0),
}
BESIDE_HALLWAYS = [(3, 5), (3, 7), (5, 2), (6, 9), (7, 2), (8, 9), (10, 5), (10, 7)]


def run(quick: bool = False) -> Report:
    """Bottlenecks and the optimal hierarchy of small graphs (Solway et al. 2014)."""
    figure = Figure(figsize=(14, 7), layout="constrained")
    axes, claims, runs = figure.subplot_mosaic("abcr;defr"), [], {}
    for (name, edges), above, below in zip(GRAPHS.items(), "abc", "def", strict=True):
        scores, (labels, evidence) = options.betweenness(edges), options.optimal_hierarchy(edges)
        claims += _claims(name, scores, labels, evidence)
        task = make("Graph", edges=edges)
        plots.state_values(*task, scores, axes[above], goal=False).set(title=f"{name}: betweenness")
        plots.state_values(
            *task, labels, axes[below], colorbar=False, goal=False, cmap="tab10", vmin=0, vmax=10
        )
        axes[below].set(title=f"{name}: optimal hierarchy")
        runs[name] = xr.Dataset({"betweenness": ("node", scores), "region": ("node", labels)})

    env, params = make("FourRooms")
    model, world = env.model(params), env.world(params)
    scores, peaks = options.betweenness(model), options.bottlenecks(model)
    claims += [
        same(
            "Four rooms: the maxima lie beside the hallways",
            OURS,
            BESIDE_HALLWAYS,
            map(tuple, world.cells[peaks]),
        ),
        matches("Four rooms: the highest betweenness", OURS, 1524.113104, scores.max()),
    ]
    plots.state_values(env, params, scores, axes["r"], goal=False).set(
        title="four rooms: betweenness"
    )
    return Report(claims, {"hierarchies": figure}, runs)


def _claims(name: str, scores: np.ndarray, labels: np.ndarray, evidence: float) -> list[Claim]:
    edges, (sizes, best, flat), (nodes, top) = GRAPHS[name], HIERARCHIES[name], BOTTLENECKS[name]
    source = PEOPLE if name.startswith("town") else OURS
    regions = np.repeat(range(len(sizes)), sizes)
    return [
        same(f"{name}: the bottlenecks are {nodes}", source, nodes, options.bottlenecks(edges)),
        matches(f"{name}: their betweenness", OURS, top, scores.max()),
        same(f"{name}: nodes in regions of {sizes}", OURS, enumerate(regions), enumerate(labels)),
        matches(f"{name}: their log evidence", OURS, best, evidence),
        matches(
            f"{name}: that of one region", OURS, flat, options.hierarchy_evidence(edges, 0 * labels)
        ),
    ]
