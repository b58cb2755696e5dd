"""Clustering agents through jrs.sweep against Numba: one core, warm."""

from collections.abc import Iterator

from benchmarks.timing import CORES, on_cores, seconds, side_by_side

COLUMNS = ("task", "agent", "agents", "first sweep, s", "ms an agent", "Numba", "ratio")

CORNERS = [(0, 0), (0, 5), (5, 0), (5, 5)]
EDGES = [(0, 3), (2, 5), (5, 1)]
# Each context's goal and the index of its mapping.
TASKS = {
    "simulation 1": ([CORNERS[0], CORNERS[3]] * 2, [0, 0, 1, 1]),
    "simulation 2": ([CORNERS[i // 2] for i in range(8)], [i // 2 for i in range(8)]),
    "6 contexts": (EDGES * 2, [0, 2, 3, 3, 0, 2]),
    "12 contexts": (EDGES * 4, [0, 1, 2, 3] * 3),
}
CASES = [
    *(
        (task, agent, 2000)
        for task in ("simulation 1", "simulation 2", "6 contexts")
        for agent in ("flat", "joint", "independent")
    ),
    ("12 contexts", "independent", 128),
    ("simulation 1", "independent", 150),
    ("simulation 1", "independent", 10),
]


def rows() -> Iterator[tuple[str, ...]]:
    for task, agent, seeds in CASES:
        first, ours, theirs = on_cores(CORES[:1], measure, task, agent, seeds).result()
        times = (f"{1e3 * time / seeds:.3f}" for time in (ours, theirs))
        yield task, agent, f"{seeds:,}", f"{first:.1f}", *times, f"{theirs / ours:.2f}x"


def measure(task: str, name: str, seeds: int) -> tuple[float, ...]:
    import jaxrl_struct as jrs
    from benchmarks.baselines import clustering_numba as baseline
    from jaxrl_struct.experiments.franklin2018 import AGENTS

    goals, mappings = TASKS[task][0], [baseline.MAPPINGS[i] for i in TASKS[task][1]]
    env, params = jrs.make("GoalGrid", goals=goals, mappings=mappings)

    def ours() -> None:
        jrs.sweep(AGENTS[name], env, params, seeds=seeds, episodes=4 * len(goals), progress=False)

    def theirs() -> None:
        baseline.total_steps(name, goals, mappings, baseline.HAZARD, 1.0, seeds, 0)

    theirs()
    return seconds(ours), *side_by_side(ours, theirs)
