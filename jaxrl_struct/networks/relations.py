"""Relation networks (Raposo et al. 2017; Santoro et al. 2017)."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from jaxrl_struct.networks.sets import (
    Objects,
    layers,
    objects_in,
    of_pairs,
    pairs_of,
    with_question,
)
from jaxrl_struct.networks.trunks import feature_maps


class RelationNetwork(nn.Module):
    """f(Σᵢⱼ g(oᵢ, oⱼ, q) / n), over all ordered pairs of n objects.

    An observation is an array [objects, features], or an image [rows, columns, channels], or a dict
    with either under `objects` or `image`. A dict may add the mask `present` and a `question`.

    Attributes:
        pair_widths, widths: The layers of g and of f.
        convolutions: For images, each as (channels, size, stride). The objects are then the cells
            of the last feature map, with their coordinates.
    """

    pair_widths: tuple[int, ...] = (64, 64)
    widths: tuple[int, ...] = (64,)
    convolutions: tuple[tuple[int, int, int], ...] = ((24, 3, 2), (24, 3, 2))

    @nn.compact
    def __call__(self, obs: Any) -> Float[Array, "batch features"]:
        if not self.pair_widths:
            raise ValueError("pair_widths needs at least one layer")
        image: Any = obs.get("image") if isinstance(obs, Mapping) else obs
        if getattr(image, "ndim", 0) == 4:
            objects, present = objects_in(
                _cells(feature_maps(image, self.convolutions, "SAME")), self
            )
        else:
            objects, present = objects_in(obs, self)
        asking = with_question(objects, obs)
        first, *others = self.pair_widths
        relations = layers(nn.relu(of_pairs(asking, objects, first)), tuple(others))
        # Dividing by n keeps the sum of hundreds of pairs trainable, and still tells their number.
        shares = pairs_of(present, True) / jnp.maximum(present.sum(1), 1)[:, None, None]
        return layers(jnp.einsum("bij,bijf->bf", shares, relations), self.widths)


def _cells(maps: Float[Array, "batch rows columns channels"]) -> Objects:
    batch, rows, columns, _ = maps.shape
    axes = jnp.meshgrid(jnp.linspace(-1, 1, rows), jnp.linspace(-1, 1, columns), indexing="ij")
    places = jnp.broadcast_to(jnp.stack(axes, -1), (batch, rows, columns, 2))
    return jnp.concatenate([maps, places], -1).reshape(batch, rows * columns, -1)
