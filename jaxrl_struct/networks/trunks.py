"""Dense and convolutional trunks."""

from collections.abc import Callable
from typing import Any

from flax import linen as nn
from jaxtyping import Array, Float

_HE_NORMAL = nn.initializers.he_normal()


class MLP(nn.Module):
    """Dense layers on the flattened observation."""

    widths: tuple[int, ...] = (128, 128)
    activation: Callable[[Array], Array] = nn.relu

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."]) -> Float[Array, "batch features"]:
        x = x.reshape(len(x), -1)
        for width in self.widths:
            x = self.activation(nn.Dense(width, kernel_init=_HE_NORMAL)(x))
        return x


class ConvNet(nn.Module):
    """Convolutions, each given as (channels, size, stride), and then dense layers."""

    layers: tuple[tuple[int, int, int], ...] = ((32, 3, 1), (32, 3, 1))
    widths: tuple[int, ...] = (128,)
    padding: str = "SAME"

    @nn.compact
    def __call__(self, x: Float[Array, "batch rows columns channels"]) -> Array:
        if x.ndim != 4:
            raise ValueError(
                f"ConvNet needs observations [rows, columns, channels], not of shape {x.shape[1:]}"
            )
        for channels, size, stride in self.layers:
            layer = nn.Conv(channels, (size, size), stride, self.padding, kernel_init=_HE_NORMAL)
            x = nn.relu(layer(x))
            if not x.size:
                raise ValueError("ConvNet's layers shrink the observation to nothing; use fewer")
        return MLP(self.widths)(x)


def network_domain(name: str, value: Any) -> nn.Module:
    """The domain of flax modules that can be a static field."""
    if not isinstance(value, nn.Module):
        raise ValueError(f"{name} must be a flax module, such as jrs.networks.MLP(), not {value!r}")
    try:
        hash(value)
    except TypeError:
        raise ValueError(f"{name} must be hashable; give its sizes as tuples, not lists") from None
    return value
