"""Learning games from self-play alone, after Silver et al. (2017), arXiv:1712.01815.

The paper's games need thousands of accelerators. These are small ones, with figures of our own.
"""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import AlphaZero
from jaxrl_struct.envs.tic_tac_toe import solved_positions
from jaxrl_struct.experiments.report import (
    CLOSED_FORM,
    OURS,
    TARGET,
    Claim,
    Report,
    at_least,
    matches,
)
from jaxrl_struct.running import Player, self_play

POSITIONS, RANDOM_SHARE = 4520, 0.57965
SEEDS, STAGES = 3, 6
# Long random openings show the network the positions that a random opponent leads to.
AGENTS = {
    "tic_tac_toe": AlphaZero(),
    "connect_four": AlphaZero(simulations=16, moves=18, random_opening=12, learning_rate=0.002),
}
ITERATIONS_A_STAGE = {"tic_tac_toe": 10, "connect_four": 80}


def run(quick: bool = False) -> Report:
    """Self-play with search, at tic-tac-toe and Connect Four."""
    stages = {game: _stages(game, quick) for game in AGENTS}
    alone = _scored(stages["tic_tac_toe"], partial(_optimal_share, search=False))
    searching = _scored(stages["tic_tac_toe"], partial(_optimal_share, search=True))
    wins = _scored(stages["connect_four"], _share_won)
    positions, optimal = solved_positions()
    at_random = (optimal.sum(1) / positions.legal_action_mask.sum(1)).mean()
    claims = [
        matches("unfinished positions of tic-tac-toe", CLOSED_FORM, POSITIONS, len(optimal)),
        matches("optimal moves of random play", OURS, RANDOM_SHARE, at_random, 1e-5),
        _worst_seed("tic-tac-toe: optimal moves of the network alone", alone, 0.95),
        _worst_seed("tic-tac-toe: optimal moves with search", searching, 0.985),
        _worst_seed("Connect Four: games that the network alone wins against random", wins, 0.95),
    ]
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    plots.curves({"network alone": alone, "with search": searching}, left)
    left.set(title="tic-tac-toe", ylabel="share of positions with an optimal move")
    plots.curves({"network alone": wins}, right)
    right.set(title="Connect Four", ylabel="share of games won against random moves")
    scores = {"tic_tac_toe": xr.Dataset({"alone": alone, "searching": searching})}
    scores["connect_four"] = xr.Dataset({"won": wins})
    files = {f"{game}_scores": each for game, each in scores.items()}
    return Report(claims, {"silver2017": figure}, files | {g: s[-1] for g, s in stages.items()})


def _stages(game: str, quick: bool) -> list[xr.Dataset]:
    """Return the runs after one iteration, and then after each stage of training."""
    each, seeds = (2, 2) if quick else (ITERATIONS_A_STAGE[game], SEEDS)
    stages: list[xr.Dataset] = []
    for count in (1, each - 1, *[each] * (0 if quick else STAGES - 1)):
        start = stages[-1] if stages else None
        stages.append(self_play(AGENTS[game], game, seeds=seeds, iterations=count, start=start))
    return stages


def _scored(stages: list[xr.Dataset], score: Callable[[xr.Dataset], float]) -> xr.DataArray:
    seeds = stages[0]["seed"].values
    scores = [[score(runs.sel(seed=seed)) for runs in stages] for seed in seeds]
    iterations = [int(runs["state.iteration"][0]) for runs in stages]
    return xr.DataArray(scores, {"seed": seeds, "iterations": iterations})


def _optimal_share(run: xr.Dataset, search: bool) -> float:
    positions, optimal = solved_positions()
    moves = Player.of(run, AGENTS["tic_tac_toe"], search).moves(jax.random.key(0), positions)
    return optimal[np.arange(len(optimal)), moves].mean()


def _share_won(run: xr.Dataset) -> float:
    return Player.of(run, AGENTS["connect_four"]).against(games=2000).won


def _worst_seed(claim: str, scores: xr.DataArray, floor: float) -> Claim:
    return at_least(f"{claim}, in the worst seed", TARGET, floor, scores.isel(iterations=-1).min())
