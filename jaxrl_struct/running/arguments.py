"""Checks that `simulate`, `sweep` and the conformance checker share."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax

from jaxrl_struct.core import Agent, DeepAgent, Environment, checked
from jaxrl_struct.core.fields import is_traced
from jaxrl_struct.running.adapter import as_environment
from jaxrl_struct.running.budget import Budget


def checked_agent(agent: Any) -> Agent:
    """Return an agent that learns step by step, with its fields checked."""
    if isinstance(agent, DeepAgent):
        raise ValueError(
            f"{type(agent).__name__} learns from whole rollouts, so only sweep and simulate take it"
        )
    return checked_learner(agent)


def checked_learner(agent: Any) -> Any:
    """Return an agent of either kind, with its fields checked."""
    if isinstance(agent, type) and issubclass(agent, Agent | DeepAgent):
        raise ValueError(f"agent must be an instance; write {agent.__name__}()")
    if not isinstance(agent, Agent | DeepAgent):
        raise ValueError(f"agent must be an instance of a subclass of jrs.Agent, not {agent!r}")
    return checked(agent)


def checked_task(env: Any, params: Any) -> tuple[Environment, Any]:
    """Return the environment as the runner sees it, and its parameters with each field checked."""
    if isinstance(env, tuple):
        raise ValueError("env is a tuple; unpack it with env, params = jrs.make(...)")
    adapted, expected = as_environment(env), type(env.default_params)
    params = env.default_params if params is None else params
    if not dataclasses.is_dataclass(params) or not isinstance(params, expected):
        raise ValueError(
            f"params must be the {expected.__name__} of {adapted.name}, as jrs.make returns it, "
            f"not a {type(params).__module__}.{type(params).__name__}"
        )
    return adapted, checked(params)


def require_consistent(
    agent: Agent | DeepAgent | None, env: Environment, params: Any, budget: Budget | None = None
) -> None:
    """Raise a ValueError if agent and parameters do not fit together, or hold too few episodes."""
    if is_traced(params):
        return
    with jax.ensure_compile_time_eval():
        env.check(params)
    if agent is not None and not is_traced(agent):
        agent.check(env, params)
    if budget is None or (budget.steps and not env.one_step_episodes):
        return
    name, wanted = ("steps", budget.steps) if budget.steps else ("episodes", budget.bins)
    if (available := env.num_episodes(params)) is not None and wanted > available:
        raise ValueError(
            f"{name} is {wanted}, but this {env.name} task has only {available}; "
            "ask for fewer, or give the task more trials"
        )


def require_trainable(
    agent: DeepAgent, env: Environment, params: Any, budget: Budget, learn: bool
) -> None:
    """Raise a ValueError if a deep agent cannot play this task, or would learn nothing."""
    if not is_traced(params) and env.num_episodes(params) is not None:
        raise ValueError(
            f"{env.name} is a fixed series of trials for one subject, but a deep agent plays "
            "several copies of a task without end"
        )
    if learn and budget.steps and budget.steps < (needed := agent.steps_to_learn()):
        raise ValueError(
            f"steps is {budget.steps:,}, but this {type(agent).__name__} first learns after "
            f"{needed:,}; ask for more, or use fewer num_envs, a shorter rollout_length or an "
            "earlier replay_start"
        )


def signal_names(record: str | Iterable[str] | None) -> tuple[str, ...]:
    """Read `record=`, which may be one name or several."""
    if not isinstance(record, Iterable | None):
        raise ValueError(f"record must be a signal's name or a list of names, not {record!r}")
    return (record,) if isinstance(record, str) else tuple(dict.fromkeys(record or ()))
