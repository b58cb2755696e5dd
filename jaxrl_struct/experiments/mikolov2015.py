"""A curriculum gets a learner through the teacher's sparse rewards (Mikolov et al. 2015)."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import PPO, LevelledPPO
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most
from jaxrl_struct.experiments.stacking import stacked
from jaxrl_struct.experiments.supervised import by_model
from jaxrl_struct.networks import WordPointer
from jaxrl_struct.running import sweep

SEEDS, STEPS, LEVELS, GATED = 5, 2_048_000, 7, 4
SETTINGS: dict[str, Any] = {
    "network": WordPointer(),
    "num_envs": 64,
    "rollout_length": 16,
    "minibatches": 4,
    "learning_rate": 0.002,
    "entropy_weight": 0.03,
}
ONE_NOUN = 0, 5  # levels with no order to hold out
STAGES = "curriculum to level 4", "and on to level 6", "level 4 alone"


def taught(agent: Any, levels: Any, steps: int, seeds: int, start: Any = None) -> xr.Dataset:
    """Train on most orders of nouns, and add each level's `success` on those and on the rest."""
    task, shared = (
        make("Teacher", levels=levels, held_out=False),
        {"seeds": seeds, "progress": False},
    )
    runs = sweep(
        agent, *task, steps=steps, window=steps // 20, start=start, final_states=True, **shared
    )  # type: ignore[arg-type]
    grid = {"levels": dict(enumerate(np.eye(LEVELS))), "held_out": [False, True]}
    tests = sweep(agent, *task, episodes=256, grid=grid, start=runs, learn=False, **shared)  # type: ignore[arg-type]
    return runs.assign(success=tests["reward"].mean("episode").rename(levels="level"))


def run(quick: bool = False) -> Report:
    """A learner says four nouns in order only if taught by levels (Mikolov et al. 2015)."""
    (seeds, steps), levels = (2, 163_840) if quick else (SEEDS, STEPS), np.arange(LEVELS)
    pupil = LevelledPPO(**SETTINGS)
    first = taught(pupil, 1.0 * (levels <= GATED), steps // 4, seeds)
    second = taught(pupil, np.ones(LEVELS), steps // 4, seeds, first)
    alone = taught(PPO(**SETTINGS), 1.0 * (levels == GATED), steps, seeds)
    stages = zip(STAGES, (first, second, alone), strict=True)
    success = stacked({name: runs["success"] for name, runs in stages}, "model")
    ours, _, theirs = success.sel(level=GATED, held_out=False).median("seed")
    claims = [
        at_least("success at level 4 with the curriculum", TARGET, 0.8, ours),
        at_most("and without it, in four times the steps", TARGET, 0.1, theirs),
    ]
    figure = Figure(figsize=(14, 4), layout="constrained")
    progress, *panels = figure.subplots(1, 3)
    plots.curves({STAGES[0]: first["mastered"]}, progress).set_title("Levels mastered")
    progress.locator_params("x", nbins=5)
    for held_out, ax in zip((False, True), panels, strict=True):
        title = f"{'Held-out' if held_out else 'Trained'} orders of nouns"
        shown = success.sel(held_out=held_out).drop_sel(level=list(ONE_NOUN) * held_out)
        plots.bars(by_model(shown), ax).set(title=title, ylim=(0, 1.3))
    runs = xr.Dataset({"success": success, "mastered": first["mastered"]})
    return Report(claims, {"teacher": figure}, {"teacher": runs})
