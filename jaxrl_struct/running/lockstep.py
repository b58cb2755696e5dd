"""Sweeping a task whose episodes are single steps.

All runs then have the same length, so they need no pool: a group of lanes starts together, and
one plain loop takes it to the end.
"""

import dataclasses
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_struct.running.chunks import Report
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

    @cached_property
    def loop(self) -> Compilable:
        """One group's whole run."""
        return Compilable(self._group, (self.jobs, np.int32(0)), self.on_cpu)

    def run(self, jobs: Jobs, report: Report) -> Finished:
        """Finish a chunk."""
        count, jobs = int(jobs.count), jax.device_put(jobs)
        whole = None
        for first in range(0, count, self.lanes):
            group = jax.tree.map(np.asarray, self.loop.compiled(jobs, np.int32(first)))
            whole = whole or jax.tree.map(lambda x: np.empty((count, *x.shape[1:]), x.dtype), group)
            for array, part in zip(*map(jax.tree.leaves, (whole, group)), strict=True):
                array[first : first + self.lanes] = part[: count - first]
            report(min(first + self.lanes, count))
        rewards, outcomes, signals = whole  # type: ignore[misc]
        return Finished(one_step_windows(rewards, self.pump.budget), outcomes, signals)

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
