"""Interaction networks predict gravitating bodies and bouncing balls (Battaglia et al. 2016)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import xarray as xr
from jax import lax
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from jaxrl_struct import plots, scenes
from jaxrl_struct.core import static
from jaxrl_struct.experiments.report import TARGET, Report, at_least
from jaxrl_struct.experiments.supervised import (
    Flattened,
    Lesson,
    by_model,
    compared,
    drawn,
    with_outputs,
)
from jaxrl_struct.networks import InteractionNetwork

SYSTEMS = {"n-body": scenes.n_body, "balls": scenes.bouncing_balls}
SIZES = {"n-body": (6, 3, 12), "balls": (6, 3, 9)}
KEPT = {"n-body": 10, "balls": 1}  # one step in so many, as neighbours differ little
POSITION_GAIN = {"n-body": 10, "balls": 4}  # what matters happens at small distances
GAINS = {"n-body": 10, "balls": 3}
NETWORK, CONSTANT = "interaction network", "constant velocity"


class Physics(Lesson):
    """`scenes` are trained on, and a tenth as many of each size are tested."""

    system: str = static("n-body")
    scenes: int = static(2000)


def steps_of(key: PRNGKeyArray, system: str, size: int, count: int) -> scenes.Motion:
    """Return steps [scenes, steps, ...] of new scenes."""

    def scene(key: PRNGKeyArray) -> scenes.Motion:
        return jax.tree.map(lambda x: x[:: KEPT[system]], SYSTEMS[system](key, size))

    return lax.map(scene, jax.random.split(key, count), batch_size=min(count, 200))


def predicted(key: PRNGKeyArray, lesson: Physics) -> dict[str, Array]:
    """Train on six objects, and return the squared errors of the velocities for each size."""
    data_key, test_key, key = jax.random.split(key, 3)
    data = steps_of(data_key, lesson.system, 6, lesson.scenes)
    data = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), data)
    low, middle, high = jnp.percentile(
        drawn(key, data.objects, 2000), jnp.array([5, 50, 95]), (0, 1)
    )
    scale, unit = 2 / (high - low), jnp.sqrt((data.changes[:, :6] ** 2).mean())
    takes_any_size = isinstance(lesson.network.layers[0], InteractionNetwork)
    scale = scale.at[:2].multiply(POSITION_GAIN[lesson.system] if takes_any_size else 1)
    # Collisions and near misses are rare, so half of each batch is drawn in proportion to the
    # change. The weights undo that bias.
    sizes = jnp.sqrt((data.changes**2).sum((1, 2)))
    weights, sizes = 2 / (1 + sizes / sizes.mean()), jnp.cumsum(sizes)

    def changes(network: Any, objects: Array, size: int) -> Array:
        outputs = network({"objects": (objects - middle) * scale})
        return unit * outputs.reshape(len(objects), -1, 2)[:, :size]

    def loss(network: Any, key: PRNGKeyArray) -> Array:
        uniforms = jax.random.uniform(key, (2, lesson.batch // 2))
        rare = jnp.searchsorted(sizes, uniforms[0] * sizes[-1])
        rows = jnp.concatenate([rare, (uniforms[1] * len(sizes)).astype(rare.dtype)])
        errors = changes(network, data.objects[rows], 6) - data.changes[rows, :6]
        return (weights[rows, None, None] * errors**2).mean() / unit**2

    network, losses = lesson.trained(key, {"objects": data.objects[:1]}, loss)
    found = []
    for size in SIZES[lesson.system]:
        test = steps_of(test_key, lesson.system, size, lesson.scenes // 10)
        truth = test.changes[:, :, :size]
        guess = 0
        if takes_any_size or size == 6:
            guess = lax.map(partial(changes, network, size=size), test.objects)
        errors = jnp.stack([(guess - truth) ** 2, truth**2]).reshape(2, -1)
        found.append([errors.mean(1), jnp.median(errors, 1)])
    (error, median), (constant, constant_median) = jnp.array(found).T
    return {
        "loss": losses,
        "error": error,
        "median": median,
        "constant_error": constant,
        "constant_median": constant_median,
    }


def results(system: str, seeds: Any, **size: Any) -> xr.Dataset:
    """Return the mean and median squared errors by `model` and number of `objects`."""
    networks = {
        NETWORK: with_outputs(InteractionNetwork(pooled=False), 2),
        "no effects": with_outputs(InteractionNetwork(effect_size=0, pooled=False), 2),
        "MLP": with_outputs(Flattened((300, 300)), 12),
    }
    lessons = {name: Physics(network=x, system=system, **size) for name, x in networks.items()}
    runs, errors = compared(predicted, lessons, seeds), {}
    for name in ("error", "median"):
        own, constant = (runs[x].rename({f"{x}_0": "objects"}) for x in (name, f"constant_{name}"))
        constant = constant.isel(model=[0]).assign_coords(model=[CONSTANT])
        both = xr.concat([own, constant], "model").assign_coords(objects=list(SIZES[system]))
        errors[name] = both.where((both["model"] != "MLP") | (both["objects"] == 6))
    order = [*networks, CONSTANT]
    return xr.Dataset(
        {name: x.reindex(model=order) for name, x in (errors | {"loss": runs["loss"]}).items()},
        attrs=runs.attrs,
    )


def run(quick: bool = False) -> Report:
    """An interaction network learns physics, and carries it to other numbers of objects."""
    size = {"updates": 20, "scenes": 10} if quick else {"updates": 30_000}
    runs = {system: results(system, 2, **size) for system in SYSTEMS}
    figure, claims = Figure(figsize=(11, 4.5), layout="constrained"), []
    for (system, found), ax in zip(runs.items(), figure.subplots(1, 2), strict=True):
        error = found["error"].mean("seed")
        gains = error.drop_sel(model=NETWORK) / error.sel(model=NETWORK, drop=True)
        claim = f"{system}: the best baseline's error over the network's"
        claims.append(at_least(claim, TARGET, GAINS[system], gains.sel(objects=6).min()))
        for size in SIZES[system][1:] if system == "n-body" else ():
            gain = gains.sel(model=CONSTANT, objects=size)
            claims.append(at_least(f"{size} bodies: constant velocity's over its", TARGET, 3, gain))
        plots.bars(by_model(found["error"].sortby("objects")), ax)
        ax.set(yscale="log", title=f"{system}, trained with 6", ylabel="mean squared error")
        ax.set_ylim(float(error.min()) / 3, float(error.max()) * 30)
    return Report(claims, {"physics": figure}, runs)
