"""Machado, Bellemare & Bowling (2017), A Laplacian framework for option discovery.

Four rooms without slip. The numbers are regression values, not checked against the paper's.
"""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import options, plots
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import OURS, Claim, Report, matches, same

EIGENVALUES = (0.007007, 0.008495, 0.017414, 0.093982, 0.119292)
ENDS = ((10, 2), (2, 10), (10, 10), (2, 2))
DIFFUSION_TIMES = {
    0: 620.77,
    2: 252993.8,
    4: 7470.75,
    8: 32492.95,
    16: 2977.59,
    32: 1645.84,
    64: 559.45,
}
WITH_HALLWAYS = 1940.42


def run(quick: bool = False) -> Report:
    """Eigenoptions in four rooms, and what they do to exploration (Machado et al. 2017)."""
    env, params = make("FourRooms", slip_probability=0)
    model, world = env.model(params), env.world(params)
    values, vectors = options.laplacian_eigenvectors(model, 1 + len(EIGENVALUES))
    found = options.eigenoptions(model, max(DIFFUSION_TIMES))
    times = {count: options.diffusion_time(model, found[: 4 + count]) for count in DIFFUSION_TIMES}
    hallways = options.diffusion_time(model, options.doorway_options(model, world.doorways))
    ends = [(o, *world.cells[state]) for state, o in np.argwhere(found[4:8].termination)]
    claims = [
        matches(
            "The first five eigenvalues are off by at most",
            OURS,
            0,
            np.abs(values[1:] - EIGENVALUES).max(),
        ),
        same(
            "The first four options end inside the four rooms",
            OURS,
            [(o, *cell) for o, cell in enumerate(ENDS)],
            ends,
        ),
        matches(
            "Hallways where one of the first eight ends",
            OURS,
            0,
            found[4:12].termination[world.doorways].sum(),
        ),
        *(
            matches(
                f"Diffusion time with {n} eigenoptions", OURS, DIFFUSION_TIMES[n], times[n], 0.01
            )
            for n in times
        ),
        matches("Diffusion time with hallway options", OURS, WITH_HALLWAYS, hallways, 0.01),
        Claim(
            "Hallway options slow exploration: ratio above",
            OURS,
            1,
            hallways / times[0],
            hallways > times[0],
        ),
        Claim(
            "A few eigenoptions slow it: ratio above",
            OURS,
            1,
            times[4] / times[0],
            times[4] > times[0],
        ),
        Claim(
            "Many eigenoptions speed it up: ratio below",
            OURS,
            1,
            times[64] / times[0],
            times[64] < times[0],
        ),
    ]

    figure = Figure(figsize=(14, 5.5), layout="constrained")
    axes = figure.subplot_mosaic("abcdtt;efghtt")
    for index, (above, below) in enumerate(zip("abcd", "efgh", strict=True)):
        sign, number = (-1) ** index, 1 + index // 2
        plots.state_values(
            env,
            params,
            sign * vectors[:, number],
            axes[above],
            colorbar=False,
            goal=False,
            cmap="RdBu_r",
        )
        axes[above].set(title=f"{'+−'[index % 2]} eigenvector {number}")
        plots.option(env, params, found, 4 + index, axes[below], goal=False).set(
            title="its option; stops in red"
        )
    ax = axes["t"]
    ax.loglog(list(times)[1:], list(times.values())[1:], "o-", label="with eigenoptions")
    ax.axhline(hallways, color="C1", ls="--", label="with 8 hallway options")
    ax.axhline(times[0], color="black", ls=":", label="actions alone")
    ax.set_xscale("log", base=2)
    ax.set(
        xlabel="eigenoptions",
        ylabel="diffusion time (decisions)",
        title="A few options slow random exploration",
    )
    ax.legend(frameon=False)
    table = xr.Dataset(
        {"diffusion_time": ("eigenoptions", list(times.values()))}, {"eigenoptions": list(times)}
    )
    return Report(claims, {"eigenoptions": figure}, {"diffusion": table})
