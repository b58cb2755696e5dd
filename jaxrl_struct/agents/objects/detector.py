"""Reading objects and their types from an autoencoder's middle layer (Garnelo et al. 2016)."""

from typing import Any, Self

import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_struct.networks import PatchAutoencoder

ABSENT = -1
_SAME = 0.2  # of the largest distance from the background


class Detector(struct.PyTreeNode):
    """Types each patch of an image by its nearest prototype. The first is the background."""

    autoencoder: PatchAutoencoder = struct.field(pytree_node=False)
    weights: Any
    prototypes: Float[Array, "types+1 maps"]

    @classmethod
    def of(cls, autoencoder: PatchAutoencoder, weights: Any, frames: Any, types: int = 4) -> Self:
        """Find up to `types` types in some frames, without labels. Their numbers are arbitrary.

        The background is the median activity. Each further prototype is the activity farthest from
        those so far, unless it is close to one; spare slots repeat the background.
        """
        codes: Any = autoencoder.apply(weights, jnp.asarray(frames, float), encode=True)
        codes = codes.reshape(-1, codes.shape[-1])
        prototypes = [jnp.median(codes, 0)]
        distances = jnp.linalg.norm(codes - prototypes[0], axis=1)
        threshold = _SAME * distances.max()
        for _ in range(types):
            is_new = distances.max() > threshold
            prototypes.append(jnp.where(is_new, codes[distances.argmax()], prototypes[0]))
            distances = jnp.minimum(distances, jnp.linalg.norm(codes - prototypes[-1], axis=1))
        return cls(autoencoder, weights, jnp.stack(prototypes))

    def __call__(
        self, frame: Array, slots: int | None = None
    ) -> tuple[Int[Array, "slots 2"], Int[Array, " slots"]]:
        """Return the (row, column) and type, −1 for none, of all patches or the most salient."""
        codes: Any = self.autoencoder.apply(self.weights, frame[None].astype(float), encode=True)
        distances = ((codes[0, :, :, None] - self.prototypes) ** 2).sum(-1)
        types = jnp.int32(distances.argmin(-1) + ABSENT).ravel()
        salience = jnp.where(types == ABSENT, -1, distances[..., 0].ravel())
        cells = jnp.arange(len(types), dtype=jnp.int32)
        cells = lax.top_k(salience, slots)[1] if slots and slots < len(cells) else cells
        return jnp.stack(divmod(cells, codes.shape[2]), 1), types[cells]
