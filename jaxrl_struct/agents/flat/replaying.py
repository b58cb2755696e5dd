"""Tabular Q-learning with experience replay."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.agents.flat.action_values import QLearning, QState
from jaxrl_struct.agents.ring import Ring
from jaxrl_struct.core import COUNT, Agent, Interval, Noise, Signals, Spec, Transition, static


class Replaying(Agent):
    """A tabular agent that follows each step with `replays` of its last `replay_size` steps."""

    wide_work = True

    replays: int = static(3, Interval(0, 32, integer=True))
    replay_size: int = static(20_000, COUNT)

    def empty_replay(self) -> Ring | None:
        """Return the buffer, if one is needed."""
        zero = jnp.int32(0)
        like = _essentials(Transition(zero, zero, jnp.zeros(()), zero, jnp.array(False)))
        return Ring.empty(like, self.replay_size) if self.replays else None

    def replayed(self, replay: Any, t: Transition) -> tuple[Any, list[Transition]]:
        """Return the buffer with a new step, and the steps that its extra `replay_draws` picks."""
        if not self.replays:
            return replay, []
        if "replay_draws" not in t.extras:
            raise ValueError(
                f"{type(self).__name__} replays steps at random, so it has no likelihood; "
                "use QLearning"
            )
        replay = replay.with_row(_essentials(t))
        return replay, [Transition(*replay.row(uniform)) for uniform in t.extras["replay_draws"]]


class ReplayQLearning(Replaying, QLearning):
    """Tabular Q-learning that also learns from a few remembered steps after each new one."""

    def init(self, key: PRNGKeyArray, spec: Spec) -> QState:
        return super().init(key, spec).replace(replay=self.empty_replay())

    def uniforms_per_step(self, spec: Spec) -> int:
        return 1 + self.replays

    def act(self, noise: Noise, state: QState, obs: Array) -> tuple[QState, Array, dict[str, Any]]:
        state, action, _ = super().act(noise, state, obs)
        return state, action, {"replay_draws": noise[1:]}

    def update(self, state: QState, transition: Transition) -> tuple[QState, Signals]:
        replay, remembered = self.replayed(state.replay, transition)
        state, signals = super().update(state, transition)
        for step in remembered:
            state = self.backed_up(state, step)[0]
        return state.replace(replay=replay), signals


def _essentials(t: Transition) -> tuple[Any, ...]:
    return t.obs, t.action, t.reward, t.next_obs, t.terminated
