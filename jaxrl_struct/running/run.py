"""One run as three pure moves: start it, begin an episode, take a step.

`simulate` and the pool behind `sweep` only schedule these, so they give the same runs.
"""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.core import Agent, Environment, Noise, Signals, Spec, Transition
from jaxrl_struct.core.names import require_known
from jaxrl_struct.running.contracts import (
    is_valid,
    require_new_names,
    returned,
    strongly_typed,
    typed_like,
)
from jaxrl_struct.running.noise import Stream, key_at, noise_at

# Rows of `Run.streams`. Episodes have their own, so that two agents meet the same tasks.
_INIT, _ACTIONS, _DYNAMICS, _EPISODES = range(4)

_RESULT_NAMES = ("steps", "reward", "truncated", "failed", "final_state", "seed", "episode", "time")


class Sum(struct.PyTreeNode):
    """A running total with Kahan's compensation; in float32 a plain one drifts by percents."""

    total: Float[Array, ""]
    lost: Float[Array, ""]

    @classmethod
    def zero(cls) -> Sum:
        """Return an empty total."""
        return cls(jnp.zeros(()), jnp.zeros(()))

    def plus(self, value: Array) -> Sum:
        """Return the total with `value` added."""
        owed = value + self.lost
        total = self.total + owed
        return Sum(total, owed - (total - self.total))


class Run(struct.PyTreeNode):
    """Everything that one run carries from step to step.

    Attributes:
        streams: Key data. A draw depends on its stream and on the step or episode number alone.
        step: Steps taken in the whole run.
        episode: Episodes that have ended.
        waiting: An episode must begin before the next step.
        failed: Some action was invalid, some reward was not finite, or an episode
            outlasted the one step that its task declares.
    """

    streams: list[Stream]
    agent_state: Any
    env_state: Any
    obs: Any
    step: Int[Array, ""]
    episode: Int[Array, ""]
    episode_steps: Int[Array, ""]
    episode_reward: Sum
    truncated: Bool[Array, ""]
    waiting: Bool[Array, ""]
    failed: Bool[Array, ""]


