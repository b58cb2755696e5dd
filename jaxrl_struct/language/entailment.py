"""Generated pairs of sentences, in the form of SNLI."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.language.sentences import drawn_nouns, ordering

LABELS = ("entailment", "neutral", "contradiction")
"""The labels, in the order of their numbers."""


def entailment_pair(key: PRNGKeyArray, held_out: Any = False) -> dict[str, Array]:
    """Return a `premise` that orders 2 to 4 nouns, a `hypothesis` that orders two, and its `label`.

    The hypothesis has the same order, or a noun that the premise lacks, or the opposite order.
    `first` is the noun that the premise asks for first.
    """
    noun_key, key = jax.random.split(key)
    size, kind, one, other, *tosses = jax.random.uniform(key, (7,))
    count, label = 2 + jnp.int32(3 * size), jnp.int32(3 * kind)
    nouns, a = drawn_nouns(noun_key, count, held_out), jnp.int32(one * count)
    b = (a + 1 + jnp.int32(other * (count - 1))) % count
    places = jnp.where(label == 1, jnp.stack([a, count]), jnp.sort(jnp.stack([a, b])))
    swapped = jnp.where(label == 1, tosses[0] < 0.5, label == 2)
    return {
        "premise": ordering(nouns, count, tosses[1] < 0.5),
        "hypothesis": ordering(nouns[jnp.where(swapped, places[::-1], places)], 2, tosses[2] < 0.5)[
            :4
        ],
        "label": label,
        "first": nouns[0],
    }
