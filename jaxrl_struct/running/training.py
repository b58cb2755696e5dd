"""Gradient descent on any loss, for models that learn from data and not by acting."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.core import COUNT, NON_NEGATIVE, POSITIVE, rate_at
from jaxrl_struct.core.fields import is_traced
from jaxrl_struct.running.devices import full_precision
from jaxrl_struct.running.failures import FailedRunsError


@full_precision()
def train[Weights](
    key: PRNGKeyArray,
    weights: Weights,
    loss: Callable[[Weights, PRNGKeyArray], Float[Array, ""]],
    *,
    updates: int,
    learning_rate: Any = 0.001,
    max_gradient_norm: Any = None,
) -> tuple[Weights, Float[Array, " updates"]]:
    """Minimise `loss(weights, key)` with Adam, and return the weights and each update's loss.

    The loss draws its own batch with the key. This is a pure function, so `map_runs` can sweep it.
    Outside a JAX transformation, a run that turns non-finite raises `FailedRunsError`.

    Args:
        learning_rate: A number, or an optax schedule of the count of updates.
        max_gradient_norm: A longer gradient is shortened to this.
    """
    keys = jax.random.split(key, int(COUNT("updates", updates)))
    if not is_traced(first_rate := rate_at(learning_rate, 0)):
        NON_NEGATIVE("learning_rate", first_rate)
    optimiser = optax.adam(learning_rate)
    if max_gradient_norm is not None:
        if not is_traced(max_gradient_norm):
            POSITIVE("max_gradient_norm", max_gradient_norm)
        optimiser = optax.chain(optax.clip_by_global_norm(max_gradient_norm), optimiser)

    def update(now: Any, key: PRNGKeyArray) -> Any:
        value, slopes = jax.value_and_grad(loss)(now[0], key)
        change, moments = optimiser.update(slopes, now[1])
        return (optax.apply_updates(now[0], change), moments), value

    start: Any = weights
    (weights, _), losses = lax.scan(update, (start, optimiser.init(start)), keys)
    results = jax.tree.leaves((weights, losses))
    if not is_traced(results) and not all(jnp.isfinite(x).all() for x in results):
        raise FailedRunsError(
            "training turned non-finite; check the data, or lower learning_rate", {"loss": losses}
        )
    return weights, losses
