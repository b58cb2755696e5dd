"""A compiled pool, and driving it from the host."""

import dataclasses
import time
from functools import cached_property
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.core.domains import is_key
from jaxrl_struct.running.chunks import Report
from jaxrl_struct.running.kernels import Compilable
from jaxrl_struct.running.pool import Finished, Jobs, Pool, Pump
from jaxrl_struct.running.results import nan_filled

_SECONDS_PER_CALL = 0.2


@dataclasses.dataclass
class Program:
    """A pump with its layout settled. Call `loop.compile` before `run`."""

    pump: Pump
    jobs: Jobs
    try_kernel: bool

    @cached_property
    def pool(self) -> Pool:
        """The shapes of the pool."""
        return self.pump.empty(self.jobs)

    @cached_property
    def signals(self) -> dict[str, Any]:
        """The shape of each recorded signal at one step."""
        return self.pump.signal_shapes(self.jobs)

    @cached_property
    def loop(self) -> Compilable:
        """The pump's loop."""
        arguments = self.pool, self.jobs, np.uint32(0)
        wide = self.jobs.numbers.wide_work
        return Compilable(self.pump.__call__, arguments, self.try_kernel, (0,), wide)

    def run(self, jobs: Jobs, report: Report) -> Finished:
        """Finish a chunk."""
        pump, count = self.pump, int(jobs.count)
        pool, jobs = jax.device_put((jax.tree.map(_zeros, self.pool), jobs))
        logs, limit, finished = [], 4.0, 0.0
        while finished < count:
            began = time.perf_counter()
            limit = min(max(limit, 1), pump.log_rows if pump.record else 2**30)
            pool, taken, log = self.loop.compiled(pool, jobs, np.uint32(limit))
            if pump.record:
                logs.append(_real_entries(log, int(taken), count))
            finished = pump.progress(pool, count)
            report(finished)
            limit *= min(_SECONDS_PER_CALL / (time.perf_counter() - began), 16)
        results = pool.tallies, pool.outcomes
        tallies, outcomes = jax.tree.map(lambda x: np.asarray(x)[:count], results)
        return Finished(tallies, outcomes, _by_job_and_step(logs, count, pump.budget.steps))


def _zeros(shape: Any) -> Any:
    if is_key(shape):
        data = jax.eval_shape(jax.random.key_data, shape)
        return jax.random.wrap_key_data(
            jax.device_put(np.zeros(data.shape, data.dtype)), dtype=shape.dtype
        )
    return np.zeros(shape.shape, shape.dtype)


def _real_entries(log: Any, taken: int, count: int) -> Any:
    """Flatten a log over time and lanes, and drop what idle lanes wrote."""
    log = jax.tree.map(lambda x: np.asarray(x)[:taken], log)
    real = log[0] < count
    return jax.tree.map(lambda x: x[real], log)


def _by_job_and_step(logs: list[Any], count: int, steps: int | None) -> dict[str, NDArray[Any]]:
    """Sort the logs into [job, step]. Runs of a number of episodes are padded with NaN."""
    if not logs:
        return {}
    length = steps or 1 + max(step.max(initial=0) for _, step, _ in logs)
    blank = np.zeros if steps else nan_filled
    arrays = {k: blank((count, length, *x.shape[1:]), x.dtype) for k, x in logs[0][2].items()}
    for job, step, signals in logs:
        for name, values in signals.items():
            arrays[name][job, step] = values
    return arrays
