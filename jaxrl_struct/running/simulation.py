"""One run, as a pure function."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import jax
import xarray as xr
from jax import lax
from jaxtyping import PRNGKeyArray

from jaxrl_struct.core import Agent, DeepAgent, Signals
from jaxrl_struct.core.fields import is_traced
from jaxrl_struct.core.staging import on_cpu
from jaxrl_struct.running.arguments import (
    checked_learner,
    checked_task,
    require_consistent,
    signal_names,
)
from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.contracts import traceable
from jaxrl_struct.running.deep.simulation import simulated
from jaxrl_struct.running.devices import full_precision
from jaxrl_struct.running.direct import in_kernel, is_direct
from jaxrl_struct.running.failures import CAUSES, FailedRunsError
from jaxrl_struct.running.run import Dynamics, Run, chosen, episode_results, has_failed
from jaxrl_struct.running.singly import singly
from jaxrl_struct.running.states import by_name, fresh_state, require_same_parts
from jaxrl_struct.running.writes import with_writes_in_place


@full_precision()
def simulate(
    key: PRNGKeyArray,
    agent: Agent | DeepAgent,
    env: Any,
    params: Any = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    record: str | Iterable[str] = (),
    start: Any = None,
    learn: bool = True,
) -> dict[str, Any]:
    """Run one agent, for your own jit, vmap and grad. `jax.random.key(n)` gives `sweep`'s seed n.

    Args:
        episodes: Run this many episodes, and return `steps`, `reward` and `truncated` for each.
        steps: Or run this many steps, and return `reward`, `action`, `episode_index`,
            `terminated` and `truncated` for each. Only this form can be differentiated by `grad`.
        record: Further signals to return for each step. Needs `steps`, which fixes their length.
        start: A trained state to go on from.
        learn: If False, whatever `update` learns is discarded.

    Returns:
        A dict of those arrays, with the agent's `final_state` and whether the run `failed`.
        Outside a JAX transformation, a failed run raises `FailedRunsError`.
    """
    if not hasattr(key, "dtype"):
        raise ValueError(f"key must be a random key, such as jax.random.key(0), not {key!r}")
    agent, (env, params) = checked_learner(agent), checked_task(env, params)
    budget, record = Budget.of(episodes, steps), signal_names(record)
    require_consistent(agent, env, params, budget)
    if record and budget.steps is None:
        raise ValueError("record needs steps= here, to fix its length; jrs.sweep takes either")
    if isinstance(start, xr.Dataset):
        raise ValueError("start takes one state here; get it from the runs with jrs.final_state")
    if start is not None:
        require_same_parts(by_name(start), fresh_state(agent, env, params))
    with traceable(type(agent).__name__):
        arguments = key, agent, params, start
        if isinstance(agent, DeepAgent):
            results = simulated(env, bool(learn), budget, record, key, agent, params, start)
        elif is_direct(arguments):
            static = _WritingInPlace(env, bool(learn)), budget, record
            results = in_kernel(_whole_run, static, arguments, agent.wide_work)
        else:
            results = _simulate(Dynamics(env, bool(learn)), budget, record, *arguments)
    if not is_traced(results["failed"]) and results["failed"]:
        raise FailedRunsError(f"the run failed ({CAUSES})", results)
    return results


class _WritingInPlace(Dynamics):
    """Moves whose cost in a kernel does not grow with the agent's tables."""

    def step(self, run: Run, agent: Agent, params: Any) -> tuple[Run, Signals]:
        return with_writes_in_place(partial(super().step, agent=agent, params=params))(run)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _simulate(
    dynamics: Dynamics,
    budget: Budget,
    record: tuple[str, ...],
    key: PRNGKeyArray,
    agent: Agent,
    *rest: Any,
) -> dict[str, Any]:
    run = partial(_whole_run, dynamics, budget, record)
    return (
        singly(run, key, agent, *rest) if agent.wide_work and on_cpu() else run(key, agent, *rest)
    )


def _whole_run(
    dynamics: Dynamics,
    budget: Budget,
    record: tuple[str, ...],
    key: PRNGKeyArray,
    agent: Agent,
    params: Any,
    trained: Any,
) -> dict[str, Any]:
    begin = partial(dynamics.begin_episode, agent=agent, params=params)
    step = partial(dynamics.step, agent=agent, params=params)

    def one_episode(run: Run, _: None) -> tuple[Run, Signals]:
        run = lax.while_loop(lambda run: ~run.waiting, lambda run: step(run)[0], begin(run))
        return run, episode_results(run)

    def one_step(run: Run, _: None) -> tuple[Run, Signals]:
        run, signals = step(lax.cond(run.waiting, begin, lambda run: run, run))
        return run, chosen(signals, ("action", "episode_index", "terminated", *record)) | {
            "reward": signals["step_reward"],
            "truncated": run.truncated,
        }

    run = dynamics.start(key, agent, params, trained)
    body = one_step if budget.steps else one_episode
    run, results = lax.scan(body, run, length=budget.steps or budget.bins)
    return results | {"final_state": run.agent_state, "failed": has_failed(run)}
