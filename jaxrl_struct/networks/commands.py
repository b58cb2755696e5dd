"""Features of each command that an agent could give, in a scene of objects."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from jaxrl_struct.core.small import largest, total
from jaxrl_struct.core.staging import opaque
from jaxrl_struct.networks.trunks import he_normal

_PARTS = ("objects", "present", "pairs", "commands")


class CommandNetwork(nn.Module):
    """Ψ(s, a) of Usunier et al. (2017): each object is read as seen from each command, and pooled.

    An observation is a dict with `objects` [objects, f], the mask `present` [objects], `pairs`
    [actions, objects, p] and `commands` [actions, c]. Since `by_action` is set, agents score all
    actions with the same weights.
    """

    width: int = 32
    by_action: ClassVar[bool] = True

    @nn.compact
    def __call__(self, obs: Any) -> Float[Array, "batch actions width"]:
        if not isinstance(obs, Mapping) or not obs.keys() >= set(_PARTS):
            raise ValueError(f"CommandNetwork needs observations with {_PARTS}, as Battle's are")

        def dense(x: Array, use_bias: bool = True) -> Array:
            return nn.Dense(self.width, use_bias, kernel_init=he_normal)(x)

        # Objects come first, so that pooling adds whole slices.
        objects, present = obs["objects"].swapaxes(0, 1), obs["present"].T[..., None, None]
        pairs = jnp.moveaxis(obs["pairs"], 2, 0)
        x = _on_all(_elu, dense(objects)[:, :, None] + dense(pairs, False))
        x = _on_all(jnp.tanh, dense(x))
        mean = total(jnp.where(present, x, 0)) / jnp.maximum(present.sum(0), 1)
        joined = jnp.concatenate([mean, largest(jnp.where(present, x, -1)), obs["commands"]], -1)
        return nn.relu(dense(_on_all(_elu, dense(joined))))

    @nn.nowrap
    def narrowed(self, obs: Any, action: Int[Array, " batch"]) -> Any:
        """Return the observations as if `action` were the only command."""
        rows = jnp.arange(len(action))
        return obs | {name: obs[name][rows, action][:, None] for name in ("pairs", "commands")}


def _on_all(function: Any, x: Array) -> Array:
    """Apply a function in one long loop; on a CPU one along a short last axis stays scalar."""
    return opaque(function)(x.ravel()).reshape(x.shape)


def _elu(x: Array) -> Array:
    """flax's calls `expm1`, which takes a CPU several times as long."""
    return jnp.where(x > 0, x, jnp.exp(jnp.where(x > 0, 0, x)) - 1)
