"""A curriculum gets a learner through the teacher's sparse rewards (Mikolov et al. 2015)."""

from typing import Any

import numpy as np
import xarray as xr
from flax import linen as nn
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import PPO, LevelledPPO
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most
from jaxrl_struct.networks import MLP, Recurrent, WordSlots
from jaxrl_struct.running import sweep

SEEDS, STEPS, LEVELS, GATED = 5, 2_048_000, 7, 4
SETTINGS: dict[str, Any] = {
    "network": Recurrent(nn.Sequential((WordSlots(), MLP((128,)))), nn.GRUCell(64)),
    "num_envs": 64,
    "rollout_length": 16,
    "minibatches": 4,
    "learning_rate": 0.002,
    "entropy_weight": 0.05,
}
CASES: dict[str, tuple[Any, Any]] = {
    "curriculum": (LevelledPPO(**SETTINGS), np.ones(LEVELS)),
    "level 4 alone": (PPO(**SETTINGS), np.eye(LEVELS)[GATED]),
}


def taught(agent: Any, levels: Any, seeds: Any, steps: int) -> tuple[xr.Dataset, xr.DataArray]:
    """Train on most orders of nouns; return the runs, and success on those and the rest."""
    task = make("Teacher", levels=levels, held_out=False)
    runs = sweep(
        agent,
        *task,
        seeds=seeds,
        steps=steps,
        window=steps // 20,
        final_states=True,
        progress=False,
    )
    grid = {"levels": dict(enumerate(np.eye(LEVELS))), "held_out": [False, True]}
    tests = sweep(
        agent, *task, seeds=seeds, episodes=512, grid=grid, start=runs, learn=False, progress=False
    )
    return runs, tests["reward"].mean("episode").rename("success").rename(levels="level")


def run(quick: bool = False) -> Report:
    """A learner says four nouns in order only if taught by levels (Mikolov et al. 2015)."""
    seeds, steps = (2, 40_960) if quick else (SEEDS, STEPS)
    found = each_at_once(lambda name: taught(*CASES[name], seeds, steps), CASES)
    ours, theirs = (success for _, success in found.values())
    gated = [x.sel(level=GATED, held_out=False).median() for x in (ours, theirs)]
    claims = [
        at_least("success at level 4 with the curriculum", TARGET, 0.8, gated[0]),
        at_most("and without it", TARGET, 0.1, gated[1]),
    ]
    figure = Figure(figsize=(11, 4), layout="constrained")
    progress, bars = figure.subplots(1, 2)
    mastered = found["curriculum"][0]["mastered"]
    plots.curves({"curriculum": mastered}, progress).set_title("Levels mastered")
    shown = {
        "curriculum": ours.sel(held_out=False),
        "curriculum, held-out orders": ours.sel(held_out=True),
        "level 4 alone": theirs.sel(held_out=False),
    }
    plots.bars(shown, bars).set(title="After training", ylim=(0, 1.3))
    success = xr.concat([ours, theirs], xr.DataArray(list(CASES), dims="training"))
    return Report(
        claims,
        {"teacher": figure},
        {"teacher": xr.Dataset({"success": success, "mastered": mastered})},
    )
