"""Passing a tree into a call without its empty arrays."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct


class Packed(struct.PyTreeNode):
    """A tree without its empty arrays.

    XLA turns those into constants, and then crashes on a kernel or a sharded call that has one as
    an argument.
    """

    arrays: list[Any]
    structure: Any = struct.field(pytree_node=False)
    empty: tuple[Any, ...] = struct.field(pytree_node=False)

    @classmethod
    def of(cls, tree: Any) -> Packed:
        """Note the empty arrays' shapes, and drop them."""
        leaves, structure = jax.tree.flatten(tree)
        empty = tuple(None if jnp.size(x) else (x.shape, x.dtype) for x in leaves)
        return cls([x if jnp.size(x) else None for x in leaves], structure, empty)

    def unpacked(self, times: int = 1, over: int = 1) -> Any:
        """Return the tree, with the rows of its empty arrays multiplied by a fraction."""

        def blank(shape: tuple[int, ...], dtype: Any) -> Any:
            return jnp.zeros((shape[0] * times // over, *shape[1:]), dtype)

        pairs = zip(self.arrays, self.empty, strict=True)
        return self.structure.unflatten(x if form is None else blank(*form) for x, form in pairs)
