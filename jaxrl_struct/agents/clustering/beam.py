"""A bounded search over partitions, for more contexts than the exact one can take.

The beam holds a fixed number of whole partitions. To enter a context, take it out of each and drop
the duplicates. Then, from the best partition down, place it in every cluster and on its own, until
the beam is full. So the best partition is never lost, and each context can move when it is visited.

Nothing here sorts or scatters, which would keep a sweep out of its kernel.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct import ops
from jaxrl_struct.agents.clustering.inference import Evidence, Partitions, Pool, Search
from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import MOST_SLICES, in_pairs, look_up

DEFAULT_WIDTH = 128
MAX_WIDTH = 4096
MAX_CONTEXTS = 256

_ABSENT = -1.0
_WORD = 31  # bits of a cluster's number that one integer holds
_HASH_FACTORS = np.random.default_rng(0).integers(2**32, size=MAX_CONTEXTS, dtype=np.uint32)

Labels = Float[Array, "contexts candidates"]
Members = Bool[Array, "contexts candidates"]


class Beam(Partitions):
    """Partitions with a fixed number of candidates, each a partition of all contexts seen.

    In each search, `partitioned[context, candidate]` labels a cluster by its lowest context other
    than the current one, and `without` is that cluster's score without the current one. `joined`
    is the score of the current context's cluster, and `rest` that of all the others.
    """

    # JAX would take two dataclasses with the same fields for one structure.
    _kind: str = struct.field(pytree_node=False, default="beam")

    @classmethod
    def blank(cls, contexts: int, names: Iterable[str], width: int) -> Self:
        """Return the one partition of no contexts, with room for every placement of a context."""
        zeros = jnp.zeros((contexts, max(width, contexts)))
        rest = jnp.where(jnp.arange(zeros.shape[1]) == 0, zeros[0], -jnp.inf)
        search = Search(zeros, zeros[0], zeros + _ABSENT, rest, jnp.int32(0))
        return cls.unseen(contexts, names, search)

    def having_seen(self, arrival: Array, evidence: Evidence, concentration: Scalar) -> Self:
        """Enter the contexts in order of arrival, and again so that early ones can move."""
        seen = (arrival >= 0).sum(dtype=jnp.int32)

        def enter(turn: Array, beam: Self) -> Self:
            return beam.enter(jnp.argmax(arrival == turn % seen), evidence, concentration)

        return lax.fori_loop(0, 2 * seen, lambda *loop: lax.stop_gradient(enter(*loop)), self)

    @property
    def current(self) -> Int[Array, ""]:
        """The current context."""
        return jnp.argmax(self.bits)

    def cluster(self, name: str) -> Bool[Array, " contexts"]:
        search = self.searches[name]
        labels = look_up(search.partitioned, (slice(None), search.best))
        return labels == look_up(labels, self.current)

    def pool(self, name: str) -> Pool:
        labels = self.searches[name].partitioned
        return partial(_pooled, labels, look_up(labels, self.current))

    def enter(self, context: Int[Array, ""], evidence: Evidence, concentration: Scalar) -> Self:
        entered = self.admitting(context)
        weights = ops.crp_log_weight(np.arange(len(self.bits) + 1), concentration)

        def switched(name: str, search: Search) -> Search:
            def score(labels: Labels, label: Array) -> Array:
                pool = partial(_pooled, labels, label)
                size = pool(jnp.ones(len(labels), jnp.int32))
                return look_up(weights, size) + evidence(pool)[name]

            labels, scores = _settled(search, self.current)
            labels, shrunk = _removed(labels, context)
            scores = jnp.where(labels == shrunk, score(labels, shrunk), scores)
            parent, label, exists = _placements(labels, search.joined + search.rest, context)
            listed = _by_number(labels[:, parent], label, entered.bits)
            parent, label, exists = parent[listed], label[listed], exists[listed]

            labels, scores, contexts = labels[:, parent], scores[:, parent], _column(len(labels))
            rest = _fold(
                lambda c, own, score: jnp.where((own == c) & (own != label), score, 0.0),
                *(contexts, labels, scores),
            )
            labels = jnp.where(contexts == context, label, labels)
            rest = jnp.where(exists, rest, -jnp.inf)
            return Search(scores, score(labels, label), labels, rest, search.best).decided()

        return entered.replace(searches={k: switched(k, s) for k, s in self.searches.items()})


def _settled(search: Search, current: Array) -> tuple[Labels, Array]:
    """Return the labels and cluster scores with the current context a member like any other."""
    label = search.partitioned[current]
    mates = (search.partitioned == label) & (label != _ABSENT)
    labels = jnp.where(mates, jnp.minimum(label, current), search.partitioned)
    return labels, jnp.where(mates, search.joined, search.without)


def _removed(labels: Labels, context: Array) -> tuple[Labels, Array]:
    """Return the labels without `context`, and the label of what is left of its cluster."""
    contexts, label = _column(len(labels)), labels[context]
    labels = jnp.where(contexts == context, _ABSENT, labels)
    label = jnp.where(label == _ABSENT, jnp.inf, label)
    lowest = _fold(
        lambda c, own: jnp.where(own == label, c, jnp.inf), contexts, labels, combine=jnp.minimum
    )
    return jnp.where(labels == label, lowest, labels), lowest


def _placements(labels: Labels, scores: Array, context: Array) -> tuple[Array, Array, Array]:
    """Fill the beam with placements of `context`, taking distinct partitions from the best down.

    Returns:
        Each new candidate's old one, the label of the cluster joined, and whether it exists.
    """
    contexts, slots = _column(len(labels)), jnp.arange(len(scores), dtype=jnp.int32)
    can_join = (labels == contexts) | (contexts == context)
    factors = _HASH_FACTORS[: len(labels), None]
    hashes = _fold(lambda own, factor: (own + 1).astype(jnp.uint32) * factor, labels, factors)

    def over_better(term: Callable[[Array], Array], values: Array) -> Array:
        """Sum a term of `values` over the candidates that rank above each one."""

        def if_better(slot: Array, score: Array, value: Array) -> Array:
            return jnp.where(
                (score > scores) | ((score == scores) & (slot > slots)), term(value), 0
            )

        return _fold(if_better, slots[:, None], scores[:, None], values[:, None])

    copies = over_better(lambda other: (other == hashes).astype(jnp.int32), hashes)
    counts = _fold(lambda can: can.astype(jnp.int32), can_join)
    counts = jnp.where((copies == 0) & (scores > -jnp.inf), counts, 0)
    starts = over_better(lambda count: count, counts)
    parent = _owners(starts, counts)

    def seek(carry: tuple[Array, Array], can: Array) -> tuple[tuple[Array, Array], None]:
        to_skip = carry[0] - can[parent]
        return (to_skip, carry[1] + (to_skip >= 0)), None

    exists = slots < counts.sum()
    skipped = jnp.where(exists, slots - starts[parent], 0)
    (_, label), _ = lax.scan(seek, (skipped, jnp.zeros_like(scores)), can_join.astype(jnp.int32))
    return parent, label, exists


def _by_number(labels: Labels, label: Array, bits: Array) -> Int[Array, " candidates"]:
    """Return the order that lists the candidates by the number of the cluster that they join."""
    word, bit = jnp.divmod(bits, _WORD)
    places = jnp.where(word[:, None] == np.arange(-(-len(bits) // _WORD)), 1 << bit[:, None], 0)
    slots = jnp.arange(len(label), dtype=jnp.int32)
    digits = [slots, *_pooled(labels, label, places).T]  # from the least significant

    def is_lower(*others: Array) -> Array:
        lower = False
        for other, own in zip(others, digits, strict=True):
            lower = (other < own) | ((other == own) & lower)
        return jnp.asarray(lower, jnp.int32)

    return _owners(_fold(is_lower, *(digit[:, None] for digit in digits)), jnp.ones_like(slots))


def _owners(starts: Array, counts: Array) -> Int[Array, " candidates"]:
    """Return which of some disjoint spans holds each slot, or 0 if none does."""
    slots = jnp.arange(len(starts), dtype=jnp.int32)
    return _fold(
        lambda span, start, end: jnp.where((start <= slots) & (slots < end), span, 0),
        *(x[:, None] for x in (slots, starts, starts + counts)),
    )


def _pooled(labels: Labels, label: Array, by_context: Array) -> Array:
    """Sum `by_context` over the cluster that has each candidate's `label`."""
    flat = by_context.reshape(len(labels), -1, 1)
    sums = _fold(lambda own, x: jnp.where((own == label)[:, None], x, 0), labels, flat)
    return sums.T.reshape(len(label), *by_context.shape[1:])


def _column(contexts: int) -> Float[Array, "contexts 1"]:
    return jnp.arange(contexts, dtype=float)[:, None]


def _fold(term: Callable[..., Array], *tables: Any, combine: Any = jnp.add) -> Array:
    """Reduce `term(*tables)` over its rows, a few at a time, as operations on whole rows."""
    rows = len(tables[0])
    # XLA would inline a loop of one round, and then fuse the sums into scalar code.
    stride = min(max(rows // 3, 1), MOST_SLICES)
    head = (rows - 1) % stride + 1

    def of_rows(start: Any, count: int) -> Array:
        take = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
        return in_pairs(combine, jnp.unstack(term(*(take(x, start, count) for x in tables))))

    def include(folded: Array, start: Array) -> tuple[Array, None]:
        return combine(folded, of_rows(start, stride)), None

    starts = jnp.asarray(np.arange(head, rows, stride, dtype=np.int32))
    return lax.scan(include, of_rows(0, head), starts)[0] if len(starts) else of_rows(0, head)
