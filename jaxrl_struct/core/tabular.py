"""The exact dynamics of a tabular task."""

from typing import Any

from flax import struct
from jaxtyping import Array, Bool, Float, Int


class TabularModel(struct.PyTreeNode):
    """Each action's possible outcomes in each state. An outcome may be listed more than once.

    A terminal state is worth 0. Its own rows say what would happen if it were not terminal, so
    that options can be built with no regard for the goal.
    """

    successors: Int[Array, "states actions outcomes"] | Any
    probabilities: Float[Array, "states actions outcomes"] | Any
    rewards: Float[Array, "states actions outcomes"] | Any
    terminal: Bool[Array, " states"] | Any
