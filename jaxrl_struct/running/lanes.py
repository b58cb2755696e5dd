"""Four ways to hold runs side by side, behind one interface."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxrl_struct.core.staging import opaque, when
from jaxrl_struct.running.writes import with_writes_in_place

type Serve[T] = Callable[[T, Any, Any], T]
"""(carry, lane, rank among the lanes being served) -> carry."""


@dataclasses.dataclass(frozen=True)
class Lanes:
    """Lanes that step together and are served together, under a mask."""

    count: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes of everything held for each lane."""
        return (self.count,)

    def on_all[T](self, function: Callable[..., T]) -> Callable[..., T]:
        """Lift a function of one lane to all of them."""
        return jax.vmap(function)

    def on_served[T](self, function: Callable[..., T]) -> Callable[..., T]:
        """Lift a function of one lane to what `take` returns."""
        return jax.vmap(function)

    def serve[T](self, mask: Array, serve: Serve[T], carry: T) -> T:
        """Call `serve` for the lanes in `mask`."""
        lanes = jnp.where(mask, jnp.arange(self.count), self.count)
        return when(mask.any(), lambda carry: serve(carry, lanes, jnp.cumsum(mask) - 1), carry)

    def update[T](self, tree: T, lane: Any, function: Callable[[T], T]) -> T:
        """Apply a function of one lane to those being served, writing only what it changes."""
        leaves, structure = jax.tree.flatten(tree)

        def changes(held: T) -> dict[int, Array]:
            pairs = zip(jax.tree.leaves(held), jax.tree.leaves(function(held)), strict=True)
            return {index: new for index, (old, new) in enumerate(pairs) if new is not old}

        for index, new in self.on_served(changes)(self.take(tree, lane)).items():
            leaves[index] = self.put(leaves[index], lane, new)
        return jax.tree.unflatten(structure, leaves)

    def served(self, lane: Any) -> Any:
        """Return which entries of `lane` stand for lanes in the mask."""
        return lane < self.count

    def take[T](self, tree: T, lane: Any) -> T:
        """Return what the lanes being served hold."""
        return tree

    def put[T](self, tree: T, lane: Any, new: T) -> T:
        """Replace what the lanes being served hold."""

        def choose(old: Array, new: Array) -> Array:
            return jnp.where(jnp.expand_dims(self.served(lane), range(1, old.ndim)), new, old)

        return jax.tree.map(choose, tree, new)


@dataclasses.dataclass(frozen=True)
class ServedInBatches(Lanes):
    """Lanes of which those in need are gathered, `batch` at a time. Suits accelerators."""

    batch: int = 1

    def serve[T](self, mask: Array, serve: Serve[T], carry: T) -> T:
        ranks, places = jnp.cumsum(mask, dtype=jnp.int32), jnp.arange(self.batch, dtype=jnp.int32)

        def serve_batch(turn: Array, carry: T) -> T:
            rank = turn * self.batch + places
            lanes = jnp.searchsorted(ranks, rank + 1, method="scan_unrolled")
            return serve(carry, lanes, rank)

        return lax.fori_loop(0, -(-ranks[-1] // self.batch), serve_batch, carry)

    def take[T](self, tree: T, lane: Any) -> T:
        return jax.tree.map(lambda x: x.at[lane].get(mode="clip"), tree)

    def put[T](self, tree: T, lane: Any, new: T) -> T:
        return jax.tree.map(lambda x, y: x.at[lane].set(y, mode="drop"), tree, new)


@dataclasses.dataclass(frozen=True)
class ServedInTurn(Lanes):
    """Lanes that step together, but only those that need it pay for starting an episode."""

    def on_all[T](self, function: Callable[..., T]) -> Callable[..., T]:
        return jax.vmap(with_writes_in_place(function))

    def on_served[T](self, function: Callable[..., T]) -> Callable[..., T]:
        return opaque(function)

    def serve[T](self, mask: Array, serve: Serve[T], carry: T) -> T:
        lanes = np.arange(self.count, dtype=np.uint32)

        def first_from(lane: Any) -> Array:
            return jnp.min(jnp.where(mask & (lanes >= lane), lanes, np.uint32(self.count)))

        def serve_one(loop: tuple[Array, Array, T]) -> tuple[Array, Array, T]:
            lane, rank, carry = loop
            return first_from(lane + 1), rank + 1, serve(carry, lane, rank)

        start = first_from(0), jnp.int32(0), carry
        return lax.while_loop(lambda loop: loop[0] < self.count, serve_one, start)[2]

    def served(self, lane: Any) -> Any:
        return True

    def take[T](self, tree: T, lane: Any) -> T:
        return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, lane, keepdims=False), tree)

    def put[T](self, tree: T, lane: Any, new: T) -> T:
        return jax.tree.map(lambda x, y: lax.dynamic_update_index_in_dim(x, y, lane, 0), tree, new)


@dataclasses.dataclass(frozen=True)
class OneLane(Lanes):
    """One run at a time, with no batch axis: table look-ups stay loads and branches stay jumps."""

    count: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    def on_all[T](self, function: Callable[..., T]) -> Callable[..., T]:
        return with_writes_in_place(function)

    def on_served[T](self, function: Callable[..., T]) -> Callable[..., T]:
        return function

    def serve[T](self, mask: Array, serve: Serve[T], carry: T) -> T:
        return when(mask, lambda carry: serve(carry, 0, 0), carry)

    def served(self, lane: Any) -> Any:
        return True

    def put[T](self, tree: T, lane: Any, new: T) -> T:
        return new
