"""What a task tells every agent."""

from typing import Any, Self

from flax import struct
from gymnax.environments import spaces


class Spec(struct.PyTreeNode):
    """A task's sizes. A subclass adds what else is public, such as a map, never what is hidden.

    Attributes:
        num_actions: The number of discrete actions, or the size of a continuous action.
        num_states: The number of observations when each is one integer, otherwise None.
        observation_shape: The shape of an observation that is one array, otherwise None.
        continuous_actions: Whether an action is an array of real numbers.
    """

    num_actions: int = struct.field(pytree_node=False)
    num_states: int | None = struct.field(pytree_node=False, default=None)
    observation_shape: tuple[int, ...] | None = struct.field(pytree_node=False, default=())
    continuous_actions: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def of(cls, env: Any, params: Any, **more: Any) -> Self:
        """Read the sizes from a gymnax environment's spaces; `more` has a subclass's fields."""
        actions, observations = env.action_space(params), env.observation_space(params)
        shape = getattr(observations, "shape", None)
        return cls(
            num_actions=int(actions.n if isinstance(actions, spaces.Discrete) else env.num_actions),
            num_states=int(observations.n) if isinstance(observations, spaces.Discrete) else None,
            observation_shape=None if shape is None else tuple(int(size) for size in shape),
            continuous_actions=not isinstance(actions, spaces.Discrete),
            **more,
        )
