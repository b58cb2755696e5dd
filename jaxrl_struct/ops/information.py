"""Divergences of an agent's beliefs from the truth, in bits."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def reward_divergence(rewards: Float[Array, " cells"], goal: Int[Array, ""]) -> Float[Array, ""]:
    """Return −log₂(R[goal] / Σₛ R[s]), the divergence of normalised rewards from the goal."""
    return jnp.log2(rewards.sum() / rewards[goal])


def mapping_divergence(
    keys: Float[Array, "keys movements"], mapping: Int[Array, " keys"]
) -> Float[Array, ""]:
    """Return −Σₘ log₂ P(a key that truly gives m | m), where `mapping` has each key's movement."""
    gives = mapping[:, None] == jnp.arange(keys.shape[1])
    return -jnp.log2(jnp.where(gives, keys, 0.0).sum(0)).sum()
