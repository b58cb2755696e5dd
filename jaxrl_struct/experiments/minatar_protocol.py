"""The protocol for MinAtar (Young & Tian 2019) that experiments and tuning share."""

from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import A2OC, DQN, PPO, PPOC, ReplayOptionCritic
from jaxrl_struct.core import DeepAgent
from jaxrl_struct.envs import make
from jaxrl_struct.running import sweep

GAMES: tuple[str, ...] = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
RANDOM_RETURNS: dict[str, float] = dict(zip(GAMES, (0.5, 0.38, 0.46, 0.11, 4.1), strict=True))
STEPS, WINDOWS, SEEDS = 1_024_000, 10, 5
FLAT = {"PPO": PPO(), "DQN": DQN()}
WITH_OPTIONS = {"replay option-critic": ReplayOptionCritic(), "A2OC": A2OC(), "PPOC": PPOC()}
AGENTS: dict[str, DeepAgent] = FLAT | WITH_OPTIONS

Table = dict[str, dict[str, xr.Dataset]]
"""Runs by game and agent."""


def trained(agent: DeepAgent, game: str, quick: bool = False, **options: Any) -> xr.Dataset:
    """Return runs whose last window is the last tenth of training."""
    steps, limit = (10_240, {"max_steps_in_episode": 30}) if quick else (STEPS, {})
    options = {"seeds": 2 if quick else SEEDS, "progress": False} | options
    task = make(f"{game}-MinAtar", **limit)
    return sweep(agent, *task, steps=steps, window=steps // WINDOWS, **options)


def score(runs: xr.Dataset) -> xr.DataArray:
    """Return each run's mean return over the episodes that ended in its last tenth."""
    return runs["episode_reward"].isel(step=-1, drop=True)


def learning_curves(runs: Table) -> Figure:
    """Return a panel for each game."""
    figure = Figure(figsize=(3.6 * len(runs) + 1, 3.8), layout="constrained")
    for ax, game in zip(figure.subplots(1, len(runs), squeeze=False)[0], runs, strict=True):
        plots.curves({name: each["episode_reward"] for name, each in runs[game].items()}, ax)
        ax.set(title=game, ylim=(0, None))
    return figure


def as_files(runs: Table) -> dict[str, xr.Dataset]:
    """Return the runs by file name."""
    return {
        f"{game}_{name}".replace(" ", "_"): x for game in runs for name, x in runs[game].items()
    }
