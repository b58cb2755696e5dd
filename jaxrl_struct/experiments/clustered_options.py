"""Skills for clusters of contexts, against rivals that each lack a part.

The model is this library's own. The reference figures come from a separate, simpler program of
ours, which counts outcomes apart for each cluster and finds no rooms.
"""

import dataclasses
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.clustered_options_agents import AGENTS, EQUAL_BACKUPS, tuned
from jaxrl_struct.experiments.parallel import side_by_side
from jaxrl_struct.experiments.report import OURS, TARGET, Claim, Report, at_most, mean_matches
from jaxrl_struct.running import first_states, sweep

SIMPLER = "a simpler program of ours"
MAIN, PER_CONTEXT, AMPLE = "clustered options", "skills per context", "cached planner, 300"
EQUAL_PLANNERS = ("replanner", "cached planner")
IN_LARGE_WORLD = (MAIN, "no options", *EQUAL_PLANNERS, "cached planner, 36", AMPLE)
SMALL_WORLDS, LARGE_WORLD = (4, 9), 25
CONTEXTS, EPISODES_EACH = 60, 5

SIMPLER_TOTALS = {
    MAIN: {4: 15_350, 9: 31_592},
    "clustered Q-learning": {4: 69_487, 9: 181_944},
    PER_CONTEXT: {4: 58_139, 9: 144_473},
    "shared skills": {4: 32_452, 9: 74_805},
}
# By rooms and agent, the mean and its standard error: of a run's steps or, in the large world, of
# the steps of a new pair's first episode.
REGRESSION: dict[int, dict[str, tuple[float, float]]] = {
    4: {
        "clustered options": (10550, 67),
        "clustered Q-learning": (50103, 565),
        "skills per context": (48307, 263),
        "shared skills": (31111, 306),
        "no options": (11924, 86),
        "replanner": (12713, 71),
        "cached planner": (10792, 68),
        "cached planner, 36": (10417, 59),
        "cached planner, 300": (10244, 62),
    },
    9: {
        "clustered options": (19641, 156),
        "clustered Q-learning": (119228, 1091),
        "skills per context": (105808, 647),
        "shared skills": (72127, 714),
        "no options": (24042, 198),
        "replanner": (26649, 175),
        "cached planner": (21473, 178),
        "cached planner, 36": (19076, 136),
        "cached planner, 300": (17998, 129),
    },
    25: {
        "clustered options": (161, 4),
        "no options": (297, 8),
        "replanner": (513, 8),
        "cached planner": (422, 8),
        "cached planner, 36": (293, 6),
        "cached planner, 300": (220, 8),
    },
}


@dataclasses.dataclass(frozen=True)
class Size:
    """How many agents run. A quick run stands four rooms in for every world."""

    quick: bool

    def task(self, rooms: int, **variant: bool) -> tuple[Any, Any]:
        return make("ContextRooms", rooms=4 if self.quick else rooms, **variant)

    def seeds(self, rooms: int, name: str = MAIN) -> int:
        return 12 if self.quick else 50 if (rooms, name) == (LARGE_WORLD, AMPLE) else 200

    def runs(self, rooms: int, name: str, **variant: bool) -> xr.Dataset:
        """Return an agent's runs, with each context's place in the hidden structure."""
        agent, task = tuned(name, 4 if self.quick else rooms), self.task(rooms, **variant)
        seeds = self.seeds(rooms, name)
        runs = sweep(agent, *task, seeds=seeds, episodes=CONTEXTS * EPISODES_EACH, progress=False)
        if variant:
            return runs
        hidden = first_states(*task, seeds=seeds).structure
        return runs.assign(
            new_pair=(("seed", "episode"), np.repeat(hidden.new_pairs, EPISODES_EACH, axis=1)),
            has_twins=("seed", hidden.has_twins),
        )

    def watched(self, rooms: int, seeds: int) -> xr.Dataset:
        """Return the main agent's backups and clusters at every step."""
        return sweep(
            AGENTS[MAIN],
            *self.task(rooms),
            seeds=seeds,
            episodes=CONTEXTS * EPISODES_EACH,
            record=["backups", "dynamics_cluster", "true_dynamics"],
            progress=False,
        )


