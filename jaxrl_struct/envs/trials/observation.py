"""What an agent is told about a trial task, and what it sees on each trial."""

import math

from flax import struct
from jaxtyping import Array, Bool, Int

from jaxrl_struct.core import Spec

MAX_ENTRIES = 100_000


class Trial(struct.PyTreeNode):
    """One trial's input.

    Attributes:
        stimulus: Its index. The features of a stimulus that has several are raveled in C order.
        set_size: How many different inputs are being learned at the time.
        available: Which actions are on offer.
    """

    context: Int[Array, ""]
    stimulus: Int[Array, ""]
    set_size: Int[Array, ""]
    available: Bool[Array, " actions"]


class TrialSpec(Spec):
    """The number of contexts, and of the values of each feature of a stimulus."""

    num_contexts: int = struct.field(pytree_node=False, kw_only=True)
    stimulus_sizes: tuple[int, ...] = struct.field(pytree_node=False, kw_only=True)

    @property
    def num_stimuli(self) -> int:
        """The number of combinations of features."""
        return math.prod(self.stimulus_sizes)

    @classmethod
    def sized(cls, actions: int, contexts: int, stimulus_sizes: tuple[int, ...]) -> TrialSpec:
        """Return the spec of a task whose observations are `Trial`s."""
        spec = cls(actions, None, None, num_contexts=contexts, stimulus_sizes=stimulus_sizes)
        if contexts * max(spec.num_stimuli * actions, contexts) > MAX_ENTRIES:
            raise ValueError(
                f"inputs of {contexts:,} × {spec.num_stimuli:,} values and {actions:,} actions "
                f"need tables of over {MAX_ENTRIES:,} entries; number them afresh in each block"
            )
        return spec
