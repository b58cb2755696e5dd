"""How fast each family of agents runs on this machine's devices."""

import dataclasses
import math
import platform
import resource
import sys
import time
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import jax

from jaxrl_struct.agents import AGENTS, AlphaZero
from jaxrl_struct.core import Interval
from jaxrl_struct.core.names import require_known
from jaxrl_struct.core.staging import on_cpu
from jaxrl_struct.envs import make
from jaxrl_struct.running import self_play, sweep
from jaxrl_struct.running.describing import versions
from jaxrl_struct.running.devices import Devices, core_count, first_device


@dataclasses.dataclass(frozen=True)
class Case:
    """A sweep, with its seeds for each core of a CPU and for each accelerator."""

    agent: str
    task: str
    budget: dict[str, Any]
    cpu_seeds: int
    device_seeds: int

    def steps_taken(self, seeds: int) -> int:
        """Run it."""
        if self.agent == "alphazero":
            agent = AlphaZero()
            self_play(agent, self.task, seeds=seeds, progress=False, **self.budget)
            return seeds * self.budget["iterations"] * agent.games * agent.moves
        options: dict[str, Any] = {"seeds": seeds, "progress": False} | self.budget
        runs = sweep(AGENTS[self.agent](), *make(self.task), **options)
        return (
            seeds * self.budget["steps"] if "step" in runs.dims else int(runs["steps"].values.sum())
        )


FAMILIES = {
    "clustering": Case("independent-clustering", "GoalGrid", {"episodes": 16}, 8192, 1_000_000),
    "tasksets": Case("cts", "ThreePhaseTransfer", {"steps": 200}, 16_384, 2**19),
    "flat": Case("q-learning", "FourRooms", {"steps": 5000}, 4096, 2**19),
    "options": Case("option-critic", "FourRooms", {"steps": 5000}, 4096, 2**19),
    "skills": Case("clustered-options", "ContextRooms", {"steps": 1000}, 1024, 2**14),
    "goals": Case("tabular-h-dqn", "StochasticChain", {"steps": 5000}, 1024, 2**14),
    "curricula": Case("tabular-self-play", "Hallway", {"steps": 5000}, 1024, 2**14),
    "exploration": Case("r-max", "Cliff", {"steps": 5000}, 16, 2**12),
    "objects": Case("doormax", "Taxi", {"steps": 2000}, 16, 2**10),
    "deep": Case("a2oc", "Breakout-MinAtar", {"steps": 65_536}, 2, 128),
    "games": Case("alphazero", "tic_tac_toe", {"iterations": 4}, 1, 1),
}


def chosen(families: Sequence[str]) -> list[str]:
    """Return the families named, or by default all, less `games` if its extra is missing."""
    for family in families:
        require_known("family", family, FAMILIES)
    has_games = all(map(find_spec, ("mctx", "pgx")))
    return list(families) or [name for name in FAMILIES if has_games or name != "games"]


def measured(family: str, scale: float) -> dict[str, Any]:
    """Time a family's sweep twice. What the first takes longer is tracing and compilation.

    Call this in a fresh process, for a cold start and a true peak. `scale` multiplies the seeds.
    """
    scale = float(Interval(0, 1000, open_low=True)("scale", scale))
    jax.config.update("jax_enable_compilation_cache", False)
    case, devices, device, times = FAMILIES[family], Devices.visible().count, first_device(), []
    seeds = case.cpu_seeds * core_count() if on_cpu() else case.device_seeds * devices
    seeds, steps = math.ceil(scale * seeds), 0
    for _ in range(2):
        began = time.perf_counter()
        steps = case.steps_taken(seeds)
        times.append(time.perf_counter() - began)
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        "family": family,
        "agent": case.agent,
        "task": case.task,
        "seeds": seeds,
        "steps": steps,
        "seconds": times[1],
        "steps_per_second": steps / times[1],
        "compile_seconds": max(times[0] - times[1], 0.0),
        "peak_host_bytes": unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        "peak_device_bytes": (device.memory_stats() or {}).get("peak_bytes_in_use"),
        "device": device.device_kind,
        "devices": devices,
        "cores": core_count(),
        "system": platform.platform(),
        "versions": versions(),
    }
