"""One run as three pure moves: start it, begin an episode, take a step.

`simulate` and the pool behind `sweep` only schedule these, so they give the same runs.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jax.extend.random import threefry_2x32
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxrl_struct.core import Agent, Environment, Signals, Transition
from jaxrl_struct.core.names import require_known

# Rows of `Run.streams`. Episodes have their own, so that two agents meet the same tasks.
_INIT, _ACTIONS, _DYNAMICS, _EPISODES = range(4)


class Run(struct.PyTreeNode):
    """Everything that one run carries from step to step.

    Attributes:
        streams: Key data. A draw depends on its stream and on the step or episode number alone.
        step: Steps taken in the whole run.
        episode: Episodes that have ended.
        waiting: An episode must begin before the next step.
        failed: Some action was invalid, or some reward was not finite.
    """

    streams: UInt32[Array, "4 2"]
    agent_state: Any
    env_state: Any
    obs: Any
    step: Int[Array, ""]
    episode: Int[Array, ""]
    episode_steps: Int[Array, ""]
    episode_reward: Float[Array, ""]
    truncated: Bool[Array, ""]
    waiting: Bool[Array, ""]
    failed: Bool[Array, ""]


@dataclasses.dataclass(frozen=True)
class Dynamics:
    """The moves of a run in one environment, with learning on or off."""

    env: Environment
    learn: bool = True

    def start(self, key: PRNGKeyArray, agent: Agent, params: Any, trained: Any = None) -> Run:
        """Return a run that waits for its first episode, from a `trained` state if given."""
        streams = jax.random.bits(key, (4, 2), jnp.uint32)
        spec = self.env.spec(params)
        state = agent.init(_key(streams[_INIT], 0), spec)
        if trained is not None and type(agent).transfer is Agent.transfer:
            # JAX would clamp indices into a table that is too small for this task.
            state = _typed_like(jax.tree.map(_strongly_typed, state), trained, "start")
        elif trained is not None:
            state = agent.transfer(trained, spec)
        obs, env_state = self.env.reset_env(_key(streams[_EPISODES], 0), params)
        zero, no = jnp.int32(0), jnp.array(False)
        run = Run(streams, state, env_state, obs, zero, zero, zero, jnp.zeros(()), no, ~no, no)
        return jax.tree.map(_strongly_typed, run)

    def begin_episode(self, run: Run, agent: Agent, params: Any) -> Run:
        """Set up the next episode, and show the agent its first observation."""
        key = _key(run.streams[_EPISODES], run.episode)
        current = run.obs, run.env_state
        following = _typed_like(current, self.env.next_episode(key, run.env_state, params), "env")
        obs, env_state = jax.tree.map(
            lambda first, later: jnp.where(run.episode == 0, first, later), current, following
        )
        state = agent.begin_episode(run.agent_state, obs)
        return run.replace(
            agent_state=_typed_like(run.agent_state, state, "begin_episode"),
            env_state=env_state,
            obs=obs,
            episode_steps=jnp.int32(0),
            episode_reward=jnp.zeros_like(run.episode_reward),
            waiting=jnp.array(False),
        )

    def step(self, run: Run, agent: Agent, params: Any) -> tuple[Run, Signals]:
        """Act, step the environment and learn; return the run and all that can be recorded."""
        env = self.env
        noise = noise_for(run.streams[_ACTIONS], run.step, agent.uniforms_per_step)
        state, action, extras = agent.act(noise, run.agent_state, run.obs)
        valid = _is_valid(action, env.action_space(params))
        noise = noise_for(run.streams[_DYNAMICS], run.step, env.uniforms_per_step)
        obs, env_state, reward, terminated, info = env.step_with(
            noise, run.env_state, action, params
        )
        obs, env_state = _typed_like((run.obs, run.env_state), (obs, env_state), "env")
        reward = jnp.asarray(reward, run.episode_reward.dtype).reshape(())
        terminated = jnp.asarray(terminated, bool).reshape(())
        truncated = jnp.asarray(env.is_truncated(env_state, params), bool).reshape(())
        feedback = info.get("feedback", True)
        transition = Transition(
            run.obs, action, reward, obs, terminated, truncated, extras, feedback
        )
        learned, signals = agent.update(state, transition)
        own = {"action": action, "step_reward": reward, "episode_index": run.episode}
        if isinstance(run.obs, jax.Array):
            own["observation"] = run.obs
        signals = env.assess(run.env_state, params, signals) | signals | own
        ended = terminated | truncated
        run = run.replace(
            agent_state=_typed_like(run.agent_state, learned if self.learn else state, "update"),
            env_state=env_state,
            obs=obs,
            step=run.step + 1,
            episode=run.episode + ended,
            episode_steps=run.episode_steps + 1,
            episode_reward=run.episode_reward + reward,
            truncated=truncated & ~terminated,
            waiting=ended,
            failed=run.failed | ~valid | ~jnp.isfinite(reward),
        )
        return run, {name: jnp.asarray(signal) for name, signal in signals.items()}


def chosen(signals: Signals, names: tuple[str, ...]) -> Signals:
    """Return the named signals."""
    for name in names:
        require_known("signal", name, signals)
    return {name: signals[name] for name in names}


def episode_results(run: Run) -> Signals:
    """Return the results of the episode that has just ended."""
    return {"steps": run.episode_steps, "reward": run.episode_reward, "truncated": run.truncated}


def has_failed(run: Run) -> Bool[Array, ""]:
    """Return whether a step failed or the agent's state holds NaN or +∞; −∞ is a usual mask."""
    floats = [x for x in jax.tree.leaves(run.agent_state) if jnp.issubdtype(x.dtype, jnp.floating)]
    failed = run.failed
    for leaf in floats:
        failed |= ~jnp.all(leaf < jnp.inf)
    return failed


