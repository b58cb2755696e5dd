"""The search that gave each deep agent its settings for each MinAtar game.

Every agent gets the same budget: eight settings from a Latin hypercube with a seed each, and
then two more seeds for each of the best two. None of those seeds is reported.

    python -m benchmarks.minatar_tuning
"""

import json
from typing import Any

import numpy as np

from jaxrl_struct.experiments.minatar_protocol import AGENTS, GAMES, score, trained
from jaxrl_struct.experiments.parallel import side_by_side

CANDIDATES, FINALISTS, MORE_SEEDS, FIRST_SEED = 8, 2, 2, 1000
ON_POLICY = {
    "learning_rate": (0.001, 0.015),
    "entropy_weight": (0.001, 0.04),
    "trace_decay": (0.7, 0.98),
    "value_weight": (0.25, 2.0),
}
OPTIONS = {"deliberation_cost": (0.003, 0.1), "epsilon": (0.01, 0.2)}
REPLAY = {
    "learning_rate": (0.0005, 0.006),
    "epsilon": (0.003, 0.05),
    "target_period": (256, 8192),
    "exploration_steps": (30_000, 400_000),
}
ONLINE_HEADS = {
    "policy_learning_rate": (0.003, 0.2),
    "entropy_weight": (0.001, 0.02),
    "margin": (0.003, 0.1),
}
RANGES = {
    "PPO": ON_POLICY,
    "DQN": REPLAY,
    "replay option-critic": REPLAY | ONLINE_HEADS,
    "A2OC": ON_POLICY | OPTIONS,
    "PPOC": ON_POLICY | OPTIONS,
}


def candidates(name: str) -> list[dict[str, Any]]:
    """Return settings spaced evenly in the logarithm. Agents meet the same values of a field."""
    columns = {}
    for field, (low, high) in RANGES[name].items():
        values = np.random.default_rng(list(field.encode())).permutation(
            np.geomspace(low, high, CANDIDATES)
        )
        columns[field] = [type(low)(float(f"{value:.2g}")) for value in values]
    return [{field: columns[field][row] for field in columns} for row in range(CANDIDATES)]


def scores(game: str, name: str, settings: list[dict[str, Any]], first_seed: int) -> np.ndarray:
    """Return the score of one run with each of the settings; one that diverges gets −∞."""
    by_seed = {field: [each[field] for each in settings] for field in settings[0]}
    seeds = first_seed + np.arange(len(settings))
    runs = trained(AGENTS[name], game, seeds=seeds, per_seed=by_seed, keep_failed=True)
    return score(runs).fillna(-np.inf).values


def best(game: str, name: str) -> dict[str, Any]:
    """Return the finalist with the best mean over its three runs."""
    tried = candidates(name)
    first = scores(game, name, tried, FIRST_SEED)
    finalists = np.argsort(-first)[:FINALISTS]
    again = [tried[index] for index in np.repeat(finalists, MORE_SEEDS)]
    later = scores(game, name, again, FIRST_SEED + CANDIDATES).reshape(FINALISTS, MORE_SEEDS)
    winner = tried[finalists[np.argmax(first[finalists] + later.sum(1))]]
    print(
        game,
        name,
        *(np.round(x.astype(float), 1).tolist() for x in (first, later)),
        winner,
        flush=True,
    )
    return winner


if __name__ == "__main__":
    print(json.dumps(side_by_side(best, GAMES, AGENTS), indent=4))
