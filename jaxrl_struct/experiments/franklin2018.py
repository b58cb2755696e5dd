"""Franklin & Frank (2018), Compositional clustering in task structure learning.

doi:10.1371/journal.pcbi.1006116. The published values are the outputs saved in the authors'
notebooks (nicktfranklin/IndependentClusters at 4a112a0), which include their correction of the
meta-agent.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import agents, plots
from jaxrl_struct.envs import make
from jaxrl_struct.envs.goal_grid import CORNERS, MAPPINGS
from jaxrl_struct.experiments.parallel import side_by_side
from jaxrl_struct.experiments.report import (
    OURS,
    Claim,
    Report,
    matches,
    mean_is_positive,
    mean_matches,
)
from jaxrl_struct.running import sweep

PAPER = "Franklin & Frank 2018"

AGENTS = {
    "flat": agents.FlatModelBased(),
    "joint": agents.JointClustering(),
    "independent": agents.IndependentClustering(),
    "meta": agents.MetaClustering(),
    "RL meta": agents.MetaClustering(form="rl"),
}
BASIC = ("flat", "joint", "independent")
# Each context's goal and mapping: unrelated in simulation 1, and tied together in simulation 2.
DESIGNS = {1: ((0, 3, 0, 3), (0, 0, 1, 1)), 2: ((0, 0, 1, 1, 2, 2, 3, 3),) * 2}
TITLES = {1: "goals and mappings are unrelated", 2: "goals and mappings go together"}
TRIALS_PER_CONTEXT = 4
STEPS_SHOWN_IN_CONTEXT = 30

PUBLISHED_AGENTS = 150
PUBLISHED_STEPS = {  # mean and standard deviation of total key presses
    1: {
        "flat": (263.47, 17.37),
        "joint": (267.46, 22.43),
        "independent": (205.23, 20.17),
        "meta": (217.01, 25.32),
        "RL meta": (249.35, 30.51),
    },
    2: {
        "flat": (524.83, 26.83),
        "joint": (384.27, 23.78),
        "independent": (441.55, 35.88),
        "meta": (385.69, 25.49),
        "RL meta": (403.05, 29.66),
    },
}
FASTER_THAN = {
    1: (("independent", "joint"), ("independent", "flat"), ("meta", "joint")),
    2: (("joint", "independent"), ("independent", "flat"), ("meta", "independent")),
}
LAST_JOINT_WEIGHT = {1: 0.005, 2: 1.0}

Runs = dict[str, xr.Dataset]


def task(simulation: int) -> tuple[Any, Any]:
    """Return the environment and parameters of simulation 1 or 2."""
    goals, mappings = DESIGNS[simulation]
    return make(
        "GoalGrid", goals=[CORNERS[g] for g in goals], mappings=[MAPPINGS[m] for m in mappings]
    )


def run(quick: bool = False) -> Report:
    """Joint, independent and meta clustering in a grid world (Franklin & Frank 2018)."""
    seeds = 32 if quick else 2000
    runs = side_by_side(partial(_runs, seeds=seeds), DESIGNS, AGENTS)
    return Report(
        claims=[claim for s in DESIGNS for claim in _claims(s, runs[s])],
        figures={f"simulation{s}": _figure(s, runs[s]) for s in DESIGNS}
        | {"meta": _meta_figure(runs)},
        runs={
            f"simulation{s}_{name.lower().replace(' ', '_')}": dataset
            for s in DESIGNS
            for name, dataset in runs[s].items()
        },
    )


def _runs(simulation: int, name: str, seeds: int) -> xr.Dataset:
    """Sweep one agent, and reduce its per-step signals to the averages that the paper plots."""
    env, params = task(simulation)
    episodes = env.num_episodes(params)
    divergences = ("reward_divergence", "mapping_divergence", "context")
    record = divergences if name in BASIC else ("joint_weight",)
    runs = sweep(
        AGENTS[name], env, params, seeds=seeds, episodes=episodes, record=record, progress=False
    )
    summary, ends = runs.drop_dims("time"), runs["steps"].cumsum("episode")
    if name not in BASIC:
        return summary.assign(
            joint_weight=runs["joint_weight"].isel(time=ends - 1).drop_vars("time")
        )

    context = runs["context"].values
    first_steps = np.diff(runs["episode_index"].values, prepend=-1) > 0
    trial, step = np.zeros((2, *context.shape), int)
    for here in (context == index for index in range(len(params.goals))):
        trial += here * np.cumsum(here & first_steps, axis=1)
        step += here * np.cumsum(here, axis=1)
    return summary.assign(
        reward_divergence=_mean_by(
            runs["reward_divergence"], trial, "trial_in_context", TRIALS_PER_CONTEXT
        ),
        mapping_divergence=_mean_by(
            runs["mapping_divergence"], step, "step_in_context", STEPS_SHOWN_IN_CONTEXT
        ),
    )


def _mean_by(signal: xr.DataArray, ordinal: np.ndarray, dim: str, last: int) -> xr.DataArray:
    """Average each seed's steps that share an ordinal from 1 to `last`."""
    ordinals = np.arange(1, last + 1)
    means = [signal.where(ordinal == value).mean("time") for value in ordinals]
    return xr.concat(means, dim).assign_coords({dim: ordinals}).transpose("seed", dim)


