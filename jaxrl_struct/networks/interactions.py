"""Interaction networks (Battaglia et al. 2016)."""

from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array

from jaxrl_struct.networks.sets import dense, layers, objects_in, pairs_of, with_question


class InteractionNetwork(nn.Module):
    """Each object's features are f_O(its own, Σⱼ f_R(its state less j's, both their attributes)).

    An observation is an array [objects, features], or a dict of such `objects` and the mask
    `present`. An object's features are its position, then its velocity, then its attributes,
    which any `question` joins.

    Attributes:
        position_size, velocity_size: How many features each takes. Positions enter only as
            differences, so moving a whole scene changes nothing.
        pair_widths, effect_size: f_R's hidden layers and its linear output. With no effects, each
            object is on its own.
        widths: f_O's layers.
        pooled: Sum over the objects, as an agent's trunk should. Otherwise return
            [batch, objects, features], with 0 for padding.
    """

    position_size: int = 2
    velocity_size: int = 2
    pair_widths: tuple[int, ...] = (64, 64, 64)
    effect_size: int = 32
    widths: tuple[int, ...] = (100,)
    pooled: bool = True

    @nn.compact
    def __call__(self, obs: Any) -> Array:
        objects, present = objects_in(obs, self)
        moving = self.position_size + self.velocity_size
        if objects.shape[2] < moving:
            raise ValueError(
                f"objects have {objects.shape[2]} features, fewer than position_size and "
                f"velocity_size add up to: {moving}"
            )
        objects = with_question(objects, obs)
        own = objects[..., self.position_size :]
        if self.effect_size:
            to, by = jnp.broadcast_arrays(objects[:, :, None], objects[:, None])
            pairs = [(to - by)[..., :moving], to[..., moving:], by[..., moving:]]
            hidden = layers(jnp.concatenate(pairs, -1), self.pair_widths)
            # f_R's last layer is linear, so it can follow the sum, and costs n times less.
            counted = pairs_of(present, False).astype(hidden.dtype)
            summed = jnp.einsum("bij,bijf->bif", counted, hidden)
            senders = counted.sum(2, keepdims=True)
            effects = dense(jnp.concatenate([summed, senders], -1), self.effect_size)
            own = jnp.concatenate([own, effects], -1)
        features = layers(own, self.widths) * present[..., None]
        return features.sum(1) if self.pooled else features
