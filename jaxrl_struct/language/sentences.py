"""The teacher's words (after Mikolov et al. 2015), and sentences that order nouns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.core import Interval

NOUNS = ("apple", "ball", "cat", "dog", "egg", "fish", "goat", "hat")
"""The things that can be named, which are tokens 1 to 8."""

WORDS = (
    "",
    *NOUNS,
    *("say", "not", "then", "after", "fetch", "move", "look", "pick", "see", "moved", "taken"),
)
"""Each token's word. Token 0 is silence, and also padding."""

SAY, NOT, THEN, AFTER, FETCH, MOVE, LOOK, PICK, SEE, MOVED, TAKEN = range(
    1 + len(NOUNS), len(WORDS)
)
LONGEST = 8


def drawn_nouns(key: PRNGKeyArray, count: Any, held_out: Any = None) -> Int[Array, "8"]:
    """Return all nouns in random order.

    If `held_out` is True or False, the first `count` (2 to 4) are, or are not, among the fifth of
    such orders that is set aside for tests.
    """
    if held_out is None:
        return 1 + jax.random.permutation(key, len(NOUNS)).astype(jnp.int32)
    order_key, first_key = jax.random.split(key)
    nouns = drawn_nouns(order_key, count)
    # Renaming the nouns in a cycle keeps the draw uniform, and gives eight orders to choose from.
    orders = (nouns + jnp.arange(len(NOUNS), dtype=jnp.int32)[:, None]) % len(NOUNS) + 1
    fits = is_held_out(orders, count) == held_out
    return orders[(fits + jax.random.uniform(first_key, fits.shape)).argmax()]


def is_held_out(nouns: Int[Array, "... nouns"], count: Any) -> Array:
    """Return whether the order of the first `count` nouns is one of those for tests.

    Of the eight orders that differ by a cycle of the nouns, one or two are.
    """
    steps = (nouns[..., 1:4] - nouns[..., :1]) % len(NOUNS) * (jnp.arange(1, 4) < count)
    code = (steps * np.array([1, 11, 29])).sum(-1)
    return (nouns[..., 0] + code) % len(NOUNS) < 1 + (code % 5 < 3)


def ordering(nouns: Array, count: Any, backwards: Any) -> Int[Array, "8"]:
    """Return "say A then B ..." for the first `count` nouns, or "say ... B after A"."""
    place = jnp.arange(LONGEST)
    named = nouns[jnp.where(backwards, count - 1 - place // 2, place // 2)]
    joint = jnp.where(place == 0, SAY, jnp.where(backwards, AFTER, THEN))
    return jnp.int32(jnp.where(place % 2, named, joint) * (place < 2 * count))


def as_text(tokens: Any) -> str:
    """Return a sentence's words."""
    tokens = Interval(0, len(WORDS) - 1, integer=True, ranks=(1,))("tokens", tokens)
    return " ".join(WORDS[token] for token in tokens if token)
