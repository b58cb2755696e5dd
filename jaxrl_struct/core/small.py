"""Reductions over axes of a few entries, written so that they fuse with their neighbours."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

# On a CPU a reduction is a scalar loop of its own, while slices combine in vector registers.
# Past this length the slices cost more to compile than they save.
MOST_SLICES = 16
TIE = 1e-6


def in_pairs[T](combine: Callable[[T, T], T], parts: Sequence[T]) -> T:
    """Combine the parts as a balanced tree, whose branches a CPU works on at the same time."""
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    return combine(in_pairs(combine, parts[:middle]), in_pairs(combine, parts[middle:]))


def _fold(
    combine: Callable[[Array, Array], Array], whole: Callable[..., Array], x: Array, axis: int
) -> Array:
    if not 0 < x.shape[axis] <= MOST_SLICES:
        return whole(x, axis)
    return in_pairs(combine, jnp.unstack(x, axis=axis))


def total(x: Array, axis: int = 0) -> Array:
    """Return `x.sum(axis)`."""
    return _fold(jnp.add, jnp.sum, x, axis)


def larger(a: Array, b: Array) -> Array:
    """Return the maximum in one instruction; `jnp.maximum` takes three, to pass on NaN in `a`."""
    return jnp.where(a > b, a, b)


def largest(x: Array, axis: int = 0) -> Array:
    """Return `x.max(axis)`, though it may overlook NaN."""
    return _fold(larger, jnp.max, x, axis)


def look_up(table: Array, index: Any) -> Array:
    """Return `table[index]` for indices known to be in range, without wrapping negative ones."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def one_hot(index: Any, shape: int | tuple[int, ...]) -> Bool[Array, "..."]:
    """Return a mask of one entry: an index and a length, or a tuple of each."""
    if isinstance(shape, int):
        return jnp.arange(shape, dtype=jnp.int32) == index
    masks = [
        jnp.expand_dims(one_hot(i, length), [other for other in range(len(shape)) if other != axis])
        for axis, (i, length) in enumerate(zip(index, shape, strict=True))
    ]
    return reduce(jnp.logical_and, masks)


def pick(x: Array, index: Int[Array, ""], axis: int = 0) -> Array:
    """Return `x.take(index, axis)` for an index in range, by selects where the axis is short."""
    if x.shape[axis] > MOST_SLICES:
        return look_up(jnp.moveaxis(x, axis, 0), index)
    return select(jnp.unstack(x, axis=axis), index)


def select(parts: Sequence[Any], index: Int[Array, "..."]) -> Array:
    """Return the part at each index, by selects, which vectorise where a gather does not."""
    picked, *others = parts
    for place, other in enumerate(others, 1):
        picked = jnp.where(index == place, other, picked)
    return picked


def first_largest(x: Float[Array, " options"]) -> Int[Array, ""]:
    """Return the lowest index within `TIE` of the maximum, so that rounding breaks no tie."""
    places = jnp.arange(len(x), dtype=jnp.int32)
    return -largest(jnp.where(x >= largest(x) - TIE, -places, -len(x)))


def where_largest(values: Sequence[Array]) -> Int[Array, ""]:
    """Return the first index of the exact maximum of some numbers."""

    def better(a: Any, b: Any) -> Any:
        return larger(b[0], a[0]), jnp.where(b[0] > a[0], b[1], a[1])

    return in_pairs(better, [(value, jnp.int32(i)) for i, value in enumerate(values)])[1]


def softmax(values: Float[Array, " options"], sharpness: Any = 1.0) -> Float[Array, " options"]:
    """Return probabilities in proportion to exp(sharpness × values), with sharpness ≥ 0."""
    weights = jnp.exp((values - largest(values)) * sharpness)
    return weights * (1 / total(weights))


def log_softmax(logits: Array, axis: int = 0) -> Array:
    """Return log-probabilities along a short axis."""
    shifted = logits - jnp.expand_dims(lax.stop_gradient(largest(logits, axis)), axis)
    return shifted - jnp.expand_dims(jnp.log(total(jnp.exp(shifted), axis)), axis)


def draw(uniform: Float[Array, ""], weights: Float[Array, " options"]) -> Int[Array, ""]:
    """Turn a uniform number in [0, 1) into an index, drawn in proportion to `weights`.

    An entry of weight 0 is never drawn. Weights that hold NaN or sum to 0 give −1, which the
    runner reports, where `jax.random.categorical` would silently give 0.
    """
    if len(weights) <= MOST_SLICES:
        running = list(accumulate(jnp.unstack(weights)))
        passed = sum((uniform * running[-1] >= edge).astype(jnp.int32) for edge in running[:-1])
    else:
        running = jnp.cumsum(weights)
        # Rounding in a parallel cumulative sum can open a gap at an entry of weight 0.
        passed = jnp.argmax((uniform * running[-1] < running) & (weights > 0))
    return jnp.where((running[-1] > 0) & (running[-1] < jnp.inf), passed, -1).astype(jnp.int32)
