"""Exact inference of the current context's cluster, kept up to date step by step.

The current context's cluster is the T ∪ {current}, over subsets T of the other contexts, that
maximises its own score plus that of the best partition of the rest. The second term cannot change
within an episode, so a step costs 2ⁿ⁻¹ and only the start of an episode costs 3ⁿ⁻¹.
"""

from collections.abc import Mapping
from typing import Self

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct import ops
from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import look_up, total


class Search(struct.PyTreeNode):
    """The scores of one partition, indexed by the subset T of the other contexts.

    Attributes:
        without: The log-likelihood of T.
        joined: The log-likelihood of T ∪ {current}.
        rest: The prior weight of T ∪ {current}, plus the best score of the contexts outside it.
        best: The winning T.
    """

    without: Float[Array, " subsets"]
    joined: Float[Array, " subsets"]
    rest: Float[Array, " subsets"]
    best: Int[Array, ""]

    @classmethod
    def of(cls, without: Array, joined: Array, rest: Array) -> Self:
        """Return the search with its winner found."""
        return cls(without, joined, rest, ops.best_subset(joined + rest))

    @property
    def log_likelihoods(self) -> Float[Array, " 2*subsets"]:
        """The log-likelihood of every subset of all contexts, the current one as the top bit."""
        return jnp.concatenate([self.without, self.joined])


class Partitions(struct.PyTreeNode):
    """Named partitions of the same contexts, each with its own evidence.

    Attributes:
        arrival: How many contexts were seen before each one, or −1 while it is unseen.
        bits: Each context's bit in a subset. The current one is on top, then come the others in
            order of arrival, so `best_subset` settles a tie by joining, and by joining the older.
    """

    arrival: Int[Array, " contexts"]
    bits: Int[Array, " contexts"]
    searches: dict[str, Search]

    @classmethod
    def of(cls, arrival: Array, log_likelihoods: Mapping[str, Float[Array, " subsets"]]) -> Self:
        """Return partitions to `enter`, from every subset's evidence with bit i for context i."""
        searches = {}
        for name, evidence in log_likelihoods.items():
            without, joined = jnp.split(evidence, 2)
            searches[name] = Search(without, joined, jnp.zeros_like(joined), jnp.int32(0))
        return cls(arrival, jnp.arange(len(arrival), dtype=jnp.int32), searches)

    @property
    def order(self) -> Int[Array, " contexts"]:
        """The context at each bit."""
        contexts = np.arange(len(self.bits), dtype=np.int32)
        return total(jnp.where(self.bits[:, None] == contexts, contexts[:, None], 0))

    def cluster(self, name: str) -> Bool[Array, " contexts"]:
        """Return the current context's cluster in the best partition."""
        subset = self.searches[name].best + 2 ** (len(self.bits) - 1)
        return (subset >> self.bits) & 1 == 1

    def enter(self, context: Int[Array, ""], concentration: Scalar) -> Self:
        """Make `context` current, admitting it without data if it is new."""
        count = len(self.bits)
        contexts = np.arange(count, dtype=np.int32)
        is_new = (contexts == context) & (self.arrival < 0)
        arrival = jnp.where(is_new, total((self.arrival >= 0).astype(jnp.int32)), self.arrival)
        rank = jnp.where(contexts == context, -1, jnp.where(arrival < 0, count + contexts, arrival))
        entered = self.replace(
            arrival=arrival, bits=total((rank[:, None] > rank).astype(jnp.int32))
        )

        former_subset = ops.subset_sums(1 << self.bits[entered.order])
        sizes = ops.subset_members(count - 1).sum(1)
        subsets = np.arange(len(sizes), dtype=np.int32)
        seen = total(jnp.where(arrival >= 0, 1 << entered.bits, 0)) & subsets[-1]

        def search_again(search: Search) -> Search:
            without, joined = jnp.split(look_up(search.log_likelihoods, former_subset), 2)
            best = ops.best_partition_scores(without + ops.crp_log_weight(sizes, concentration))
            rest = ops.crp_log_weight(sizes + 1, concentration) + look_up(best, seen ^ subsets)
            return Search.of(without, joined, jnp.where(subsets & ~seen == 0, rest, -jnp.inf))

        return entered.replace(searches={k: search_again(s) for k, s in self.searches.items()})

    def observe(self, gains: Mapping[str, Float[Array, " subsets"]]) -> Self:
        """Add to the log-likelihood of every cluster that holds the current context."""
        return self.replace(
            searches={
                name: Search.of(search.without, search.joined + gains[name], search.rest)
                for name, search in self.searches.items()
            }
        )
