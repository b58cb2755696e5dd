"""Every agent through each interface, on one core: seconds for a first / second call, by seeds."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.tasks import ON_THE_HOST, task_for
from benchmarks.timing import CORES, on_cores, seconds

SEEDS = (1, 100, 10_000)
INTERFACES = ("sweep", "simulate", "command")
COLUMNS = ("agent", *(f"{interface}, {count:,}" for interface in INTERFACES for count in SEEDS))
EPISODES, DEEP_STEPS = 8, 4096
LONGEST = 6.0
"""A size is left out if, going by the one before, a warm call may take more seconds."""


def rows() -> Iterator[tuple[str, ...]]:
    from jaxrl_struct.agents import AGENTS

    for name in (name for name in AGENTS if name not in ON_THE_HOST):
        yield on_cores(CORES[:1], measure, name).result()


def measure(name: str) -> tuple[str, ...]:
    """Return an agent's row. Many seeds of `simulate` are under `jit(vmap(...))`."""
    import jax

    import jaxrl_struct as jrs

    agent = jrs.agents.AGENTS[name]()
    task = jrs.make(task_name := task_for(name, type(agent)))
    budget: Any = (
        {"steps": DEEP_STEPS} if isinstance(agent, jrs.DeepAgent) else {"episodes": EPISODES}
    )

    def swept(seeds: int) -> Callable[[], Any]:
        return partial(jrs.sweep, agent, *task, seeds=seeds, progress=False, **budget)

    def simulated(seeds: int) -> Callable[[], Any]:
        def one(key: Any) -> Any:
            run = jrs.simulate(key, agent, *task, **budget)
            return run["reward"], run["failed"]  # which reads the state, so XLA keeps the learning

        keys = jax.random.split(jax.random.key(0), seeds)
        call = partial(one, keys[0]) if seeds == 1 else partial(jax.jit(jax.vmap(one)), keys)
        return lambda: jax.block_until_ready(call())

    with tempfile.TemporaryDirectory() as folder:

        def commanded(seeds: int) -> Callable[[], Any]:
            options = {"agent": name, "env": task_name, "seeds": seeds} | budget
            program = Path(sys.executable).with_name("jaxrl-struct")
            line = [program, "sweep", *(f"--{option}={x}" for option, x in options.items())]
            cache = {"JAX_COMPILATION_CACHE_DIR": folder}
            return partial(
                subprocess.run, line, check=True, capture_output=True, env=os.environ | cache
            )

        times = {"sweep": _while_quick(swept), "simulate": _while_quick(simulated)}
        times["command"] = [_twice(commanded(seeds)) for seeds in SEEDS[: len(times["sweep"])]]
    cells = ([f"{cold:.1f} / {warm:.3f}" for cold, warm in times[x]] for x in INTERFACES)
    return name, *(cell for each in cells for cell in each + [""] * (len(SEEDS) - len(each)))


def _while_quick(call_for: Callable[[int], Callable[[], Any]]) -> list[tuple[float, float]]:
    """Time the sizes in turn, for as long as they fit. A later one may reuse compiled code."""
    times: list[tuple[float, float]] = []
    for before, seeds in zip((1, *SEEDS), SEEDS, strict=False):
        overhead = times[0][1] if len(times) > 1 else 0
        if times and (times[-1][1] - overhead) * seeds / before > LONGEST:
            break
        times.append(_twice(call_for(seeds)))
    return times


def _twice(call: Callable[[], Any]) -> tuple[float, float]:
    return seconds(call), seconds(call)
