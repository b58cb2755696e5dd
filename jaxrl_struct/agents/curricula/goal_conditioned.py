"""A learner that reaches goals, and the rounds in which a curriculum sets them."""

import reprlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.agents.curricula.posing import Posed, Reaching, bounds, is_bounded
from jaxrl_struct.agents.deep.learner import LearnerState
from jaxrl_struct.agents.deep.ppo import PPO
from jaxrl_struct.core import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    GoalEnvironment,
    Interval,
    Rollout,
    Scalar,
    Signals,
    optional,
    param,
    static,
)
from jaxrl_struct.core.batching import in_any_lane
from jaxrl_struct.networks import MLP

GOAL_COUNT = Interval(1, 4096, integer=True)


class Lesson(struct.PyTreeNode):
    """One round's goals, scaled so that their box is [−1, 1], and how they went so far.

    Attributes:
        rollouts: How many this round has had.
        rounds: How many rounds came before it.
        teacher: Whatever the curriculum keeps.
    """

    goals: Float[Array, "goals size"]
    tries: Int[Array, " goals"]
    successes: Int[Array, " goals"]
    rollouts: Int[Array, ""]
    rounds: Int[Array, ""]
    centre: Float[Array, " size"]
    radius: Float[Array, " size"]
    teacher: Any = None

    @property
    def places(self) -> Float[Array, "goals size"]:
        """The goals in the task's own units."""
        return self.centre + self.radius * self.goals

    def counted(self, rollout: Rollout) -> Lesson:
        """Add the episodes that ended. One that began with an earlier round's goal is left out."""
        tried = _fingerprint(rollout.obs[..., -self.goals.shape[1] :]).reshape(-1, 1)
        ended = jnp.ravel(rollout.terminated | rollout.truncated)[:, None]
        tries = ended & (tried == _fingerprint(self.goals))
        return self.replace(
            tries=self.tries + tries.sum(0, jnp.int32),
            successes=self.successes
            + (tries & (rollout.reward > 0).reshape(-1, 1)).sum(0, jnp.int32),
            rollouts=self.rollouts + 1,
        )


