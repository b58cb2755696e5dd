"""Relation networks on Sort-of-CLEVR, from states and from pixels (Santoro et al. 2017)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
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
from jaxrl_struct.networks import RelationNetwork

TRAINING_SCENES = 9800
RELATIONS, FLAT = "relation network", "MLP"


class Quiz(Lesson):
    """`side` is that of the images, or 0 for states. `tests` counts the new scenes."""

    side: int = static(0)
    tests: int = static(2000)


def posed(quiz: Quiz, scene: Array, colour: Array, kind: Array) -> tuple[Any, Array]:
    """Return what a network sees, and the answer. States are sorted by colour, to help an MLP."""
    question, answer = scenes.clevr_question(scene, colour, kind)
    if quiz.side:
        return {"image": scenes.clevr_image(scene, quiz.side), "question": question}, answer
    return {"objects": scene[:, 2:8].T @ scene, "question": question}, answer


def examined(key: PRNGKeyArray, quiz: Quiz) -> dict[str, Array]:
    """Train on some scenes, and return the accuracy of each kind of question on others."""
    scene_key, key = jax.random.split(key)
    made = jax.vmap(scenes.clevr_scene)(jax.random.split(scene_key, TRAINING_SCENES + quiz.tests))
    pose = jax.vmap(partial(posed, quiz))

    def batch(key: PRNGKeyArray) -> tuple[Any, Array]:
        scene_key, question_key = jax.random.split(key)
        questions = jax.random.randint(question_key, (2, quiz.batch), 0, 6)
        return pose(drawn(scene_key, made[:TRAINING_SCENES], quiz.batch), *questions)

    def loss(network: Any, key: PRNGKeyArray) -> Array:
        obs, answers = batch(key)
        return optax.softmax_cross_entropy_with_integer_labels(network(obs), answers).mean()

    network, losses = quiz.trained(key, batch(key)[0], loss)

    def marked(scene: Array) -> Array:
        obs, answers = pose(jnp.tile(scene, (36, 1, 1)), *divmod(jnp.arange(36), 6))
        return (network(obs).argmax(1) == answers).reshape(6, 6).mean(0)

    return {"loss": losses, "accuracy": lax.map(marked, made[TRAINING_SCENES:]).mean(0)}


def results(
    trunks: dict[str, Any], rates: tuple[float, float], seeds: Any, **size: int
) -> xr.Dataset:
    """Return each network's accuracy by `question`."""
    quizzes = {
        name: Quiz(network=with_outputs(trunk, len(scenes.ANSWERS)), learning_rate=rate, **size)
        for (name, trunk), rate in zip(trunks.items(), rates, strict=True)
    }
    runs = compared(examined, quizzes, seeds).rename(accuracy_0="question")
    return runs.assign_coords(question=list(scenes.QUESTIONS))


def score(runs: xr.Dataset, model: str, questions: slice) -> float:
    """Return a model's mean accuracy on some kinds of question."""
    return float(runs["accuracy"].sel(model=model).isel(question=questions).mean())


def figure_of(runs: xr.Dataset) -> Figure:
    """Draw a scene, the losses and the accuracies."""
    figure = Figure(figsize=(13, 4), layout="constrained")
    scene, losses, bars = figure.subplots(1, 3, width_ratios=[2, 3, 4])
    scene.imshow(scenes.clevr_image(scenes.clevr_scene(jax.random.key(0))))
    scene.set(title="A scene", xticks=[], yticks=[])
    plots.curves(by_model(runs["loss"]), losses).set_title("Training")
    plots.bars(by_model(runs["accuracy"]), bars).set(title="New scenes", ylim=(0, 1.2))
    return figure


def run(quick: bool = False) -> Report:
    """A relation network answers relational questions about states (Santoro et al. 2017)."""
    trunks = {RELATIONS: RelationNetwork((128,) * 3, (128,) * 2), FLAT: Flattened((128,) * 5)}
    size = {"updates": 20, "tests": 10} if quick else {"updates": 30_000, "batch": 64}
    runs = results(trunks, (0.003, 0.01), 2, **size)
    ours, theirs = (score(runs, model, slice(3, 5)) for model in trunks)
    claims = [
        at_least(f"{model}: non-relational accuracy", TARGET, 0.95, score(runs, model, slice(3)))
        for model in trunks
    ]
    claims += [
        at_least(f"{RELATIONS}: nearest and farthest", TARGET, 0.9, ours),
        at_least("its lead there over the MLP", TARGET, 0, ours - theirs),
    ]
    return Report(claims, {"sort_of_clevr": figure_of(runs)}, {"states": runs})


def from_pixels(trunks: dict[str, Any], expected: bool, seeds: int, **size: int) -> Report:
    """Report on two networks that see images."""
    runs = results(trunks, (0.001, 0.001), seeds, **size)
    ours, theirs = (score(runs, model, slice(3, 6)) for model in trunks)
    claims = [at_least("the lead on relational questions", TARGET, 0.15, ours - theirs, expected)]
    return Report(claims, {"sort_of_clevr": figure_of(runs)}, {"pixels": runs})


def run_pixels(quick: bool = False) -> Report:
    """The same from small images, beside a convolutional network with an MLP."""
    layers = ((16, 4, 4), (24, 3, 2), (24, 3, 2))
    trunks = {
        RELATIONS: RelationNetwork((64,) * 3, (64,) * 2, layers),
        FLAT: Flattened((128,) * 4, layers),
    }
    size = {"updates": 20, "tests": 10} if quick else {"updates": 20_000, "tests": 500}
    return from_pixels(trunks, False, 2, side=64, **size)


def run_pixels_full(quick: bool = False) -> Report:
    """The same from the paper's 75 × 75 images, for an accelerator."""
    layers = ((24, 3, 2),) * 4
    trunks = {
        RELATIONS: RelationNetwork((256,) * 4, (256,) * 2, layers),
        FLAT: Flattened((256,) * 6, layers),
    }
    size = {"updates": 20, "tests": 2, "batch": 2} if quick else {"updates": 60_000, "batch": 64}
    return from_pixels(trunks, True, 1, side=75, **size)
