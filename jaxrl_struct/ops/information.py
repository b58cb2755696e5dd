"""Entropies of sequences, and divergences of an agent's beliefs from the truth, in bits."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxrl_struct.core.fields import is_traced

Symbols = Int[ArrayLike, " items"] | list[int]


def alike(**sequences: Symbols) -> list[Bool[Array, "items items"]]:
    """Return, for each of some equally long sequences, which pairs of its items are equal."""
    arrays = {name: _numbered(symbols) for name, symbols in sequences.items()}
    shapes = {name: x.shape for name, x in arrays.items()}
    if len(set(shapes.values())) > 1 or any(x.ndim != 1 or not x.size for x in arrays.values()):
        raise ValueError(f"give one symbol for each of one or more items, not the shapes {shapes}")
    return [x[:, None] == x for x in arrays.values()]


def _numbered(symbols: Any) -> Array:
    """Return symbols as numbers, if they are letters or words."""
    if is_traced(symbols) or np.asarray(symbols).dtype.kind not in "OSU":
        return jnp.asarray(symbols)
    return jnp.asarray(np.unique(symbols, return_inverse=True)[1])


def conditional_entropy(symbols: Symbols, given: Symbols) -> Float[Array, ""]:
    """Return H(symbol | given) of an item drawn uniformly from two paired sequences."""
    same, same_given = alike(symbols=symbols, given=given)
    return jnp.log2(same_given.sum(1) / (same & same_given).sum(1)).mean()


def mutual_information(one: Symbols, other: Symbols) -> Float[Array, ""]:
    """Return H(one) − H(one | other) of an item drawn uniformly from two paired sequences."""
    nothing = jnp.zeros_like(_numbered(one))
    return conditional_entropy(one, nothing) - conditional_entropy(one, other)


def reward_divergence(rewards: Float[Array, " cells"], goal: Int[Array, ""]) -> Float[Array, ""]:
    """Return −log₂(R[goal] / Σₛ R[s]), the divergence of normalised rewards from the goal."""
    return jnp.log2(rewards.sum() / rewards[goal])


def mapping_divergence(
    keys: Float[Array, "keys movements"], mapping: Int[Array, " keys"]
) -> Float[Array, ""]:
    """Return −Σₘ log₂ P(a key that truly gives m | m), where `mapping` has each key's movement."""
    gives = mapping[:, None] == jnp.arange(keys.shape[1])
    return -jnp.log2(jnp.where(gives, keys, 0.0).sum(0)).sum()
