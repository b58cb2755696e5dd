"""Policies as log-probabilities along the last axis, exact even where a probability underflows."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxrl_struct.core import Scalar, small
from jaxrl_struct.core.small import largest, total

# A part of weight 0 may be far likelier than the rest. The slope in its weight stops at e⁴⁰.
_STEEPEST = 40.0


def log_softmax(
    preferences: Float[Array, "... actions"], available: Bool[Array, " actions"] | bool = True
) -> Float[Array, "... actions"]:
    """Return log-probabilities over the available actions, and −∞ for the others."""
    return small.log_softmax(jnp.where(available, preferences, -jnp.inf), axis=-1)


def log_mixture(
    weights: Float[Array, " parts"], policies: Float[Array, "parts actions"]
) -> Float[Array, " actions"]:
    """Return log Σₖ weights[k] exp(policies[k])."""
    top = lax.stop_gradient(largest(jnp.where(weights[:, None] > 0, policies, -jnp.inf)))
    possible = top != -jnp.inf
    relative = jnp.minimum(policies - jnp.where(possible, top, 0), _STEEPEST)
    return top + jnp.log(jnp.where(possible, total(weights[:, None] * jnp.exp(relative)), 1))


def softmax_mixture(
    weights: Float[Array, " parts"],
    preferences: Float[Array, "parts actions"],
    available: Bool[Array, " actions"],
    lapse: Scalar = 0.0,
) -> Float[Array, " actions"]:
    """Return the log of (1 − ε) Σₖ weights[k] softmax(preferences[k]) + ε / available actions."""
    uniform = jnp.where(available, -jnp.log(total(1.0 * available)), -jnp.inf)
    policies = jnp.concatenate([log_softmax(preferences, available), uniform[None]])
    return log_mixture(jnp.append((1 - lapse) * weights, lapse), policies)
