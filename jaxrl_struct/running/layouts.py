"""Choosing how runs are held side by side, for the agent, the task and the device."""

import dataclasses
import math
from functools import lru_cache
from typing import Any

import jax

from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.chunks import on_cpu, require_memory, worker_count
from jaxrl_struct.running.lanes import Lanes, OneLane, ServedInTurn
from jaxrl_struct.running.lockstep import Lockstep
from jaxrl_struct.running.pool import Jobs, Pump
from jaxrl_struct.running.program import Program

_SERIAL_LANES = 128  # LLVM unrolls simple loops of up to 64 rounds before it can vectorise them
_CPU_LANES, _FEWEST_LANES = 64, 16
_CPU_CHUNK = 4096
_CPU_BYTES = 2**26  # for each of a worker's lanes, results and log
_DEVICE_LANES = 2**18
_DEVICE_BYTES = 2**30
_LOG_BYTES = 2**22
_HEAVY_LANE_BYTES = 2**15
_LONG_RUN, _STEPS_AN_EPISODE = 10_000, 50
_LIGHT_RUN_BYTES = 2**22  # a lane's size times its trials


def bytes_of(tree: Any) -> int:
    """Return the size of a tree of arrays or shapes."""
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def measured(pump: Pump, one_job: Jobs) -> Program:
    """Return a program of one lane and one job, whose shapes are those of a run."""
    return _single(*_key(pump, one_job))


def program_for(pump: Pump, one_job: Jobs, runs: int) -> Program | Lockstep:
    """Return the program for `runs` jobs like `one_job`, reusing any with the same shapes."""
    key = _key(pump, one_job)
    lane_bytes = bytes_of(_single(*key).pool.lanes)
    require_memory(4 * worker_count() * lane_bytes, "one run", "make the task or the agent smaller")
    if pump.dynamics.env.one_step_episodes:
        return _lockstep_for(key, lane_bytes, runs)
    if not on_cpu():
        return _laid_out(key, Lanes(_device_lanes(lane_bytes, runs)), _DEVICE_BYTES)
    lanes = _cpu_lanes(pump.budget, one_job.numbers.serial_work, lane_bytes, runs)
    side_by_side = lanes > 1 and not one_job.numbers.wide_work
    layouts = [ServedInTurn(lanes), OneLane()] if side_by_side else [OneLane()]
    for layout in layouts:
        if (program := _laid_out(key, layout, _CPU_BYTES)).loop.in_kernel:
            return program
    return _laid_out(key, Lanes(min(lanes, _CPU_LANES)), _CPU_BYTES)


def _key(pump: Pump, one_job: Jobs) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(one_job)
    shapes = tuple(jax.ShapeDtypeStruct(x.shape, jax.numpy.result_type(x)) for x in leaves)
    return pump, structure, shapes, jax.enable_x64.value, jax.default_device.value


def _device_lanes(lane_bytes: int, runs: int) -> int:
    lanes = min(8 ** math.ceil(math.log(runs, 8)), _DEVICE_LANES, _DEVICE_BYTES // lane_bytes)
    return max(lanes, 1)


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


def _lockstep_for(key: tuple[Any, ...], lane_bytes: int, runs: int) -> Lockstep:
    single = _single(*key)
    trials = single.pump.budget.steps or single.pump.budget.bins
    run_bytes = lane_bytes + trials * (8 + bytes_of(single.signals))
    if not on_cpu():
        lanes = _device_lanes(run_bytes, runs)
        return _in_lockstep(key, lanes, lanes, False)
    room = max(_CPU_BYTES // run_bytes, 1)
    lanes = min(_SERIAL_LANES, room)
    if lane_bytes * trials > _LIGHT_RUN_BYTES:
        lanes = min(lanes, _device_lanes(lane_bytes, runs))
    return _in_lockstep(key, lanes, min(_CPU_CHUNK, room), True)


@lru_cache(maxsize=256)
def _single(pump: Pump, structure: Any, leaves: tuple[Any, ...], *_: Any) -> Program:
    return Program(pump, jax.tree.unflatten(structure, leaves), try_kernel=False)


@lru_cache(maxsize=256)
def _in_lockstep(key: tuple[Any, ...], lanes: int, capacity: int, cpu: bool) -> Lockstep:
    single = _single(*key)
    return Lockstep(single.pump, _widened(single.jobs, capacity), lanes, cpu)


@lru_cache(maxsize=256)
def _laid_out(key: tuple[Any, ...], lanes: Lanes, budget: int) -> Program:
    single = _single(*key)
    job_bytes = bytes_of((single.pool.tallies, single.pool.outcomes, single.jobs.trained))
    capacity = max(min(max(_CPU_CHUNK, lanes.count), budget // job_bytes), 1)
    log_rows = max(_LOG_BYTES // (lanes.count * (8 + bytes_of(single.signals))), 1)
    pump = dataclasses.replace(single.pump, lanes=lanes, log_rows=log_rows)
    return Program(pump, _widened(single.jobs, capacity), try_kernel=type(lanes) is not Lanes)


def _widened(one_job: Jobs, capacity: int) -> Jobs:
    by_job = {name: getattr(one_job, name) for name in ("seeds", "numbers", "trained")}
    return one_job.replace(
        **jax.tree.map(lambda x: jax.ShapeDtypeStruct((capacity, *x.shape[1:]), x.dtype), by_job)
    )
