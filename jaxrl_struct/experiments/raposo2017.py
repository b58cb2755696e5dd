"""Classifying scene descriptions by their hidden graph of relations (Raposo et al. 2017)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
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
from jaxrl_struct.networks import RelationNetwork

CLASSES, TESTS = 10, 2000


class Sorting(Lesson):
    """`by_type` sorts each scene's objects by their type, which can help only an MLP."""

    by_type: bool = static(False)
    scenes: int = static(50_000)


def classified(key: PRNGKeyArray, lesson: Sorting) -> dict[str, Array]:
    """Draw ten graphs, train on their scenes, and return the accuracy on new ones."""
    graph_key, scene_key, key = jax.random.split(key, 3)
    graphs = jax.random.permutation(graph_key, scenes.NUM_GRAPHS)
    labels = jnp.arange(TESTS + lesson.scenes) % CLASSES
    made = jax.vmap(scenes.described_scene)(
        jax.random.split(scene_key, len(labels)), graphs[labels]
    )
    if lesson.by_type:
        made = jnp.take_along_axis(made, made[..., 2:].argmax(-1).argsort(1)[..., None], 1)

    def loss(network: Any, key: PRNGKeyArray) -> Array:
        objects, wanted = drawn(key, (made[TESTS:], labels[TESTS:]), lesson.batch)
        logits = network({"objects": objects})
        return optax.softmax_cross_entropy_with_integer_labels(logits, wanted).mean()

    network, losses = lesson.trained(key, {"objects": made[:1]}, loss)
    tests = made[:TESTS].reshape(-1, 100, *made.shape[1:])
    answers = lax.map(lambda objects: network({"objects": objects}).argmax(1), tests)
    return {"loss": losses, "accuracy": (answers.ravel() == labels[:TESTS]).mean()}


def lessons(**size: Any) -> dict[str, Lesson]:
    """Return the three models. The MLPs have more weights than the relation network."""
    flat = with_outputs(Flattened((128, 128, 128)), CLASSES)
    return {
        "relation network": Sorting(
            network=with_outputs(RelationNetwork((128, 32), (128,)), CLASSES),
            learning_rate=0.005,
            **size,
        ),
        "MLP": Sorting(network=flat, **size),
        "MLP, sorted by type": Sorting(network=flat, by_type=True, **size),
    }


def run(quick: bool = False) -> Report:
    """A relation network finds the graph behind a scene, and MLPs do not (Raposo et al. 2017)."""
    size = {"updates": 20, "scenes": 100} if quick else {"updates": 8000}
    runs = compared(classified, lessons(**size), 2 if quick else 4)
    ours, flat, by_type = runs["accuracy"].mean("seed").values
    claims = [
        at_least("the relation network's accuracy on 10 classes", TARGET, 0.9, ours),
        at_least("its lead over an MLP", TARGET, 0.15, ours - flat),
        at_least("its lead over an MLP on sorted objects", TARGET, 0.15, ours - by_type, False),
    ]
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, bars = figure.subplots(1, 2)
    plots.curves(by_model(runs["loss"]), losses).set_title("Training")
    accuracy = runs["accuracy"].expand_dims(scenes=["new scenes"])
    plots.bars(by_model(accuracy), bars).set(title="Chance is 0.1", ylim=(0, 1.3))
    return Report(claims, {"scenes": figure}, {"scenes": runs})
