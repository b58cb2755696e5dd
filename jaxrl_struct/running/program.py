"""A compiled pool: choosing its layout for the agent and the device, and driving it."""

import dataclasses
import math
import time
from functools import cached_property, lru_cache
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.core.domains import is_key
from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.chunks import Report, on_cpu, require_memory, worker_count
from jaxrl_struct.running.kernels import KERNEL_OPTIONS, as_kernel, fits_in_kernel
from jaxrl_struct.running.lanes import Lanes, OneLane, ServedInTurn
from jaxrl_struct.running.pool import Jobs, Pool, Pump
from jaxrl_struct.running.results import nan_filled

_SERIAL_LANES = 128  # LLVM unrolls simple loops of up to 64 rounds before it can vectorise them
_CPU_LANES, _FEWEST_LANES = 64, 16
_CPU_CHUNK = 4096
_CPU_BYTES = 2**26  # for each of a worker's lanes, results and log
_DEVICE_LANES = 2**18
_DEVICE_BYTES = 2**30
_LOG_BYTES = 2**22
_HEAVY_LANE_BYTES = 2**15
_LONG_RUN, _STEPS_AN_EPISODE = 10_000, 50
_SECONDS_PER_CALL = 0.2


def bytes_of(tree: Any) -> int:
    """Return the size of a tree of arrays or shapes."""
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


@dataclasses.dataclass
class Program:
    """A pump with its layout settled. Call `compile` before `run`."""

    pump: Pump
    jobs: Jobs
    in_kernel: bool
    compiled: Any = None

    @property
    def capacity(self) -> int:
        """The most jobs in a chunk."""
        return len(self.jobs.seeds)

    @cached_property
    def pool(self) -> Pool:
        """The shapes of the pool."""
        return self.pump.empty(self.jobs)

    @cached_property
    def signals(self) -> dict[str, Any]:
        """The shape of each recorded signal at one step."""
        return self.pump.signal_shapes(self.jobs)

    @cached_property
    def traced(self) -> Any:
        """The pump, traced but not compiled."""
        function = as_kernel(self.pump) if self.in_kernel else self.pump.__call__
        options = KERNEL_OPTIONS if self.in_kernel else None
        jitted = jax.jit(function, donate_argnums=0, compiler_options=options)
        return jitted.trace(self.pool, self.jobs, np.uint32(0))

    def compile(self) -> None:
        """Make the executable, once. (In Python 3.11 a cached property would lock all threads.)"""
        try:
            self.compiled = self.compiled or self.traced.lower().compile()
        except jax.errors.JaxRuntimeError:  # an operation that `fits_in_kernel` does not know
            if not self.in_kernel:
                raise
            self.compiled = Program(self.pump, self.jobs, in_kernel=False).traced.lower().compile()

    def run(self, jobs: Jobs, report: Report) -> tuple[Pool, dict[str, NDArray[Any]]]:
        """Finish a chunk; return its pool, and its recorded signals by job and step."""
        pump, count = self.pump, int(jobs.count)
        pool, jobs = jax.device_put((jax.tree.map(_zeros, self.pool), jobs))
        logs, limit, finished = [], 4.0, 0.0
        while finished < count:
            began = time.perf_counter()
            limit = min(max(limit, 1), pump.log_rows if pump.record else 2**30)
            pool, taken, log = self.compiled(pool, jobs, np.uint32(limit))
            if pump.record:
                logs.append(_real_entries(log, int(taken), count))
            finished = pump.progress(pool, count)
            report(finished)
            limit *= min(_SECONDS_PER_CALL / (time.perf_counter() - began), 16)
        return pool, _by_job_and_step(logs, count, pump.budget.steps)


def program_for(pump: Pump, one_job: Jobs, runs: int) -> Program:
    """Return the program for `runs` jobs like `one_job`, reusing any with the same shapes."""
    leaves, structure = jax.tree.flatten(one_job)
    shapes = tuple(jax.ShapeDtypeStruct(x.shape, jax.numpy.result_type(x)) for x in leaves)
    key = pump, structure, shapes, jax.enable_x64.value, jax.default_device.value
    lane_bytes = bytes_of(_single(*key).pool.lanes)
    require_memory(4 * worker_count() * lane_bytes, "one run", "make the task or the agent smaller")
    if not on_cpu():
        lanes = min(8 ** math.ceil(math.log(runs, 8)), _DEVICE_LANES, _DEVICE_BYTES // lane_bytes)
        return _laid_out(key, Lanes(max(lanes, 1)), _DEVICE_BYTES)
    lanes = _cpu_lanes(pump.budget, one_job.numbers.serial_work, lane_bytes, runs)
    layouts = [ServedInTurn(lanes), OneLane()] if lanes > 1 else [OneLane()]
    for layout in layouts:
        if (program := _laid_out(key, layout, _CPU_BYTES)).in_kernel:
            return program
    return _laid_out(key, Lanes(min(lanes, _CPU_LANES)), _CPU_BYTES)


def _cpu_lanes(budget: Budget, serial_work: bool, lane_bytes: int, runs: int) -> int:
    """Choose how many runs step together.

    Lanes without a job still step. If runs are short and light that costs less than compiling a
    second layout would, so the number of runs is ignored.
    """
    lanes = _SERIAL_LANES if serial_work else _CPU_LANES
    is_long = (budget.steps or _STEPS_AN_EPISODE * budget.bins) >= _LONG_RUN
    if is_long or lane_bytes > _HEAVY_LANE_BYTES:
        if runs < (_FEWEST_LANES if serial_work else _FEWEST_LANES // 4):
            return 1
        if not serial_work and runs < 4 * lanes * worker_count():
            lanes = _FEWEST_LANES
    room = _CPU_BYTES // lane_bytes
    return min(lanes, room // _FEWEST_LANES * _FEWEST_LANES) or 1


@lru_cache(maxsize=256)
def _single(pump: Pump, structure: Any, leaves: tuple[Any, ...], *_: Any) -> Program:
    """Return a program of one lane and one job, to measure."""
    return Program(pump, jax.tree.unflatten(structure, leaves), in_kernel=False)


@lru_cache(maxsize=256)
def _laid_out(key: tuple[Any, ...], lanes: Lanes, budget: int) -> Program:
    single = _single(*key)
    job_bytes = bytes_of((single.pool.tallies, single.pool.outcomes, single.jobs.trained))
    capacity = max(min(max(_CPU_CHUNK, lanes.count), budget // job_bytes), 1)
    log_rows = max(_LOG_BYTES // (lanes.count * (8 + bytes_of(single.signals))), 1)
    pump = dataclasses.replace(single.pump, lanes=lanes, log_rows=log_rows)

    def widened(x: Any) -> Any:
        return jax.ShapeDtypeStruct((capacity, *x.shape[1:]), x.dtype)

    by_job = {name: getattr(single.jobs, name) for name in ("seeds", "numbers", "trained")}
    jobs = single.jobs.replace(**jax.tree.map(widened, by_job))
    program = Program(pump, jobs, in_kernel=type(lanes) is not Lanes)
    if program.in_kernel and not fits_in_kernel(program.traced.jaxpr):
        return Program(pump, jobs, in_kernel=False)
    return program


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
