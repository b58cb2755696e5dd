"""Clustered options in ContextRooms, against Numba's option-critic with 4 options: one core."""

from collections.abc import Iterator

from benchmarks.timing import CORES, on_cores, seconds, side_by_side

COLUMNS = ("rooms", "contexts", "agents", "first sweep, s", "ns a step", "Numba", "steps of Numba")
CASES = ((4, 60, 200), (9, 60, 200), (25, 60, 100), (4, 600, 40), (4, 60, 1))


def rows() -> Iterator[tuple[str, ...]]:
    for case in CASES:
        first, ours, theirs = on_cores(CORES[:1], measure, *case).result()
        times = f"{first:.1f}", f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"
        yield *map(str, case), *times


def measure(rooms: int, contexts: int, seeds: int) -> list[float]:
    import jaxrl_struct as jrs
    from benchmarks.baselines import option_critic_numba as baseline

    task, steps = jrs.make("ContextRooms", rooms=rooms, contexts=contexts), {}

    def ours() -> None:
        agent = jrs.agents.ClusteredOptions()
        runs = jrs.sweep(agent, *task, seeds=seeds, episodes=5 * contexts, progress=False)
        steps[ours] = runs["steps"].values.sum()

    def theirs() -> None:
        steps[theirs] = baseline.steps_per_episode(100, 2000, 4, 0).sum()

    first, times = seconds(ours), side_by_side(ours, theirs)
    return [first, *(1e9 * t / steps[run] for run, t in zip((ours, theirs), times, strict=True))]
