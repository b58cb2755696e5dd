"""The agents that `clustered-options` compares, and the settings that tuning gave them.

`python -m benchmarks.tuning` repeats the search. `ClusteredOptions` keeps its defaults in every
world, while each rival is tuned for each.
"""

from typing import Any

from jaxrl_struct.agents import ClusteredOptions, ClusteredQLearning, ClusteredReplanner
from jaxrl_struct.core import Agent

EQUAL_BACKUPS = 12
"""A planner's backups in a step: the default agent's mean, rounded up."""

_NO_OPTIONS = ClusteredOptions(find_rooms=False, steps_per_sweep=1e-3)


def _cached_planner(backups: int) -> Agent:
    return _NO_OPTIONS.replace(all_skills=False, waypoints_per_step=backups - 1)


AGENTS: dict[str, Agent] = {
    "clustered options": ClusteredOptions(),
    "clustered Q-learning": ClusteredQLearning(),
    "skills per context": ClusteredOptions(share_dynamics=False, share_goals=False),
    "shared skills": _NO_OPTIONS.replace(
        dynamics_concentration=0.0, unrelated_concentration=0.0, waypoints_per_step=3.0
    ),
    "no options": _NO_OPTIONS.replace(waypoints_per_step=1.0),
    "replanner": ClusteredReplanner(waypoints_per_step=EQUAL_BACKUPS - 1),
    "cached planner": _cached_planner(EQUAL_BACKUPS),
    "cached planner, 36": _cached_planner(36),
    "cached planner, 300": _cached_planner(300).replace(steps_per_sweep=1.0),
}

_HOPEFUL = {"discount": 0.95, "optimism": 0.01, "goal_concentration": 1.0, "closed_prior": 0.02}
TUNED: dict[int, dict[str, dict[str, Any]]] = {
    4: {
        "clustered Q-learning": {
            "optimism": 0.01,
            "goal_concentration": 1.0,
            "closed_prior": 0.02,
            "trust": 0.1,
            "novelty_decay": 0.01,
            "learning_rate": 0.5,
            "memory": 10.0,
        },
        "skills per context": _HOPEFUL,
        "shared skills": {"trust": 0.03, "discount": 0.98, "curiosity": 0.3},
        "replanner": _HOPEFUL | {"curiosity": 1.0},
        "cached planner": {"optimism": 0.01, "goal_concentration": 0.001, "closed_prior": 0.02},
        "cached planner, 36": _HOPEFUL,
    },
    9: {
        "clustered Q-learning": {
            "optimism": 0.001,
            "goal_concentration": 0.001,
            "closed_prior": 0.02,
            "trust": 0.03,
            "prior_count": 0.3,
        },
        "skills per context": {"optimism": 0.01, "goal_concentration": 1.0, "closed_prior": 0.02},
        "shared skills": {"discount": 0.95, "trust": 0.03, "curiosity": 1.0},
        "replanner": _HOPEFUL | {"memory": 10.0, "prior_count": 0.3},
        "cached planner": _HOPEFUL,
        "cached planner, 36": _HOPEFUL | {"curiosity": 1.0},
    },
    25: {
        "no options": {"memory": 10.0},
        "replanner": _HOPEFUL | {"discount": 0.98, "memory": 10.0},
        "cached planner": {
            "discount": 0.98,
            "optimism": 0.01,
            "goal_concentration": 1.0,
            "memory": 10.0,
            "curiosity": 1.0,
        },
        "cached planner, 36": _HOPEFUL | {"memory": 10.0},
    },
}
"""By number of rooms and agent, the settings that differ from those of `AGENTS`."""


def tuned(name: str, rooms: int) -> Agent:
    """Return an agent with its settings for a number of rooms."""
    settings = TUNED[rooms].get(name.replace("300", "36"), {})  # 300 is too slow to tune
    return AGENTS[name].replace(**settings)
