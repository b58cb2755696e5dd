"""A map of 100 rooms and 10,180 cells: one core."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.option_learners import learners
from benchmarks.timing import CORES, on_cores, peak_bytes, seconds, side_by_side

COLUMNS = ("measure", "value")
LEARNERS = (
    "option-critic, 4 options",
    "Q-learning",
    "SARSA",
    "actor-critic",
    "SMDP, 4 actions",
    "SMDP, 12 options",
    "intra-option, 4 actions",
    "intra-option, 12 options",
    "TD(λ)",
)
JOBS = (
    "planning with 360 doorway options",
    "bottleneck options",
    "64 eigenoptions",
    "planning with 64 eigenoptions",
)


def rooms_map(rooms: int = 10, side: int = 10) -> str:
    """Return a square of square rooms, with a door between neighbours and the goal in a corner."""
    along = np.arange(rooms * (side + 1) - 1) % (side + 1)
    wall, middle = along == side, along == side // 2
    cells = np.where((wall[:, None] & ~middle) | (wall & ~middle[:, None]), "#", ".")
    cells[-1, -1] = "G"
    return "\n".join(map("".join, cells))


def rows() -> Iterator[tuple[str, str]]:
    for name in LEARNERS:
        small, large = on_cores(CORES[:1], _step_costs, name).result()
        yield f"a step of {name}", f"{large:.0f} ns, {large / small:.1f} times that on 104 cells"
    for job in JOBS:
        time, peak = on_cores(CORES[:1], _host_job, job).result()
        yield job, f"{time:.1f} s, {peak / 1e9:.2f} GB at peak"


def _step_costs(name: str) -> list[float]:
    import jaxrl_struct as jrs

    tasks, steps = (
        (jrs.make("FourRooms"), jrs.make("Rooms", map=rooms_map())),
        5_000 if name == "TD(λ)" else 200_000,
    )
    sweeps = [
        partial(jrs.sweep, learners(*task)[name], *task, seeds=256, steps=steps, progress=False)
        for task in tasks
    ]
    return [1e9 * time / (256 * steps) for time in side_by_side(*sweeps)]


def _host_job(job: str) -> tuple[float, int]:
    import jaxrl_struct as jrs
    from jaxrl_struct import options

    env, params = jrs.make("Rooms", map=rooms_map())
    model = env.model(params)

    def plan(built: options.Options) -> None:
        options.value_iteration(options.OptionModels(model, built, discount=0.99))

    work = (
        lambda: plan(options.doorway_options(model, env.world(params).doorways)),
        lambda: options.bottleneck_options(model),
        lambda: options.eigenoptions(model, 64),
        lambda: plan(options.eigenoptions(model, 64)),
    )
    return seconds(work[JOBS.index(job)]), peak_bytes()
