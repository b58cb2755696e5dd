"""Choosing among actions or options by their values. Ties are broken at random."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import draw, largest, total


def epsilon_greedy(values: Float[Array, " choices"], epsilon: Scalar) -> Float[Array, " choices"]:
    """Return probabilities: ε spread over all choices above −∞, and 1 − ε over the best."""
    anything, best = 1.0 * (values > -jnp.inf), 1.0 * (values == largest(values))
    return anything * (epsilon / total(anything)) + best * ((1 - epsilon) / total(best))


def falling_epsilon(step: Array, final: Scalar, steps: Array | int) -> Array:
    """Return an ε that falls in a line from 1 to `final` over so many `steps`, and stays there."""
    return final + (1 - final) * jnp.maximum(steps - step, 0) / jnp.maximum(steps, 1)


def draw_epsilon_greedy(
    uniform: Float[Array, ""], values: Float[Array, " choices"], epsilon: Scalar
) -> Int[Array, ""]:
    """Draw from `epsilon_greedy`. The part of `uniform` that did not decide to explore picks."""
    explores = uniform < epsilon
    within = jnp.where(explores, uniform, uniform - epsilon) / jnp.where(
        explores, epsilon, 1 - epsilon
    )
    lowest = jnp.where(explores, jnp.finfo(values.dtype).min, largest(values))
    return draw(jnp.minimum(within, 1 - 2.0**-24), (values >= lowest).astype(values.dtype))
