"""Working through a plan in chunks, on every core, with a progress bar."""

import dataclasses
import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy as np
import psutil
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import Progress

from jaxrl_struct.running.plan import Group, Plan

_SECONDS_BEFORE_BAR = 2.0


class Stopped(Exception):
    """Ends a chunk whose sweep was interrupted, or failed elsewhere."""


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Some runs of one group. `indices` is padded to the capacity with copies of the last."""

    group: Group
    count: int
    indices: dict[str, Any]
    rows: NDArray[Any]


Report = Callable[[float], None]
"""Takes how many of a chunk's runs are done, fractions included, and may raise `Stopped`."""

Work = Callable[[Chunk, Report], None]


def on_cpu() -> bool:
    """Return whether new arrays go to the CPU."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return getattr(device, "platform", device or jax.default_backend()) == "cpu"


def worker_count() -> int:
    """Return how many chunks to run at once: one for each core that this process may use."""
    if not on_cpu():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Refuse at once what would not fit in this machine's memory."""
    if needed > (installed := psutil.virtual_memory().total):
        raise ValueError(
            f"{what} would take {needed / 1e9:,.1f} GB, but this machine has "
            f"{installed / 1e9:.1f} GB; {remedy}"
        )


def run_chunks(plan: Plan, jobs: Sequence[tuple[Group, int, Work]], progress: bool | None) -> None:
    """Call each group's work on chunks of at most its capacity, until every run is done.

    With `progress` None, a bar appears in a terminal or notebook once the sweep proves long.
    """
    workers, size = worker_count(), plan.group_size
    stop, done = threading.Event(), [0.0] * workers
    spans = []
    for group, capacity, work in jobs:
        sharing = workers if len(jobs) < 4 * workers else 1
        pieces = min(size, sharing * math.ceil(size / (sharing * capacity)))
        edges = [size * piece // pieces for piece in range(pieces + 1)]
        spans += [(group, capacity, work, *edges[i : i + 2]) for i in range(pieces)]
    queue = iter(spans)
    x64, device = jax.enable_x64.value, jax.default_device.value  # both belong to a thread

    def drain(worker: int) -> None:
        finished = 0

        def report(runs: float) -> None:
            done[worker] = finished + runs
            if stop.is_set():
                raise Stopped

        try:
            with jax.enable_x64(x64), jax.default_device(device):
                for group, capacity, work, first, end in queue:
                    indices = plan.indices(group, np.minimum(first + np.arange(capacity), end - 1))
                    count = end - first
                    work(Chunk(group, count, indices, plan.rows(indices)[:count]), report)
                    report(count)
                    finished += count
        except Stopped:
            pass
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(workers) as pool:
        futures = [pool.submit(drain, worker) for worker in range(min(workers, len(spans)))]
        try:
            _watch(futures, lambda: sum(done), size * len(jobs), progress)
        finally:
            stop.set()
    for future in futures:
        future.result()


def _watch(
    futures: list[Any], done: Callable[[], float], total: int, progress: bool | None
) -> None:
    if not wait(futures, 0 if progress else _SECONDS_BEFORE_BAR).not_done and not progress:
        return
    console = Console(stderr=True)
    show = console.is_terminal or console.is_jupyter if progress is None else progress
    with Progress(console=console, disable=not show, transient=not progress) as bar:
        task = bar.add_task(f"{total:,} runs", total=total)
        while wait(futures, 0.1).not_done:
            bar.update(task, completed=done())
        bar.update(task, completed=done())
