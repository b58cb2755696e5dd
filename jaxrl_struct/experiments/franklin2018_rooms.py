"""The diabolical rooms of Franklin & Frank (2018), doi:10.1371/journal.pcbi.1006116.

The published ratios are saved in the authors' notebook (nicktfranklin/IndependentClusters at
4a112a0), which swaps the labels of joint and independent. It saves no results for other sizes, so
those references come from a separate program of ours.
"""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from jaxrl_struct import agents, plots
from jaxrl_struct.envs import make
from jaxrl_struct.envs.diabolical_rooms import StillInsideError
from jaxrl_struct.experiments.franklin2018 import PAPER
from jaxrl_struct.experiments.parallel import side_by_side
from jaxrl_struct.experiments.report import (
    OURS,
    STANDARD_ERRORS,
    Claim,
    Report,
    matches,
    mean_is_positive,
    mean_matches,
)
from jaxrl_struct.running import sweep

AUTHORS_CODE, TALK = "our run of the authors' code", "Frank's talk on the paper"

AGENTS = {
    "flat": agents.FlatModelBased.published("DiabolicalRooms"),
    "joint": agents.JointClustering.published("DiabolicalRooms"),
    "independent": agents.IndependentClustering.published("DiabolicalRooms"),
}
# A size is (rooms, side).
STANDARD = (6, 6)
BY_SIDE = ((6, 3), (6, 5), STANDARD, (6, 8), (6, 10), (6, 12))
BY_ROOMS = ((3, 5), (6, 5), (9, 5), (12, 5), (24, 5), (36, 5))

PUBLISHED_AGENTS, PUBLISHED_RATIOS = 150, {"flat": 4.537, "joint": 2.368}
# The number of agents, then the mean and standard deviation of each kind.
AUTHORS_VISITS = (60, (54.83, 14.45), (28.63, 7.47), (12.22, 7.09))
KEY_PRESSES = (2000, (737.1, 166.7), (375.4, 114.6), (176.6, 67.3))
VISITS = {
    STANDARD: (2000, (54.01, 12.48), (27.43, 8.73), (11.46, 4.68)),
    (6, 3): (500, (50.52, 8.14), (24.57, 4.71), (14.85, 7.06)),
    (6, 8): (500, (75.89, 24.49), (40.1, 19.51), (12.27, 6.63)),
    (6, 10): (300, (112.76, 47.72), (73.04, 44.64), (15.62, 9.98)),
    (6, 12): (150, (153.1, 58.92), (104.21, 76.63), (23.4, 17.84)),
    (3, 5): (500, (15.13, 3.61), (15.38, 3.21), (8.06, 3.74)),
    (6, 5): (500, (48.36, 8.76), (24.86, 5.9), (12.0, 5.12)),
    (9, 5): (500, (102.12, 16.22), (34.53, 7.91), (16.42, 6.99)),
    (12, 5): (200, (173.57, 24.98), (43.38, 11.55), (21.24, 9.41)),
}

Size = tuple[int, int]
Runs = dict[Size, dict[str, xr.Dataset]]


def run(quick: bool = False) -> Report:
    """Clustering in a chain of rooms where any error leads back (Franklin & Frank 2018)."""
    sizes = [STANDARD] if quick else sorted({*BY_SIDE, *BY_ROOMS}, key=lambda s: -s[0] * s[1] ** 2)
    runs = side_by_side(partial(_escapes, quick=quick), sizes, AGENTS)
    return Report(
        claims=_claims(runs) + ([] if quick else _growth_claims(runs)),
        figures={"rooms": _figure(runs)},
        runs={
            f"rooms{rooms}_side{side}_{name}": dataset
            for (rooms, side), by_agent in runs.items()
            for name, dataset in by_agent.items()
        },
    )


def _escapes(size: Size, name: str, quick: bool) -> xr.Dataset:
    """Run one kind of agent for long enough that all get out."""
    rooms, side = size
    env, params = make("DiabolicalRooms", rooms=rooms, side=side)
    seeds = 32 if quick else 256 if rooms > 9 or side > 8 else 1024
    ample = {"flat": 50 + 2 * rooms**2, "joint": 60 + 10 * rooms, "independent": 50 + 6 * rooms}
    visits = round(ample[name] * max(side / 5, 1) ** 2)
    while True:
        runs = sweep(AGENTS[name], env, params, seeds=seeds, episodes=visits, progress=False)
        try:
            return env.first_escape(runs, params)
        except StillInsideError:
            visits *= 2


