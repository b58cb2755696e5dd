"""Dense, convolutional and recurrent trunks."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from flax import errors
from flax import linen as nn
from jaxtyping import Array, Float

from jaxrl_struct.networks.patches import convolution
from jaxrl_struct.networks.sparse import selected_sum


def he_normal(*arguments: Any) -> Array:
    """flax's initialiser of that name, as a function that results can name."""
    return nn.initializers.he_normal()(*arguments)


CONV = partial(nn.Conv, kernel_init=he_normal, conv_general_dilated=convolution)


class MLP(nn.Module):
    """Dense layers on the flattened observation. A Boolean one costs only its true entries."""

    widths: tuple[int, ...] = (128, 128)
    activation: Callable[[Array], Array] = nn.relu
    kernel_init: Any = he_normal

    @nn.compact
    def __call__(self, x: Array) -> Float[Array, "batch features"]:
        x = x.reshape(len(x), -1)
        for width in self.widths:
            product: Any = partial(_product, x) if x.dtype == bool else None
            x = self.activation(
                nn.Dense(width, kernel_init=self.kernel_init, dot_general=product)(x)
            )
        return x.astype(float)


def _product(mask: Array, _: Array, weights: Array, *__: Any, **___: Any) -> Array:
    return selected_sum(mask, weights)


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
        return MLP(self.widths)(feature_maps(x, self.layers, self.padding))


def feature_maps(x: Array, layers: tuple[tuple[int, int, int], ...], padding: str) -> Array:
    """Apply new convolutions, each with a ReLU, inside a compact module."""
    for channels, size, stride in layers:
        x = nn.relu(CONV(channels, (size, size), stride, padding)(x))
        if not x.size:
            raise ValueError("the convolutions shrink the observation to nothing; use fewer layers")
    return x


class Recurrent(nn.Module):
    """A trunk, and then a flax cell that keeps a memory of the episode."""

    trunk: nn.Module = MLP((128,))
    cell: Any = nn.GRUCell(128)

    @nn.nowrap
    def initialize_carry(self, key: Array, shape: tuple[int, ...]) -> Any:
        """Return an empty memory for a batch of observations of this shape."""
        return self.cell.initialize_carry(key, (shape[0], 1))

    def __call__(self, memory: Any, x: Array) -> tuple[Any, Array]:
        return self.cell(memory, self.trunk(x).reshape(len(x), -1))


def initial_weights(network: nn.Module, key: Array, *inputs: Any) -> Any:
    """Return a module's variables, or raise a ValueError unless they are parameters alone."""
    try:
        weights: Any = network.init(key, *inputs)
        network.apply({"params": weights.get("params", {})}, *inputs)
    except (errors.FlaxError, TypeError) as error:
        raise ValueError(
            "network must take only a batch of observations, and use no dropout and no state "
            f"such as batch norm's: {error}"
        ) from error
    return weights


def network_domain(name: str, value: Any) -> nn.Module:
    """The domain of flax modules that can be a static field."""
    if not isinstance(value, nn.Module):
        raise ValueError(f"{name} must be a flax module, such as jrs.networks.MLP(), not {value!r}")
    if not _is_hashable(value := _with_tuples(value)):
        raise ValueError(f"{name} must be hashable, so it cannot hold arrays or sets")
    return value


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _with_tuples(value: Any) -> Any:
    """Turn lists, such as `nn.Sequential`'s, into tuples. Layers that are shared stay so."""
    if type(value) in (list, tuple):
        return tuple(map(_with_tuples, value))
    if not isinstance(value, nn.Module) or _is_hashable(value):
        return value
    names = {field.name for field in dataclasses.fields(value) if field.init} - {"parent"}
    return value.clone(**{name: _with_tuples(getattr(value, name)) for name in names})
