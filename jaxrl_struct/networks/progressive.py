"""Progressive networks (Rusu et al. 2016)."""

import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Float

from jaxrl_struct.networks.trunks import CONV, he_normal

_FIRST_ALPHA = 1.0


class Progressive(nn.Module):
    """A column for each task. The last learns, and reads the frozen layers of the others.

    Column k's layer i is relu(W hᵏᵢ₋₁ + U relu(V α hᵢ₋₁ of the earlier columns)). The features are
    the last layers of all columns, so that an agent's heads have lateral connections too.
    `jrs.transplant` carries trained columns into a network with one more.

    Attributes:
        convolutions: Each as (channels, size, stride). They need images.
        widths: The dense layers that follow.
        freeze_all: Freeze the last column too, so that only an agent's heads learn.
    """

    columns: int = 1
    convolutions: tuple[tuple[int, int, int], ...] = ((8, 3, 1), (8, 3, 2))
    widths: tuple[int, ...] = (64,)
    padding: str = "SAME"
    freeze_all: bool = False

    @property
    def frozen(self) -> tuple[str, ...]:
        """The submodules that an agent's optimiser must leave alone."""
        return tuple(f"column_{number}" for number in range(self.columns - (not self.freeze_all)))

    @nn.compact
    def __call__(self, x: Array) -> Float[Array, "batch features"]:
        if self.columns < 1 or not (self.convolutions or self.widths):
            raise ValueError("Progressive needs at least one column and one layer")
        if not hasattr(x, "ndim"):
            raise ValueError(f"Progressive takes one array, not a {type(x).__name__}")
        if self.convolutions and x.ndim != 4:
            raise ValueError(
                "Progressive's convolutions need observations [rows, columns, channels]; "
                "for other arrays give convolutions=()"
            )
        earlier: list[list[Array]] = []
        for number in range(self.columns):
            column = _Column(self.convolutions, self.widths, self.padding, name=f"column_{number}")
            hidden = column(x, [jnp.concatenate(same, -1) for same in zip(*earlier, strict=True)])
            earlier.append(lax.stop_gradient(hidden) if column.name in self.frozen else hidden)
        return jnp.concatenate([hidden[-1].reshape(len(x), -1) for hidden in earlier], -1)


class _Column(nn.Module):
    convolutions: tuple[tuple[int, int, int], ...]
    widths: tuple[int, ...]
    padding: str

    @nn.compact
    def __call__(self, x: Array, beside: list[Array]) -> list[Array]:
        """Return each layer's activity, given that of the earlier columns."""
        hidden = []
        for depth, shape in enumerate((*self.convolutions, *self.widths)):
            if depth and beside:  # W h + U a is one layer on the two side by side
                alpha = self.param(f"alpha_{depth}", nn.initializers.constant(_FIRST_ALPHA), ())
                adapter = nn.Dense(x.shape[-1], kernel_init=he_normal, name=f"adapter_{depth}")
                x = jnp.concatenate([x, nn.relu(adapter(alpha * beside[depth - 1]))], -1)
            if isinstance(shape, tuple):
                channels, size, stride = shape
                x = CONV(channels, (size, size), stride, self.padding, name=f"layer_{depth}")(x)
            else:
                x = nn.Dense(shape, kernel_init=he_normal, name=f"layer_{depth}")(
                    x.reshape(len(x), -1)
                )
            if not x.size:
                raise ValueError("Progressive's convolutions shrink the observation to nothing")
            hidden.append(x := nn.relu(x))
        return hidden
