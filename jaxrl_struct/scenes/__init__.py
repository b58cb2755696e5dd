"""Generated data about objects. Each function draws one scene from a key; vmap it for more."""

from jaxrl_struct.scenes.descriptions import NUM_GRAPHS, described_scene, parents_in
from jaxrl_struct.scenes.physics import Motion, bouncing_balls, n_body
from jaxrl_struct.scenes.placement import scattered
from jaxrl_struct.scenes.sort_of_clevr import (
    ANSWERS,
    QUESTIONS,
    clevr_image,
    clevr_question,
    clevr_scene,
)

__all__ = [
    "ANSWERS",
    "NUM_GRAPHS",
    "QUESTIONS",
    "Motion",
    "bouncing_balls",
    "clevr_image",
    "clevr_question",
    "clevr_scene",
    "described_scene",
    "n_body",
    "parents_in",
    "scattered",
]
