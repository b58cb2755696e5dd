"""A compiled pool on each device, and driving them from the host."""

import dataclasses
import time
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.running.chunks import Report
from jaxrl_struct.running.describing import code_digest
from jaxrl_struct.running.devices import Devices
from jaxrl_struct.running.kernels import Compilable
from jaxrl_struct.running.pieces import nan_filled
from jaxrl_struct.running.pool import Finished, Jobs, Pool, Pump

_SECONDS_PER_CALL = 0.2


@dataclasses.dataclass
class Program:
    """A pump with its layout settled. `jobs` are one device's. Call `loop.compile` before `run`."""

    pump: Pump
    jobs: Jobs
    try_kernel: bool
    devices: Devices = Devices()  # noqa: RUF009

    @cached_property
    def pool(self) -> Pool:
        """The shapes of a device's pool."""
        return self.pump.empty(self.jobs)

    @cached_property
    def signals(self) -> dict[str, Any]:
        """The shape of each recorded signal at one step."""
        return self.pump.signal_shapes(self.jobs)

    @cached_property
    def code(self) -> str:
        """A digest of all that a run computes."""
        return code_digest(lambda jobs: self.pump.first_step(jobs, jnp.int32(0)), self.jobs)

    @cached_property
    def loop(self) -> Compilable:
        """The pump's loop."""
        arguments = self.pool, self.jobs, np.uint32(0)
        wide = self.jobs.numbers.wide_work
        loop = Compilable(self.pump.__call__, arguments, self.try_kernel, (0,), wide, self.devices)
        return vars(self).setdefault("loop", loop)  # if threads race, all keep the first

    def run(self, jobs: Jobs, report: Report, seconds_between: float) -> Iterator[Finished]:
        """Finish a chunk, and yield what is newly finished this often."""
        pump, devices = self.pump, self.devices
        firsts, parts = jobs.shared_out(devices.count)
        shares = [_Share(first, int(part.count)) for first, part in zip(firsts, parts, strict=True)]
        pool, placed = devices.zeros(self.pool), devices.put(parts)
        limit, finished, due = 4.0, 0.0, time.perf_counter() + seconds_between
        while finished < jobs.count:
            began = time.perf_counter()
            limit = min(max(limit, 1), pump.log_rows if pump.record else 2**30)
            pool, taken, log = self.loop.compiled(pool, placed, devices.number(np.uint32(limit)))
            news = zip(shares, devices.fetched((pump.status(pool), taken, log)), strict=True)
            finished = sum(share.updated(pump, *each) for share, each in news)
            limit *= min(_SECONDS_PER_CALL / (time.perf_counter() - began), 16)
            if finished >= jobs.count or time.perf_counter() >= due:
                if any(len(share.newly_finished()) for share in shares):
                    results = devices.fetched((pool.tallies, pool.outcomes))
                    for share, each in zip(shares, results, strict=True):
                        yield from share.handed_over(each, pump.budget.steps)
                    del results  # on a CPU these views would keep the pool from being donated
                due = time.perf_counter() + seconds_between
            report(finished)


class _Share:
    """What the host knows of one device's jobs, which begin with the chunk's job `first`."""

    def __init__(self, first: int, count: int) -> None:
        self.first, self.count, self.logs = first, count, []
        self.is_handed_over = np.zeros(count, bool)

    def updated(self, pump: Pump, status: Any, taken: Any, log: Any) -> float:
        """Take in a call's results, and return how many jobs are done, with fractions."""
        next_job, in_lanes, spent = status
        live = in_lanes < self.count
        self.begun, self.running = min(int(next_job), self.count), in_lanes[live]
        if log is not None:  # flattened over time and lanes, without what idle lanes wrote
            real = log[0][:taken] < self.count
            self.logs.append(jax.tree.map(lambda x: x[:taken][real], log))
        left = np.maximum(1 - spent[live] / (pump.budget.steps or pump.budget.bins), 1e-6)
        return self.begun - float(left.sum())

    def newly_finished(self) -> NDArray[Any]:
        """Return the jobs that are over, but not yet handed over."""
        is_new = ~self.is_handed_over[: self.begun]
        is_new[self.running] = False
        return np.flatnonzero(is_new)

    def handed_over(self, results: Any, steps: int | None) -> Iterator[Finished]:
        """Yield those jobs' results, if there are any."""
        if len(jobs := self.newly_finished()):
            self.is_handed_over[jobs] = True
            rows = slice(self.count) if len(jobs) == self.count else jobs
            tallies, outcomes = jax.tree.map(lambda x: x[rows], results)
            yield Finished(self.first + jobs, tallies, outcomes, self._signals(jobs, steps))

    def _signals(self, jobs: NDArray[Any], steps: int | None) -> dict[str, NDArray[Any]]:
        """Move their logs into [job, step]. Runs of a number of episodes are padded with NaN."""
        if not self.logs:
            return {}
        logs, self.logs = self.logs, []
        if not self.is_handed_over.all():
            masks = [self.is_handed_over[log[0]] for log in logs]
            pairs = list(zip(logs, masks, strict=True))
            self.logs = [
                jax.tree.map(itemgetter(~over), log) for log, over in pairs if not over.all()
            ]
            logs = [jax.tree.map(itemgetter(over), log) for log, over in pairs]
        length = steps or 1 + max(log[1].max(initial=0) for log in logs)
        blank, ranks = np.zeros if steps else nan_filled, np.zeros(self.count, int)
        arrays = {
            name: blank((len(jobs), length, *x.shape[1:]), x.dtype)
            for name, x in logs[0][2].items()
        }
        ranks[jobs] = np.arange(len(jobs))
        for log in logs:
            places = log[0] if len(jobs) == self.count else ranks[log[0]], log[1]
            for name, values in log[2].items():
                arrays[name][places] = values
        return arrays
