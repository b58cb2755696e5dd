"""The product of a Boolean matrix and weights, at the cost of its true entries.

Board games and one-hot states are almost all zeros. A CPU adds up the few rows of weights that
they select several times faster than it multiplies; an accelerator multiplies.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxrl_struct.core.small import in_pairs, look_up
from jaxrl_struct.core.staging import once

_WORD, _MOST_WORDS, _FEWEST_INPUTS = 32, 128, 64
_ROWS_A_PASS = 6


def selected_sum(mask: Bool[Array, "batch inputs"], weights: Float[Array, "inputs width"]) -> Array:
    """Return `mask @ weights`."""
    if not _FEWEST_INPUTS <= len(weights) <= _WORD * _MOST_WORDS:
        return mask @ weights
    return lax.platform_dependent(mask, weights, cpu=_by_rows, default=jnp.matmul)


@jax.custom_vjp
def _by_rows(mask: Array, weights: Array) -> Array:
    return _forward(mask, weights)[0]


def _forward(mask: Array, weights: Array) -> tuple[Array, Any]:
    def add(sums: Array, places: Array) -> Array:
        rows = [weights.at[each].get(mode="fill", fill_value=0) for each in places]
        return sums + in_pairs(jnp.add, rows)

    entries = _true_entries(mask)
    sums = _fold(add, jnp.zeros((len(mask), weights.shape[1]), weights.dtype), *entries)
    return sums, (entries, weights)


def _backward(saved: Any, slopes: Array) -> tuple[None, Array]:
    def spread(sums: Array, places: Array) -> Array:
        # One scatter for all the places would first copy the slopes for each.
        return lax.scan(lambda x, at: (x.at[at].add(slopes, mode="drop"), None), sums, places)[0]

    entries, weights = saved
    return None, _fold(spread, jnp.zeros_like(weights), *entries)


_by_rows.defvjp(_forward, _backward)


def _fold(function: Callable[..., Array], start: Array, places: Array, passes: Array) -> Array:
    return lax.fori_loop(0, passes, lambda turn, x: function(x, look_up(places, turn)), start)


def _true_entries(mask: Array) -> tuple[Int[Array, "passes few batch"], Int[Array, ""]]:
    """Return the places of each row's true entries, a few to a pass, and how many passes hold any.

    A row with fewer entries has places past its end.
    """
    words = _packed(mask)
    count, batch = words.shape
    ends = once(jnp.stack(list(accumulate(lax.population_count(words)))))
    tagged = once(ends * _MOST_WORDS + jnp.arange(count, dtype=jnp.uint32)[:, None])

    def find(turn: Array, places: Array) -> Array:
        ranks = jnp.uint32(turn * _ROWS_A_PASS + 1 + jnp.arange(_ROWS_A_PASS))[:, None]
        # The difference wraps round for words that end too early, so the least is the one sought.
        found = once(in_pairs(jnp.minimum, [each - ranks * _MOST_WORDS for each in tagged]))
        index, later = found % _MOST_WORDS, found // _MOST_WORDS
        word = once(look_up(words.ravel(), index * batch + jnp.arange(batch, dtype=jnp.uint32)))
        bit = jnp.zeros_like(word)
        for half in (16, 8, 4, 2, 1):  # the highest bit that leaves `later` set bits above it
            bit += jnp.uint32(half) * (lax.population_count(word >> (bit + half)) > later)
        place = bit % 8 * -(-mask.shape[1] // 8) + bit // 8 * count + index
        place = jnp.where(ranks <= ends[-1], place, mask.shape[1]).astype(places.dtype)
        return lax.dynamic_update_index_in_dim(places, once(place), turn, 0)

    places = jnp.zeros((-(-mask.shape[1] // _ROWS_A_PASS), _ROWS_A_PASS, batch), jnp.uint16)
    passes = -(-ends[-1].max().astype(jnp.int32) // _ROWS_A_PASS)
    return lax.fori_loop(0, passes, find, places), passes


def _packed(mask: Array) -> UInt32[Array, "words batch"]:
    """With b bytes in n words, word w has entry i b + j n + w as its bit 8 j + i.

    That is the order in which whole slices pack, several times faster than neighbours do.
    """

    def merged(parts: Array, count: int, shift: int, dtype: Any) -> Array:
        padded = jnp.pad(parts, ((0, 0), (0, -parts.shape[1] % count))).astype(dtype)
        slices = enumerate(jnp.split(padded, count, 1))
        return once(in_pairs(jnp.bitwise_or, [part << shift * i for i, part in slices]))

    return once(merged(merged(once(mask), 8, 1, jnp.uint8), 4, 8, jnp.uint32).T)
