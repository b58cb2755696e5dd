"""Reading and writing an external memory (Graves et al. 2014, 2016). Leading axes broadcast."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Memory = Float[Array, "... slots width"]
Weighting = Float[Array, "... slots"]
_TINY = 1e-12


def by_content(memory: Memory, key: Float[Array, "... width"], strength: Array) -> Weighting:
    """Return softmax(β cos(k, Mᵢ)). `strength` has a last axis of 1."""
    squares = (memory**2).sum(-1) * (key**2).sum(-1, keepdims=True)
    return jax.nn.softmax(
        strength * (memory * key[..., None, :]).sum(-1) * lax.rsqrt(squares + 1e-6)
    )


def shifted(weights: Weighting, shifts: Float[Array, "... 3"], sharpness: Array) -> Weighting:
    """Move a weighting round by −1, 0 and 1 in these shares, raise it to γ, and normalise."""
    moved = sum(shifts[..., i, None] * jnp.roll(weights, i - 1, -1) for i in range(3))
    return jax.nn.softmax(sharpness * jnp.log(moved + _TINY))


def written(memory: Memory, weights: Weighting, erase: Array, add: Array) -> Memory:
    """Return M (1 − w eᵀ) + w vᵀ."""
    return memory + weights[..., None] * (add[..., None, :] - memory * erase[..., None, :])


def recalled(memory: Memory, weights: Weighting) -> Float[Array, "... width"]:
    """Return Mᵀ w."""
    return (weights[..., None] * memory).sum(-2)


def by_allocation(usage: Weighting) -> Weighting:
    """Return aⱼ = (1 − uⱼ) ∏ uₗ over the slots less used than j, or as little and earlier.

    Comparing all pairs stands in for the paper's sort, and likewise passes no gradient.
    """
    own, other, order = usage[..., :, None], usage[..., None, :], jnp.arange(usage.shape[-1])
    is_before = (other < own) | ((other == own) & (order < order[:, None]))
    return (1 - usage) * jnp.where(is_before, other, 1).prod(-1)


def linked(links: Array, precedence: Weighting, weights: Weighting) -> tuple[Array, Weighting]:
    """Return L, how far slot j was written just after slot k, and p, after one more write."""
    rows, columns = weights[..., :, None], weights[..., None, :]
    links = (1 - rows - columns) * links + rows * precedence[..., None, :]
    precedence = (1 - weights.sum(-1, keepdims=True)) * precedence + weights
    return links * (1 - jnp.eye(weights.shape[-1])), precedence
