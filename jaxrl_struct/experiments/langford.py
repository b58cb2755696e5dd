"""Langford's hard cases for Q-learning (github.com/JohnLangford/RL_acid), and R-max on them."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import QLearning, RMax
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import side_by_side
from jaxrl_struct.experiments.report import CLOSED_FORM, TARGET, Report, at_most, matches
from jaxrl_struct.experiments.stacking import stacked
from jaxrl_struct.running import sweep

SEEDS, EPISODES = 10, 2000
LENGTHS = (5, 10, 20, 50, 100)
CEILINGS = {"Antishaping": 0.26, "CombinationLock": 0.01}
DISCOUNT = 0.995
SOLVED = 0.8  # of the optimum, which leaves room for ε


def optimum(task: str, length: int) -> float:
    """Return the best score: walking straight to the end, and staying there."""
    bait = (0.25 / np.arange(2, length)).sum() if task == "Antishaping" else 0
    return float(bait + length + 2) / (2 * length)


def scores(task: str, length: int, seeds: int, episodes: int) -> xr.Dataset:
    """Return each agent's reward per step, by seed and episode."""
    agents = {
        "R-max": RMax(known_after=1, horizon=2 * length, discount=1.0),
        "ε-greedy": QLearning(learning_rate=0.1, discount=DISCOUNT, epsilon=0.1),
        "optimistic": QLearning(
            learning_rate=1.0, discount=DISCOUNT, epsilon=0.0, initial_value=1 / (1 - DISCOUNT)
        ),
    }
    chain = make(task, length=length)
    runs = {
        name: sweep(agent, *chain, seeds=seeds, episodes=episodes, progress=False)["reward"]
        for name, agent in agents.items()
    }
    score = stacked(runs, "agent")
    return (score / (2 * length)).to_dataset(name="score")


def first_episode(is_good: xr.DataArray) -> xr.DataArray:
    """Return the number of the first good episode, from 1, or one past the last if none was."""
    return 1 + is_good.argmax("episode").where(is_good.any("episode"), is_good.sizes["episode"])  # type: ignore


def run(quick: bool = False) -> Report:
    """R-max solves antishaping and the combination lock, and ε-greedy Q-learning does not."""
    lengths, size = (LENGTHS[:1], (2, 100)) if quick else (LENGTHS, (SEEDS, EPISODES))
    found = side_by_side(lambda task, length: scores(task, length, *size), CEILINGS, lengths)
    figure, claims, runs = Figure(figsize=(11, 8), layout="constrained"), [], {}
    for (task, by_length), (curve, scaling) in zip(
        found.items(), figure.subplots(2, 2), strict=True
    ):
        runs[task] = stacked(by_length, "length")
        best = xr.DataArray([optimum(task, n) for n in lengths], {"length": list(lengths)})
        score, top = runs[task]["score"].isel(length=-1), float(best[-1])
        late = score.isel(episode=slice(-100, None)).mean(["seed", "episode"])
        is_short = score < top - 1e-5
        settled = (is_short * (score["episode"] + 1)).max(["episode", "seed"]) + 1
        claims += [
            matches(
                f"{task}: R-max's final score", CLOSED_FORM, top, late.sel(agent="R-max"), 1e-5
            ),
            at_most(
                f"{task}: R-max is optimal from episode", TARGET, 60, settled.sel(agent="R-max")
            ),
            at_most(
                f"{task}: ε-greedy's score", TARGET, CEILINGS[task], late.sel(agent="ε-greedy")
            ),
            matches(
                f"{task}: optimistic Q-learning's final score",
                CLOSED_FORM,
                top,
                late.sel(agent="optimistic"),
                1e-5,
            ),
        ]
        names = score["agent"].values.tolist()
        counted = score.assign_coords(episode=score["episode"] + 1)
        plots.curves({name: counted.sel(agent=name) for name in names}, curve)
        curve.axhline(top, color="grey", ls=":")
        curve.set(xscale="log", title=f"{task}, {lengths[-1]} states (dotted: the optimum)")
        needed = first_episode(runs[task]["score"] >= SOLVED * best)
        for name in names:
            scaling.plot(lengths, needed.sel(agent=name).median("seed"), "o-", label=name)
        scaling.axhline(size[1] + 1, color="grey", ls=":")
        scaling.set(xscale="log", yscale="log", xlabel="states", ylabel="episodes, median")
        scaling.set_xticks(lengths, lengths, minor=False)
        scaling.set_title(f"To first score {SOLVED:.0%} of the optimum (dotted: never)")
    return Report(claims, {"langford": figure}, runs)
