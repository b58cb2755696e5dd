"""Timing in fresh processes on chosen cores. Needs Linux, for `sched_setaffinity`."""

import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

CORES = sorted(os.sched_getaffinity(0))
SPAWN = multiprocessing.get_context("spawn")
REPEATS = 3


def on_cores(cores: Sequence[int], function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """Start `function` in a new process that, with all its threads, may use only `cores`."""
    os.sched_setaffinity(0, cores)
    try:
        pool = ProcessPoolExecutor(1, SPAWN)
        future = pool.submit(function, *arguments)
    finally:
        os.sched_setaffinity(0, CORES)
    pool.shutdown(wait=False)
    return future


def seconds(function: Callable[[], Any]) -> float:
    """Return the wall time of one call."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def peak_bytes() -> int:
    """Return this process's peak memory. (`ru_maxrss` would include its parent's.)"""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def side_by_side(*functions: Callable[[], Any], repeats: int = REPEATS) -> list[float]:
    """Return each warm function's best time over repeats that take turns."""
    rounds = [[seconds(function) for function in functions] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]
