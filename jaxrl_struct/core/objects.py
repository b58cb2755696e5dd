"""What tasks about objects tell their agents."""

from collections.abc import Callable
from typing import Any

from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct.core.spec import Spec


class ObjectSpec(Spec):
    """An object-oriented MDP (Diuk et al. 2008), whose observation numbers the attributes' values.

    Attributes:
        sizes: How many values each attribute has. A state is `np.ravel_multi_index(values, sizes)`.
        num_relations: How many relations, such as "a wall is to the north", make up a condition.
        conditions: Each state's true relations, as the bits of one integer.
        rewards: The reward function, which is given.
        parents: What each attribute, and last the episode's end, depends on under each action.
    """

    sizes: tuple[int, ...] = struct.field(pytree_node=False, default=())
    num_relations: int = struct.field(pytree_node=False, default=0)
    conditions: Int[Array, " states"] | Any = None
    rewards: Float[Array, "states actions"] | Any = None
    parents: Bool[Array, "actions attributes+1 attributes"] | Any = None


class RulesSpec(Spec):
    """A game on a grid of Boolean attributes, with its true rules for a planner that may know them.

    Attributes:
        rules: `(planes, action) -> (planes, reward)`, on planes from `ops.bit_planes` with a last
            axis of games.
    """

    rules: Callable[..., Any] | None = struct.field(pytree_node=False, default=None)
