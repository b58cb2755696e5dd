"""Kulkarni, Narasimhan, Saeedi & Tenenbaum (2016), Hierarchical deep RL, with tables.

The chain is the paper's. The key and door stand in for its Montezuma's Revenge.
"""

from typing import Any

import optax
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import QLearning, ReplayQLearning, TabularHDQN
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most, mean_is_positive
from jaxrl_struct.running import sweep

SEEDS = 20
RATES = [2.5e-4, 1e-3, 0.01, 0.05, 0.2]
OPTIMUM, GATED_RATE = 0.208, 0.05
CHAIN_EXPLORATION, KEY_EXPLORATION = 50_000, 120_000  # steps; the second is 1,000 whole episodes


def run(quick: bool = False) -> Report:
    """Tabular h-DQN finds rewards that flat Q-learning misses (Kulkarni et al. 2016)."""
    seeds, scale = (2, 10) if quick else (SEEDS, 1)
    chain, key = make("StochasticChain"), make("KeyDoor")
    flat_chain = QLearning(epsilon=optax.linear_schedule(1, 0.1, CHAIN_EXPLORATION))
    flat_key = ReplayQLearning(epsilon=optax.linear_schedule(1, 0.1, KEY_EXPLORATION))
    keyed = TabularHDQN(
        goals=key[0].landmarks, controller_view=key[0].cells, exploration_steps=KEY_EXPLORATION
    )
    plain = TabularHDQN(replays=0, adaptive=False, exploration_steps=CHAIN_EXPLORATION)
    cases: dict[str, Any] = {
        "chain_hdqn": (plain, chain, 50_000, {"learning_rate": RATES, "meta_learning_rate": RATES}),
        "chain_flat": (flat_chain, chain, 50_000, {"learning_rate": RATES}),
        "key_hdqn": (keyed, key, 2000, None),
        "key_flat": (flat_key, key, 2000, {"learning_rate": [0.1, 0.5, 1.0]}),
    }

    def trained(name: str) -> xr.Dataset:
        agent, task, episodes, grid = cases[name]
        runs = sweep(
            agent, *task, seeds=seeds, episodes=episodes // scale, grid=grid, progress=False
        )
        return runs[["reward"]].coarsen(episode=episodes // scale // 100).mean(keep_attrs=True)  # type: ignore

    runs = each_at_once(trained, cases)
    both = xr.DataArray(RATES, {"rate": RATES})
    chains = {
        "h-DQN": runs["chain_hdqn"]["reward"].sel(learning_rate=both, meta_learning_rate=both),
        "Q-learning": runs["chain_flat"]["reward"].sel(learning_rate=both),
    }
    late = {name: x.isel(episode=slice(-10, None)).mean("episode") for name, x in chains.items()}
    ours, flat = (x.sel(rate=GATED_RATE) for x in late.values())
    best_flat = late["Q-learning"].sel(rate=late["Q-learning"].mean("seed").idxmax())
    keys = {"h-DQN": runs["key_hdqn"]["reward"], "Q-learning": runs["key_flat"]["reward"]}
    found = {x: y.isel(episode=slice(-25, None)).mean(["episode", "seed"]) for x, y in keys.items()}
    claims = [
        at_least("Chain, step size 0.05: h-DQN's reward", TARGET, 0.13, ours.mean()),
        mean_is_positive("Chain, step size 0.05: h-DQN above flat", TARGET, ours - flat, 0),
        mean_is_positive(
            "Chain: h-DQN above flat at its best step size", TARGET, ours - best_flat, 0
        ),
        at_least("Key and door: h-DQN's reward", TARGET, 3.5, found["h-DQN"]),
        at_most("Key and door: flat's reward at its best", TARGET, 0.5, found["Q-learning"].max()),
    ]

    figure = Figure(figsize=(13, 4), layout="constrained")
    by_rate, by_episode, door = figure.subplots(1, 3)
    plots.curves(late, by_rate)
    by_rate.axhline(OPTIMUM, color="grey", ls=":")
    by_rate.set(xscale="log", xlabel="step size", title="Chain, last tenth (dotted: the optimum)")
    plots.curves({name: x.sel(rate=GATED_RATE) for name, x in chains.items()}, by_episode)
    by_episode.set_title(f"Chain, step size {GATED_RATE}")
    plots.curves(keys | {"Q-learning": keys["Q-learning"].sel(learning_rate=0.5)}, door)
    door.set_title("Key and door, both with replay")
    return Report(claims, {"kulkarni2016": figure}, runs)
