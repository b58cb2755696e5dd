"""Distributions over actions or options. Each array has its choices along the first axis."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int

from jaxrl_struct import ops
from jaxrl_struct.agents.deep.model import SPREAD, Outputs
from jaxrl_struct.core.small import log_softmax, total

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def chosen(values: Float[Array, "choices ..."], index: Int[Array, "..."]) -> Array:
    """Return each sample's entry. A sum of masked values, whose gradient needs no scatter."""
    places = jnp.arange(len(values)).reshape(-1, *(1,) * (values.ndim - 1))
    return total(jnp.where(places == index, values, 0))


def drawn(uniform: Float[Array, " envs"], chances: Float[Array, "choices envs"]) -> Array:
    """Return an index for each environment."""
    return jax.vmap(ops.draw, (0, 1))(uniform, chances)


class Softmax(NamedTuple):
    """A choice among a few, given as log-probabilities."""

    logs: Float[Array, "choices ..."]

    @classmethod
    def of(cls, logits: Array) -> Softmax:
        """Normalise some logits."""
        return cls(log_softmax(logits))

    def draw(self, noise: Array) -> Array:
        return drawn(noise[0], jnp.exp(self.logs))

    def log_probability(self, index: Array) -> Array:
        return chosen(self.logs, index)

    def entropy(self) -> Array:
        return -total(jnp.exp(self.logs) * self.logs)


class Gaussian(NamedTuple):
    """Independent normal components. Actions have theirs along the last axis."""

    mean: Float[Array, "components ..."]
    log_spread: Float[Array, "components ..."]

    def draw(self, noise: Array) -> Array:
        return (self.mean + jnp.exp(self.log_spread) * ndtri(noise)).T

    def log_probability(self, action: Array) -> Array:
        distance = (jnp.moveaxis(action, -1, 0) - self.mean) * jnp.exp(-self.log_spread)
        return -total(distance**2 / 2 + self.log_spread + _LOG_ROOT_TWO_PI)

    def entropy(self) -> Array:
        return total(jnp.broadcast_to(self.log_spread + _LOG_ROOT_TWO_PI + 0.5, self.mean.shape))


def policy_of(outputs: Outputs, option: Any = None) -> Softmax | Gaussian:
    """Return the distribution of actions, within each sample's `option` if there are options."""

    def within(name: str) -> Array:
        return outputs[name] if option is None else chosen(outputs[name], option)

    if SPREAD in outputs:
        return Gaussian(within("policy"), within(SPREAD))
    return Softmax.of(within("policy"))
