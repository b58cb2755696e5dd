"""A differentiable neural computer follows paths in a graph (Graves et al. 2016)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.experiments.report import TARGET, Report, at_least
from jaxrl_struct.experiments.supervised import Lesson, by_model, compared, with_outputs
from jaxrl_struct.networks import DNCCell

NAMES, NODES, HOPS, TESTS = 16, 5, 3, 1000


def traversal(key: PRNGKeyArray, nodes: Any) -> tuple[Array, Array]:
    """Return a graph's shuffled edges and then a query, and the nodes along the query's path.

    A row is a one-hot source, edge and destination, and a flag for queries. A graph of fewer nodes
    than `NODES` begins with blank rows.
    """
    keys = jax.random.split(key, 5)
    names = jax.nn.one_hot(jax.random.permutation(keys[0], NAMES), NAMES)
    leads_to = jax.random.randint(keys[1], (NODES, 2), 0, nodes)
    is_real = jnp.arange(2 * NODES) < 2 * nodes
    order = jnp.argsort(is_real + jax.random.uniform(keys[2], is_real.shape))
    source, edge = divmod(order, 2)
    told = [names[source], jax.nn.one_hot(edge, 3), names[leads_to[source, edge]]]
    path, edges = (
        [jax.random.randint(keys[3], (), 0, nodes)],
        jax.random.randint(keys[4], (HOPS,), 0, 2),
    )
    for edge in edges:
        path.append(leads_to[path[-1], edge])
    start = jnp.zeros((HOPS, NAMES)).at[0].set(names[path[0]])
    asked = [start, jax.nn.one_hot(edges, 3).at[:, 2].set(1), jnp.zeros_like(start)]
    return jnp.vstack([jnp.hstack(told) * is_real[order, None], jnp.hstack(asked)]), names[
        jnp.stack(path[1:])
    ]


def traversed(key: PRNGKeyArray, lesson: Lesson) -> dict[str, Array]:
    """Train on graphs of 2 to 5 nodes, and return the share of paths right up to each hop in 5."""
    test_key, key = jax.random.split(key)

    def loss(network: Any, key: PRNGKeyArray) -> Array:
        nodes = jnp.array([2, 3, 5, 5])[jnp.arange(lesson.batch) % 4]
        inputs, path = jax.vmap(traversal)(jax.random.split(key, lesson.batch), nodes)
        return optax.softmax_cross_entropy(network(inputs)[:, -HOPS:], path).mean()  # type: ignore

    inputs, path = jax.vmap(traversal, (0, None))(jax.random.split(test_key, TESTS), NODES)
    network, losses = lesson.trained(key, inputs[:1], loss)
    right = network(inputs)[:, -HOPS:].argmax(-1) == path.argmax(-1)
    return {"loss": losses, "right": right.cumprod(1).mean(0)}


def lessons(updates: int) -> dict[str, Lesson]:
    """Return the two cells."""
    cells = {"DNC": DNCCell(width=32), "LSTM": nn.OptimizedLSTMCell(128)}
    return {
        x: Lesson(network=with_outputs(nn.RNN(y), NAMES), updates=updates) for x, y in cells.items()
    }


def run(quick: bool = False) -> Report:
    """A DNC answers queries about a graph that it has just been told (Graves et al. 2016)."""
    runs = compared(traversed, lessons(20 if quick else 8000), 2 if quick else 5)
    runs = runs.rename(right_0="hops").assign_coords(hops=list(range(1, HOPS + 1)))
    ours, theirs = runs["right"].sel(hops=HOPS).median("seed").values
    claims = [
        at_least("DNC: paths of three hops wholly right", TARGET, 0.9, ours),
        at_least("its lead over an LSTM", TARGET, 0.3, ours - theirs),
    ]
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, bars = figure.subplots(1, 2)
    plots.curves(by_model(runs["loss"]), losses).set_title("Training")
    plots.bars(by_model(runs["right"]), bars).set(
        title="New graphs of 5 nodes", ylabel="paths right", ylim=(0, 1.2)
    )
    return Report(claims, {"traversal": figure}, {"traversal": runs})
