"""Singh, Barto & Chentanez (2004), Intrinsically motivated reinforcement learning.

The paper gives curves alone, and its playroom has a grid. The numbers here are our own targets.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import IntrinsicSkills, QLearning
from jaxrl_struct.envs import Playroom, make
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most, mean_is_positive
from jaxrl_struct.running import sweep

SEEDS, WATCHED, STEPS, WINDOWS = 100, 20, 100_000, 20
COSTS, GATED_COST = [0.0, 0.01, 0.1], 0.01
EVENTS, ORDERED = list(Playroom.events), ["light on", "music on", "cry"]
ATTEMPTS, MASTERY = 20, 0.9
AGENT = IntrinsicSkills(events=Playroom.events)


def mastered_at(watched: xr.Dataset, event: int) -> float:
    """Return the step by which an option first reached its event in 18 of 20 attempts running."""
    attempt, option = watched["chose_option"].values.cumsum(), watched["option"].values
    steps = np.flatnonzero(option == event)
    frame = pd.DataFrame({"step": steps, "reached": watched["events"].values[steps, event]})
    attempts: Any = frame.groupby(attempt[steps]).max()
    is_mastered = attempts["reached"].rolling(ATTEMPTS).mean() >= MASTERY
    return float(attempts["step"][is_mastered].min()) if is_mastered.any() else np.inf


def run(quick: bool = False) -> Report:
    """Salient events become a ladder of skills in the playroom (Singh et al. 2004)."""
    task, steps = make("Playroom"), STEPS // (10 if quick else 1)
    signals = ["option", "chose_option", "events", "intrinsic_reward"]
    by_cost = {"agent.step_cost": COSTS}
    cases = {
        "intrinsic": (AGENT, by_cost, ()),
        "options alone": (AGENT.replace(intrinsic_scale=0.0), by_cost, ()),
        "flat": (QLearning(learning_rate=0.2, discount=0.95), {"step_cost": COSTS}, ()),
        "watched": (AGENT, None, signals),
    }

    def trained(name: str) -> xr.Dataset:
        (agent, grid, record), window = cases[name], steps // WINDOWS
        seeds = 2 if quick else WATCHED if record else SEEDS
        return sweep(
            agent,
            *task,
            seeds=seeds,
            steps=steps,
            window=window,
            grid=grid,
            record=record,
            progress=False,
        )

    runs = each_at_once(trained, cases)
    watched = runs.pop("watched")
    cries = {x: y["episodes"].rename({y["episodes"].dims[0]: "cost"}) for x, y in runs.items()}
    quarters = {x: y.coarsen(step=WINDOWS // 4).sum() for x, y in cries.items()}  # type: ignore
    ours, alone, flat = (x.sel(cost=GATED_COST) for x in quarters.values())
    ratios = ours.mean("seed") / flat.mean("seed").clip(1)
    mastery = np.array(
        [
            [mastered_at(watched.sel(seed=s), EVENTS.index(e)) for e in ORDERED]
            for s in watched["seed"]
        ]
    )
    medians = np.median(mastery, 0)
    surprise = _by_occurrence(watched)
    free = quarters["flat"].sel(cost=0) - quarters["intrinsic"].sel(cost=0)
    claims = [
        at_least(
            "Step cost 0.01: cries in the last quarter over flat's", TARGET, 5, ratios[3], False
        ),
        mean_is_positive(
            "Step cost 0.01: more cries than flat in the middle half",
            TARGET,
            (ours - flat).isel(step=[1, 2]).sum("step"),
            0,
        ),
        mean_is_positive(
            "Step cost 0.01: more cries in all than without the intrinsic reward",
            "Singh et al. (2004)",
            (ours - alone).sum("step"),
            0,
            expected=False,
        ),
        mean_is_positive(
            "No step cost: flat has more cries in the last quarter", TARGET, free[:, 3], 0
        ),
        at_least(
            "Of light, music and cry, skills that are mastered, each after the last",
            TARGET,
            len(ORDERED),
            (np.isfinite(medians) & (medians > np.r_[0, medians[:-1]])).sum(),
        ),
        at_most(
            "An event's late intrinsic reward over its first",
            TARGET,
            0.1,
            (
                surprise.isel(occurrence=slice(-20, None)).mean(["seed", "occurrence"])
                / AGENT.intrinsic_scale
            ).max(),
        ),
    ]
    skills = xr.Dataset(
        {"intrinsic_reward": surprise, "mastered_at": (("seed", "skill"), mastery)},
        {"skill": ORDERED},
    )
    files = {name.replace(" ", "_"): each for name, each in runs.items()} | {"skills": skills}
    return Report(claims, {"playroom": _figure(cries, skills, steps)}, files)


def _by_occurrence(watched: xr.Dataset, count: int = 300) -> xr.DataArray:
    """Return the intrinsic reward of each event's first occurrences."""
    rewards = np.full((len(EVENTS), watched.sizes["seed"], count), np.nan)
    for event, seed in np.ndindex(rewards.shape[:2]):
        occurred = watched["events"].values[seed, :, event]
        found = watched["intrinsic_reward"].values[seed, occurred, event][:count]
        rewards[event, seed, : len(found)] = found
    coords = {"event": EVENTS, "seed": watched["seed"].values, "occurrence": 1 + np.arange(count)}
    return xr.DataArray(rewards, coords, name="intrinsic_reward")


def _figure(cries: dict[str, xr.DataArray], skills: xr.Dataset, steps: int) -> Figure:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    top, bottom = figure.subfigures(2, squeeze=False).ravel()
    for cost, ax in zip(COSTS, top.subplots(1, len(COSTS), sharey=True), strict=True):
        plots.curves({name: x.sel(cost=cost) for name, x in cries.items()}, ax)
        ax.set(title=f"Step cost {cost}", ylabel=f"cries in {steps // WINDOWS:,} steps")
    mastery, surprise = bottom.subplots(1, 2)
    for name in ORDERED:
        times = np.sort(skills["mastered_at"].sel(skill=name).values).clip(max=2 * steps)
        mastery.step(np.r_[1, times], np.linspace(0, 1, len(times) + 1), where="post", label=name)
    mastery.set(xscale="log", xlim=(100, steps), xlabel="step", ylabel="share of seeds")
    mastery.set_title(f"Options that have reached {MASTERY:.0%} success")
    mastery.legend(frameon=False)
    plots.curves({x: skills["intrinsic_reward"].sel(event=x) for x in EVENTS}, surprise, window=5)
    surprise.set_title("Surprise fades")
    return figure
