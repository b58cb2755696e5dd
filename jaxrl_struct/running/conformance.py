"""Holding any agent or environment to the contracts."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from jaxrl_struct.core import Agent, DeepAgent, Environment
from jaxrl_struct.running.arguments import checked_learner, checked_task, require_consistent
from jaxrl_struct.running.budget import Budget
from jaxrl_struct.running.contracts import traceable
from jaxrl_struct.running.deep.simulation import simulated
from jaxrl_struct.running.run import Dynamics, Run, has_failed
from jaxrl_struct.running.states import stored

_RUNS = 4
_DRAWS = 2000
# A check without networks runs for far less time than LLVM would take to optimise it.
_UNOPTIMISED = {"xla_backend_optimization_level": 0}


def check_environment(env: Any, params: Any = None, *, steps: int = 200) -> None:
    """Play random actions, and raise a ValueError that names the first broken contract."""
    adapted, params = checked_task(env, params)
    require_consistent(None, adapted, params)
    params, key = jax.device_put(params), jax.random.key(0)
    actions, observations = env.action_space(params), env.observation_space(params)

    def play(key: Any) -> Any:
        def step(state: Any, key: Any) -> tuple[Any, Any]:
            action_key, step_key = jax.random.split(key)
            obs, after, reward, terminated, truncated, info = env.step(
                step_key, state, actions.sample(action_key), params
            )
            ended = terminated | truncated
            return after, (obs, info["final_observation"], reward, ended)

        reset_key, steps_key = jax.random.split(key)
        obs, state = env.reset(reset_key, params)
        return obs, *jax.lax.scan(step, state, jax.random.split(steps_key, steps))[1]

    with traceable(adapted.name):
        _check_one_step(adapted, params, actions.sample(key))
        first, later, final, rewards, ended = _twice(adapted.name, play)
    inside = jax.vmap(observations.contains)
    _require(
        all(np.all(x) for x in (inside(first), *map(jax.vmap(inside), (later, final)))),
        "an observation lies outside observation_space",
    )
    _require(np.isfinite(rewards).all(), "a reward is not finite")
    _require(
        not adapted.one_step_episodes or ended.all(),
        "one_step_episodes is set, but a step does not end its episode",
    )
    limit = int(getattr(params, "max_steps_in_episode", steps + 1))
    for row in np.asarray(ended):
        longest = np.diff(np.flatnonzero(np.r_[True, row, True])).max()
        _require(longest <= limit, "an episode outlasts max_steps_in_episode; advance state.time")


def check_agent(
    agent: Agent | DeepAgent, env: Any, params: Any = None, *, steps: int = 200
) -> None:
    """Run `agent` briefly, and raise a ValueError that names the first broken contract."""
    agent, (adapted, params) = checked_learner(agent), checked_task(env, params)
    require_consistent(agent, adapted, params)
    if isinstance(agent, DeepAgent):
        _check_deep_agent(agent, adapted, params, max(steps, 2 * agent.steps_to_learn()))
    else:
        _check_stepwise_agent(agent, adapted, params, steps)


def _check_deep_agent(agent: DeepAgent, env: Environment, params: Any, steps: int) -> None:
    def play(key: Any, agent: DeepAgent) -> Any:
        return simulated(env, True, Budget.of(None, steps), (), key, agent, params, None)

    with traceable(type(agent).__name__):
        runs = _twice(type(agent).__name__, play, agent, options=None)
    _require(not runs["failed"].any(), "an action is invalid, or the state is not finite")


def _check_stepwise_agent(agent: Agent, adapted: Environment, params: Any, steps: int) -> None:
    dynamics, name, params = Dynamics(adapted), type(agent).__name__, jax.device_put(params)

    def play(key: Any, agent: Agent) -> Any:
        def ready(run: Run) -> Run:
            return jax.lax.cond(
                run.waiting, lambda: dynamics.begin_episode(run, agent, params), lambda: run
            )

        def step(run: Run, _: None) -> tuple[Run, Any]:
            return dynamics.step(ready(run), agent, params)

        run, signals = jax.lax.scan(step, dynamics.start(key, agent, params), length=steps)
        run = ready(run)
        block = agent.begin_block(key, run.agent_state, dynamics.task(agent).spec(params))
        _require(
            _shapes(block) == _shapes(run.agent_state), "begin_block changes the state's shape"
        )
        return run, signals, has_failed(run)

    with traceable(name):
        runs, signals, failed = _twice(name, play, agent)
    _require(not failed.any(), "an action is invalid, or the state or policy is not finite")
    for signal, values in signals.items():
        _require(not np.isnan(values).any(), f"the signal {signal!r} holds NaN")
    if type(agent).policy is not Agent.policy:
        _check_policy(agent, jax.tree.map(lambda x: x[0], runs), dynamics, params)


def _check_one_step(env: Environment, params: Any, action: Any) -> None:
    key = jax.random.key(0)
    first = jax.eval_shape(env.reset_env, key, params)
    obs, state, reward, terminated, _ = jax.eval_shape(env.step_env, key, first[1], action, params)
    following = jax.eval_shape(env.next_episode, key, first[1], params)
    for source, other in (("step_env", (obs, state)), ("next_episode", following)):
        _require(
            _shapes(other) == _shapes(first) and _dtypes(other) == _dtypes(first),
            f"reset_env and {source} differ in shapes or dtypes: {first} against {other}",
        )
    is_float = jnp.issubdtype(reward.dtype, jnp.floating)
    _require(reward.shape == () and is_float, f"the reward must be one float, not {reward}")
    is_flag = terminated.shape == () and terminated.dtype == bool
    _require(is_flag, f"terminated must be one bool, not {terminated}")


def _check_policy(agent: Agent, run: Run, dynamics: Dynamics, params: Any) -> None:
    agent, num_actions = jax.device_put(agent), dynamics.task(agent).spec(params).num_actions
    chances = np.exp(np.asarray(jax.jit(agent.policy)(run.agent_state, run.obs), float))
    _require(chances.shape == (num_actions,), f"policy must have shape ({num_actions},)")
    _require(abs(chances.sum() - 1) < 1e-3, "policy must return normalised log-probabilities")

    def act(step: Any) -> Any:
        noise = dynamics.agent_noise(run.replace(step=step), agent, params)
        return agent.act(noise, run.agent_state, run.obs)[1]

    counts = np.bincount(jax.jit(jax.vmap(act))(jnp.arange(_DRAWS)), minlength=num_actions)
    low, high = scipy.stats.binom.interval(1 - 1e-9, _DRAWS, np.clip(chances, 1e-12, 1 - 1e-12))
    _require(np.all((low <= counts) & (counts <= high)), "act does not draw from policy")


def _twice(name: str, play: Any, *arguments: Any, options: Any = _UNOPTIMISED) -> Any:
    """Trace and run `play` twice on a batch of keys, which exposes state kept on the host."""
    keys = jax.random.split(jax.random.key(0), _RUNS)
    batch = jax.tree.map(lambda x: jnp.stack([x] * _RUNS), arguments)
    programs = [
        jax.jit(jax.vmap(lambda *given: play(*given)), compiler_options=options).lower(keys, *batch)
        for _ in range(2)
    ]
    distinct = {program.as_text(): program for program in programs}
    compiled = [program.compile() for program in distinct.values()]
    one, other = (compiled[which](keys, *batch) for which in (0, -1))
    for a, b in zip(*(jax.tree.leaves(stored(x)) for x in (one, other)), strict=True):
        same = np.array_equal(a, b, equal_nan=True)
        _require(same, f"{name} is not pure: one key gave two runs; draw from the given noise only")
    return one


def _shapes(tree: Any) -> list[Any]:
    return [(path, jnp.shape(leaf)) for path, leaf in jax.tree.leaves_with_path(tree)]


def _dtypes(tree: Any) -> list[Any]:
    return [leaf.dtype for leaf in jax.tree.leaves(tree)]


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
