"""The Chinese restaurant process, a prior over partitions with concentration α."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, Int
from scipy import special

from jaxrl_struct.core import Scalar


def crp_log_weight(size: Int[ArrayLike, "..."], concentration: Scalar) -> Float[Array, "..."]:
    """Return a cluster's term in the log prior, log α + log (size − 1)!, or 0 if it is empty."""
    if isinstance(size, np.ndarray):  # known sizes stay out of the compiled loop
        log_factorial = special.gammaln(np.maximum(size, 1))
    else:
        log_factorial = gammaln(jnp.maximum(size, 1))
    return jnp.where(jnp.greater(size, 0), jnp.log(concentration) + log_factorial, 0.0)


def crp_log_prior(labels: Int[Array, " items"], concentration: Scalar) -> Float[Array, ""]:
    """Return the log-probability of the partition that groups items with equal labels."""
    labels = jnp.asarray(labels)
    together = labels[:, None] == labels
    is_first = together.argmax(1) == jnp.arange(len(labels))
    weights = crp_log_weight(is_first * together.sum(1), concentration)
    return weights.sum() - jnp.log(concentration + jnp.arange(len(labels))).sum()


def crp_probabilities(
    sizes: Int[Array, " clusters"], concentration: Scalar
) -> Float[Array, " clusters+1"]:
    """Return the chance that a new item joins each cluster and, last, that it starts its own."""
    weights = jnp.append(jnp.asarray(sizes), concentration)
    return weights / weights.sum()