def _key(stream: UInt32[Array, "2"], index: Any) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.wrap_key_data(stream, impl="threefry2x32"), index)


def noise_for(stream: UInt32[Array, "2"], step: Int[Array, ""], uniforms: int | None) -> Array:
    """Return a step's key, or its uniforms, two for each hash of (step, counter)."""
    if uniforms is None:
        return _key(stream, step)
    if uniforms == 0:
        return jnp.zeros(0)
    pairs = np.arange((uniforms + 1) // 2, dtype=np.uint32)
    counters = jnp.concatenate([jnp.full(len(pairs), step, jnp.uint32), pairs])
    bits = threefry_2x32((stream[0], stream[1]), counters)[:uniforms]
    return (bits >> 9).astype(jnp.int32).astype(float) * 2.0**-23


def _is_valid(action: Any, space: Any) -> Bool[Array, ""]:
    if isinstance(space, spaces.Discrete):
        if jnp.shape(action) or jnp.issubdtype(jnp.result_type(action), jnp.floating):
            raise ValueError(
                f"this task takes one integer action, but act gave {jax.typeof(action)}"
            )
        return jnp.all((action >= 0) & (action < space.n))
    if jnp.size(action) != np.prod(space.shape):
        raise ValueError(f"this task takes actions of shape {space.shape}, not {jnp.shape(action)}")
    return jnp.all(jnp.isfinite(action))


def _strongly_typed(leaf: Any) -> Array:
    leaf = jnp.asarray(leaf) if not isinstance(leaf, jax.Array) else leaf
    return jax.lax.convert_element_type(leaf, leaf.dtype) if leaf.weak_type else leaf


def _typed_like(old: Any, new: Any, source: str) -> Any:
    """Return `new` in the dtypes of `old`, as a loop needs, unless that would lose anything."""
    before, after = jax.tree.structure(old), jax.tree.structure(new)
    if before != after:
        raise ValueError(f"{source} gave a state of structure {after}, where {before} is needed")

    def cast(path: Any, was: Array, leaf: Any) -> Array:
        leaf = _strongly_typed(leaf)
        same_kind = leaf.dtype == was.dtype or np.can_cast(leaf.dtype, was.dtype, "same_kind")
        if leaf.shape != was.shape or not same_kind:
            raise ValueError(
                f"{source} gave state{jax.tree_util.keystr(path)} as {leaf.dtype}"
                f"{list(leaf.shape)}, but in this task it starts as {was.dtype}{list(was.shape)}; "
                "make the two agree"
            )
        return leaf if leaf.dtype == was.dtype else leaf.astype(was.dtype)

    return jax.tree.map_with_path(cast, old, new)
