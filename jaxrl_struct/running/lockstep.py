"""Sweeping a task whose episodes are single steps.

All runs then have the same length, so they need no pool: a group of lanes starts together, and
one plain loop takes it to the end.
"""

import dataclasses
import time
from collections.abc import Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_struct.running.chunks import Report
from jaxrl_struct.running.devices import Devices
from jaxrl_struct.running.kernels import Compilable
from jaxrl_struct.running.lanes_last import across_lanes
from jaxrl_struct.running.plan import joined
from jaxrl_struct.running.pool import Finished, Jobs, Lane, Pump
from jaxrl_struct.running.run import chosen
from jaxrl_struct.running.windows import one_step_windows


@dataclasses.dataclass
class Lockstep:
    """The counterpart of `Program`. Call `loop.compile` before `run`."""

    pump: Pump
    jobs: Jobs
    lanes: int
    on_cpu: bool
    devices: Devices

    @cached_property
    def loop(self) -> Compilable:
        """One group's whole run."""
        arguments = self.jobs, np.int32(0)
        loop = Compilable(self._group, arguments, self.on_cpu, devices=self.devices)
        return vars(self).setdefault("loop", loop)  # if threads race, all keep the first

    def run(self, jobs: Jobs, report: Report, seconds_between: float) -> Iterator[Finished]:
        """Finish a chunk, and yield what is newly finished this often."""
        devices = self.devices
        firsts, parts = jobs.shared_out(devices.count)
        placed, counts = devices.put(parts), [int(part.count) for part in parts]
        whole, unsent, due = None, [], time.perf_counter() + seconds_between
        for done in range(0, max(counts), self.lanes):
            groups = devices.fetched(self.loop.compiled(placed, devices.number(np.int32(done))))
            whole = whole or jax.tree.map(partial(_rows_like, int(jobs.count)), groups[0])
            for first, count, group in zip(firsts, counts, groups, strict=True):
                unsent.append(rows := first + np.arange(done, min(done + self.lanes, count)))
                for array, part in zip(*map(jax.tree.leaves, (whole, group)), strict=True):
                    array[first + done : first + done + len(rows)] = part[: len(rows)]
            if done + self.lanes >= max(counts) or time.perf_counter() >= due:
                yield self._finished(whole, np.sort(np.concatenate(unsent)), int(jobs.count))
                unsent, due = [], time.perf_counter() + seconds_between
            report(sum(min(done + self.lanes, count) for count in counts))

    def _finished(self, whole: Any, rows: Any, count: int) -> Finished:
        rewards, *others = whole if len(rows) == count else jax.tree.map(itemgetter(rows), whole)
        return Finished(rows, one_step_windows(rewards, self.pump.budget), *others)

    def _group(self, jobs: Jobs, first: Any) -> tuple[Any, Any, Any]:
        """Return the rewards, outcomes and signals of the jobs from `first` on, by lane."""
        pump, dynamics = self.pump, self.pump.dynamics

        def trial(lane: Lane) -> tuple[Lane, Any]:
            agent = joined(lane.numbers, jobs.shared)
            run = dynamics.begin_episode(lane.run, agent, jobs.params)
            run, signals = dynamics.step(run, agent, jobs.params)
            return lane.replace(run=run), (signals["step_reward"], chosen(signals, pump.record))

        numbers = first + jnp.arange(self.lanes, dtype=jnp.int32)
        lanes = jax.vmap(pump.new_lane, (None, 0), -1)(jobs, numbers)
        step = across_lanes(trial, self.lanes) if self.on_cpu else jax.vmap(trial, -1, -1)
        length = pump.budget.steps or pump.budget.bins
        lanes, by_trial = lax.scan(lambda lanes, _: step(lanes), lanes, length=length)
        rewards, signals = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), by_trial)
        return rewards, jax.vmap(pump.outcome, -1)(lanes), signals


def _rows_like(count: int, part: Any) -> Any:
    return np.empty((count, *part.shape[1:]), part.dtype)
