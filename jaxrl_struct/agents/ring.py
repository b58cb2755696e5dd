"""A buffer of the newest rows, for agents that replay single steps or whole options."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct.agents.tabular import at, put


class Ring(struct.PyTreeNode):
    """Rows that are any pytree, and how many were ever added."""

    rows: Any
    added: Int[Array, ""]

    @classmethod
    def empty(cls, like: Any, capacity: int) -> Self:
        """Return a ring for rows shaped `like` this one."""
        rows = jax.tree.map(lambda x: jnp.zeros_like(x, shape=(capacity, *x.shape)), like)
        return cls(rows, jnp.int32(0))

    @property
    def capacity(self) -> int:
        """How many rows it keeps."""
        return len(jax.tree.leaves(self.rows)[0])

    def with_row(self, row: Any) -> Self:
        """Return the ring with a row written over its oldest."""
        slot = self.added % self.capacity
        rows = jax.tree.map(lambda x, y: put(x, jnp.asarray(y, x.dtype), slot), self.rows, row)
        return self.replace(rows=rows, added=self.added + 1)

    def with_rows(self, rows: Any, kept: Bool[Array, " rows"]) -> Self:
        """Return the ring with those of some rows that are `kept`, which must fit in it."""
        counts = self.added + jnp.cumsum(kept, dtype=jnp.int32)
        slots = jnp.where(kept, (counts - 1) % self.capacity, self.capacity)
        rows = jax.tree.map(lambda x, y: x.at[slots].set(y, mode="drop"), self.rows, rows)
        return self.replace(rows=rows, added=counts[-1])

    def slots(self, uniforms: Float[Array, "..."]) -> Int[Array, "..."]:
        """Turn uniform numbers into the places of rows."""
        return (uniforms * jnp.minimum(self.added, self.capacity)).astype(jnp.int32)

    def row(self, uniform: Float[Array, ""]) -> Any:
        """Draw one row."""
        slot = self.slots(uniform)
        return jax.tree.map(lambda x: at(x, slot), self.rows)
