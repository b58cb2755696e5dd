"""Exact inference of the current context's cluster, kept up to date step by step.

That cluster is T ∪ {current} for the subset T of the other contexts that maximises its own score
plus B, the score of the best partition of the rest. A step changes only clusters that hold the
current context, so it costs 2ⁿ⁻¹. A switch must renew B only where it holds the context just
left, so it costs 3ⁿ⁻².
"""

from collections.abc import Iterable, Mapping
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
        partitioned: B(T), where all of T has been seen.
        rest: The prior weight of T ∪ {current}, plus B of the seen contexts outside it.
        best: The winning T.
    """

    without: Float[Array, " subsets"]
    joined: Float[Array, " subsets"]
    partitioned: Float[Array, " subsets"]
    rest: Float[Array, " subsets"]
    best: Int[Array, ""]

    def decided(self) -> Self:
        """Return the search with its winner found."""
        return self.replace(best=ops.best_subset(self.joined + self.rest))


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
    def blank(cls, contexts: int, names: Iterable[str]) -> Self:
        """Return partitions of contexts that are all unseen, ready to `enter`."""
        zeros = jnp.zeros(2 ** (contexts - 1))
        searches = dict.fromkeys(names, Search(zeros, zeros, zeros, zeros, jnp.int32(0)))
        bits = jnp.arange(contexts, dtype=jnp.int32)
        return cls(jnp.full_like(bits, -1), bits, searches)

    @classmethod
    def of(cls, arrival: Array, evidence: Mapping[str, Array], concentration: Scalar) -> Self:
        """Return partitions ready to `enter`, from log-likelihoods with bit i for context i."""
        blank = cls.blank(len(arrival), evidence)
        prior = ops.crp_log_weight(_sizes(len(arrival) - 1), concentration)

        def searched(search: Search, without: Array, joined: Array) -> Search:
            partitioned = ops.best_partition_scores(without + prior)
            return search.replace(without=without, joined=joined, partitioned=partitioned)

        searches = {k: searched(s, *jnp.split(evidence[k], 2)) for k, s in blank.searches.items()}
        return blank.replace(arrival=arrival, searches=searches)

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
        bits = total((rank[:, None] > rank).astype(jnp.int32))
        entered = self.replace(arrival=arrival, bits=bits)

        half = 2 ** (count - 1)
        subsets = np.arange(half, dtype=np.int32)
        seen = total(jnp.where(arrival >= 0, 1 << bits, 0)) & (half - 1)
        former = ops.subset_sums(1 << self.bits[entered.order])  # each subset's old index
        # Old subsets that lack the entered context are numbered in order, by closing its gap.
        below = (1 << self.bits[context]) - 1
        neither = subsets[: max(half // 2, 1)]
        spread = (neither & below) | (neither & ~below) << 1
        others = former[:half] & (half - 1)
        closed = (others & below) | (others & ~below) >> 1
        renewed_at = jnp.where(former[:half] < half, others, half + closed)
        left_prior = ops.crp_log_weight(_sizes(count - 1)[neither] + 1, concentration)
        own_prior = ops.crp_log_weight(_sizes(count - 1) + 1, concentration)

        def switched(search: Search) -> Search:
            holding_left = ops.best_splits(
                look_up(search.joined, spread) + left_prior, look_up(search.partitioned, spread)
            )
            partitioned = look_up(jnp.concatenate([search.partitioned, holding_left]), renewed_at)
            likelihoods = look_up(jnp.concatenate([search.without, search.joined]), former)
            rest = own_prior + look_up(partitioned, seen ^ subsets)
            rest = jnp.where(subsets & ~seen == 0, rest, -jnp.inf)
            return Search(likelihoods[:half], likelihoods[half:], partitioned, rest, search.best)

        return entered.replace(
            searches={k: switched(s).decided() for k, s in self.searches.items()}
        )

    def observe(self, gains: Mapping[str, Float[Array, " subsets"]]) -> Self:
        """Add to the log-likelihood of every cluster that holds the current context."""
        searches = {
            name: search.replace(joined=search.joined + gains[name]).decided()
            for name, search in self.searches.items()
        }
        return self.replace(searches=searches)


def _sizes(contexts: int) -> np.ndarray:
    return ops.subset_members(contexts).sum(1)
