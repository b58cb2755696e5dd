"""h-DQN with networks against DQN, on the key and door that stand in for Montezuma's Revenge."""

from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import DQN, HDQN
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most
from jaxrl_struct.running import sweep

SEEDS, STEPS, EXPLORATION = 10, 1_280_000, 200_000


def run(quick: bool = False) -> Report:
    """Deep h-DQN fetches a key and opens a door, which DQN does not (Kulkarni et al. 2016)."""
    env, params = make("KeyDoor")
    shared: dict[str, Any] = {
        "exploration_steps": EXPLORATION,
        "epsilon": 0.1,
        "target_period": 512,
    }
    cases: dict[str, Any] = {
        "h-DQN": (HDQN(goals=env.landmarks, controller_view=env.cells, **shared), None),
        "DQN": (DQN(**shared), {"learning_rate": [0.001, 0.003]}),
    }

    def trained(name: str) -> xr.Dataset:
        (agent, grid), size = cases[name], (2, 8192) if quick else (SEEDS, STEPS)
        return sweep(agent, env, params, seeds=size[0], steps=size[1], grid=grid, progress=False)

    runs = each_at_once(trained, cases)
    rewards = {name: each["episode_reward"] for name, each in runs.items()}
    late = {x: y.isel(step=slice(-25, None)).mean(["step", "seed"]) for x, y in rewards.items()}
    claims = [
        at_least("h-DQN's reward in the last quarter", TARGET, 3.5, late["h-DQN"]),
        at_most("DQN's, at its better learning rate", TARGET, 0.5, late["DQN"].max()),
    ]
    figure = Figure(figsize=(10, 4), layout="constrained")
    curves, goals = figure.subplots(1, 2)
    plots.curves(rewards | {"DQN": rewards["DQN"].sel(learning_rate=late["DQN"].idxmax())}, curves)
    plots.curves({"h-DQN": runs["h-DQN"]["goal_success"]}, goals)
    curves.set_title("Key and door")
    goals.set_title("Options that reach their goal")
    return Report(claims, {"key_door": figure}, runs)
