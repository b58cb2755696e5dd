"""Value iteration on a deterministic graph."""

from functools import reduce
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int

from jaxrl_struct.core import Scalar
from jaxrl_struct.core.batching import with_batch_axes
from jaxrl_struct.core.small import larger

MAX_SWEEPS = 100_000


def arrival_values(
    rewards: Float[Array, " cells"],
    successors: Int[Array, "cells moves"],
    discount: Scalar,
    tolerance: Scalar = 0.01,
) -> Float[Array, " cells"]:
    """Return R[s] + γ V[s], what it is worth to arrive in each cell; Q[s, m] is this at s′.

    From V = 0, sweep the cells in index order and in place, V[s] ← maxₘ R[s′] + γ V[s′] with
    s′ = `successors[s, m]`. Stop after the first sweep that changes no V by more than `tolerance`.
    """
    rewards, successors = jnp.asarray(rewards, float), jnp.asarray(successors)
    chex.assert_shape(successors, (*rewards.shape, None))
    discount, tolerance = (jnp.asarray(x, rewards.dtype) for x in (discount, tolerance))
    return _differentiable(rewards, discount, tolerance, successors)


def _sweeps(rewards: Array, discount: Array, tolerance: Array, successors: Array) -> Array:
    """Plan for one problem, or for many on one graph along trailing axes."""
    successors = successors.astype(jnp.uint32)  # unsigned indices need no wrapping
    threshold = discount * tolerance

    def row(table: Array, cell: Any) -> Array:
        return lax.dynamic_index_in_dim(table, cell, keepdims=False)

    def sweep(carry: tuple[Array, Array, Any]) -> tuple[Array, Array, Any]:
        values, last_change, count = carry

        def back_up(values: Array, cell: Any, change: Array) -> tuple[Array, Array, Array]:
            best = reduce(larger, [row(values, to) for to in row(successors, cell)])
            old = row(values, cell)
            new = jnp.where(last_change > threshold, row(rewards, cell) + discount * best, old)
            return values, new, larger(change, jnp.abs(new - old))

        def visit(cell: Any, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            # Writing the previous cell's value before reading lets XLA update without a copy.
            values, previous, change = carry
            return back_up(values.at[cell - 1].set(previous), cell, change)

        first = back_up(values, 0, jnp.zeros_like(last_change))
        values, last, change = lax.fori_loop(jnp.uint32(1), jnp.uint32(len(values)), visit, first)
        return values.at[-1].set(last), change, count + 1

    def unsettled(carry: tuple[Array, Array, Any]) -> Array:
        return jnp.any(carry[1] > threshold) & (carry[2] < MAX_SWEEPS)

    return lax.while_loop(unsettled, sweep, (rewards, jnp.full_like(rewards[0], jnp.inf), 0))[0]


_batchable = custom_vmap(lambda *problem: _sweeps(*problem))


@_batchable.def_vmap
def _batch_last(size: int, batched: list[bool], *problem: Array) -> tuple[Array, bool]:
    """Put the batch axis last, where a CPU's vector units work on many problems at once."""
    problem = with_batch_axes(size, batched, problem)
    *numbers, graphs = problem

    def on_one_graph() -> Array:
        rewards, discount, tolerance = (jnp.moveaxis(x, 0, -1) for x in numbers)
        return jnp.moveaxis(_sweeps(rewards, discount, tolerance, graphs[0]), -1, 0)

    if not batched[-1]:
        return on_one_graph(), True
    # Each agent carries its own copy of the map, but the copies are nearly always equal.
    shared = jnp.bitwise_or.reduce((graphs ^ graphs[0]).ravel()) == 0
    return lax.cond(shared, on_one_graph, lambda: jax.vmap(_sweeps)(*problem)), True


_differentiable = jax.custom_jvp(lambda *problem: _batchable(*problem))


def _tangent(problem: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    """Differentiate by explicit Jacobians, since `grad` cannot run a while loop backwards."""
    values = _differentiable(*problem)
    change = jnp.zeros_like(values)
    for index, tangent in enumerate(tangents[:2]):
        if not isinstance(tangent, SymbolicZero):
            jacobian = jax.jacfwd(_sweeps, index)(*problem)
            change += jnp.tensordot(jacobian, tangent, tangent.ndim, precision="highest")
    return values, change


_differentiable.defjvp(_tangent, symbolic_zeros=True)
