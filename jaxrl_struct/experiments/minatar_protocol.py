"""The protocol for MinAtar (Young & Tian 2019) that experiments and tuning share."""

from typing import Any

import xarray as xr

from jaxrl_struct.agents import A2OC, DQN, PPO, PPOC, ReplayOptionCritic
from jaxrl_struct.core import DeepAgent
from jaxrl_struct.envs import make
from jaxrl_struct.running import sweep

GAMES = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
STEPS, WINDOWS, SEEDS = 1_024_000, 10, 5
FLAT = {"PPO": PPO(), "DQN": DQN()}
WITH_OPTIONS = {"replay option-critic": ReplayOptionCritic(), "A2OC": A2OC(), "PPOC": PPOC()}
AGENTS: dict[str, DeepAgent] = FLAT | WITH_OPTIONS


def trained(agent: DeepAgent, game: str, quick: bool = False, **options: Any) -> xr.Dataset:
    """Return runs whose last window is the last tenth of training."""
    steps, limit = (10_240, {"max_steps_in_episode": 30}) if quick else (STEPS, {})
    options = {"seeds": 2 if quick else SEEDS, "progress": False} | options
    task = make(f"{game}-MinAtar", **limit)
    return sweep(agent, *task, steps=steps, window=steps // WINDOWS, **options)


def score(runs: xr.Dataset) -> xr.DataArray:
    """Return each run's mean return over the episodes that ended in its last tenth."""
    return runs["episode_reward"].isel(step=-1, drop=True)
