"""One run of a deep agent, as a pure function."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import PRNGKeyArray

from jaxrl_struct.core import DeepAgent, Environment
from jaxrl_struct.core.staging import on_cpu
from jaxrl_struct.running.arguments import require_trainable
from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.deep.arenas import NO_HANDLE, Arena
from jaxrl_struct.running.deep.stretches import cpu_lanes
from jaxrl_struct.running.deep.trainer import Trainer, Training, has_failed
from jaxrl_struct.running.singly import singly

_ALWAYS = ("action", "episode_index", "terminated")


def simulated(
    env: Environment,
    learn: bool,
    budget: Budget,
    record: tuple[str, ...],
    key: PRNGKeyArray,
    agent: DeepAgent,
    params: Any,
    start: Any,
) -> dict[str, Any]:
    """Return what `simulate` does. Of n environments, step t × n + i is the i-th's t-th."""
    if budget.steps is None:
        raise ValueError("a deep agent needs steps= here; jrs.sweep takes episodes= too")
    require_trainable(agent, env, params, budget, learn)
    trainer = Trainer(Arena(env, agent.num_envs), learn, (*_ALWAYS, *record))
    return _simulate(trainer, budget.steps, key, agent, params, start)


@partial(jax.jit, static_argnums=(0, 1))
def _simulate(
    trainer: Trainer, steps: int, key: PRNGKeyArray, agent: DeepAgent, params: Any, start: Any
) -> dict[str, Any]:
    arguments = key, agent, params, start
    first = jax.eval_shape(trainer.start, key, agent, params, NO_HANDLE, start)
    run = partial(_whole_run, trainer, steps)
    return singly(run, *arguments) if on_cpu() and cpu_lanes(first) == 1 else run(*arguments)


def _whole_run(
    trainer: Trainer, steps: int, key: PRNGKeyArray, agent: DeepAgent, params: Any, start: Any
) -> dict[str, Any]:
    def iterate(run: Training, _: None) -> tuple[Training, Any]:
        run, (signals, _reports) = trainer.iterate(run, agent, params)
        return run, signals

    whole, rest = divmod(steps, agent.num_envs * agent.rollout_length)
    run, signals = lax.scan(
        iterate, trainer.start(key, agent, params, NO_HANDLE, start), length=whole
    )
    if rest:  # played, but not learned from
        after, last = iterate(run, None)
        run = run.replace(failed=after.failed)
        signals = jax.tree.map(lambda x, y: jnp.concatenate([x, y[None]]), signals, last)
    flat = {name: x.reshape(-1, *x.shape[3:])[:steps] for name, x in signals.items()}
    return {name: flat[name] for name in ("truncated", *trainer.record)} | {
        "reward": flat["step_reward"],
        "final_state": agent.end_learning(run.state),
        "failed": has_failed(run, agent),
    }
