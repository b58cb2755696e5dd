"""The contracts of tasks that show the agent a goal, which a curriculum can then replace."""

import dataclasses
from typing import Any, ClassVar

from jaxtyping import Array, Float

from jaxrl_struct.core.environment import Environment


@dataclasses.dataclass(frozen=True)
class GoalEnvironment(Environment):
    """A task of reaching a point, which pays 1 and ends the episode.

    An observation is a vector that begins with the point reached so far and ends with the goal.
    The observation space's bounds on the goal are the box from which curricula draw.
    """

    def goal_size(self, params: Any) -> int:
        """Return how many entries a goal has."""
        raise NotImplementedError

    def with_goal(self, obs: Array, state: Any, goal: Float[Array, " size"], params: Any) -> Any:
        """Return an episode's first observation and state, with another goal."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class AnnouncedGoal(Environment):
    """A tabular task of going to a place, and saying so with `stop_action`.

    With n places, the observation is n × place + goal.
    """

    stop_action: ClassVar[int]
