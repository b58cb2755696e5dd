"""Beliefs about which task-set each context uses, and what each task-set has learned."""

from typing import Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import first_largest, one_hot, pick, total


class TaskSets(struct.PyTreeNode):
    """P[c, k], which is 0 for a context not yet seen, and the counts W and L of each task-set k.

    The nth context seen opens task-set n, and never considers later ones.
    """

    beliefs: Float[Array, "contexts sets"]
    wins: Float[Array, "sets stimuli actions"]
    losses: Float[Array, "sets stimuli actions"]

    @classmethod
    def blank(cls, contexts: int, stimuli: int, actions: int) -> Self:
        """Return the state before any context is seen."""
        counts = jnp.zeros((contexts, stimuli, actions))
        return cls(jnp.zeros((contexts, contexts)), counts, counts)

    def prior(self, context: Int[Array, ""], concentration: Scalar) -> Float[Array, " sets"]:
        """Return P[c, ·]. A new context takes the Chinese restaurant prior.

        A task-set's popularity sums beliefs over contexts, never over trials.
        """
        own, popularity = pick(self.beliefs, context), total(self.beliefs)
        seen = jnp.round(total(popularity))
        joining = 1 / (concentration + seen)
        alone = 1 / (1 + seen / concentration)  # also when α is infinite
        new = jnp.where(jnp.arange(len(own)) == seen, alone, popularity * joining)
        return jnp.where(total(own) > 0, own, new)

    def counts(self, stimulus: Int[Array, ""]) -> tuple[Array, Array]:
        """Return W[·, s, ·] and L[·, s, ·]."""
        return pick(self.wins, stimulus, axis=1), pick(self.losses, stimulus, axis=1)

    def updated(
        self,
        place: tuple[Array, Array, Array],
        posterior: Float[Array, " sets"],
        reward: Scalar,
        forgetting: Scalar,
    ) -> Self:
        """Store the posterior, let all counts fade, and credit the likeliest task-set alone.

        `place` is the context, the stimulus and the action.
        """
        context, stimulus, action = place
        credited = one_hot((first_largest(posterior), stimulus, action), self.wins.shape)
        faded = self.faded(forgetting)
        return self.replace(
            beliefs=jnp.where(one_hot(context, len(posterior))[:, None], posterior, self.beliefs),
            wins=faded.wins + jnp.where(credited, reward, 0),
            losses=faded.losses + jnp.where(credited, 1 - reward, 0),
        )

    def faded(self, forgetting: Scalar) -> Self:
        """Lose a share of every count."""
        return self.replace(
            wins=self.wins * (1 - forgetting), losses=self.losses * (1 - forgetting)
        )
