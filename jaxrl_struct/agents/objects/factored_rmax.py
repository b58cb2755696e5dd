"""Factored R-max (Guestrin et al. 2002), for deterministic tasks."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxrl_struct.agents.objects.attribute_models import UNKNOWN, AttributeModel, strides
from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core import ObjectSpec, Transition
from jaxrl_struct.core.small import look_up, total


class FactoredRMax(AttributeModel):
    """Remembers each attribute's next value, for each action and each setting of its `parents`."""

    def blank(self, task: ObjectSpec) -> Int[Array, "attributes actions states"]:
        if task.parents is None:
            raise ValueError("FactoredRMax needs the task's ObjectSpec to give parents")
        shape = len(task.sizes) + 1, task.num_actions, math.prod(task.sizes)
        return jnp.full(shape, UNKNOWN, jnp.int32)

    def learned(
        self, model: Array, task: ObjectSpec, t: Transition, old: Array, new: Array
    ) -> Array:
        rows = total(at(task.parents, t.action) * strides(task) * old[:-1], 1)
        for attribute, (row, value) in enumerate(zip(rows, new, strict=True)):
            model = put(model, value, attribute, t.action, row)
        return model

    def predicted(self, model: Array, task: ObjectSpec, old: Array) -> Array:
        # A setting of the parents is filed under the state whose other attributes are all 0.
        weights = (task.parents * strides(task)).swapaxes(0, 1)
        return jax.vmap(jax.vmap(look_up))(model, total(weights[..., None] * old[:-1], 2))
