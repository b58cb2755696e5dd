"""What the experiments that train on generated data have in common."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr
from flax import linen as nn
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.core import param, static
from jaxrl_struct.core.fields import Settings
from jaxrl_struct.core.staging import on_cpu
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.stacking import stacked
from jaxrl_struct.networks import MLP, ConvNet
from jaxrl_struct.running import map_runs, train

_POINTS = 20


class Lesson(Settings):
    """A network and its training. The rate warms up, and then falls to 0 along a cosine."""

    network: Any = static(None)
    updates: int = static(20)
    batch: int = static(32)
    learning_rate: float = param(0.003)

    def trained(self, key: PRNGKeyArray, example: Any, loss: Callable[..., Array]) -> Any:
        """Return the network as a function, and its `loss(function, key)` through training."""
        first_key, key = jax.random.split(key)
        shape = optax.warmup_cosine_decay_schedule(0, 1, self.updates // _POINTS, self.updates)
        weights, losses = train(
            key,
            self.network.init(first_key, example),
            lambda weights, key: loss(self.network.bind(weights), key),
            updates=self.updates,
            learning_rate=lambda update: shape(update) * self.learning_rate,
            max_gradient_norm=1.0,
        )
        return self.network.bind(weights), losses.reshape(_POINTS, -1).mean(1)


class Flattened(nn.Module):
    """The baseline: an MLP on the `objects` in a row, or on an `image`, and any `question`."""

    widths: tuple[int, ...]
    convolutions: tuple[tuple[int, int, int], ...] = ()

    @nn.compact
    def __call__(self, obs: Any) -> Array:
        x = ConvNet(self.convolutions, ())(obs["image"]) if self.convolutions else obs["objects"]
        parts = [x.reshape(len(x), -1), *([obs["question"]] if "question" in obs else [])]
        return MLP(self.widths)(jnp.concatenate(parts, 1))


def with_outputs(trunk: nn.Module, count: int) -> nn.Module:
    """Return a trunk with a linear layer on top, which starts small."""
    small = nn.initializers.variance_scaling(0.01, "fan_in", "normal")
    return nn.Sequential((trunk, nn.Dense(count, kernel_init=small)))


def compared(
    run: Callable[[PRNGKeyArray, Any], Any], lessons: Mapping[str, Lesson], seeds: Any
) -> xr.Dataset:
    """Return what `run(key, lesson)` finds, by `model` and `seed`. A seed's data are the same."""

    def swept(name: str) -> xr.Dataset:
        at_once = 1 if on_cpu() else np.size(seeds) if np.ndim(seeds) else seeds
        found = map_runs(run, lessons[name], seeds=seeds, batch_size=at_once, progress=False)
        updates = np.arange(1, _POINTS + 1) * lessons[name].updates // _POINTS
        return found.rename(loss_0="update").assign_coords(update=updates)

    return stacked(each_at_once(swept, lessons), "model")


def by_model(values: xr.DataArray) -> dict[str, xr.DataArray]:
    """Split results by their model's name, as the plots take them."""
    return {name: values.sel(model=name, drop=True) for name in values["model"].values.tolist()}


def drawn(key: PRNGKeyArray, data: Any, count: int) -> Any:
    """Return random rows of a tree of arrays."""
    rows = jax.random.randint(key, (count,), 0, len(jax.tree.leaves(data)[0]))
    return jax.tree.map(lambda x: x[rows], data)
