"""Cores, memory and interfaces, with independent clustering on simulation 1."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.timing import CORES, REPEATS, SPAWN, on_cores, peak_bytes, seconds, side_by_side

COLUMNS = ("measure", "value")
AGENTS = 20_000


def rows() -> Iterator[tuple[str, str]]:
    if len(CORES) > 1:
        yield from _two_cores()
    time, peak = on_cores(CORES, _million).result()
    yield f"a million agents on {len(CORES)} cores", f"{time:.0f} s, {peak / 1e9:.2f} GB at peak"
    cold, warm = on_cores(CORES[:1], _own_vmap).result()
    yield "jit(vmap(simulate)), 256 agents, one core", f"{cold:.1f} s cold, {warm:.2f} ms an agent"
    with tempfile.TemporaryDirectory() as folder:
        sweep = "sweep --agent independent-clustering --env GoalGrid --seeds 10000 --episodes 16"
        yield "jaxrl-struct --help", _command("--help")
        yield (
            "jaxrl-struct sweep, 10,000 agents",
            _command(*sweep.split(), "--out", f"{folder}/a.nc"),
        )
        yield (
            "jaxrl-struct reproduce franklin2018",
            _command("reproduce", "franklin2018", "--out", folder),
        )


def _two_cores() -> Iterator[tuple[str, str]]:
    alone = on_cores(CORES[:1], _warm_time, AGENTS).result()
    together = on_cores(CORES[:2], _warm_time, AGENTS).result()
    with SPAWN.Manager() as manager:
        barrier = manager.Barrier(2)
        halves = [on_cores([core], _warm_time, AGENTS // 2, barrier) for core in CORES[:2]]
        apart = max(half.result() for half in halves)
    yield "speed-up of one sweep on two cores", f"{alone / together:.2f}x"
    yield "speed-up of two one-core processes", f"{alone / apart:.2f}x"
    yield "share of their gain", f"{(alone / together - 1) / (alone / apart - 1):.0%}"


def _sweep(seeds: int) -> None:
    import jaxrl_struct as jrs

    agent = jrs.agents.IndependentClustering()
    jrs.sweep(agent, *jrs.make("GoalGrid"), seeds=seeds, episodes=16, progress=False)


def _warm_time(seeds: int, barrier: Any = None) -> float:
    _sweep(seeds)
    times = []
    for _ in range(REPEATS):
        if barrier:
            barrier.wait()
        times.append(seconds(partial(_sweep, seeds)))
    return min(times)


def _million() -> tuple[float, int]:
    return seconds(partial(_sweep, 1_000_000)), peak_bytes()


def _own_vmap() -> tuple[float, float]:
    import jax

    import jaxrl_struct as jrs

    agent, task = jrs.agents.IndependentClustering(), jrs.make("GoalGrid")
    keys = jax.random.split(jax.random.key(0), 256)
    batch = jax.jit(jax.vmap(lambda key: jrs.simulate(key, agent, *task, episodes=16)["steps"]))

    def run() -> None:
        batch(keys).block_until_ready()

    return seconds(run), 1e3 * side_by_side(run)[0] / len(keys)


def _command(*arguments: str) -> str:
    command = [Path(sys.executable).with_name("jaxrl-struct"), *arguments]
    return f"{seconds(partial(subprocess.run, command, check=True, capture_output=True)):.1f} s"
