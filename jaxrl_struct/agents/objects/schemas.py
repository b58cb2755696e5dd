"""Schemas (Kansky et al. 2017): conjunctions over a cell's neighbours that predict its change."""

from itertools import product
from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Int, UInt32

from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core.small import in_pairs
from jaxrl_struct.core.staging import once
from jaxrl_struct.ops import seen_at

RADIUS = 2
OFFSETS = tuple(product(range(-RADIUS, RADIUS + 1), repeat=2))


class Schemas(struct.PyTreeNode):
    """A model of a grid game, made by `learn_schemas`. The same schemas apply at every cell.

    Attributes:
        literals: What each schema needs, numbered so: each attribute at each of 25 offsets, their
            negations, each action, and last one that is always true, as padding.
        targets: What it then predicts: each attribute appearing, each vanishing, a reward of 1, or
            one of −1. Padding comes last, and has −1. Whatever no schema changes stays as it is.
    """

    literals: Int[Array, "schemas literals"] | Any
    targets: Int[Array, " schemas"] | Any
    num_attributes: int = struct.field(pytree_node=False)
    num_actions: int = struct.field(pytree_node=False)

    def advanced(
        self, planes: UInt32[Array, "attributes rows games"], action: Array, columns: int
    ) -> tuple[Array, Array]:
        """Return the next planes, and the reward, of several games."""
        count, everywhere = self.num_attributes, jnp.uint32(2**columns - 1)
        by_row = once(planes).swapaxes(0, 1)
        near = jnp.concatenate([seen_at(by_row, *offset).swapaxes(0, 1) for offset in OFFSETS])
        actions = [action == each for each in range(self.num_actions)] + [True]
        others = [jnp.where(x, everywhere, jnp.zeros_like(planes[:1])) for x in actions]
        table = once(jnp.concatenate([near, ~near, *others]).reshape(-1, planes[0].size))
        literals, targets = jnp.asarray(self.literals), jnp.asarray(self.targets)

        def fire(schema: Array, effects: Array) -> Array:
            needs = [at(table, literal) for literal in at(literals, schema)]
            target = at(targets, schema)
            fired = in_pairs(jnp.bitwise_and, needs) & everywhere
            return put(effects, at(effects, target) | fired, target)

        nothing = jnp.zeros((2 * count + 2, table.shape[1]), table.dtype)
        effects = lax.fori_loop(0, (targets >= 0).sum(), fire, nothing)
        effects = effects.reshape(-1, *planes.shape[1:])
        gains, losses = effects[-2:].any(1)
        return effects[:count] | (planes & ~effects[count:-2]), gains.astype(float) - losses
