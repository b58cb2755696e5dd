"""Finding goals of intermediate difficulty by trying them: the oracle of Florensa et al. (2018)."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import PRNGKeyArray

from jaxrl_struct.agents.curricula.goal_conditioned import GoalConditioned, Lesson
from jaxrl_struct.agents.deep.learner import LearnerState
from jaxrl_struct.core import Interval, Rollout, optional, param


class RejectionSampling(GoalConditioned):
    """A curriculum that tries goals in one round, and learns the intermediate ones in the next.

    Half of its steps are thus spent on labels. If no goal was intermediate, it learns from all.

    Attributes:
        candidates: The goals to try, [goals, size], in the task's units; by default the whole box.
            Given those that can be reached, this is the paper's oracle.
    """

    candidates: Any = param(None, optional(Interval(ranks=(2,))))

    def first_lesson(self, key: PRNGKeyArray, lesson: Lesson) -> Lesson:
        if self.candidates is None:
            return super().next_lesson(key, lesson, None)  # type: ignore[arg-type]
        if not len(self.candidates) or self.candidates.shape[1] != len(lesson.centre):
            raise ValueError(f"candidates must be a list of goals of {len(lesson.centre)} numbers")
        drawn = jax.random.choice(key, self.candidates, (self.goals_per_round,))
        return lesson.replace(goals=(drawn - lesson.centre) / lesson.radius)

    def next_lesson(self, key: PRNGKeyArray, lesson: Lesson, rollout: Rollout) -> Lesson:
        is_good = self.is_intermediate(lesson)
        chances = 1.0 * (is_good | ~is_good.any())
        kept = jax.random.choice(key, lesson.goals, (self.goals_per_round,), p=chances)
        fresh = self.first_lesson(key, lesson).goals
        return lesson.replace(goals=jnp.where(_is_probing(lesson), kept, fresh))

    def trained(self, key: PRNGKeyArray, state: LearnerState, rollout: Rollout) -> Any:
        def train() -> Any:
            return GoalConditioned.trained(self, key, state, rollout)

        def wait() -> Any:
            reports = jax.tree.map(lambda x: jnp.full_like(x, jnp.nan), jax.eval_shape(train)[1])
            return state.replace(steps=state.steps + rollout.reward.size), reports

        return lax.cond(_is_probing(state.goals), wait, train)


def _is_probing(lesson: Lesson) -> Any:
    return lesson.rounds % 2 == 0
