"""Tune the agents of `clustered-options`, one setting at a time, on seeds that it does not use."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

import jaxrl_struct as jrs
from jaxrl_struct.core.fields import fields_of
from jaxrl_struct.experiments.clustered_options_agents import AGENTS

FIRST_SEED, PASSES = 1000, 2
SEEDS = {4: 48, 9: 32, 25: 32}
LEAST_GAIN = 0.01  # a smaller one is taken for noise

VALUES = {
    "discount": (0.8, 0.9, 0.95, 0.98),
    "optimism": (1e-6, 0.001, 0.01, 0.1, 0.3),
    "curiosity": (0.3, 1.0, 3.0),
    "trust": (0.01, 0.03, 0.1, 1.0),
    "memory": (10.0, 30.0, 300.0),
    "closed_prior": (0.0, 0.02, 0.2),
    "goal_concentration": (0.001, 0.03, 1.0, 30.0),
    "novelty_decay": (0.01, 0.3, 0.85),
    "prior_count": (0.1, 0.3),
    "learning_rate": (0.1, 0.3, 0.5, 0.7),
    "epsilon": (0.0, 0.05, 0.2),
    "trace_decay": (0.0, 0.5, 0.9),
}
# Lower discounts need less optimism and concentration too, so no one axis leads between these.
STARTS = (
    {},
    {"discount": 0.95, "optimism": 0.01, "goal_concentration": 1.0, "closed_prior": 0.02},
    {"discount": 0.85, "optimism": 1e-8, "goal_concentration": 0.001},
)
# These may also spend more backups than the default agent.
MORE_VALUES = {
    "skills per context": {"waypoints_per_step": (0.5, 3.0), "find_rooms": (True, False)},
    "shared skills": {"find_rooms": (True, False)},
}
PLANNERS = ("no options", "replanner", "cached planner", "cached planner, 36")


def cost(agent: Any, rooms: int) -> float:
    """Return the log of the mean steps: of a run or, in 25 rooms, of a new pair's first episode."""
    env, params = jrs.make("ContextRooms", rooms=rooms)
    seeds = range(FIRST_SEED, FIRST_SEED + SEEDS[rooms])
    steps = jrs.sweep(agent, env, params, seeds=seeds, episodes=300, progress=False)["steps"].values
    if rooms < 25:
        return np.log(steps.sum(1).mean())
    return np.log(steps[:, ::5][_new_pairs(rooms, seeds)].mean())


@cache
def _new_pairs(rooms: int, seeds: range) -> Any:
    task = jrs.make("ContextRooms", rooms=rooms)
    return jrs.first_states(*task, seeds=seeds).structure.new_pairs


def search(name: str, objective: Callable[[Any], float]) -> dict[str, Any]:
    """Return the settings that two passes of a search along each axis change."""
    agent, changes = AGENTS[name], {}
    score = cache(lambda settings: objective(agent.replace(**dict(settings))))
    values = MORE_VALUES.get(name, {}) | VALUES
    moves = [{field: x} for field in values if field in fields_of(agent) for x in values[field]]
    for move in (*STARTS, *moves * PASSES):
        trial = {k: v for k, v in (changes | move).items() if v != getattr(agent, k)}
        if score(frozenset(trial.items())) < score(frozenset(changes.items())) - LEAST_GAIN:
            changes = trial
    best = np.exp(score(frozenset(changes.items())))
    print(f"{name!r}: {changes},  # {best:.0f} after {score.cache_info().currsize}", flush=True)
    return changes


def main() -> None:
    for world in sys.argv[1:] or ("all", *map(str, SEEDS)):
        print(world, "rooms", flush=True)
        if world == "all":
            search("clustered options", lambda agent: np.mean([cost(agent, n) for n in SEEDS]))
            continue
        rivals = [
            name for name in AGENTS if name not in ("clustered options", "cached planner, 300")
        ]
        for name in PLANNERS if world == "25" else rivals:
            search(name, partial(cost, rooms=int(world)))


if __name__ == "__main__":
    main()
