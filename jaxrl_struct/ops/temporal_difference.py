"""Temporal-difference rules, for one transition."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import softmax


def td_target(
    reward: Scalar, discount: Scalar, next_value: Array, terminated: Bool[Array, ""] | bool
) -> Array:
    """Return r + γ V(s′), or r after termination. A time limit is no termination."""
    return reward + jnp.where(terminated, 0.0, discount * next_value)


def option_arrival_value(option_value: Array, best_value: Array, termination: Array) -> Array:
    """Return U(s′, o) = (1 − β) Q(s′, o) + β max Q(s′, ·), the worth of arriving in an option."""
    return (1 - termination) * option_value + termination * best_value


def reinforced(preferences: Array, action: Array, amount: Array, temperature: Scalar) -> Array:
    """Return θ + amount × (onehot(a) − π), with π = softmax(θ / T).

    This is the policy gradient without its factor 1 / T, as in option-critic's authors' code.
    """
    return preferences + amount * log_softmax_slope(preferences, action, temperature)


def log_softmax_slope(preferences: Array, action: Array, temperature: Scalar) -> Array:
    """Return onehot(a) − π, with π = softmax(θ / T): the gradient of ln π(a) in θ / T."""
    return (jnp.arange(len(preferences)) == action) - softmax(preferences, 1 / temperature)
