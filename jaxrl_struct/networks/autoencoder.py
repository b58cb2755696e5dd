"""The autoencoder from which deep symbolic RL reads its objects (Garnelo et al. 2016)."""

from flax import linen as nn
from jaxtyping import Array, Float


class PatchAutoencoder(nn.Module):
    """A convolution whose stride is its size, and the same backwards. It returns the image rebuilt.

    Attributes:
        patch: The side of the squares that an image divides into, each of which holds one object.
    """

    patch: int = 5
    maps: int = 8

    @nn.compact
    def __call__(
        self, images: Float[Array, "batch rows columns channels"], encode: bool = False
    ) -> Array:
        """With `encode`, return the middle layer [batch, rows / patch, columns / patch, maps]."""
        side = self.patch
        if images.ndim != 4 or images.shape[1] % side or images.shape[2] % side:
            raise ValueError(
                f"images must be [rows, columns, channels] with sides divisible by {side}, "
                f"not {images.shape[1:]}"
            )
        batch, rows, columns, _ = images.shape
        patches = images.reshape(batch, rows // side, side, columns // side, -1).swapaxes(2, 3)
        code = nn.tanh(nn.Dense(self.maps)(flat := patches.reshape(*patches.shape[:3], -1)))
        if encode:
            return code
        rebuilt = nn.Dense(flat.shape[-1])(code).reshape(patches.shape)
        return rebuilt.swapaxes(2, 3).reshape(images.shape)
