"""Returns along a trajectory, and the losses that deep agents share."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxrl_struct.core import Scalar
from jaxrl_struct.ops.temporal_difference import td_target


def lambda_returns(
    rewards: Float[Array, "steps ..."],
    next_values: Float[Array, "steps ..."],
    terminated: Bool[Array, "steps ..."] | bool,
    truncated: Bool[Array, "steps ..."] | bool,
    discount: Scalar,
    trace_decay: Scalar,
    costs: Any = 0.0,
) -> Float[Array, "steps ..."]:
    """Return Gₜ = rₜ + γ ((1 − w) Uₜ + w (Gₜ₊₁ − cₜ)), or rₜ alone after termination.

    U is `next_values`, the worth of what each step led to before any reset. w is λ, but 0 at a
    time limit and at the last step. The cost c is paid on arrival, as for changing option.
    """
    traces = jnp.where(truncated, jnp.zeros(jnp.shape(rewards)), trace_decay).at[-1].set(0.0)
    known = td_target(rewards, discount, (1 - traces) * next_values - traces * costs, terminated)
    shares = jnp.where(terminated, 0.0, discount * traces)

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        earned = step[0] + step[1] * later
        return earned, earned

    return lax.scan(back, jnp.zeros_like(known[0]), (known, shares), reverse=True)[1]


def clipped_surrogate(log_ratio: Array, advantage: Array, clip: Scalar) -> Array:
    """Return PPO's loss, −min(ρ A, clip(ρ, 1 − ε, 1 + ε) A) (Schulman et al. 2017, eq. 7).

    ρ is the action's probability over what it was when acting. At ρ = 1 the gradient is the plain
    policy gradient.
    """
    ratio = jnp.exp(log_ratio)
    is_clipped = jnp.where(advantage > 0, ratio > 1 + clip, ratio < 1 - clip)
    return -advantage * jnp.where(is_clipped, 1 + jnp.sign(advantage) * clip, ratio)


def termination_loss(termination: Array, option_value: Array, value: Array, cost: Scalar) -> Array:
    """Return β (Q(s, o) − V(s) + η), with a gradient through β alone (Harb et al. 2018)."""
    return termination * lax.stop_gradient(option_value - value + cost)