class GoalConditioned(PPO):
    """PPO that practises on goals drawn uniformly from their box. Curricula subclass it.

    While learning is off it meets the task's own goals, so that its mean reward is the coverage.

    Attributes:
        goals_per_round, rollouts_per_round: How many goals are set, and for how long.
        lowest_success, highest_success: A goal is of intermediate difficulty if it was tried at
            least twice, with a rate of success strictly between these.
        distance_penalty: Each step also costs this times the scaled distance to the goal.
        goal_entries, tolerance: For a task that is no `GoalEnvironment`: which entries of its
            observation make a goal, by default all, and how near is near enough, as a share of
            their half-widths.
    """

    network = MLP((64, 64))
    goals_per_round: int = static(96, GOAL_COUNT)
    rollouts_per_round: int = param(16, COUNT)
    lowest_success: Scalar = param(0.1, PROBABILITY)
    highest_success: Scalar = param(0.9, PROBABILITY)
    distance_penalty: Scalar = param(0.0, NON_NEGATIVE)
    goal_entries: Any = static(None, optional(Interval(0, integer=True, ranks=(0, 1))))
    tolerance: Scalar = param(0.05, POSITIVE)

    def first_lesson(self, key: PRNGKeyArray, lesson: Lesson) -> Lesson:
        """Return the first round, given one with uniform goals."""
        return lesson

    def next_lesson(self, key: PRNGKeyArray, lesson: Lesson, rollout: Rollout) -> Lesson:
        """Return the lesson with new `goals`, given how it went and its last rollout."""
        return lesson.replace(goals=jax.random.uniform(key, lesson.goals.shape, minval=-1))

    def is_over(self, lesson: Lesson) -> Bool[Array, ""]:
        """Return whether it is time for new goals."""
        return lesson.rollouts >= self.rollouts_per_round

    def trained(self, key: PRNGKeyArray, state: LearnerState, rollout: Rollout) -> Any:
        """Return the learner after a rollout, and its reports."""
        return super().learn(key, state, rollout)

    def is_intermediate(self, lesson: Lesson) -> Bool[Array, " goals"]:
        """Return which goals were neither too easy nor too hard."""
        rate = lesson.successes / jnp.maximum(lesson.tries, 1)
        return (rate > self.lowest_success) & (rate < self.highest_success)

    def check(self, env: Any, params: Any) -> None:
        super().check(env, params)
        if self.lowest_success >= self.highest_success:
            raise ValueError("lowest_success must be below highest_success")
        if isinstance(env, GoalEnvironment):
            if self.goal_entries is not None:
                raise ValueError(f"{env.name} has goals of its own; leave goal_entries out")
            return
        if not isinstance(env.observation_space(params), spaces.Box):
            raise ValueError(
                f"{type(self).__name__} needs observations that are one array of real numbers, "
                f"but {env.name}'s are not"
            )
        with jax.ensure_compile_time_eval():
            usable = np.flatnonzero(is_bounded(*bounds(env, params))).tolist()
        entries = self._task(env).chosen(params)
        if not entries or not set(entries) <= set(usable) or len(set(entries)) < len(entries):
            raise ValueError(
                f"goal_entries must be distinct entries of {env.name}'s observation that have "
                f"finite bounds; choose among {reprlib.repr(usable)}"
            )

    def practice(self, env: Any, state: Any, learning: bool) -> Posed:
        return Posed(self._task(env), state.goals.goals if learning and state is not None else None)

    def init(self, key: PRNGKeyArray, spec: Any, obs: Any) -> LearnerState:
        weight_key, goal_key, teacher_key = jax.random.split(key, 3)
        goals = jax.random.uniform(goal_key, (self.goals_per_round, len(spec.centre)), minval=-1)
        none, zero = jnp.zeros(len(goals), jnp.int32), jnp.int32(0)
        lesson = Lesson(goals, none, none, zero, zero, spec.centre, spec.radius)
        state = super().init(weight_key, spec, obs)
        return state.replace(goals=self.first_lesson(teacher_key, lesson))

    def with_targets(self, state: Any, rollout: Rollout) -> Rollout:
        size, obs = len(state.goals.centre), rollout.next_obs
        cost = self.distance_penalty * jnp.linalg.norm(obs[..., :size] - obs[..., -size:], axis=-1)
        return super().with_targets(state, rollout.replace(reward=rollout.reward - cost))

    def learn(
        self, key: PRNGKeyArray, state: LearnerState, rollout: Rollout
    ) -> tuple[Any, Signals]:
        learner_key, teacher_key = jax.random.split(key)
        lesson = state.goals.counted(rollout)
        state, reports = self.trained(learner_key, state, rollout)
        is_over = self.is_over(lesson)

        def following() -> Lesson:
            new = self.next_lesson(teacher_key, lesson, rollout)
            none = jnp.zeros_like(new.tries)
            new = new.replace(tries=none, successes=none, rollouts=none[0], rounds=new.rounds + 1)
            return jax.tree.map(lambda x, y: jnp.where(is_over, x, y), new, lesson)

        share = jnp.where(is_over, self.is_intermediate(lesson).mean(), jnp.nan)
        lesson = lax.cond(in_any_lane(is_over), following, lambda: lesson)
        return state.replace(goals=lesson), reports | {"intermediate_share": share}

    def _task(self, env: Any) -> Any:
        has_goals = isinstance(env, GoalEnvironment)
        return env if has_goals else Reaching(env, self.goal_entries, self.tolerance)


def _fingerprint(goals: Float[Array, "... size"]) -> Array:
    """Mix each goal's bits into one integer, so that telling goals apart takes one comparison."""
    bits = lax.bitcast_convert_type(goals.astype(jnp.float32), jnp.uint32)
    mixed = jnp.zeros(goals.shape[:-1], jnp.uint32)
    for part in jnp.unstack(bits, axis=-1):
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x9E3779B1) + part
    return mixed
