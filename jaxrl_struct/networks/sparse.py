"""The product of a Boolean matrix and weights, at the cost of its true entries.

Board games and one-hot states are almost all zeros. A CPU adds up the few rows of weights that
they select several times faster than it multiplies; an accelerator multiplies.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct.core.small import in_pairs
from jaxrl_struct.core.staging import once

_FEWEST_INPUTS, _MOST_INPUTS = 64, 4096
_WORD, _ROWS_A_PASS = 32, 6
_IN_RANGE: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def selected_sum(mask: Bool[Array, "batch inputs"], weights: Float[Array, "inputs width"]) -> Array:
    """Return `mask @ weights`."""
    if not _FEWEST_INPUTS <= len(weights) <= _MOST_INPUTS:
        return mask @ weights
    return lax.platform_dependent(mask, weights, cpu=_by_rows, default=jnp.matmul)


@jax.custom_vjp
def _by_rows(mask: Array, weights: Array) -> Array:
    return _forward(mask, weights)[0]


def _forward(mask: Array, weights: Array) -> tuple[Array, Any]:
    def add(sums: Array, places: Array) -> Array:
        rows = [weights.at[each].get(mode="fill", fill_value=0) for each in places]
        return sums + in_pairs(jnp.add, rows)

    entries = _Entries.of(mask)
    sums = entries.fold(add, jnp.zeros((len(mask), weights.shape[1]), weights.dtype))
    return sums, (entries, weights)


def _backward(saved: Any, slopes: Array) -> tuple[None, Array]:
    def spread(sums: Array, places: Array) -> Array:
        # One scatter for all the places would first copy the slopes for each.
        return lax.scan(lambda x, each: (x.at[each].add(slopes, mode="drop"), None), sums, places)[
            0
        ]

    entries, weights = saved
    return None, entries.fold(spread, jnp.zeros_like(weights))


_by_rows.defvjp(_forward, _backward)


class _Entries(struct.PyTreeNode):
    """A mask packed into words, with the count of true entries up to the end of each word."""

    words: Int[Array, "words batch"]
    ends: Int[Array, "words batch"]

    @classmethod
    def of(cls, mask: Array) -> "_Entries":
        padded = jnp.pad(mask, ((0, 0), (0, -mask.shape[1] % _WORD))).astype(jnp.uint8)
        # Four flags make an integer, and eight of those interleave into a word.
        fours = lax.bitcast_convert_type(padded.reshape(len(mask), -1, 8, 4), jnp.uint32)
        words = in_pairs(jnp.bitwise_or, [fours[..., i] << i for i in range(8)]).T
        return cls(words, jnp.cumsum(lax.population_count(words).astype(jnp.int32), 0))

    def fold(self, function: Any, start: Array) -> Array:
        """Pass `function` the places of a few entries of each row at a time, until none is left."""

        def next_few(turn: Array, result: Array) -> Array:
            ranks = turn * _ROWS_A_PASS + jnp.arange(_ROWS_A_PASS, dtype=jnp.int32)
            return function(result, once(self._places(ranks[:, None])))

        return lax.fori_loop(0, -(-self.ends[-1].max() // _ROWS_A_PASS), next_few, start)

    def _places(self, ranks: Array) -> Array:
        """Return where each row has its entry of each rank, or a place past its end."""
        index = once(in_pairs(jnp.add, [(end <= ranks).astype(jnp.int32) for end in self.ends]))
        at = jnp.minimum(index, len(self.words) - 1), jnp.arange(self.words.shape[1])
        word, later = self.words.at[at].get(**_IN_RANGE), self.ends.at[at].get(**_IN_RANGE) - ranks
        word, later = once((word, later))
        bit = jnp.zeros_like(word)
        for half in (16, 8, 4, 2, 1):  # the highest bit from which `later` set bits are left
            bit += jnp.uint32(half) * (lax.population_count(word >> (bit + half)) >= later)
        bit = bit.astype(jnp.int32)
        return _WORD * index + 4 * (bit & 7) + (bit >> 3)
