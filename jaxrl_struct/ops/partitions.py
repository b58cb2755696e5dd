"""Exact search over partitions, by a dynamic programme over subsets.

A subset of n items is an integer below 2ⁿ whose bit i is set when it holds item i. A partition
scores the sum of `scores[subset]` over its clusters.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from jaxrl_struct.core.small import largest, look_up, total

MAX_ITEMS = 14


def subset_members(items: int) -> NDArray[np.int32]:
    """Return a table [subset, item] that is 1 where the subset holds the item."""
    if items > MAX_ITEMS:
        raise ValueError(f"exact search takes at most {MAX_ITEMS} items, not {items}")
    return (np.arange(2**items, dtype=np.int32)[:, None] >> np.arange(items, dtype=np.int32)) & 1


def subset_sums(values: Array) -> Array:
    """Sum `values[item, ...]` over the items of every subset, giving `[subset, ...]`."""
    members = subset_members(len(values)).T.astype(values.dtype)
    return total(jnp.expand_dims(members, range(2, values.ndim + 1)) * values[:, None])


def best_partition_scores(scores: Float[Array, " subsets"]) -> Float[Array, " subsets"]:
    """Return B, the score of the best partition of every subset, in 3ⁿ / 2 additions.

    B(∅) = 0, and B(U) = max f(S) + B(U − S) over the S ⊆ U that hold U's first member.
    """
    scores = jnp.asarray(scores)
    layers, place = _splits_by_size(_count_items(scores))
    best = jnp.zeros(1, scores.dtype)
    for clusters, remainders in layers:
        splits = look_up(scores, clusters) + look_up(best, remainders)
        best = jnp.concatenate([best, _maximum(splits)])
    return look_up(best, place)


def best_subset(scores: Float[Array, " subsets"]) -> Int[Array, ""]:
    """Return the subset with the top score. Of tied ones, take the one with the higher items.

    Ties are routine: at α = 1 a new item is as likely to join a lone item as to stay alone. So
    scores count as tied within 1e-9 in float64, and within a few roundings in float32.
    """
    top = _maximum(scores)
    tolerance = jnp.maximum(1e-9, 8 * jnp.finfo(scores.dtype).eps * (1 + jnp.abs(top)))
    return _maximum(jnp.where(scores >= top - tolerance, np.arange(len(scores), dtype=np.int32), 0))


def best_partition(scores: Float[Array, " subsets"]) -> Int[Array, " items"]:
    """Return each item's cluster in the best partition, numbered in order of first appearance."""
    scores = jnp.asarray(scores)
    items = _count_items(scores)
    best, subsets = best_partition_scores(scores), jnp.arange(len(scores), dtype=jnp.int32)

    def peel(left: Array, _: None) -> tuple[Array, Array]:
        allowed = (subsets & ~left == 0) & (subsets & left & -left != 0)
        cluster = best_subset(jnp.where(allowed, scores + best[left ^ subsets], -jnp.inf)) & left
        return left ^ cluster, cluster

    _, clusters = jax.lax.scan(peel, subsets[-1], length=items)
    return jnp.argmax((clusters[:, None] >> jnp.arange(items)) & 1, axis=0)


def _maximum(x: Array) -> Array:
    """Return `x.max(0)`, folding a long axis with elementwise maxima, which vectorise."""
    while len(x) > 16 and len(x) % 8 == 0:
        x = largest(x.reshape(8, -1, *x.shape[1:]))
    return largest(x)


def _count_items(scores: Array) -> int:
    if scores.ndim != 1 or len(scores).bit_count() != 1:
        raise ValueError(f"scores needs one entry for each of 2ⁿ subsets, not shape {scores.shape}")
    return len(scores).bit_length() - 1


@cache
def _splits_by_size(items: int) -> tuple[list[tuple[NDArray, NDArray]], NDArray]:
    """List, for the subsets of each size, every split into a first cluster and a remainder.

    Remainders are given by `place`, a subset's position when all are sorted by size.
    """
    members = subset_members(items)
    sizes = members.sum(1)
    place = np.argsort(np.argsort(sizes, kind="stable")).astype(np.int32)
    layers = []
    for size in range(1, items + 1):
        subsets = np.flatnonzero(sizes == size)
        bits = 1 << np.nonzero(members[subsets])[1].reshape(-1, size)
        remainders = subset_members(size - 1) @ bits[:, 1:].T
        layers.append(((subsets ^ remainders).astype(np.int32), place[remainders]))
    return layers, place
