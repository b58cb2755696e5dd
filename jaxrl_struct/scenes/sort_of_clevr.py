"""Sort-of-CLEVR (Santoro et al. 2017): six shapes, one of each colour, and questions about them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct.core import Interval
from jaxrl_struct.core.fields import is_traced
from jaxrl_struct.scenes.placement import scattered

QUESTIONS = ("shape", "on the left", "at the top", "nearest", "farthest", "count")
"""What is asked about the object of one colour. The last three are relational: the shape of the
nearest and of the farthest other object, and how many have its shape, itself included."""

ANSWERS = ("square", "circle", "no", "yes", "1", "2", "3", "4", "5", "6")
"""The answers, in the order of their numbers."""

_COLOURS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)
_GAP, _RADIUS = 0.15, 1 / 15

Scene = Float[Array, "6 9"]


def clevr_scene(key: PRNGKeyArray) -> Scene:
    """Return objects in random order: x and y in [−1, 1], a one-hot colour, and 1 for a circle."""
    place_key, colour_key, shape_key = jax.random.split(key, 3)
    places = scattered(place_key, 6, _RADIUS, 1 - _RADIUS, _GAP)
    colours = jax.random.permutation(colour_key, jnp.eye(6))
    return jnp.column_stack([2 * places - 1, colours, jax.random.bernoulli(shape_key, shape=(6,))])


def clevr_question(
    scene: Scene, colour: Any, kind: Any
) -> tuple[Float[Array, "11"], Int[Array, ""]]:
    """Return a question's bits and its answer. `kind` is its place in `QUESTIONS`."""
    for name, value in (("colour", colour), ("kind", kind)):
        if not is_traced(value):
            Interval(0, 5, integer=True)(name, value)
    named = jax.nn.one_hot(colour, 6)
    is_it, shapes = (scene[:, 2:8] * named).sum(1) > 0, scene[:, 8]
    x, y, *_, shape = (is_it[:, None] * scene).sum(0)
    distances = (scene[:, 0] - x) ** 2 + (scene[:, 1] - y) ** 2
    answers = [shape, 2 + (x < 0), 2 + (y < 0)]
    answers += [shapes[jnp.where(is_it, jnp.inf, distances).argmin()], shapes[distances.argmax()]]
    answers += [3 + (shapes == shape).sum()]
    bits = jnp.concatenate([named, jax.nn.one_hot(kind // 3, 2), jax.nn.one_hot(kind % 3, 3)])
    return bits, jnp.array(answers, jnp.int32)[kind]


def clevr_image(scene: Scene, side: int = 75) -> Float[Array, "side side 3"]:
    """Draw a scene on black, with y downwards and smooth edges."""
    centres = (jnp.arange(side) + 0.5) * 2 / side - 1
    across, down = abs(centres[:, None] - scene[:, 0]), abs(centres[:, None, None] - scene[:, 1])
    distance = jnp.where(scene[:, 8] > 0, jnp.sqrt(across**2 + down**2), jnp.maximum(across, down))
    cover = jnp.clip((2 * _RADIUS - distance) * side / 2 + 0.5, 0, 1)
    return jnp.minimum(cover @ (scene[:, 2:8] @ _COLOURS), 1)