def run(quick: bool = False) -> Report:
    """Clustered options against clustered Q-learning, unclustered skills and planners."""
    size = Size(quick)
    runs = side_by_side(size.runs, SMALL_WORLDS, AGENTS)
    runs |= side_by_side(size.runs, [LARGE_WORLD], IN_LARGE_WORLD)
    unrelated = {name: size.runs(4, name, unrelated=True) for name in (MAIN, PER_CONTEXT)}
    claims = [
        *(claim for rooms in SMALL_WORLDS for claim in _totals(rooms, runs[rooms])),
        *_new_pairs(runs[LARGE_WORLD], size.watched(LARGE_WORLD, size.seeds(4) // 5)),
        _twins_apart(size),
        at_most(
            "unrelated contexts: steps over those of skills per context",
            TARGET,
            1.1,
            _total(unrelated[MAIN]).mean() / _total(unrelated[PER_CONTEXT]).mean(),
        ),
    ]
    files = {f"rooms_{rooms}": _by_agent(each) for rooms, each in runs.items()}
    return Report(
        claims, {"clustered_options": _figure(runs)}, files | {"unrelated": _by_agent(unrelated)}
    )


def _total(runs: xr.Dataset) -> xr.DataArray:
    return runs["steps"].sum("episode")


def _in_new_pairs(runs: xr.Dataset) -> xr.DataArray:
    """Return each run's mean steps in new pairs, by a context's episode."""
    steps = runs["steps"].where(runs["new_pair"])
    nth = (steps["episode"] % EPISODES_EACH + 1).rename("episode_of_a_new_pair")
    return steps.groupby(nth).mean()


def _first(runs: xr.Dataset) -> xr.DataArray:
    return _in_new_pairs(runs).sel(episode_of_a_new_pair=1)


def _totals(rooms: int, runs: dict[str, xr.Dataset]) -> list[Claim]:
    ours, twins = _total(runs[MAIN]), runs[MAIN]["has_twins"]
    claims = [at_most(f"{rooms} rooms: steps", SIMPLER, SIMPLER_TOTALS[MAIN][rooms], ours.mean())]
    for name in list(SIMPLER_TOTALS)[1:]:
        best = min(float(_total(runs[name]).mean()), SIMPLER_TOTALS[name][rooms])
        claim = f"{rooms} rooms: steps over those of the better {name}, ours or the simpler"
        claims.append(at_most(claim, TARGET, 0.5, ours.mean() / best))
    claim = f"{rooms} rooms: steps of runs with twin dynamics over the others'"
    claims.append(at_most(claim, TARGET, 1.2, ours[twins].mean() / ours[~twins].mean()))
    return claims + [
        mean_matches(f"{rooms} rooms: steps of {name}", OURS, _total(runs[name]), *reference)
        for name, reference in REGRESSION[rooms].items()
    ]


def _new_pairs(runs: dict[str, xr.Dataset], watched: xr.Dataset) -> list[Claim]:
    label = f"{LARGE_WORLD} rooms, first episode of a new pair"
    best = min(float(_first(runs[name]).mean()) for name in EQUAL_PLANNERS)
    return [
        at_most(
            f"{label}: steps over those of the best planner with equal backups",
            TARGET,
            0.5,
            _first(runs[MAIN]).mean() / best,
        ),
        at_most(
            f"{LARGE_WORLD} rooms: backups a step", TARGET, EQUAL_BACKUPS, watched["backups"].mean()
        ),
        *(
            mean_matches(f"{label}: steps of {name}", OURS, _first(runs[name]), *reference)
            for name, reference in REGRESSION[LARGE_WORLD].items()
        ),
    ]


def _twins_apart(size: Size) -> Claim:
    """Compare the clusters in which twin dynamics spend most of a run's second half."""
    seeds = size.seeds(4)
    watched, hidden = size.watched(4, seeds), first_states(*size.task(4), seeds=seeds).structure
    late, merged = watched["episode_index"].values >= CONTEXTS * EPISODES_EACH // 2, []
    for seed in np.flatnonzero(hidden.has_twins):
        true, found = (
            watched[name].values[seed, late[seed]].astype(int)
            for name in ("true_dynamics", "dynamics_cluster")
        )
        usual = {kind: np.bincount(found[true == kind]).argmax() for kind in np.unique(true)}
        doors = {(cluster, *hidden.closed[seed, kind]) for kind, cluster in usual.items()}
        merged.append(len(doors) > len(set(usual.values())))
    return at_most(
        "4 rooms: share of runs with twins that merge them", TARGET, 0.1, np.mean(merged)
    )


def _by_agent(runs: dict[str, xr.Dataset]) -> xr.Dataset:
    """Stack the agents that ran on the same seeds as the first."""
    seeds = next(iter(runs.values())).sizes["seed"]
    alike = {name: each for name, each in runs.items() if each.sizes["seed"] == seeds}
    names = xr.DataArray(list(alike), dims="agent", name="agent")
    return xr.concat(list(alike.values()), names, combine_attrs="drop_conflicts")


def _figure(runs: dict[int, dict[str, xr.Dataset]]) -> Figure:
    figure = Figure(figsize=(14, 4.8), layout="constrained")
    *lefts, right = figure.subplots(1, 3)
    colours = {name: to_hex(f"C{place}") for place, name in enumerate(AGENTS)}
    for ax, rooms in zip(lefts, SMALL_WORLDS, strict=True):
        plots.curves({name: each["steps"] for name, each in runs[rooms].items()}, ax, window=10)
        ax.set(title=f"{rooms} rooms", yscale="log", ylabel="steps an episode")
        ax.set_yticks([20, 50, 100, 200, 500, 1000], ["20", "50", "100", "200", "500", "1000"])
        ax.minorticks_off()
    right.set_prop_cycle(color=[colours[name] for name in runs[LARGE_WORLD]])
    plots.curves({name: _in_new_pairs(each) for name, each in runs[LARGE_WORLD].items()}, right)
    right.set(title=f"{LARGE_WORLD} rooms", ylim=(0, None))
    figure.legend(*lefts[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    for ax in (*lefts, right):
        ax.legend().remove()
    return figure