def _means_match(claim: str, source: str, runs: Any, measure: str, table: Any) -> list[Claim]:
    return [
        mean_matches(f"{claim}, {name}", source, runs[name][measure], mean, sd / table[0] ** 0.5)
        for name, (mean, sd) in zip(AGENTS, table[1:], strict=True)
    ]


def _claims(runs: Runs) -> list[Claim]:
    standard, claims = runs[STANDARD], []
    for name, published in PUBLISHED_RATIOS.items():
        slow, fast = standard[name]["visits"], standard["independent"]["visits"]
        spread = math.hypot(*(float(x.std() / x.mean()) for x in (slow, fast)))
        error = published * spread * math.sqrt(1 / PUBLISHED_AGENTS + 1 / slow.size)
        claim, ratio = f"Standard: {name} visits over independent's", slow.mean() / fast.mean()
        claims.append(matches(claim, PAPER, published, ratio, STANDARD_ERRORS * error))
    claims += _means_match("Standard: visits", AUTHORS_CODE, standard, "visits", AUTHORS_VISITS)
    claims += _means_match("Standard: key presses", OURS, standard, "steps", KEY_PRESSES)
    for (rooms, side), table in VISITS.items():
        if (rooms, side) in runs:
            claim = f"{rooms} rooms of side {side}: visits"
            claims += _means_match(claim, OURS, runs[rooms, side], "visits", table)
    return claims


def _gap(runs: Runs, size: Size) -> xr.DataArray:
    return runs[size]["joint"]["visits"] - runs[size]["independent"]["visits"]


def _growth_claims(runs: Runs) -> list[Claim]:
    claims = []
    for name, axis, sizes in (
        ("rooms", 0, ((3, 5), (12, 5), (36, 5))),
        ("side", 1, ((6, 3), STANDARD, (6, 12))),
    ):
        for small, large in itertools.pairwise(sizes):
            claim = f"Independent's lead over joint grows, {name} {small[axis]} to {large[axis]}"
            claims.append(mean_is_positive(claim, TALK, _gap(runs, large) - _gap(runs, small), 0))
    eight, ten, twelve = (float(_gap(runs, size).mean()) for size in BY_SIDE[-3:])
    claim = "That lead is exponential in the side: its factor from 10 to 12 is that from 8 to 10"
    earlier, later = ten / eight, twelve / ten
    return [*claims, Claim(claim, TALK, earlier, later, later >= earlier, expected=False)]


def _figure(runs: Runs) -> Figure:
    figure = Figure(figsize=(14, 4.6), layout="constrained")
    figure.suptitle("Diabolical rooms: visits until the way out, with 95% intervals of the means")
    standard, by_rooms, by_side = figure.subplots(1, 3)
    plots.distributions({name: x["visits"] for name, x in runs[STANDARD].items()}, ax=standard)
    means = [mean for mean, _ in AUTHORS_VISITS[1:]]
    standard.plot(range(len(means)), means, "o", color="white", mec="black", label="authors' code")
    standard.set(title="6 rooms of side 6", ylabel="room visits", ylim=(0, None))
    standard.legend(frameon=False)
    for ax, sizes, axis, dim in ((by_rooms, BY_ROOMS, 0, "rooms"), (by_side, BY_SIDE, 1, "side")):
        sizes = [size for size in sizes if size in runs] or [STANDARD]
        along = xr.DataArray(np.array(sizes)[:, axis], dims=dim, name=dim)
        visits = {
            name: xr.concat([runs[size][name]["visits"] for size in sizes], along, join="outer")
            for name in AGENTS
        }
        plots.curves(visits, ax).set(yscale="log", ylabel="room visits (log scale)", xticks=along)
        ax.set_title(f"Rooms of side {sizes[0][1]}" if dim == "rooms" else f"{sizes[0][0]} rooms")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        for line in ax.lines:
            line.set_marker("o")
    return figure
