"""A sweep of a deep agent: checking each group of runs, laying it out, and gathering results."""

import dataclasses
import math
import threading
from functools import partial
from typing import Any

from jaxrl_struct.core import DeepAgent, Environment
from jaxrl_struct.core.domains import float_dtype
from jaxrl_struct.core.staging import on_cpu
from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.chunks import Chunk, Report, Task
from jaxrl_struct.running.contracts import require_new_names, traceable
from jaxrl_struct.running.deep.arenas import Arcade, arena_of
from jaxrl_struct.running.deep.checkpoints import Folder
from jaxrl_struct.running.deep.progress import Progress
from jaxrl_struct.running.deep.stretches import Lanes, cpu_lanes, longest_stretch
from jaxrl_struct.running.deep.tally import RESULTS, Tally
from jaxrl_struct.running.deep.trainer import Trainer, Training
from jaxrl_struct.running.describing import described, digest
from jaxrl_struct.running.devices import Devices, device_bytes, require_device_memory, worker_count
from jaxrl_struct.running.hosts import host_count
from jaxrl_struct.running.layouts import bytes_of
from jaxrl_struct.running.pieces import Piece
from jaxrl_struct.running.plan import Group
from jaxrl_struct.running.results import Results
from jaxrl_struct.running.states import Starts, by_name, require_one_shape, restored

_MOST_LANES, _SHARE_OF_DEVICE = 256, 3


@dataclasses.dataclass(frozen=True)
class Course:
    """What a sweep asks of every run."""

    env: Environment
    budget: Budget
    record: tuple[str, ...]
    learn: bool
    final_states: bool
    start: Any
    checkpoint: Any


def deep_tasks(course: Course, results: Results, config: dict[str, Any]) -> list[Task]:
    """Check each group of runs, and lay it out."""
    cohorts = [(group, Cohort(course, group, results)) for group in results.plan.groups()]
    if course.final_states:
        require_one_shape([cohort.fresh for _, cohort in cohorts])
    folder = None
    if course.checkpoint is not None:
        settings = config | {"precision": float_dtype().name}
        folder = Folder.claimed(course.checkpoint, settings, {x.program for _, x in cohorts})
    return [
        Task(group, each.capacity, partial(each.train, folder), keeps_chunks=bool(folder))
        for group, each in cohorts
    ]


class Cohort:
    """The runs of one group, which share their compiled code."""

    def __init__(self, course: Course, group: Group, results: Results) -> None:
        self.course, self.results, self.plan = course, results, (plan := results.plan)
        self.agent, self.params = agent, params = group.settings["agent"], group.settings["env"]
        arena = arena_of(course.env, params, agent.num_envs)
        trainer, steps = (
            Trainer(arena, course.learn, course.record),
            agent.num_envs * agent.rollout_length,
        )
        with traceable(type(agent).__name__):
            run, (signals, reports) = trainer.shapes(agent, params)
        self.fresh = agent.end_learning(run.state)
        self.starts = None if course.start is None else Starts(course.start, plan, self.fresh)
        self.options = getattr(agent, "num_options", 0) * ("chose_option" in signals)

        require_new_names(reports, (*RESULTS, *signals))
        require_new_names(dict.fromkeys(course.record), RESULTS)
        results.require_free([*RESULTS, *reports, *course.record])
        recorded = bytes_of([signals[name] for name in course.record]) // steps
        kept = bytes_of(self.fresh) * course.final_states
        curves = 4 * course.budget.bins * (len(RESULTS) + len(reports) + self.options)
        results.require_room(kept + curves + recorded * (course.budget.steps or course.budget.bins))

        longest = longest_stretch(steps, bytes_of(signals) // steps)
        observations = 8 * agent.rollout_length * bytes_of(run.world[0])
        copies = 1 if course.checkpoint is None else 2  # while one is read
        needed = copies * bytes_of(run) + observations + longest * bytes_of(signals)
        at_once = min(worker_count(), math.prod(plan.shape))
        require_device_memory(
            at_once * needed, "training", "use a smaller replay_size, rollout or network"
        )
        devices, lanes = Devices(), 1
        if not isinstance(arena, Arcade):
            runs = math.ceil(plan.group_size / host_count())
            devices = Devices(min(Devices.visible().count, runs))
            lanes = lane_count(course, math.ceil(runs / devices.count), run, needed)
        code = partial(trainer.program, agent, params)
        results.origins.codes.append(code)
        results.origins.starts = self.starts
        self.program = "" if course.checkpoint is None else code()
        self.lanes, self._compiling = Lanes(trainer, lanes, longest, devices), threading.Lock()
        self.capacity = lanes * devices.count

    def train(self, folder: Folder | None, chunk: Chunk, report: Report) -> None:
        """Train a chunk's runs, with any checkpoints in `folder`, and write their results."""
        course, (seeds, *agent) = self.course, self.plan.batch(chunk.group, chunk.indices)
        leaves = None if self.starts is None else self.starts.batch(chunk.indices)
        trained = None if leaves is None else restored(leaves, self.fresh)
        envs = self.agent.num_envs
        tallies = [Tally(course.budget, envs, self.options, course.record) for _ in chunk.rows]
        checkpoint = None
        if folder:
            own = described(agent[0]), described(agent[1]), described(self.params)
            checkpoint = folder.file(seeds[0], digest((seeds, *own), leaves or ()), self.program)
        agent = self.lanes.devices.spread(agent[0]), self.lanes.devices.copied(agent[1])
        params = self.lanes.devices.copied(self.params)
        with self.lanes.trainer.arena.opened() as handle:
            with self._compiling:
                start = partial(self.lanes.start, seeds, agent, params, handle, trained)
                progress = Progress(self.lanes, start, agent, params, tallies, checkpoint)
            states = progress.finished(report)
        if course.learn and course.budget.episodes:
            _require_learning(self.agent, min(tally.steps for tally in tallies), progress.failed)
        kept = {"failed": progress.failed} | (by_name(states) if course.final_states else {})
        for lane, tally in enumerate(tallies):
            self.results.write(self._piece(chunk, lane, tally, kept))

    def _piece(self, chunk: Chunk, lane: int, tally: Tally, kept: dict[str, Any]) -> Piece:
        curves, signals = tally.results(float_dtype()), tally.recorded()
        along = *self.course.budget.coords, "option_index"
        dims = {name: along[: x.ndim] for name, x in curves.items()}
        arrays = {name: x[None] for name, x in (curves | signals).items()}
        arrays |= {name: x[lane : lane + 1] for name, x in kept.items()}
        return Piece(chunk.rows[lane : lane + 1], arrays, dims | dict.fromkeys(signals, ("time",)))


def lane_count(course: Course, runs: int, run: Training, needed: int) -> int:
    """Return how many of a device's runs to vmap, where each takes the bytes `needed`."""
    if not on_cpu():
        most = min(_MOST_LANES, device_bytes() // (_SHARE_OF_DEVICE * needed))
    else:
        most = cpu_lanes(run) if course.checkpoint is None else 1
    share = math.ceil(runs / worker_count())
    return math.ceil(share / math.ceil(share / max(most, 1)))


def _require_learning(agent: DeepAgent, steps: int, failed: Any) -> None:
    if steps <= agent.steps_to_learn() and not failed.any():
        raise ValueError(
            f"all the episodes ended before {type(agent).__name__} first learned, which is after "
            f"{agent.steps_to_learn():,} steps; ask for more, or pass learn=False"
        )
