"""Bayesian optimisation against random search, after the review of Shahriari et al. (2016).

The review has no one figure to match, so the targets are ours.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct.agents import QLearning
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import TARGET, Claim, Report
from jaxrl_struct.tuning import Bayesian, LogUniform, RandomSearch, SweepScore, Uniform, tune

ROUNDS, BATCH, SEARCHES = 10, 4, 20
STRATEGIES = {"Bayesian": Bayesian(), "random": RandomSearch()}
BRANIN = {"x": Uniform(-5, 10), "y": Uniform(0, 15)}
BRANIN_MINIMUM, MOST_REGRET = 5 / (4 * math.pi), 0.02
LEARNER = {
    "learning_rate": LogUniform(0.01, 1),
    "epsilon": LogUniform(0.001, 1),
    "discount": Uniform(0.5, 1),
}


def negative_branin(_: Any, at: dict[str, Any]) -> Any:
    """Branin's function has three equal minima."""
    x, y = at["x"], at["y"]
    valley = y - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6
    return -(valley**2 + 10 * (1 - 1 / (8 * math.pi)) * jnp.cos(x) + 10)


def run(quick: bool = False) -> Report:
    """Bayesian optimisation against random search, on Branin's function and on Q-learning."""
    searches = 2 if quick else SEARCHES
    learner = SweepScore(QLearning(), *make("FourRooms"), steps=2000 if quick else 20_000)
    branin = _searched(negative_branin, BRANIN, searches)
    learning = _searched(learner, LEARNER, searches, seeds=4, fresh_seeds=200)
    regrets, rewards = (
        (-branin["winner"] - BRANIN_MINIMUM).median("seed"),
        learning["winner"].mean("seed"),
    )
    (regret, random_regret), (reward, random_reward) = (
        regrets.values.tolist(),
        rewards.values.tolist(),
    )
    claims = [
        Claim(
            "Branin: median regret after 40 trials, under",
            TARGET,
            MOST_REGRET,
            regret,
            regret < MOST_REGRET,
        ),
        Claim(
            "Branin: ... and under random search's",
            TARGET,
            random_regret,
            regret,
            regret < random_regret,
        ),
        Claim(
            "Q-learning: the winner's reward on fresh seeds is at least random search's",
            TARGET,
            random_reward,
            reward,
            reward >= random_reward,
        ),
    ]
    return Report(
        claims,
        {"shahriari2016": _figure(branin, learning)},
        {"branin": branin, "q-learning": learning},
    )


def _searched(objective: Any, space: Any, searches: int, **options: Any) -> xr.Dataset:
    found = [
        [
            tune(
                jax.random.key(seed),
                objective,
                space,
                each,
                ROUNDS,
                BATCH,
                progress=False,
                **options,
            )
            for seed in range(searches)
        ]
        for each in STRATEGIES.values()
    ]
    variables = {
        "score": (
            ("strategy", "seed", "trial"),
            [[x.trials["score"] for x in row] for row in found],
        ),
        "winner": (("strategy", "seed"), [[x.score for x in row] for row in found]),
    }
    coords = {"strategy": list(STRATEGIES), "seed": np.arange(searches)}
    return xr.Dataset(variables, coords | {"trial": 1 + np.arange(ROUNDS * BATCH)})


def _figure(branin: xr.Dataset, learning: xr.Dataset) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name in STRATEGIES:
        regrets = (
            -np.maximum.accumulate(branin["score"].sel(strategy=name).values, 1) - BRANIN_MINIMUM
        )
        low, median, high = np.percentile(regrets, [25, 50, 75], axis=0)
        left.semilogy(branin["trial"], median, label=name)
        left.fill_between(branin["trial"], low, high, alpha=0.2)
        winners = learning["winner"].sel(strategy=name).values
        right.plot(np.sort(winners), "o", label=name)
    left.set(title="Branin's function", xlabel="trial", ylabel="best regret so far (quartiles)")
    right.set(title="Q-learning in four rooms", xlabel="searches, sorted", xticks=[])
    right.set(ylabel="winner's reward on fresh seeds")
    left.legend()
    return figure
