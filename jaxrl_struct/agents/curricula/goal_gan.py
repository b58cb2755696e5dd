"""Goal GAN (Florensa, Held, Geng & Abbeel 2018)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.agents.curricula.goal_conditioned import GOAL_COUNT, GoalConditioned, Lesson
from jaxrl_struct.core import COUNT, NON_NEGATIVE, PROBABILITY, Rollout, Scalar, param, static
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.small import total
from jaxrl_struct.networks import MLP, network_domain

_LATENT, _BATCH = 4, 64
_FIRST_FIT = 5  # times as many steps as later ones
_RMSPROP = optax.scale_by_rms()


class Archive(struct.PyTreeNode):
    """A ring of old goals that lie apart from each other; `added` counts all that it was given."""

    goals: Float[Array, "size capacity"]
    added: Int[Array, ""]

    def extended(self, goals: Array, offered: Bool[Array, " goals"], spacing: Scalar) -> Archive:
        """Add the `offered` goals one by one, unless they are within `spacing` of a stored one."""
        slots = jnp.arange(self.goals.shape[1])

        def offer(held: Archive, new: Any) -> tuple[Archive, None]:
            is_near = total((held.goals - new[0][:, None]) ** 2) <= spacing**2
            keeps, slot = new[1] & ~(is_near & (slots < held.added)).any(), held.added % len(slots)
            column = jnp.where(keeps, new[0], held.goals[:, slot])
            return Archive(held.goals.at[:, slot].set(column), held.added + keeps), None

        return lax.scan(offer, self, (goals, offered))[0]

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count size"]:
        """Draw some of the stored goals."""
        stored = jnp.minimum(self.added, self.goals.shape[1])
        return self.goals[:, jax.random.randint(key, (count,), 0, stored)].T


class Adversaries(struct.PyTreeNode):
    """The generator's and the discriminator's weights, and their optimisers' states."""

    weights: tuple[Any, Any]
    moments: tuple[Any, Any]
    archive: Archive


class _Headed(nn.Module):
    trunk: nn.Module
    outputs: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return nn.Dense(self.outputs, param_dtype=x.dtype)(self.trunk(x))


