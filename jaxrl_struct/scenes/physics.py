"""Gravitating bodies and bouncing balls, after Battaglia et al. (2016)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.core import COUNT, Interval
from jaxrl_struct.scenes.placement import scattered

GRAVITY, NEAREST, ORBIT_STEP, STAR_MASS = 1e5, 5.0, 0.001, 100.0
BOUNCE_STEP, _LARGEST_RADIUS = 0.01, 0.3
_WALL_NORMALS = np.array([[1.0, 0], [-1, 0], [0, 1], [0, -1]])


class Motion(NamedTuple):
    """A scene through time.

    Attributes:
        objects: Position, velocity, and then the attributes, before each step.
        changes: What the step adds to each velocity. Positions then move by the new velocities.
    """

    objects: Float[Array, "steps objects features"]
    changes: Float[Array, "steps objects 2"]


def n_body(key: PRNGKeyArray, bodies: int = 6, steps: int = 1000) -> Motion:
    """Simulate bodies in a plane, whose one attribute is mass.

    Half of all scenes start in circular orbits round a star, and the others nearly at rest.
    """
    bodies = int(Interval(1, 1000, integer=True)("bodies", bodies))
    uniform = _uniforms(key, bodies)
    mass, distance, angle = uniform(0.02, 9), uniform(10, 100), uniform(0, 2 * jnp.pi)
    outward = jnp.stack([jnp.cos(angle), jnp.sin(angle)], 1)
    speed = jnp.sqrt(GRAVITY * STAR_MASS / distance) * jnp.sign(uniform(-1, 1))
    orbits = speed[:, None] * outward[:, ::-1] * jnp.array([-1, 1])
    drifts = jnp.stack([uniform(-3, 3), uniform(-3, 3)], 1)
    has_star = uniform(0, 1)[0] < 0.5
    start = jnp.column_stack(
        [distance[:, None] * outward, jnp.where(has_star, orbits, drifts), mass]
    )
    star = jnp.array([0, 0, 0, 0, STAR_MASS])
    return _moved(start.at[0].set(jnp.where(has_star, star, start[0])), _pull, ORBIT_STEP, steps)


def bouncing_balls(key: PRNGKeyArray, balls: int = 6, steps: int = 200) -> Motion:
    """Simulate balls in a box, whose four walls are the last objects.

    The attributes are inverse mass, radius, the scene's restitution, and a wall's inward normal.
    """
    balls = int(Interval(1, 12, integer=True)("balls", balls))
    place_key, key = jax.random.split(key)
    uniform = _uniforms(key, balls)
    half, bounce = uniform(1, 1.5)[0], uniform(0.4, 1)[0]
    room = half - _LARGEST_RADIUS
    places = scattered(place_key, balls, -room, room, 2 * _LARGEST_RADIUS)
    moving = [places, uniform(-5, 5), uniform(-5, 5), 1 / uniform(0.75, 1.25)]
    moving += [uniform(0.1, _LARGEST_RADIUS), jnp.full(balls, bounce), jnp.zeros((balls, 2))]
    walls = [-half * _WALL_NORMALS, jnp.zeros((4, 4)), jnp.full(4, bounce), _WALL_NORMALS]
    start = jnp.concatenate([jnp.column_stack(moving), jnp.column_stack(walls)])
    return _moved(start, _impacts, BOUNCE_STEP, steps)


def _uniforms(key: PRNGKeyArray, count: int) -> Callable[[float, float], Array]:
    rows = iter(jax.random.uniform(key, (8, count)))
    return lambda low, high: low + (high - low) * next(rows)


def _moved(start: Array, change: Callable[[Array], Array], seconds: float, steps: int) -> Motion:
    def step(objects: Array, _: None) -> tuple[Array, Motion]:
        added = change(objects)
        velocity = objects[:, 2:4] + added
        after = jnp.column_stack([objects[:, :2] + seconds * velocity, velocity, objects[:, 4:]])
        return after, Motion(objects, added)

    return lax.scan(step, start, length=int(COUNT("steps", steps)))[1]


_dot = partial(jnp.einsum, "ijx,ijx->ij")


def _pull(objects: Array) -> Array:
    """Newton's law, with distances floored before the root so that gradients stay finite."""
    towards = objects[None, :, :2] - objects[:, None, :2]
    squared = jnp.maximum(_dot(towards, towards), NEAREST**2)
    strength = GRAVITY * objects[:, 4] * lax.rsqrt(squared) / squared
    return ORBIT_STEP * (strength[..., None] * towards).sum(1)


def _impacts(objects: Array) -> Array:
    """What overlaps and approaches takes the impulse (1 + e) |vₙ| / (1/mᵢ + 1/mⱼ)."""
    lightness, radius, bounce = objects[:, 4:7].T
    apart = objects[:, None, :4] - objects[None, :, :4]
    offset, velocity = apart[..., :2], apart[..., 2:]
    radial = offset * lax.rsqrt(jnp.maximum(_dot(offset, offset), 1e-12))[..., None]
    normal = jnp.where((lightness == 0)[:, None], objects[:, 7:], radial)
    touches = _dot(offset, normal) < radius[:, None] + radius
    closing = jnp.maximum(-_dot(velocity, normal), 0)
    share = lightness[:, None] / jnp.maximum(lightness[:, None] + lightness, 1e-12)
    return (((1 + bounce) * touches * closing * share)[..., None] * normal).sum(1)
