"""Which cells have been seen to adjoin."""

from functools import reduce
from itertools import combinations
from typing import Any, Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int

from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core.staging import once

STAYED = 0
"""The outcome of a step that goes nowhere. Outcome j + 1 is a move to neighbour j."""


class Links(struct.PyTreeNode):
    """Each cell's neighbours in order of first sight. A free place holds the cell itself.

    Attributes:
        overflowed: Some cell has more neighbours than there are keys.
    """

    neighbours: Int[Array, "cells keys"]
    count: Int[Array, ""]
    overflowed: Bool[Array, ""]

    @classmethod
    def none(cls, cells: int, keys: int) -> Self:
        """Return the links of a world not yet seen."""
        own = jnp.broadcast_to(jnp.arange(cells, dtype=jnp.int32)[:, None], (cells, keys))
        return cls(own, jnp.int32(0), jnp.array(False))

    def around(self, cell: Any) -> list[Array]:
        """Return a cell's neighbours."""
        return [at(self.neighbours, cell, j) for j in range(self.neighbours.shape[1])]

    def is_known(self, cell: Any) -> Array:
        """Return whether a cell has any link."""
        return at(self.neighbours, cell, 0) != cell

    def outcome(self, here: Array, there: Array) -> Int[Array, ""]:
        """Return the outcome that a step counts as, once its cells are linked."""
        return jnp.where(here == there, STAYED, 1 + self._place(here, there))

    def lacks(self, here: Array, there: Array) -> Bool[Array, ""]:
        """Return whether a step shows a new link."""
        return reduce(jnp.logical_and, (y != there for y in self.around(here)), here != there)

    def joined(self, here: Array, there: Array) -> Self:
        """Link two cells both ways."""
        forth, back = once((self._place(here, there), self._place(there, here)))
        return self.replace(
            neighbours=put(put(self.neighbours, there, here, forth), here, there, back),
            count=self.count + 1,
            overflowed=self.overflowed | (jnp.maximum(forth, back) == self.neighbours.shape[1]),
        )

    def on_short_cycle(self) -> Bool[Array, " cells"]:
        """Return which cells lie on a cycle of at most four, so that a way round them is near.

        That is true all over a room, and false in a door or a corridor.
        """
        cells = jnp.arange(len(self.neighbours))
        near = jnp.unstack(self.neighbours, axis=1)
        beyond = [jnp.unstack(self.neighbours[each], axis=1) for each in near]

        def meet(i: int, j: int) -> Array:
            shared = [(a == b) & (a != cells) for a in beyond[i] for b in beyond[j]]
            return reduce(jnp.logical_or, shared) & (near[i] != cells) & (near[j] != cells)

        pairs = combinations(range(len(near)), 2)
        return reduce(jnp.logical_or, (meet(*pair) for pair in pairs), cells < 0)

    def _place(self, cell: Array, other: Array) -> Array:
        """Return where `other` stands among a cell's neighbours, or else the first free place."""
        place = jnp.int32(self.neighbours.shape[1])
        for j, neighbour in reversed(list(enumerate(self.around(cell)))):
            place = jnp.where((neighbour == other) | (neighbour == cell), j, place)
        return place