def _totals(runs: Runs) -> dict[str, xr.DataArray]:
    return {name: dataset["steps"].sum("episode") for name, dataset in runs.items()}


def _claims(simulation: int, runs: Runs) -> list[Claim]:
    totals, published, prefix = (
        _totals(runs),
        PUBLISHED_STEPS[simulation],
        f"Simulation {simulation}:",
    )
    claims = [
        mean_matches(
            f"{prefix} total steps, {name}",
            PAPER,
            totals[name],
            mean,
            sd / math.sqrt(PUBLISHED_AGENTS),
        )
        for name, (mean, sd) in published.items()
    ]
    for fast, slow in FASTER_THAN[simulation]:
        saved = round(published[slow][0] - published[fast][0], 2)
        claim = f"{prefix} {fast} saves steps over {slow}"
        claims.append(mean_is_positive(claim, PAPER, totals[slow] - totals[fast], saved))
    weight, reference = (
        float(runs["meta"]["joint_weight"][:, -1].mean()),
        LAST_JOINT_WEIGHT[simulation],
    )
    claim = f"{prefix} meta's last weight on joint (±0.01)"
    return [*claims, matches(claim, OURS, reference, weight, 0.01)]


def _draw_totals(simulation: int, runs: Runs, ax: Any) -> None:
    published = {name: mean for name, (mean, _) in PUBLISHED_STEPS[simulation].items()}
    plots.distributions(_totals(runs), published, ax).set(ylabel="total steps")


def _figure(simulation: int, runs: Runs) -> Figure:
    runs, params = {name: runs[name] for name in BASIC}, task(simulation)[1]
    seeds = runs["flat"].sizes["seed"]
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    figure.suptitle(f"Simulation {simulation}: {TITLES[simulation]} ({seeds:,} agents each)")
    axes = figure.subplot_mosaic("gggkkk;ssrrmm")
    plots.goal_grid(params, axes["g"]).set(title="Goals by context; trials start in blue")
    plots.key_mappings(params, axes["k"]).set(title="Mappings")
    _draw_totals(simulation, runs, axes["s"])
    for panel, signal in (("r", "reward"), ("m", "mapping")):
        curves = {name: dataset[f"{signal}_divergence"] for name, dataset in runs.items()}
        plots.curves(curves, axes[panel]).set(ylabel=f"{signal} divergence (bits)", ylim=(0, None))
    return figure


def _meta_figure(runs: dict[int, Runs]) -> Figure:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    figure.suptitle("The Bayesian meta-agent learns which kind of clustering suits the task")
    for simulation, (above, below) in zip(DESIGNS, figure.subplots(2, 2).T, strict=True):
        _draw_totals(simulation, runs[simulation], above)
        above.set(title=f"Simulation {simulation}: {TITLES[simulation]}")
        weights = {
            name: runs[simulation][name]["joint_weight"] for name in AGENTS if name not in BASIC
        }
        below.set_prop_cycle(color=["tab:red", "tab:purple"])
        plots.curves(weights, below).set(ylabel="probability of acting jointly", ylim=(-0.02, 1.02))
    return figure
