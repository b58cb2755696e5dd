"""One run of a deep agent as two pure moves: start it, and play a rollout and learn from it.

`simulate` and `sweep` only schedule these, so they give the same runs.
"""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.core import DeepAgent, Rollout, Signals
from jaxrl_struct.running.contracts import require_new_names, strongly_typed, typed_like
from jaxrl_struct.running.deep.arenas import NO_HANDLE, Arena
from jaxrl_struct.running.describing import code_digest
from jaxrl_struct.running.run import chosen, is_corrupt
from jaxrl_struct.running.states import restored, stored

# Streams of a run's key. The task has its own, so that two agents meet the same one.
_WEIGHTS, _RESET, _PLAY = range(3)
OPTION_SIGNALS = ("option", "chose_option")


class Training(struct.PyTreeNode):
    """All that a run carries from one rollout to the next.

    Attributes:
        world: The environments' observations and states.
        first: Where the observation begins an episode.
        episodes: How many have ended in each environment.
        failed: Some action was invalid, some reward was not finite, or the run started from
            the weights of another network.
    """

    key: PRNGKeyArray
    state: Any
    carry: Any
    world: Any
    first: Bool[Array, " envs"]
    rollouts: Int[Array, ""]
    episodes: Int[Array, " envs"]
    failed: Bool[Array, ""]


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The moves of a run in one arena, with learning on or off."""

    arena: Arena
    learn: bool
    record: tuple[str, ...]

    @partial(jax.jit, static_argnums=0)
    def start(
        self, key: PRNGKeyArray, agent: DeepAgent, params: Any, handle: Any, trained: Any = None
    ) -> Training:
        """Return a run at the start of its episodes, from a `trained` state if given."""
        stream = partial(jax.random.fold_in, key)
        before = 0 if trained is None else trained.steps
        state = self.arena.untrained(stream(_WEIGHTS), agent, params)
        failed = jnp.array(False)
        if trained is not None:
            trained = typed_like(state, restored(jax.tree.leaves(stored(trained)), state), "start")
            state, failed = trained, jnp.logical_not(agent.recognises(trained, state))
        world = self.arena.set_by(agent, state, self.learn).reset(stream(_RESET), params, handle)
        counts = jnp.zeros(agent.num_envs, jnp.int32)
        carry, play = agent.blank_carry(state, world[0]), jax.random.fold_in(stream(_PLAY), before)
        run = Training(play, state, carry, world, counts == 0, jnp.int32(0), counts, failed)
        run = jax.tree.map(strongly_typed, run)
        if not self.learn:
            return run
        rollout = jax.eval_shape(self._played, key, run, agent, params)[1]
        return run.replace(state=agent.begin_learning(state, rollout))

    @partial(jax.jit, static_argnums=0)
    def iterate(self, run: Training, agent: DeepAgent, params: Any) -> tuple[Training, Any]:
        """Return the run after one rollout, its signals [steps, envs], and what `learn` reports."""
        play_key, learn_key = jax.random.split(jax.random.fold_in(run.key, run.rollouts))
        acting = agent if self.learn else agent.for_evaluation()
        run, rollout = self._played(play_key, run, acting, params)
        state, reports = (
            agent.learn(learn_key, run.state, rollout) if self.learn else (run.state, {})
        )
        is_real = jnp.issubdtype(rollout.action.dtype, jnp.floating)
        actions = self.arena.set_by(agent, None, self.learn).spec(params).num_actions
        valid = (
            jnp.isfinite(rollout.action)
            if is_real
            else (rollout.action >= 0) & (rollout.action < actions)
        )
        ended = jnp.asarray(rollout.terminated | rollout.truncated)
        run = run.replace(
            state=typed_like(run.state, state, "learn"),
            rollouts=run.rollouts + 1,
            episodes=run.episodes + ended.sum(0, jnp.int32),
            failed=run.failed | ~valid.all() | ~jnp.isfinite(rollout.reward).all(),
        )
        earlier = run.episodes - lax.cumsum(ended.astype(jnp.int32), reverse=True)
        return run, (self._signals(rollout, earlier), reports)

    def shapes(self, agent: DeepAgent, params: Any) -> tuple[Training, Any]:
        """Return the shapes of a run and of what `iterate` logs."""
        return _shapes.eval_shape(self, agent, params)

    def program(self, agent: DeepAgent, params: Any) -> str:
        """Return a digest of all that a run computes."""
        return code_digest(partial(_shapes, self), agent, params)

    @partial(jax.jit, static_argnums=0)
    def _played(self, key: PRNGKeyArray, run: Training, agent: DeepAgent, params: Any) -> Any:
        arena = self.arena.set_by(agent, run.state, self.learn)
        steps, envs = agent.rollout_length, agent.num_envs
        noise_key, world_key = jax.random.split(key)
        shape = steps, agent.uniforms_per_step(arena.spec(params)), envs
        noise = jax.random.uniform(noise_key, shape, minval=2.0**-24)

        def step(now: Any, draws: Any) -> Any:
            (carry, world, first), (noise, keys) = now, draws
            carry, action, extras = agent.act(noise, run.state, carry, world[0], first)
            obs, state, reward, terminated, truncated = arena.step(keys[0], world, action, params)
            ended, shown = terminated | truncated, jnp.ones(envs, bool)
            made = Rollout(
                world[0],
                action,
                reward,
                obs,
                terminated,
                truncated & ~terminated,
                extras,
                shown,
                first,
            )
            world = arena.restarted(keys[1], ended, (obs, state), params)
            return (typed_like(run.carry, carry, "act"), world, ended), made

        draws = noise, jax.random.split(world_key, (steps, 2, envs))
        (carry, world, first), rollout = lax.scan(step, (run.carry, run.world, run.first), draws)
        return run.replace(carry=carry, world=world, first=first), rollout

    def _signals(self, rollout: Rollout, earlier: Array) -> Signals:
        """Return what results are made from, and the recorded signals."""
        r, envs = rollout, jnp.broadcast_to(jnp.arange(self.arena.count), earlier.shape)
        always = {
            "step_reward": r.reward,
            "terminated": r.terminated,
            "truncated": r.truncated,
            "first": r.first,
            "episode_index": earlier * self.arena.count + envs,
        }
        own = {"action": r.action, "env_index": envs}
        if isinstance(r.obs, jax.Array):
            own |= {"observation": r.obs, "next_observation": r.next_obs}
        extras = {name: x for name, x in r.extras.items() if isinstance(x, jax.Array)}
        require_new_names(extras, (*always, *own))
        if extras.keys() >= set(OPTION_SIGNALS):
            always |= chosen(extras, OPTION_SIGNALS)
        offered = {name: x for name, x in (always | own | extras).items() if name != "truncated"}
        return always | chosen(offered, self.record)


@partial(jax.jit, static_argnums=0)
def _shapes(trainer: Trainer, agent: DeepAgent, params: Any) -> tuple[Training, Any]:
    run = trainer.start(jax.random.key(0), agent, params, NO_HANDLE)
    return trainer.iterate(run, agent, params)


def has_failed(run: Training, agent: DeepAgent) -> Bool[Array, ""]:
    """Return whether a step failed, or what was learned is not finite."""
    return run.failed | is_corrupt(agent.end_learning(run.state))