class GoalGAN(GoalConditioned):
    """A curriculum whose generator learns to propose goals of intermediate difficulty.

    With labels y, the discriminator minimises (D(g) − (2y − 1))² over tried and generated goals,
    and the generator (D(G(z)) − 1)². At first, and after a round without an intermediate goal,
    they are fitted to the points that the learner visited. Lengths are shares of the box's
    half-widths.

    Attributes:
        old_share: Of each round's goals, drawn from the archive of visited and intermediate ones.
        goal_noise: The standard deviation added to generated goals.
        spacing: The least distance between archived goals.
        use_labels: If False, every tried goal is labelled 1, as a control.
    """

    generator: Any = static(MLP((64, 64)), network_domain)
    discriminator: Any = static(MLP((64, 64), nn.leaky_relu), network_domain)
    gan_steps: int = param(100, COUNT)
    gan_learning_rate: Scalar = param(0.001, NON_NEGATIVE)
    goal_noise: Scalar = param(0.07, NON_NEGATIVE)
    old_share: Scalar = param(1 / 3, PROBABILITY)
    spacing: Scalar = param(0.04, NON_NEGATIVE)
    archive_size: int = static(1024, GOAL_COUNT)
    use_labels: bool = param(True, flag)

    def generated(
        self, key: PRNGKeyArray, lesson: Lesson, count: int
    ) -> Float[Array, "count size"]:
        """Draw scaled goals from the generator, without noise."""
        latent = jax.random.normal(key, (count, _LATENT))
        return self._goals(lesson.teacher.weights[0], latent, len(lesson.centre))

    def first_lesson(self, key: PRNGKeyArray, lesson: Lesson) -> Lesson:
        size, keys = len(lesson.centre), jax.random.split(key)
        weights = (
            _Headed(self.generator, size).init(keys[0], jnp.zeros((1, _LATENT))),
            _Headed(self.discriminator, 1).init(keys[1], lesson.goals),
        )
        weights = jax.tree.map(lambda x: x.astype(float), weights)
        archive = Archive(jnp.zeros((size, self.archive_size)), jnp.int32(0))
        moments = _RMSPROP.init(weights[0]), _RMSPROP.init(weights[1])
        return lesson.replace(teacher=Adversaries(weights, moments, archive))

    def is_over(self, lesson: Lesson) -> Bool[Array, ""]:
        return super().is_over(lesson) | (lesson.rounds == 0)

    def next_lesson(self, key: PRNGKeyArray, lesson: Lesson, rollout: Rollout) -> Lesson:
        keys, (count, size) = jax.random.split(key, 5), lesson.goals.shape
        points = rollout.next_obs[..., :size].reshape(-1, size)
        visited = points[jax.random.randint(keys[0], (count,), 0, len(points))].clip(-1, 1)
        is_labelled = (lesson.tries >= 2) | jnp.logical_not(self.use_labels)
        labels = self.is_intermediate(lesson) | jnp.logical_not(self.use_labels)
        is_lost = (lesson.rounds == 0) | ~labels.any()
        teacher = self._fitted(
            keys[1],
            lesson.teacher,
            jnp.where(is_lost, visited, lesson.goals),
            labels | is_lost,
            is_labelled | is_lost,
            self.gan_steps * jnp.where(lesson.rounds == 0, _FIRST_FIT, 1),
        )
        offered = jnp.concatenate([labels, jnp.ones(count, bool)])
        archive = teacher.archive.extended(
            jnp.vstack([lesson.goals, visited]), offered, self.spacing
        )
        lesson = lesson.replace(teacher=teacher.replace(archive=archive))
        noise = self.goal_noise * jax.random.normal(keys[2], (count, size))
        new = jnp.clip(self.generated(keys[3], lesson, count) + noise, -1, 1)
        is_old = jnp.arange(count)[:, None] + 0.5 < self.old_share * count
        return lesson.replace(goals=jnp.where(is_old, archive.sample(keys[4], count), new))

    def _goals(self, weights: Any, latent: Array, size: int) -> Array:
        return jnp.tanh(_Headed(self.generator, size).apply(weights, latent))  # type: ignore

    def _fitted(
        self,
        key: PRNGKeyArray,
        teacher: Adversaries,
        goals: Array,
        labels: Array,
        is_labelled: Array,
        steps: Array,
    ) -> Adversaries:
        """Take alternating least-squares steps."""
        order = jnp.argsort(~is_labelled)

        def judged(weights: Any, goals: Array) -> Array:
            return _Headed(self.discriminator, 1).apply(weights, goals)[:, 0]  # type: ignore

        def descended(loss: Any, weights: Any, moments: Any) -> Any:
            directions, moments = _RMSPROP.update(jax.grad(loss)(weights), moments)
            return optax.tree.add_scale(weights, -self.gan_learning_rate, directions), moments

        def step(turn: Array, now: Any) -> Any:
            (maker, judge), moments = now
            draws = jax.random.uniform(
                jax.random.fold_in(key, turn), (_BATCH, _LATENT + 1), minval=2.0**-24
            )
            latent = jax.scipy.special.ndtri(draws[:, 1:])
            rows = order[(draws[:, 0] * is_labelled.sum()).astype(jnp.int32)]
            shown = jnp.vstack([goals[rows], self._goals(maker, latent, goals.shape[1])])
            wanted = jnp.concatenate([2.0 * labels[rows] - 1, -jnp.ones(_BATCH)])
            judge, judges = descended(
                lambda x: ((judged(x, shown) - wanted) ** 2).mean(), judge, moments[1]
            )
            maker, makers = descended(
                lambda x: ((judged(judge, self._goals(x, latent, goals.shape[1])) - 1) ** 2).mean(),
                maker,
                moments[0],
            )
            return (maker, judge), (makers, judges)

        weights, moments = lax.fori_loop(0, steps, step, (teacher.weights, teacher.moments))
        return teacher.replace(weights=weights, moments=moments)
