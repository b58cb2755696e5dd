"""Features of each command that an agent could give, in a scene of objects."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from jaxrl_struct.core.small import largest, total
from jaxrl_struct.core.staging import once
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

        # Features come first and then objects, so that every loop runs along whole vectors.
        pairs, (batch, actions, _) = obs["pairs"].transpose(3, 2, 0, 1), obs["commands"].shape
        objects = jnp.broadcast_to(
            obs["objects"].T[..., None], (obs["objects"].shape[2], *pairs.shape[1:])
        )
        x = once(jnp.concatenate([objects, pairs]).reshape(-1, pairs[0].size))
        x = jnp.tanh(_Layer(self.width)(_elu(_Layer(self.width)(x))))
        x = once(x).reshape(self.width, -1, batch * actions)
        present = once(jnp.repeat(obs["present"].T, actions, 1).astype(x.dtype))
        mean = total(present * x, 1) / jnp.maximum(total(present), 1)
        most = largest(present * (x + 1), 1) - 1
        x = jnp.concatenate(
            [once(mean), once(most), obs["commands"].reshape(batch * actions, -1).T]
        )
        x = nn.relu(_Layer(self.width)(_elu(_Layer(self.width)(x))))
        return x.T.reshape(batch, actions, self.width)

    @nn.nowrap
    def narrowed(self, obs: Any, action: Int[Array, " batch"]) -> Any:
        """Return the observations as if `action` were the only command."""
        rows = jnp.arange(len(action))
        return obs | {name: obs[name][rows, action][:, None] for name in ("pairs", "commands")}


class _Layer(nn.Module):
    """A dense layer on [features, samples]."""

    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", he_normal, (len(x), self.width))
        return kernel.T @ x + self.param("bias", nn.initializers.zeros, (self.width, 1))


def _elu(x: Array) -> Array:
    """flax's calls `expm1`, which takes a CPU several times as long."""
    return jnp.where(x > 0, x, jnp.exp(jnp.where(x > 0, 0, x)) - 1)
