"""Exact search over partitions, by a dynamic programme over subsets.

A subset of n items is an integer below 2ⁿ whose bit i is set when it holds item i. A partition
scores the sum of `scores[subset]` over its clusters.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from jaxrl_struct.core.small import in_pairs, larger, largest, look_up, total

MAX_ITEMS = 14


def subset_members(items: int) -> NDArray[np.int32]:
    """Return a table [subset, item] that is 1 where the subset holds the item."""
    subsets = np.arange(2 ** _within_limit(items), dtype=np.int32)
    return (subsets[:, None] >> np.arange(items, dtype=np.int32)) & 1


def subset_sums(values: Array) -> Array:
    """Sum `values[item, ...]` over the items of every subset, giving `[subset, ...]`."""
    members = subset_members(len(values)).T.astype(values.dtype)
    return total(jnp.expand_dims(members, range(2, values.ndim + 1)) * values[:, None])


def best_splits(
    first: Float[Array, " subsets"],
    second: Float[Array, " subsets"],
    items: Int[Array, ""] | int | None = None,
) -> Float[Array, " subsets"]:
    """Return, for every subset U, the maximum of first[T] + second[U − T] over the T ⊆ U.

    There are 3ⁿ such splits. Those of the high items are listed, and those of the lowest four
    are shifts of a row of 16 scores, which a CPU handles as one vector.

    Given a number of `items`, only the subsets of that many lowest items are sure to be worked
    out. It may be traced, but then `grad` cannot pass through.
    """
    width = 2 ** min(_count_items(first), 4)
    low, high = np.arange(width), np.arange(len(first) // width, dtype=np.uint32)
    first, second = jnp.reshape(first, (-1, width)), jnp.tile(jnp.reshape(second, (-1, width)), 2)

    pairs = np.argwhere(high[:, None] & high == 0)
    splits = jnp.asarray(pairs[np.argsort(pairs.sum(1))], jnp.uint32)  # lower items come first

    def include(index: Array, best: Array) -> Array:
        split = look_up(splits, index)
        taken, left, row = look_up(first, split[0]), look_up(second, split[1]), split[0] | split[1]
        sums = [taken[part] + left[width - part : 2 * width - part] for part in range(width)]
        sums = [jnp.where(low & part == part, x, -jnp.inf) for part, x in enumerate(sums)]
        best_of_row = in_pairs(larger, [look_up(best, row), *sums])
        return jax.lax.dynamic_update_index_in_dim(best, best_of_row, row, 0)

    needed = len(splits)
    if items is not None and needed > 1:
        needed = jnp.minimum(3 ** jnp.clip(items - 4, 0, MAX_ITEMS), needed)
    return jax.lax.fori_loop(0, needed, include, jnp.full_like(first, -jnp.inf)).ravel()


def best_partition_scores(scores: Float[Array, " subsets"]) -> Float[Array, " subsets"]:
    """Return B, the score of the best partition of every subset.

    B(∅) = 0, and B(U) = max f(S) + B(U − S) over the S ⊆ U that hold U's highest member.
    """
    scores = jnp.asarray(scores, float)
    best = jnp.zeros(1, scores.dtype)
    for item in range(_count_items(scores)):
        best = jnp.concatenate([best, best_splits(scores[2**item : 2 ** (item + 1)], best)])
    return best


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
    scores = jnp.asarray(scores, float)
    items = _count_items(scores)
    best, subsets = best_partition_scores(scores), jnp.arange(len(scores), dtype=jnp.int32)

    def peel(left: Array, _: None) -> tuple[Array, Array]:
        allowed = (subsets & ~left == 0) & (subsets & left & -left != 0)
        cluster = best_subset(jnp.where(allowed, scores + best[left ^ subsets], -jnp.inf)) & left
        return left ^ cluster, cluster

    _, clusters = jax.lax.scan(peel, subsets[-1], length=items)
    return jnp.argmax((clusters[:, None] >> jnp.arange(items)) & 1, axis=0)


def _maximum(x: Array) -> Array:
    """Return `x.max()`, folding a long axis with elementwise maxima, which vectorise."""
    while len(x) > 16 and len(x) % 8 == 0:
        x = largest(x.reshape(8, -1))
    return largest(x)


def _count_items(scores: Array) -> int:
    if scores.ndim != 1 or len(scores).bit_count() != 1:
        raise ValueError(f"scores needs one entry for each of 2ⁿ subsets, not shape {scores.shape}")
    return _within_limit(len(scores).bit_length() - 1)


def _within_limit(items: int) -> int:
    if items > MAX_ITEMS:
        raise ValueError(f"exact search takes at most {MAX_ITEMS} items, not {items}")
    return items
