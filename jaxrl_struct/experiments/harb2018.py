"""Options with a deliberation cost, after Harb et al. (2018), arXiv:1709.04571.

The paper trains on Atari for 80 million frames. These are MinAtar's games, with floors of our own.
"""

import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.experiments.minatar_protocol import AGENTS, score, trained
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most

COST = 0.02
FLOORS = {
    ("Breakout", "A2OC"): 6.0,
    ("Breakout", "PPOC"): 5.0,
    ("Asterix", "A2OC"): 1.0,
    ("SpaceInvaders", "A2OC"): 20.0,
    ("Freeway", "A2OC"): 20.0,
    ("Seaquest", "A2OC"): 0.8,
}
ALSO_WITHOUT_COST = list(FLOORS)[:4]


def run(quick: bool = False) -> Report:
    """A cost on switching makes deep options last, on MinAtar."""

    def train(case: tuple[str, str]) -> xr.Dataset:
        costs = [0.0, COST] if case in ALSO_WITHOUT_COST else [COST]
        return trained(AGENTS[case[1]], case[0], quick, grid={"deliberation_cost": costs})

    runs, claims = each_at_once(train, list(FLOORS)[: 1 if quick else None]), []
    for (game, name), each in runs.items():
        floor, found = FLOORS[game, name], float(score(each).sel(deliberation_cost=COST).mean())
        claims.append(at_least(f"{game}, {name}: return", TARGET, floor, found))
        if (game, name) in ALSO_WITHOUT_COST:
            free, costly = each["termination_rate"].isel(step=-1).mean("seed").values.tolist()
            claim = f"{game}, {name}: terminations with the cost over those without"
            claims.append(at_most(claim, TARGET, 0.5, costly / free))
    files = {f"{game}_{name}": each for (game, name), each in runs.items()}
    return Report(claims, {"harb2018": _figure(runs)}, files)


def _figure(runs: dict[tuple[str, str], xr.Dataset]) -> Figure:
    figure = Figure(figsize=(3.2 * len(runs) + 1, 10), layout="constrained")
    columns = figure.subplots(4, len(runs), squeeze=False).T
    for axes, (case, each) in zip(columns, runs.items(), strict=True):
        for ax, name in zip(
            axes, ("episode_reward", "termination_rate", "option_steps"), strict=False
        ):
            costs = each["deliberation_cost"].values[::-1]
            plots.curves({f"η = {x:g}": each[name].sel(deliberation_cost=x) for x in costs}, ax)
            ax.set_ylim(bottom=0)
        plots.option_use(each.sel(deliberation_cost=COST, seed=0), axes[3])
        axes[0].set_title(", ".join(case))
        axes[3].set_title(f"options of seed 0, η = {COST}", fontsize="medium")
    return figure
