"""Learning values from a replay buffer, towards a target network (Mnih et al. 2015)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.deep.learner import STEP_COUNT, Learner, LearnerState
from jaxrl_struct.agents.deep.model import is_recurrent
from jaxrl_struct.agents.deep.replay import Replay
from jaxrl_struct.core import (
    COUNT,
    POSITIVE,
    PROBABILITY,
    Rollout,
    Scalar,
    Signals,
    Spec,
    optional,
    param,
    static,
)
from jaxrl_struct.core.deep_agent import SIZE

_RECURRENT_LENGTH, _MOST_FRAMES = 8, 4


class OffPolicy(Learner):
    """The base of DQN and of option-critic's replay form.

    Attributes:
        replay_size: The steps that the buffer holds. Results leave the buffer out.
        replay_start: The steps to collect before learning.
        updates, batch_size: After each rollout, this many batches of this many steps are replayed.
        sequence_length: A batch is made of runs of this many steps, each from the memory that it
            was played with. By default 1, or 8 for a recurrent network.
        target_period: The steps between copies of the weights to the target network.
        epsilon, exploration_steps: ε falls in a line from 1 to the first over the second.
        test_epsilon: ε while learning is off.
        error_limit: A larger error pulls no harder than this one, which is Huber's loss. It suits
            clipped rewards. Where values are large it hides rare endings, and they diverge.
    """

    rollout_length = 4
    learning_rate = 0.003
    max_gradient_norm = None
    replay_size: int = static(100_000, COUNT)
    replay_start: int = static(1024, STEP_COUNT)
    updates: int = static(1, SIZE)
    batch_size: int = static(256, SIZE)
    sequence_length: Any = static(None, optional(SIZE))
    target_period: int = param(2048, COUNT)
    epsilon: Scalar = param(0.05, PROBABILITY)
    exploration_steps: int = param(100_000, STEP_COUNT)
    test_epsilon: Scalar = param(0.05, PROBABILITY)
    error_limit: Any = param(None, optional(POSITIVE))

    def tried(self, values: Array, batch: Rollout) -> Array:
        """Return those of the `values` that each step tried."""
        raise NotImplementedError

    def targets(self, state: LearnerState, batch: Rollout) -> Array:
        """Return what those values should be."""
        raise NotImplementedError

    def from_newest(
        self, state: LearnerState, rollout: Rollout, is_ready: Array
    ) -> tuple[LearnerState, Signals]:
        """Learn whatever is not replayed."""
        return state, {}

    def check(self, env: Any, params: Any) -> None:
        if self.batch_size % self._length:
            raise ValueError(
                f"batch_size is {self.batch_size}, but must be a multiple of sequence_length, "
                f"which is {self._length}"
            )
        needed = self.num_envs * (2 * self.rollout_length + self._length + _MOST_FRAMES)
        if self.replay_size < max(needed, self.replay_start):
            raise ValueError(
                f"replay_size is {self.replay_size:,}, but with these rollouts and this "
                f"replay_start must be at least {max(needed, self.replay_start):,}"
            )

    def steps_to_learn(self) -> int:
        rollout = super().steps_to_learn()
        return rollout * -(-max(self.replay_start, self.num_envs * self._length) // rollout)

    def for_evaluation(self) -> OffPolicy:
        return self.replace(epsilon=self.test_epsilon, exploration_steps=0 * self.exploration_steps)

    def exploration(self, state: LearnerState) -> Array:
        """Return ε."""
        return ops.falling_epsilon(state.steps, self.epsilon, self.exploration_steps)

    def init(self, key: PRNGKeyArray, spec: Spec, obs: Any) -> LearnerState:
        state = super().init(key, spec, obs)
        return state.replace(target=state.weights)

    def begin_learning(self, state: LearnerState, rollout: Rollout) -> LearnerState:
        rows, frames = self.replay_size // self.num_envs, getattr(state.model.spec, "frames", 1)
        like = jax.eval_shape(self.replayable, self.end_learning(state), rollout)
        return state.replace(replay=Replay.empty(like, rows, frames))

    def end_learning(self, state: LearnerState) -> LearnerState:
        return state.replace(replay=None)

    def learn(self, key: PRNGKeyArray, state: LearnerState, rollout: Rollout) -> Any:
        rollout = self.as_felt(rollout)
        replay, state = (
            state.replay.added(self.replayable(state, rollout)),
            self.end_learning(state),
        )
        is_ready = replay.ends.min() >= self.steps_to_learn() // self.num_envs
        state, reports = self.from_newest(state, rollout, is_ready)

        def update(turn: Array, carry: tuple[LearnerState, Array]) -> Any:
            loss = self.replayed(jax.random.fold_in(key, turn), carry[0], replay)
            state, report = self.descended(carry[0], loss)
            return state, carry[1] + report["value_loss"] / self.updates

        state, loss = lax.fori_loop(0, is_ready * self.updates, update, (state, jnp.zeros(())))
        steps = state.steps + rollout.reward.size
        is_due = steps // self.target_period > state.steps // self.target_period
        target = jax.tree.map(partial(jnp.where, is_due), state.weights, state.target)
        reports = {"value_loss": loss} | reports
        reports = {name: jnp.where(is_ready, x, jnp.nan) for name, x in reports.items()}
        return state.replace(steps=steps, target=target, replay=replay), reports

    def replayable(self, state: LearnerState, rollout: Rollout) -> Rollout:
        """Return what the buffer keeps. It drops the observation in which an episode terminated."""
        extras = {name: x for name, x in rollout.extras.items() if name in ("memory", "option")}
        return rollout.replace(extras=extras)

    def replayed(self, key: PRNGKeyArray, state: LearnerState, replay: Replay) -> Any:
        """Draw a batch, and return its loss as a function of the weights."""
        batch, is_step = replay.sample(key, self.batch_size // self._length, self._length)
        return partial(self._loss, state, batch, is_step, self.targets(state, batch))

    def error_losses(self, values: Array, targets: Array) -> Array:
        """Return half of each squared error, or Huber's loss."""
        if self.error_limit is None:
            return optax.l2_loss(values, targets)  # type: ignore[return-value]
        return optax.huber_loss(values, targets, delta=self.error_limit)  # type: ignore[return-value]

    def _loss(
        self, state: LearnerState, batch: Rollout, is_step: Array, targets: Array, weights: Any
    ) -> tuple[Array, Signals]:
        values = self.tried(state.model.now(weights, batch)["value"], batch)
        # A row that is no step may pair an action with a view that rules it out.
        losses = self.error_losses(*(jnp.where(is_step, x, 0) for x in (values, targets)))
        loss = losses.sum() / jnp.maximum(is_step.sum(), 1)
        return loss, {"value_loss": loss}

    @property
    def _length(self) -> int:
        return self.sequence_length or (_RECURRENT_LENGTH if is_recurrent(self.network) else 1)
