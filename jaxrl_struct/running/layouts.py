"""Choosing how runs are held side by side, for the agent, the task and the device."""

import dataclasses
import math
from functools import lru_cache
from typing import Any

import jax

from jaxrl_struct.core.staging import on_cpu
from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.devices import (
    Devices,
    Mode,
    device_bytes,
    require_device_memory,
    worker_count,
)
from jaxrl_struct.running.hosts import host_count
from jaxrl_struct.running.lanes import Lanes, OneLane, ServedInBatches, ServedInTurn
from jaxrl_struct.running.lockstep import Lockstep
from jaxrl_struct.running.pool import Jobs, Pump
from jaxrl_struct.running.program import Program

_SERIAL_LANES = 128  # LLVM unrolls simple loops of up to 64 rounds before it can vectorise them
_CPU_LANES, _FEWEST_LANES = 64, 16
_CPU_CHUNK = 4096
_CPU_BYTES = 2**26  # for each of a worker's lanes, results and log
_DEVICE_LANES, _DEVICE_CHUNK = 2**19, 2**22
_SHARE_OF_DEVICE = 6  # for each of its lanes, results and log
_BATCHES, _SMALLEST_BATCH = 8, 4096
_MOST_BYTES = 2**30  # for its results, where fewer would leave lanes without a job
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
    key, devices = _key(pump, one_job), Devices.visible()
    single, runs = _single(*key), math.ceil(runs / (devices.count * host_count()))
    lane_bytes, job_bytes = bytes_of(single.pool.lanes), _job_bytes(single)
    remedy = "make the task or the agent smaller, or record less"
    at_once = min(worker_count(), runs)
    require_device_memory(at_once * (4 * lane_bytes + job_bytes), "the runs under way", remedy)
    if pump.dynamics.env.one_step_episodes:
        return _lockstep_for(key, lane_bytes, runs, devices)
    if not on_cpu():
        count = _device_count(lane_bytes + job_bytes, runs, _DEVICE_LANES)
        batch = max(count // _BATCHES, _SMALLEST_BATCH)
        layout = ServedInBatches(count, batch) if batch < count else Lanes(count)
        return _laid_out(key, layout, _device_count(job_bytes, runs, _DEVICE_CHUNK), devices)
    lanes = _cpu_lanes(pump.budget, one_job.numbers.serial_work, lane_bytes, runs)
    capacity = min(
        _CPU_CHUNK, max(_CPU_BYTES // job_bytes, min(lanes, _MOST_BYTES // job_bytes), 1)
    )
    if one_job.numbers.wide_work:
        return _laid_out(key, OneLane(), capacity, devices)
    for layout in [ServedInTurn(lanes), OneLane()] if lanes > 1 else [OneLane()]:
        if (program := _laid_out(key, layout, capacity, devices)).loop.in_kernel:
            return program
    return _laid_out(key, Lanes(min(lanes, _CPU_LANES)), capacity, devices)


def _key(pump: Pump, one_job: Jobs) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(one_job)
    shapes = tuple(jax.ShapeDtypeStruct(x.shape, jax.numpy.result_type(x)) for x in leaves)
    return pump, structure, shapes, Mode.current(), on_cpu()


def _job_bytes(single: Program) -> int:
    """Return what a job brings and leaves. Recorded episodes are taken to be short."""
    pool, budget = single.pool, single.pump.budget
    recorded = bytes_of(single.signals) * (budget.steps or budget.bins)
    return bytes_of((pool.tallies, pool.outcomes)) // 2 + bytes_of(single.jobs.trained) + recorded


def _rounded_up(runs: int) -> int:
    """Return one of a few sizes, so that similar sweeps share a compilation."""
    bits = (runs - 1).bit_length()
    return 2 ** (bits if runs > _SMALLEST_BATCH else bits + -bits % 3)


def _device_count(each: int, runs: int, most: int) -> int:
    """Return for how many of the runs an accelerator makes room, if each takes so many bytes."""
    room = max(device_bytes() // (_SHARE_OF_DEVICE * each), 1)
    return min(_rounded_up(runs), most, 2 ** (room.bit_length() - 1))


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


def _lockstep_for(key: tuple[Any, ...], lane_bytes: int, runs: int, devices: Devices) -> Lockstep:
    single = _single(*key)
    trials = single.pump.budget.steps or single.pump.budget.bins
    run_bytes = lane_bytes + trials * (8 + bytes_of(single.signals))
    if not on_cpu():
        lanes = _device_count(run_bytes, runs, _DEVICE_LANES)
        return _in_lockstep(key, lanes, lanes, devices)
    room = max(_CPU_BYTES // run_bytes, 1)
    lanes = min(_SERIAL_LANES, room)
    if lane_bytes * trials > _LIGHT_RUN_BYTES:
        lanes = min(lanes, _rounded_up(runs))
    return _in_lockstep(key, lanes, min(_CPU_CHUNK, room), devices)


@lru_cache(maxsize=256)
def _single(pump: Pump, structure: Any, leaves: tuple[Any, ...], *_: Any) -> Program:
    return Program(pump, jax.tree.unflatten(structure, leaves), try_kernel=False)


@lru_cache(maxsize=256)
def _in_lockstep(key: tuple[Any, ...], lanes: int, capacity: int, devices: Devices) -> Lockstep:
    single = _single(*key)
    return Lockstep(single.pump, _widened(single.jobs, capacity), lanes, on_cpu(), devices)


@lru_cache(maxsize=256)
def _laid_out(key: tuple[Any, ...], lanes: Lanes, capacity: int, devices: Devices) -> Program:
    single = _single(*key)
    log_rows = max(_LOG_BYTES // (lanes.count * (8 + bytes_of(single.signals))), 1)
    pump = dataclasses.replace(single.pump, lanes=lanes, log_rows=log_rows)
    try_kernel = isinstance(lanes, ServedInTurn | OneLane)
    return Program(pump, _widened(single.jobs, capacity), try_kernel, devices)


def _widened(one_job: Jobs, capacity: int) -> Jobs:
    return one_job.by_job(lambda x: jax.ShapeDtypeStruct((capacity, *x.shape[1:]), x.dtype))
