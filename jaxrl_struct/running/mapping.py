"""Mapping any pure function over seeds and a grid."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.core import COUNT
from jaxrl_struct.running.chunks import Chunk, Report, run_chunks
from jaxrl_struct.running.describing import described
from jaxrl_struct.running.failures import marked
from jaxrl_struct.running.plan import Plan, joined
from jaxrl_struct.running.results import Results

PureRun = Callable[[PRNGKeyArray, Any], Mapping[str, Array]]


def map_runs(
    run: PureRun,
    settings: Any,
    *,
    seeds: int | Sequence[int],
    grid: Mapping[str, Sequence[Any]] | None = None,
    per_seed: Mapping[str, Any] | None = None,
    batch_size: int = 64,
    keep_failed: bool = False,
    progress: bool | None = None,
) -> xr.Dataset:
    """Sweep `run(key, settings) -> {name: array}`, for a model that is not an agent in a task.

    `settings` is a flax dataclass, whose fields `grid` and `per_seed` vary as in `sweep`.
    `batch_size` runs are vmapped at a time. A run has failed if any result is not finite.
    """
    plan = Plan({"settings": settings}, seeds, grid, per_seed)
    results, capacity = Results(plan), int(COUNT("batch_size", batch_size))
    groups = list(plan.groups())
    for group in groups:
        shapes = jax.eval_shape(run, jax.random.key(0), group.settings["settings"])
        if not isinstance(shapes, dict):
            raise ValueError("run must return a dict of arrays by name")
        results.require_free([*shapes, "failed"])
        results.require_room(sum(math.prod(x.shape) * x.dtype.itemsize for x in shapes.values()))

    def work(chunk: Chunk, _: Report) -> None:
        failed = np.zeros(chunk.count, bool)
        for name, values in _batch(run, *plan.batch(chunk.group, chunk.indices)).items():
            values = np.asarray(values)[: chunk.count]
            failed |= (~np.isfinite(values)).reshape(chunk.count, -1).any(1)
            results.write_ragged(name, (), chunk.rows, values)
        results.write("failed", (), chunk.rows, failed)

    run_chunks(plan, [(group, capacity, work) for group in groups], progress)
    config = {"run": getattr(run, "__name__", repr(run)), "settings": described(settings)}
    return marked(results.dataset({}, config), keep_failed)


@partial(jax.jit, static_argnums=0)
def _batch(run: PureRun, seeds: Array, numbers: Any, shared: Any) -> Mapping[str, Array]:
    return jax.vmap(lambda seed, own: run(jax.random.key(seed), joined(own, shared)))(
        seeds, numbers
    )
