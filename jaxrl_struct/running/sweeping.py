"""Many runs of an agent in a task, over seeds and a grid."""

import json
import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_struct.core import Agent, DeepAgent
from jaxrl_struct.running.adapter import options_of
from jaxrl_struct.running.arguments import (
    checked_learner,
    checked_task,
    require_consistent,
    require_trainable,
    signal_names,
)
from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.chunks import Chunk, Report, Work, run_chunks
from jaxrl_struct.running.contracts import require_new_names, traceable
from jaxrl_struct.running.deep.sweeping import Course, deep_work
from jaxrl_struct.running.describing import as_json, described
from jaxrl_struct.running.failures import marked
from jaxrl_struct.running.layouts import bytes_of, measured, program_for
from jaxrl_struct.running.lockstep import Lockstep
from jaxrl_struct.running.plan import Group, Plan
from jaxrl_struct.running.pool import Jobs, Pump
from jaxrl_struct.running.program import Program
from jaxrl_struct.running.results import Results
from jaxrl_struct.running.run import Dynamics
from jaxrl_struct.running.states import Starts, by_name, fresh_state, require_one_shape


def sweep(
    agent: Agent | DeepAgent,
    env: Any,
    params: Any = None,
    *,
    seeds: int | Sequence[int],
    episodes: int | None = None,
    steps: int | None = None,
    grid: Mapping[str, Any] | None = None,
    per_seed: Mapping[str, Any] | None = None,
    record: str | Iterable[str] = (),
    window: int | None = None,
    start: Any = None,
    learn: bool = True,
    final_states: bool = False,
    keep_failed: bool = False,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> xr.Dataset:
    """Run `agent` once for each seed at each point of `grid`.

    Args:
        seeds: A count, or a list of seed numbers. A run's draws depend on its number alone.
        episodes: Run this many episodes. Gives `steps`, `reward` and `truncated` by `episode`.
        steps: Or run this many steps. Gives, by window along `step`, the summed `reward`, the
            `episodes` that ended, how many were `truncated`, and their mean `episode_reward`
            and `episode_steps`.
        grid: Values for any fields of the agent or the parameters, each a dimension of the
            results. A dict of values labels them by its keys. `agent.` or `env.` in front of
            a name settles a clash.
        per_seed: For numbers of the agent, one value for each seed, or a function of a key.
        record: Signals to keep for every step, along `time`. `episode_index` comes with them.
        window: Steps to a window. By default, up to 100 windows of at least one time limit.
        start: Results with final states to go on from, or one state for all runs.
        learn: If False, whatever `update` learns is discarded.
        final_states: Keep each agent's last state, as variables named `state.*`.
        keep_failed: Mark runs that turn non-finite in `failed`, and do not raise.
        progress: Show a bar. By default, only in a terminal or notebook, after two seconds.
        checkpoint: A folder where deep agents keep their progress. The same call then resumes.

    Returns:
        A Dataset over the grid's keys and `seed`, with JSON attributes `config` and `versions`.
    """
    agent, (adapted, params) = checked_learner(agent), checked_task(env, params)
    plan, is_deep = (
        Plan({"agent": agent, "env": params}, seeds, grid, per_seed),
        isinstance(agent, DeepAgent),
    )
    groups = list(plan.groups())
    budget = Budget.of(episodes, steps, window, max(map(_steps_to_end_an_episode, groups)))
    for group in groups:
        own = group.settings["agent"], adapted, group.settings["env"], budget
        if is_deep:
            require_trainable(*own, learn)
        require_consistent(*own)
        if start is not None:
            _require_same_labels(_origin(start), adapted.labels(group.settings["env"]))
    if checkpoint is not None and not (is_deep and budget.steps):
        raise ValueError("checkpoint is for a deep agent with a budget of steps=")
    if names := signal_names(record):
        names = tuple(dict.fromkeys((*names, "episode_index")))
    config = {
        "agent": described(agent),
        "env": described(params) | {"type": adapted.name, "options": options_of(env)},
        "episodes": budget.episodes,
        "steps": budget.steps,
        "window": budget.width or None,
        "record": names,
        "learn": bool(learn),
        "start": _origin(start),
    }
    labels = {as_json(adapted.labels(group.settings["env"])) for group in groups}
    if len(labels) == 1 and (shared := json.loads(labels.pop())):
        config["labels"] = shared

    results = Results(plan)
    results.require_room(9 * budget.bins)
    if is_deep:
        course = Course(adapted, budget, names, bool(learn), bool(final_states), start, checkpoint)
        work = deep_work(course, plan, results, config)
    else:
        pump = Pump(Dynamics(adapted, bool(learn)), budget, names, bool(final_states))
        work = _stepwise_work(pump, plan, results, start)
    run_chunks(plan, work, progress)
    runs = results.dataset(budget.coords, config)
    counted = {
        dim: np.arange(runs.sizes[dim]) for dim in ("time", "option_index") if dim in runs.dims
    }
    return marked(runs.assign_coords(counted) if counted else runs, keep_failed)


def _steps_to_end_an_episode(group: Group) -> int:
    agent, limit = (
        group.settings["agent"],
        getattr(group.settings["env"], "max_steps_in_episode", 1),
    )
    return int(limit) * (agent.num_envs if isinstance(agent, DeepAgent) else 1)


def _stepwise_work(
    pump: Pump, plan: Plan, results: Results, start: Any
) -> list[tuple[Group, int, Work]]:
    """Check and compile each group's program; return it with its capacity and its work."""
    programs, work, state_shapes = [], [], []
    for group in plan.groups():
        agent, starts = group.settings["agent"], None
        if start is not None:
            fresh = fresh_state(agent, pump.dynamics.env, group.settings["env"])
            starts = Starts(start, plan, fresh)
        first = plan.indices(group, np.zeros(1, int))
        one_job = _jobs(plan, starts, group, first, 1)
        with traceable(type(agent).__name__):
            program, single = program_for(pump, one_job, plan.group_size), measured(pump, one_job)
        _require_results_fit(results, single)
        state_shapes.append(single.pool.outcomes)
        programs.append(program)
        run = partial(_run_chunk, plan, starts, program, results)
        work.append((group, len(program.jobs.seeds), run))
    require_one_shape(state_shapes)
    for program in programs:
        program.loop.compile()
    return work


def _jobs(plan: Plan, starts: Starts | None, group: Group, indices: Any, count: int) -> Jobs:
    trained = None if starts is None else starts.batch(indices)
    return Jobs(np.int32(count), *plan.batch(group, indices), trained, group.settings["env"])  # type: ignore


def _require_results_fit(results: Results, program: Program) -> None:
    pool, budget = program.pool, program.pump.budget
    names = [*pool.tallies, "failed", *budget.coords, "time"]
    require_new_names(program.signals, names)
    results.require_free([*names, *program.signals])
    per_run = bytes_of((pool.tallies, pool.outcomes)) // len(pool.outcomes["failed"])
    results.require_room(per_run + bytes_of(program.signals) * (budget.steps or budget.bins))


def _run_chunk(
    plan: Plan,
    starts: Starts | None,
    program: Program | Lockstep,
    results: Results,
    chunk: Chunk,
    report: Report,
) -> None:
    jobs = _jobs(plan, starts, chunk.group, chunk.indices, chunk.count)
    tallies, outcomes, signals = program.run(jobs, report)
    budget = program.pump.budget
    if budget.steps:
        ended = np.where(tallies["episodes"] > 0, tallies["episodes"], np.nan).astype(np.float32)
        tallies |= {name: tallies[name] / ended for name in ("episode_reward", "episode_steps")}
    for name, values in tallies.items():
        results.write(name, tuple(budget.coords), chunk.rows, values)
    for name, values in {"failed": outcomes["failed"], **by_name(outcomes["state"])}.items():
        results.write(name, (), chunk.rows, values)
    for name, values in signals.items():
        results.write_ragged(name, ("time",), chunk.rows, values)


def _require_same_labels(origin: Any, labels: dict[str, Any]) -> None:
    trained = origin.get("labels", {}) if isinstance(origin, dict) else {}
    for name, new in json.loads(as_json(labels)).items():
        if trained.get(name, new) != new:
            raise ValueError(
                f"start was trained with the {name} labels {reprlib.repr(trained[name])}, but this "
                f"task has {reprlib.repr(new)}; make the two tasks phases of one design"
            )


def _origin(start: Any) -> Any:
    if isinstance(start, xr.Dataset):
        return json.loads(start.attrs.get("config", '"given states"'))
    return None if start is None else "a given state"
