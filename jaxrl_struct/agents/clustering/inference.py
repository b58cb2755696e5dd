"""Inference of the current context's cluster, kept up to date step by step.

A search holds candidates for that cluster, each with a partition of the other contexts. A step
changes only the score of the cluster itself. Entering a context renews the candidates.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct import ops
from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import total

Pool = Callable[[Array], Array]
"""Sums counts [context, ...] over each of some clusters, giving [cluster, ...]."""

Evidence = Callable[[Pool], dict[str, Array]]
"""Gives the log-likelihoods of a pool's clusters, by the name of the partition."""

Gains = Callable[[Any, Pool], dict[str, Array]]
"""Gives changes in those log-likelihoods, from the order in which the pool takes the contexts."""


class Search(struct.PyTreeNode):
    """The candidates of one partition. Of tied ones, the last wins.

    Both kinds of `Partitions` have these parts, so that a saved state of either can start the
    other.

    Attributes:
        without: Scores of clusters that lack the current context.
        joined: The part of each candidate's score that a step changes.
        partitioned: What is known of the partitions of the other contexts.
        rest: The remainder of each candidate's score, or −∞ where there is no candidate.
        best: The winning candidate.
    """

    without: Float[Array, "..."]
    joined: Float[Array, " candidates"]
    partitioned: Float[Array, "..."]
    rest: Float[Array, " candidates"]
    best: Int[Array, ""]

    def decided(self) -> Self:
        """Return the search with its winner found."""
        return self.replace(best=ops.best_subset(self.joined + self.rest))


class Partitions(struct.PyTreeNode):
    """Named partitions of the same contexts, each with its own evidence.

    Attributes:
        arrival: How many contexts were seen before each one, or −1 while it is unseen.
        bits: Each context's bit in a cluster's number. The current one is on top, then come the
            others in order of arrival. Candidates are listed by that number, so a tie is settled
            by joining, and by joining the older.
    """

    arrival: Int[Array, " contexts"]
    bits: Int[Array, " contexts"]
    searches: dict[str, Search]

    @classmethod
    def unseen(cls, contexts: int, names: Iterable[str], search: Search) -> Self:
        """Return partitions of contexts that are all unseen, which each start from `search`."""
        bits = jnp.arange(contexts, dtype=jnp.int32)
        return cls(jnp.full_like(bits, -1), bits, dict.fromkeys(names, search))

    def having_seen(self, arrival: Array, evidence: Evidence, concentration: Scalar) -> Self:
        """Fill blank partitions with contexts that already have data, ready to `enter`."""
        raise NotImplementedError

    def enter(self, context: Int[Array, ""], evidence: Evidence, concentration: Scalar) -> Self:
        """Make `context` current, admitting it without data if it is new."""
        raise NotImplementedError

    def cluster(self, name: str) -> Bool[Array, " contexts"]:
        """Return the current context's cluster in the best partition."""
        raise NotImplementedError

    @property
    def order(self) -> Any:
        """The index that lists the contexts as `pool` takes them."""
        return slice(None)

    def pool(self, name: str) -> Pool:
        """Return the sum over each candidate for the current context's cluster."""
        raise NotImplementedError

    def observe(self, gains: Gains) -> Self:
        """Add to the log-likelihood of every cluster that holds the current context."""
        searches = dict(self.searches)
        gains_of = cache(partial(gains, self.order))  # searches may share a pool
        for name, search in self.searches.items():
            if (gain := gains_of(self.pool(name)).get(name)) is not None:
                searches[name] = search.replace(joined=search.joined + gain).decided()
        return self.replace(searches=searches)

    def admitting(self, context: Int[Array, ""]) -> Self:
        """Return the partitions with the `arrival` and `bits` that make `context` current."""
        count = len(self.bits)
        contexts = np.arange(count, dtype=np.int32)
        is_new = (contexts == context) & (self.arrival < 0)
        arrival = jnp.where(is_new, total((self.arrival >= 0).astype(jnp.int32)), self.arrival)
        rank = jnp.where(contexts == context, -1, jnp.where(arrival < 0, count + contexts, arrival))
        bits = total((rank[:, None] > rank).astype(jnp.int32))
        return self.replace(arrival=arrival.astype(jnp.int32), bits=bits.astype(jnp.int32))
