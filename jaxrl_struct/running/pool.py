"""The compiled loop of a sweep: a pool of lanes that works through a chunk of jobs.

All lanes step together. Between steps the pool serves the lanes that need it: it tallies episodes
that ended, hands a new job to a lane whose run is over, and begins episodes. So no lane waits for
a slower one.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Int, UInt32

from jaxrl_struct.core import Agent
from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.lanes import Lanes, OneLane
from jaxrl_struct.running.plan import joined
from jaxrl_struct.running.run import Dynamics, Run, chosen, episode_results, has_failed
from jaxrl_struct.running.states import fresh_state, restored, stored
from jaxrl_struct.running.windows import Window


class Jobs(struct.PyTreeNode):
    """A chunk of runs. Only the first `count` are real, so any number shares one compilation."""

    count: Int[Array, ""]
    seeds: UInt32[Array, " capacity"]
    numbers: Agent
    shared: Agent
    trained: list[Array] | None
    params: Any

    def by_job(self, function: Callable[[Any], Any]) -> Jobs:
        """Apply a function to every array that has a row for each job."""
        names = "seeds", "numbers", "trained"
        return self.replace(**jax.tree.map(function, {name: getattr(self, name) for name in names}))

    def shared_out(self, devices: int) -> tuple[list[int], list[Jobs]]:
        """Return each device's first job, and its even share of the jobs and the capacity."""
        edges = [int(self.count) * device // devices for device in range(devices + 1)]
        size = len(self.seeds) // devices
        return edges[:-1], [
            self.by_job(itemgetter(slice(first, first + size))).replace(count=np.int32(end - first))
            for first, end in pairwise(edges)
        ]


class Lane(struct.PyTreeNode):
    """A run in progress, and its place in the results."""

    job: Int[Array, ""]
    numbers: Agent
    run: Run
    window: Window | Any = None


class Pool(struct.PyTreeNode):
    """The lanes, and results by job. A spare last row takes the writes of lanes without a job."""

    lanes: Lane
    next_job: Int[Array, ""]
    tallies: dict[str, Array]
    outcomes: dict[str, Any]


class Finished(NamedTuple):
    """Results on the host, each with a row for some of a chunk's `jobs`."""

    jobs: Any
    tallies: dict[str, Any]
    outcomes: dict[str, Any]
    signals: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Pump:
    """Advances a pool by a bounded number of steps, so the host can show progress or stop."""

    dynamics: Dynamics
    budget: Budget
    record: tuple[str, ...]
    keep_states: bool
    lanes: Lanes = OneLane()  # noqa: RUF009
    log_rows: int = 1

    def empty(self, jobs: Jobs) -> Pool:
        """Return the shapes of a pool. Fill them with zeros to start."""

        def stacked(shape: tuple[int, ...], tree: Any) -> Any:
            return jax.tree.map(lambda x: jax.ShapeDtypeStruct(shape + x.shape, x.dtype), tree)

        lane = jax.eval_shape(self.new_lane, jobs, jnp.int32(0))
        rows = len(jobs.seeds) + 1
        return Pool(
            lanes=stacked(self.lanes.shape, lane),
            next_job=lane.job,
            tallies=stacked((rows, self.budget.bins), jax.eval_shape(self._tally, lane)[1]),
            outcomes=stacked((rows,), jax.eval_shape(self.outcome, lane)),
        )

    def signal_shapes(self, jobs: Jobs) -> dict[str, Any]:
        """Return the shape of each recorded signal at one step."""
        return jax.eval_shape(self.first_step, jobs, np.int32(0))[1][2] if self.record else {}

    def first_step(self, jobs: Jobs, job: Array) -> Any:
        """Make each of a run's moves once."""
        lane = self.new_lane(jobs, job)
        agent = joined(lane.numbers, jobs.shared)
        run = self.dynamics.begin_episode(lane.run, agent, jobs.params)
        return self._step(jobs, lane.replace(run=run))

    def status(self, pool: Pool) -> tuple[Array, Array, Array]:
        """Return the next job, and each lane's job with how much of the budget it has spent."""
        run = pool.lanes.run
        return pool.next_job, pool.lanes.job, run.step if self.budget.steps else run.episode

    def __call__(self, pool: Pool, jobs: Jobs, limit: Array) -> tuple[Pool, Array, Any]:
        """Take up to `limit` steps; return the pool, how many it took, and the recorded signals."""
        step = self.lanes.on_all(partial(self._step, jobs))
        step = jax.jit(step, inline=True)  # traced once for its two uses
        entry = jax.eval_shape(step, pool.lanes)[1]
        log = jax.tree.map(lambda x: jnp.zeros((self.log_rows, *x.shape), x.dtype), entry)

        def advance(carry: tuple[Lane, Array, Any]) -> tuple[Lane, Array, Any]:
            lanes, taken, log = carry
            lanes, entry = step(lanes)
            write = partial(lax.dynamic_update_index_in_dim, index=taken, axis=0)
            return lanes, taken + 1, jax.tree.map(write, log, entry)

        def can_step(carry: tuple[Lane, Array, Any]) -> Array:
            live = carry[0].job < jobs.count
            stopped = live & self._is_due(carry[0])
            return live.any() & ~stopped.any() & (carry[1] < limit)

        def cycle(carry: tuple[Pool, Array, Any]) -> tuple[Pool, Array, Any]:
            pool = self._serve(carry[0], jobs)
            lanes, taken, log = lax.while_loop(can_step, advance, (pool.lanes, *carry[1:]))
            return pool.replace(lanes=lanes), taken, log

        def has_work(carry: tuple[Pool, Array, Any]) -> Array:
            return (carry[0].lanes.job < jobs.count).any() & (carry[1] < limit)

        return lax.while_loop(has_work, cycle, (pool, jnp.uint32(0), log))

    def _serve(self, pool: Pool, jobs: Jobs) -> Pool:
        lanes, spare = self.lanes, len(jobs.seeds)
        just_made = pool.next_job == 0

        def tally(pool: Pool, at: Any, _: Any) -> Pool:
            lane = lanes.take(pool.lanes, at)
            column, counts, window = lanes.on_served(self._tally)(lane)
            row = jnp.where(lanes.served(at), lane.job, spare)
            return pool.replace(
                lanes=pool.lanes.replace(window=lanes.put(pool.lanes.window, at, window)),
                tallies=jax.tree.map(lambda x, y: x.at[row, column].set(y), pool.tallies, counts),
            )

        def hand_over(lane: Lane, job: Array) -> tuple[dict[str, Any], Lane]:
            # In one call, so that XLA sees the old run read before it is overwritten.
            return self.outcome(lane), self.new_lane(jobs, job)

        def refill(pool: Pool, at: Any, rank: Any) -> Pool:
            lane = lanes.take(pool.lanes, at)
            row = jnp.where(lanes.served(at) & ~just_made, lane.job, spare)
            outcome, lane = lanes.on_served(hand_over)(lane, pool.next_job + jnp.int32(rank))
            return pool.replace(
                lanes=lanes.put(pool.lanes, at, lane),
                outcomes=jax.tree.map(lambda x, y: x.at[row].set(y), pool.outcomes, outcome),
            )

        def begin_episode(lane: Lane) -> Lane:
            return lane.replace(
                run=self.dynamics.begin_episode(
                    lane.run, joined(lane.numbers, jobs.shared), jobs.params
                )
            )

        def begin(held: Lane, at: Any, _: Any) -> Lane:
            return lanes.update(held, at, begin_episode)

        live = pool.lanes.job < jobs.count
        pool = lanes.serve(live & ~just_made & self._is_due(pool.lanes), tally, pool)
        over = just_made | (live & self._is_over(pool.lanes.run))
        pool = lanes.serve(over, refill, pool)
        waiting = (live | just_made) & pool.lanes.run.waiting
        held = lanes.serve(waiting, begin, pool.lanes)
        return pool.replace(lanes=held, next_job=pool.next_job + over.sum(dtype=jnp.int32))

    def new_lane(self, jobs: Jobs, job: Array) -> Lane:
        """Start a job. Past the last one a lane idles on a copy of it, whose results are unused."""
        real = jnp.clip(job, 0, jobs.count - 1)
        by_job = jobs.seeds, jobs.numbers, jobs.trained
        seed, numbers, trained = jax.tree.map(lambda x: x[real], by_job)
        agent = joined(numbers, jobs.shared)
        if trained is not None:
            trained = restored(trained, fresh_state(agent, self.dynamics.env, jobs.params))
        run = self.dynamics.start(jax.random.key(seed), agent, jobs.params, trained)
        return Lane(job, numbers, run, Window.at(jnp.int32(0)) if self.budget.steps else None)

    def _step(self, jobs: Jobs, lane: Lane) -> tuple[Lane, Any]:
        agent = joined(lane.numbers, jobs.shared)
        run, signals = self.dynamics.step(lane.run, agent, jobs.params)
        entry = (lane.job, lane.run.step, chosen(signals, self.record))
        window = lane.window and lane.window.after(run, signals["step_reward"])
        return lane.replace(run=run, window=window), entry if self.record else None

    def _is_due(self, lane: Lane) -> Array:
        """Return whether an episode or a window has just ended."""
        if lane.window is None:
            return lane.run.waiting
        return lane.run.waiting | lane.window.has_ended(lane.run, self.budget)

    def _is_over(self, run: Run) -> Array:
        spent = run.step if self.budget.steps else run.episode
        return (spent >= (self.budget.steps or self.budget.bins)) | run.failed

    def _tally(self, lane: Lane) -> tuple[Array, dict[str, Array], Window | None]:
        """Return a bin, its results so far, and the lane's window from now on."""
        run, window = lane.run, lane.window
        if window is None:
            return run.episode - 1, episode_results(run), None
        return window.index, window.results, window.following(run, self.budget)

    def outcome(self, lane: Lane) -> dict[str, Any]:
        """Return whether a finished run failed, and its state if that is kept."""
        state = stored(lane.run.agent_state) if self.keep_states else None
        return {"failed": has_failed(lane.run), "state": state}
