"""Exact inference of the current context's cluster, kept up to date step by step.

That cluster is T ∪ {current} for the subset T of the other contexts that maximises its own score
plus B, the score of the best partition of the rest. A step changes only clusters that hold the
current context, so it costs 2ⁿ⁻¹. A switch must renew B only where it holds the context just
left, so it costs 3ⁿ⁻².
"""

from collections.abc import Iterable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxrl_struct import ops
from jaxrl_struct.agents.clustering.inference import Evidence, Partitions, Pool, Search
from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import largest, look_up, total


class Exact(Partitions):
    """Partitions with a candidate for every subset T of the other contexts, numbered by `bits`.

    In each search, `without` is the log-likelihood of T, `joined` that of T ∪ {current}, and
    `partitioned` is B(T), where all of T has been seen. `rest` is the prior weight of
    T ∪ {current}, plus B of the seen contexts outside it.
    """

    @classmethod
    def blank(cls, contexts: int, names: Iterable[str]) -> Self:
        """Return partitions of contexts that are all unseen, ready to `enter`."""
        zeros = jnp.zeros(2 ** (contexts - 1))
        return cls.unseen(contexts, names, Search(zeros, zeros, zeros, zeros, jnp.int32(0)))

    def having_seen(self, arrival: Array, evidence: Evidence, concentration: Scalar) -> Self:
        prior = ops.crp_log_weight(_sizes(len(arrival) - 1), concentration)
        likelihoods = evidence(ops.subset_sums)

        def searched(search: Search, without: Array, joined: Array) -> Search:
            partitioned = ops.best_partition_scores(without + prior)
            return search.replace(without=without, joined=joined, partitioned=partitioned)

        searches = {k: searched(s, *jnp.split(likelihoods[k], 2)) for k, s in self.searches.items()}
        return self.replace(arrival=arrival, searches=searches)

    @property
    def order(self) -> Int[Array, " contexts"]:
        """The context at each bit."""
        contexts = np.arange(len(self.bits), dtype=np.int32)
        return total(jnp.where(self.bits[:, None] == contexts, contexts[:, None], 0))

    def cluster(self, name: str) -> Bool[Array, " contexts"]:
        subset = self.searches[name].best + 2 ** (len(self.bits) - 1)
        return (subset >> self.bits) & 1 == 1

    def pool(self, name: str) -> Pool:
        return _with_last

    def enter(self, context: Int[Array, ""], evidence: Evidence, concentration: Scalar) -> Self:
        count, entered = len(self.bits), self.admitting(context)
        half = 2 ** (count - 1)
        subsets = np.arange(half, dtype=np.int32)
        seen = total(jnp.where(entered.arrival >= 0, 1 << entered.bits, 0)) & (half - 1)
        old_bits, gap = self.bits[entered.order], self.bits[context]
        former = ops.subset_sums(1 << old_bits)  # each subset's old index
        # B is renewed for the context just left with each subset of the rest. Those are numbered
        # by closing the entered one's gap and reversing the bits, so the unseen come last.
        below, neither = (1 << gap) - 1, _reversed_subsets(max(count - 2, 0))
        spread = (neither & below) | (neither & ~below) << 1
        is_rest = (old_bits < count - 1) & (old_bits != gap)
        places = jnp.where(is_rest, count - 3 - (old_bits - (old_bits > gap)), 0)
        renewed = ops.subset_sums((is_rest << places)[:-1])
        renewed_at = jnp.where(former[:half] < half, former[:half], half + renewed)
        is_needed = is_rest & (self.arrival[entered.order] >= 0) & (gap < count - 1)
        needed = largest(jnp.where(is_needed, places + 1, 0))
        left_prior = ops.crp_log_weight(_sizes(count - 1)[neither] + 1, concentration)
        own_prior = ops.crp_log_weight(_sizes(count - 1) + 1, concentration)

        def switched(search: Search) -> Search:
            parts = look_up(search.joined, spread) + left_prior, look_up(search.partitioned, spread)
            holding_left = ops.best_splits(*jax.lax.stop_gradient(parts), items=needed)
            partitioned = look_up(jnp.concatenate([search.partitioned, holding_left]), renewed_at)
            likelihoods = look_up(jnp.concatenate([search.without, search.joined]), former)
            rest = own_prior + look_up(partitioned, seen ^ subsets)
            rest = jnp.where(subsets & ~seen == 0, rest, -jnp.inf)
            return Search(likelihoods[:half], likelihoods[half:], partitioned, rest, search.best)

        return entered.replace(
            searches={k: switched(s).decided() for k, s in self.searches.items()}
        )


def _with_last(by_bit: Array) -> Array:
    return by_bit[-1] + ops.subset_sums(by_bit[:-1])


def _reversed_subsets(items: int) -> np.ndarray:
    return ops.subset_members(items) @ (1 << np.arange(items, dtype=np.int32))[::-1]


def _sizes(contexts: int) -> np.ndarray:
    return ops.subset_members(contexts).sum(1)
