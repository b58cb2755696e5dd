"""Orders of trials in which contexts come in short streaks."""

from typing import Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxrl_struct import ops
from jaxrl_struct.core.small import total


class ContextOrder(struct.PyTreeNode):
    """The current context, its trials in a row so far, and every context's trials to come."""

    context: Int[Array, ""]
    streak: Int[Array, ""]
    remaining: Int[Array, " contexts"]

    @classmethod
    def before_start(cls, contexts: int) -> Self:
        """Return an order whose next trial is the first."""
        return cls(jnp.int32(0), jnp.int32(0), jnp.zeros(contexts, jnp.int32))

    def advance(self, uniforms: Float[Array, "2"], trials: Array, hazard: Array) -> Self:
        """Draw the next trial's context; once all `trials` are used up, start over.

        After k trials in a row, leave with probability `hazard[k − 1]`, or for certain if the
        context has no trials left. Draw among the others in proportion to their remaining trials;
        if they have none, stay.
        """
        hazard = jnp.atleast_1d(hazard)
        contexts = jnp.arange(len(self.remaining))
        anew = total(self.remaining) == 0
        remaining = jnp.where(anew, trials, self.remaining)
        elsewhere = jnp.where(~anew & (contexts == self.context), 0, remaining)
        restless = uniforms[0] < hazard[jnp.clip(self.streak - 1, 0, len(hazard) - 1)]
        leave = (anew | restless | (remaining[self.context] == 0)) & (total(elsewhere) > 0)
        context = jnp.where(leave, ops.draw(uniforms[1], elsewhere.astype(float)), self.context)
        return self.replace(
            context=context,
            streak=jnp.where(leave, 1, self.streak + 1),
            remaining=remaining - (contexts == context),
        )


class BlockOrder(struct.PyTreeNode):
    """The current block and context, and every context's trials to come in that block."""

    block: Int[Array, ""]
    context: Int[Array, ""]
    remaining: Int[Array, " contexts"]

    @classmethod
    def before_start(cls, contexts: int) -> Self:
        """Return an order whose next trial is the first."""
        return cls(jnp.int32(-1), jnp.int32(0), jnp.zeros(contexts, jnp.int32))

    def advance(
        self,
        uniforms: Float[Array, "2"],
        trials: Int[Array, "blocks contexts"],
        repeat: Float[Array, " blocks"],
    ) -> Self:
        """Draw the next trial's context; after the last block, start over.

        Keep a context that has trials left with probability `repeat[block]`. Otherwise draw
        among all contexts, that one too, in proportion to their remaining trials.
        """
        anew = total(self.remaining) == 0
        block = (self.block + anew) % len(trials)
        remaining = jnp.where(anew, trials[block], self.remaining)
        stay = (self.remaining[self.context] > 0) & (uniforms[0] < repeat[block])
        context = jnp.where(stay, self.context, ops.draw(uniforms[1], remaining.astype(float)))
        remaining -= jnp.arange(len(remaining)) == context
        return self.replace(block=block, context=context, remaining=remaining)
