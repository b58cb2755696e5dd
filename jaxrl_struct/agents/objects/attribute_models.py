"""Optimistic planning in a deterministic model that predicts each attribute on its own."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.tabular import at
from jaxrl_struct.core import Agent, Interval, Noise, ObjectSpec, Scalar, Signals, Transition, param
from jaxrl_struct.core.small import largest, look_up, total
from jaxrl_struct.core.staging import once, when

UNKNOWN, ENDED = -1, -2
_TOLERANCE = 1e-6


class ModelState(struct.PyTreeNode):
    """What was learned, and the plan.

    Attributes:
        predictions: Each pair's next state, −1 if it is unknown, or −2 if the episode ends.
    """

    model: Any
    task: ObjectSpec
    predictions: Int[Array, "actions states"]
    q: Float[Array, "actions states"]


class AttributeModel(Agent):
    """The base of `DOORmax` and `FactoredRMax`, for tasks with an `ObjectSpec`.

    The episode's end is one more attribute, which goes from 0 to 1. A pair is known when all its
    attributes are, and is otherwise worth the largest reward on every step. Choice is greedy.
    """

    wide_work = True

    discount: Scalar = param(0.95, Interval(0, 0.9999))

    def blank(self, task: ObjectSpec) -> Any:
        """Return a model that knows nothing."""
        raise NotImplementedError

    def learned(self, model: Any, task: ObjectSpec, t: Transition, old: Array, new: Array) -> Any:
        """Return the model after the attributes went from `old` to `new`."""
        raise NotImplementedError

    def predicted(self, model: Any, task: ObjectSpec, old: Array) -> Int[Array, "k actions states"]:
        """Return every attribute's next value, or −1, given the `old` ones [attributes, states]."""
        raise NotImplementedError

    def init(self, key: PRNGKeyArray, spec: Any) -> ModelState:
        if not isinstance(spec, ObjectSpec):
            raise ValueError(f"{type(self).__name__} needs a task with an ObjectSpec, such as Taxi")
        return self._planned(self.blank(spec), spec)

    def transfer(self, state: ModelState, spec: Any) -> ModelState:
        """Keep the model, and plan afresh in the new task."""
        blank = self.init(jax.random.key(0), spec).model
        if jax.tree.map(jnp.shape, state.model) != jax.tree.map(jnp.shape, blank):
            raise ValueError("start has a model of another size than this agent and task need")
        return self._planned(state.model, spec)

    def uniforms_per_step(self, spec: Any) -> int:
        return 1

    def act(self, noise: Noise, state: ModelState, obs: Array) -> tuple[Any, Array, Any]:
        q = at(state.q, slice(None), obs)
        return state, ops.draw_epsilon_greedy(noise[0], q, 0.0), {"value": largest(q)}

    def update(self, state: ModelState, transition: Transition) -> tuple[ModelState, Signals]:
        t, task = transition, state.task
        old, new = _attributes(t.obs, False, task), _attributes(t.next_obs, t.terminated, task)
        model = once(self.learned(state.model, task, t, old, new))
        pairs = zip(jax.tree.leaves(model), jax.tree.leaves(state.model), strict=True)
        replans = jnp.stack([(a != b).any() for a, b in pairs]).any()
        guess, truth = (
            at(state.predictions, t.action, t.obs),
            jnp.where(t.terminated, ENDED, t.next_obs),
        )

        def plan(_: Any) -> tuple[Array, Array]:
            planned = self._planned(model, task)
            return planned.predictions, planned.q

        known = guess != UNKNOWN
        signals = {"known": known, "mispredicted": known & (guess != truth), "replanned": replans}
        plans = when(replans, plan, (state.predictions, state.q))
        return ModelState(model, task, *plans), t.extras | signals

    def _planned(self, model: Any, task: ObjectSpec) -> ModelState:
        states = jnp.arange(math.prod(task.sizes), dtype=jnp.int32)
        *values, ends = self.predicted(model, task, _attributes(states, False, task))
        inside: Bool[Array, "actions states"] = ends >= 0
        for value, size in zip(values, task.sizes, strict=True):
            inside &= (value >= 0) & (value < size)
        reached = total(jnp.stack(values) * strides(task)[:, None, None])
        predictions = once(jnp.where(inside, jnp.where(ends > 0, ENDED, reached), UNKNOWN))
        rewards, ever = task.rewards.T, 1 / (1 - self.discount)
        best, worst = (
            jnp.maximum(rewards.max() * ever, rewards.max()),
            jnp.minimum(rewards.min(), 0),
        )
        gains = once(jnp.where(predictions == UNKNOWN, best, rewards))
        weights, places = once((self.discount * (predictions >= 0), jnp.maximum(predictions, 0)))

        def backed_up(values: Array) -> Array:
            return gains + weights * look_up(values, places)

        def sweep(now: Any) -> Any:
            new = once(jnp.maximum(largest(backed_up(now[0])), now[0]))
            return new, (new - now[0]).max()

        # From below, values settle in as many sweeps as the longest path has steps.
        start = jnp.full(len(states), worst * ever), jnp.array(jnp.inf, rewards.dtype)
        enough = _TOLERANCE * abs(rewards).max()
        values = lax.while_loop(lambda now: now[1] > enough, sweep, start)[0]
        return ModelState(model, task, predictions, backed_up(values))


def strides(task: ObjectSpec) -> Int[np.ndarray, " attributes"]:
    """Return what a unit of each attribute adds to a state's number."""
    return np.array([math.prod(task.sizes[i + 1 :]) for i in range(len(task.sizes))], np.int32)


def _attributes(state: Any, ended: Any, task: ObjectSpec) -> Array:
    values = [state // int(x) % size for x, size in zip(strides(task), task.sizes, strict=True)]
    return jnp.stack([*values, jnp.full(jnp.shape(state), ended, jnp.int32)], dtype=jnp.int32)
