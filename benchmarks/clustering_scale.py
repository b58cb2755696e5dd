"""The beam search and labelled goals: agreement with the exact search, and one core, warm."""

import math
from collections.abc import Iterator
from typing import Any

from benchmarks.clustering import CORNERS, EDGES
from benchmarks.timing import CORES, on_cores, seconds

COLUMNS = ("measure", "task", "value")

# Each context's goal and the index of its mapping.
DESIGNS = {
    "simulation 2": ([CORNERS[i // 2] for i in range(8)], [i // 2 for i in range(8)]),
    "8 contexts, uneven": ([EDGES[i] for i in (0, 0, 0, 0, 1, 1, 2, 2)], [0, 1, 2, 3, 0, 0, 0, 2]),
    "8 contexts, 7 goals": ([*CORNERS, *EDGES, EDGES[0]], [0, 2, 3, 1] * 2),
}
CONCENTRATIONS = (0.2, 1.0, 5.0)
CONTEXTS = (25, 50, 100)


def rows() -> Iterator[tuple[str, str, str]]:
    for measure in (_agreement, _growth, _labelled):
        yield from on_cores(CORES[:1], measure).result()


def _grid(goals: list[Any], mappings: list[int]) -> Any:
    import jaxrl_struct as jrs
    from jaxrl_struct.envs.goal_grid import MAPPINGS

    return jrs.make("GoalGrid", goals=goals, mappings=[MAPPINGS[i] for i in mappings])


def _agreement() -> list[tuple[str, str, str]]:
    from benchmarks.agreement import agreement
    from jaxrl_struct.agents import MetaClustering
    from jaxrl_struct.agents.clustering.beam import DEFAULT_WIDTH

    found = []
    for name, design in DESIGNS.items():
        for alpha in CONCENTRATIONS:
            shares = agreement(
                MetaClustering(concentration=alpha), _grid(*design), 256, DEFAULT_WIDTH
            )
            value = "joint {:.2%}, reward {:.2%}, mapping {:.2%}".format(*shares)
            found.append(("steps on which the beam is exact", f"{name}, α = {alpha:g}", value))
    return found


def _warm(agent: Any, task: Any, seeds: int, episodes: int, **options: Any) -> tuple[float, int]:
    """Return the seconds and the steps of a sweep that has been compiled."""
    import jaxrl_struct as jrs

    def sweep(seeds: int) -> Any:
        return jrs.sweep(agent, *task, seeds=seeds, episodes=episodes, progress=False, **options)

    runs = [sweep(seeds if options else 16)]  # draws by seed compile for each count
    return seconds(lambda: runs.append(sweep(seeds))), int(runs[-1]["steps"].sum())


def _growth() -> list[tuple[str, str, str]]:
    import jaxrl_struct as jrs

    found, costs = [], []
    for contexts in CONTEXTS:
        task = _grid(
            [CORNERS[i % 4] for i in range(contexts)], [i // 4 % 4 for i in range(contexts)]
        )
        time, steps = _warm(jrs.agents.JointClustering(), task, 128, 2 * contexts)
        costs.append(time / steps)
        found.append(("a joint agent's step", f"{contexts} contexts", f"{1e6 * costs[-1]:.1f} µs"))
    power = math.log(costs[-1] / costs[0], CONTEXTS[-1] / CONTEXTS[0])
    found.append(("its growth", f"{CONTEXTS[0]} to {CONTEXTS[-1]} contexts", f"power {power:.2f}"))
    agent = jrs.agents.IndependentClustering.published("DiabolicalRooms")
    time, steps = _warm(agent, jrs.make("DiabolicalRooms", rooms=36, side=5), 128, 200)
    return [*found, ("an independent agent's step", "36 rooms", f"{1e6 * time / steps:.1f} µs")]


def _labelled() -> list[tuple[str, str, str]]:
    import jaxrl_struct as jrs
    from jaxrl_struct.experiments.franklin2020 import AGENTS, population

    task, seeds, found = jrs.make("LabelledGoals", experiment=2), 512, []
    for name, agent in AGENTS.items():
        episodes = task[0].num_episodes(task[1])
        time, _ = _warm(agent, task, seeds, episodes, per_seed=population(agent))
        found.append((f"one {name} agent", "2020, experiment 2", f"{1e3 * time / seeds:.1f} ms"))
    return found