@dataclasses.dataclass(frozen=True)
class Dynamics:
    """The moves of a run in one environment, with learning on or off."""

    env: Environment
    learn: bool = True

    def task(self, agent: Agent, state: Any = None) -> Environment:
        """Return the environment as the agent plays it."""
        return agent.practice(self.env, state, self.learn)

    def start(self, key: PRNGKeyArray, agent: Agent, params: Any, trained: Any = None) -> Run:
        """Return a run that waits for its first episode, from a `trained` state if given."""
        streams, spec = _streams(key), self.task(agent).spec(params)
        state = agent.init(key_at(streams[_INIT], 0), spec)
        if trained is not None and type(agent).transfer is Agent.transfer:
            # JAX would clamp indices into a table that is too small for this task.
            state = typed_like(jax.tree.map(strongly_typed, state), trained, "start")
        elif trained is not None:
            state = agent.transfer(trained, spec)
        env = self.task(agent, state)
        obs, env_state = Dynamics(env).reset(key, params)
        if trained is not None and (starts := env.starts_block(env_state, params)) is not False:
            state = in_block(starts, key_at(streams[_INIT], 0), agent, state, spec)
        zero, no = jnp.int32(0), jnp.array(False)
        run = Run(streams, state, env_state, obs, zero, zero, zero, Sum.zero(), no, ~no, no)
        return jax.tree.map(strongly_typed, run)

    def reset(self, key: PRNGKeyArray, params: Any) -> tuple[Any, Any]:
        """Return the first observation and environment state of the run with this key."""
        return self.env.reset_env(key_at(_streams(key)[_EPISODES], 0), params)

    def begin_episode(self, run: Run, agent: Agent, params: Any) -> Run:
        """Set up the next episode, and show the agent its first observation."""
        env, key = self.task(agent, run.agent_state), key_at(run.streams[_EPISODES], run.episode)
        current = run.obs, run.env_state
        following = typed_like(current, env.next_episode(key, run.env_state, params), "env")
        obs, env_state = jax.tree.map(
            lambda first, later: jnp.where(run.episode == 0, first, later), current, following
        )
        state = run.agent_state
        if (starts := env.starts_block(env_state, params)) is not False:
            key, spec = key_at(run.streams[_INIT], run.episode), env.spec(params)
            state = in_block(starts & (run.episode > 0), key, agent, state, spec)
        state = agent.begin_episode(state, obs)
        return run.replace(
            agent_state=typed_like(run.agent_state, state, "begin_episode"),
            env_state=env_state,
            obs=obs,
            episode_steps=jnp.int32(0),
            episode_reward=Sum.zero(),
            waiting=jnp.array(False),
        )

    def agent_noise(self, run: Run, agent: Agent, params: Any) -> Noise:
        """Return what `act` draws from at this step."""
        uniforms = agent.uniforms_per_step(self.task(agent).spec(params))
        return noise_at(run.streams[_ACTIONS], run.step, uniforms)

    def step(self, run: Run, agent: Agent, params: Any) -> tuple[Run, Signals]:
        """Act, step the environment and learn; return the run and all that can be recorded."""
        env, agent_noise = self.task(agent, run.agent_state), self.agent_noise(run, agent, params)
        env_noise = noise_at(run.streams[_DYNAMICS], run.step, env.uniforms_per_step)
        acted = agent.act(agent_noise, run.agent_state, run.obs)
        state, action, extras = returned(acted, "act", "state", "action", "extras")
        valid = is_valid(action, extras, env.action_space(params))
        obs, env_state, reward, terminated, info = env.step_with(
            env_noise, run.env_state, action, params
        )
        obs, env_state = typed_like((run.obs, run.env_state), (obs, env_state), "env")
        reward = jnp.asarray(reward, float).reshape(())
        terminated = jnp.asarray(terminated, bool).reshape(())
        truncated = jnp.asarray(env.is_truncated(env_state, params), bool).reshape(())
        feedback = info.get("feedback", True)
        transition = Transition(
            run.obs, action, reward, obs, terminated, truncated, extras, feedback
        )
        learned, signals = returned(agent.update(state, transition), "update", "state", "signals")
        signals = env.assess(run.env_state, params, signals | {"action": action}) | signals
        own = {"action": action, "step_reward": reward, "terminated": terminated}
        own["episode_index"] = run.episode
        if isinstance(run.obs, jax.Array):
            own |= {"observation": run.obs, "next_observation": obs}
        require_new_names(signals, (*own, *_RESULT_NAMES))
        new_block = (run.episode_steps == 0) & env.starts_block(run.env_state, params)
        signals = {"feedback": feedback, "new_block": new_block} | signals | own
        ended = terminated | truncated
        run = run.replace(
            agent_state=typed_like(run.agent_state, learned if self.learn else state, "update"),
            env_state=env_state,
            obs=obs,
            step=run.step + 1,
            episode=run.episode + ended,
            episode_steps=run.episode_steps + 1,
            episode_reward=run.episode_reward.plus(reward),
            truncated=truncated & ~terminated,
            waiting=ended,
            failed=run.failed
            | ~valid
            | ~jnp.isfinite(reward)
            | (env.one_step_episodes & ~terminated),
        )
        return run, {name: jnp.asarray(signal) for name, signal in signals.items()}


def _streams(key: PRNGKeyArray) -> list[Stream]:
    return [(a, b) for a, b in jax.random.bits(key, (4, 2), jnp.uint32)]


def in_block(is_new: Any, key: PRNGKeyArray, agent: Agent, state: Any, spec: Spec) -> Any:
    """Return the agent's state, after `begin_block` if the block `is_new`."""
    begun = typed_like(state, agent.begin_block(key, state, spec), "begin_block")
    return jax.tree.map(partial(jnp.where, is_new), begun, state)


def chosen(signals: Signals, names: tuple[str, ...]) -> Signals:
    """Return the named signals."""
    for name in names:
        require_known("signal", name, signals)
    return {name: signals[name] for name in names}


def episode_results(run: Run) -> Signals:
    """Return the results of the episode that has just ended."""
    return {
        "steps": run.episode_steps,
        "reward": run.episode_reward.total,
        "truncated": run.truncated,
    }


def has_failed(run: Run) -> Bool[Array, ""]:
    """Return whether a step failed or the agent's state is corrupt."""
    return run.failed | is_corrupt(run.agent_state)


def is_corrupt(state: Any) -> Bool[Array, ""]:
    """Return whether a state holds NaN or +∞; −∞ is a usual mask."""
    floats = [x for x in jax.tree.leaves(state) if jnp.issubdtype(x.dtype, jnp.floating)]
    corrupt = jnp.array(False)
    for leaf in floats:
        corrupt |= ~jnp.all(leaf < jnp.inf)
    return corrupt
