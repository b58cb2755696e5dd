"""Clustering contexts by their dynamics: one shared map, seen through keys and closed cells.

The hypotheses about a context are, in order: each cluster; a new cluster, with each order of the
keys; and last, that the context is unrelated to the map.
"""

import itertools
import math
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_struct import ops
from jaxrl_struct.agents.skills.links import STAYED
from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core import Scalar
from jaxrl_struct.core.small import larger, one_hot, select, total, where_largest
from jaxrl_struct.core.staging import once, when

NO_CLUSTER = -1
# Nothing is surer than this about a cell, so evidence can still tell. With much more doubt, a large
# cluster would sooner change its doors than let a twin leave.
DOUBT = 1e-6
_MOST_EVIDENCE = 30.0  # in nats, kept for a context's return, by when it may have changed

# Counts gathered while a door was closed say that no key leads there. Without a floor on the odds
# of getting through, against staying, failing to get through would then be no evidence.
_LEAST_ODDS_OF_MOVING = 0.2


class Priors(Protocol):
    """The settings of inference; see `ContextLearner`."""

    dynamics_concentration: Scalar
    unrelated_concentration: Scalar
    prior_count: Scalar
    closed_prior: Scalar
    memory: Scalar
    trust: Scalar
    share_dynamics: Any


class _Lesson(NamedTuple):
    """What a step adds to its key's counts, a cell's new chance of being closed, and the scores."""

    counts: Float[Array, " outcomes"]
    cell: Int[Array, ""]
    closed: Float[Array, " hypotheses"]
    scores: Float[Array, " hypotheses"]


class Dynamics(struct.PyTreeNode):
    """The map, the clusters, and how well each hypothesis fits each context.

    Attributes:
        shared: The map's counts of outcomes, as if every cell were open.
        own: The current context's counts that have not been added to the map.
        keys: The move of the map that each key makes, under each hypothesis.
        layouts: Each cluster's chance that a cell is closed, when its last member left.
        closed: That chance in the current context, under each hypothesis.
        scores: The log of each hypothesis' prior times its likelihood.
        set_aside: `own`, and the log-likelihood of each hypothesis, as each context left them.
        cluster: Where each context was last put. One past the last cluster means unrelated.
        sizes: The contexts in each cluster and, last, the unrelated ones.
    """

    shared: Float[Array, "cells moves outcomes"]
    own: Float[Array, "cells keys outcomes"]
    keys: Int[Array, "keys hypotheses"]
    layouts: Float[Array, "cells hypotheses"]
    closed: Float[Array, "cells hypotheses"]
    scores: Float[Array, " hypotheses"]
    log_prior: Float[Array, " hypotheses"]
    best: Int[Array, ""]
    set_aside: tuple[Float[Array, "contexts ..."], Float[Array, "contexts hypotheses"]]
    cluster: Int[Array, " contexts"]
    sizes: Int[Array, " clusters+1"]

    @classmethod
    def unknown(cls, contexts: int, cells: int, keys: int, clusters: int) -> Self:
        """Return beliefs from no experience."""
        orders = list(itertools.permutations(range(keys)))
        orders = [orders[0]] * clusters + orders + [orders[0]]
        counts = jnp.zeros((cells, keys, keys + 1))
        return cls(
            shared=counts,
            own=counts,
            keys=jnp.array(orders, jnp.int32).T,
            layouts=jnp.zeros((cells, len(orders))),
            closed=jnp.zeros((cells, len(orders))),
            scores=jnp.zeros(len(orders)),
            log_prior=jnp.zeros(len(orders)),
            best=jnp.int32(0),
            set_aside=(jnp.zeros((contexts, *counts.shape)), jnp.zeros((contexts, len(orders)))),
            cluster=jnp.full(contexts, NO_CLUSTER, jnp.int32),
            sizes=jnp.zeros(clusters + 1, jnp.int32),
        )

    @property
    def capacity(self) -> int:
        """The most clusters that can be held."""
        return len(self.sizes) - 1

    @property
    def owner(self) -> Int[Array, ""]:
        """The best cluster; `capacity` if that is a new one, and one more if it is unrelated."""
        return jnp.minimum(self.best, self.capacity) + self._is_unrelated(self.best)

    def counts(self, priors: Priors, cell: Any, key: Any) -> list[Array]:
        """Return the counts of a key's outcomes under the best hypothesis."""
        move, lent = at(self.keys, key, self.best), priors.trust * ~self._is_unrelated(self.best)
        return [
            lent * at(self.shared, cell, move, outcome) + at(self.own, cell, key, outcome)
            for outcome in range(self.shared.shape[2])
        ]

    def chance_open(self, cell: Any) -> Float[Array, ""]:
        """Return the chance, under the best hypothesis, that a cell can be entered."""
        return 1 - at(self.closed, cell, self.best)

    def after(self, priors: Priors, cell: Any, key: Any, outcome: Any, near: list[Array]) -> Self:
        """Learn from a step in a cell whose neighbours are `near`."""
        lesson = lax.cond(
            outcome == STAYED,
            lambda: self._from_staying(priors, cell, key, near),
            lambda: self._from_moving(priors, cell, key, outcome, near),
        )
        own = at(self.own, cell, key) + lesson.counts
        is_beaten = (lesson.scores > at(lesson.scores, self.best)).any()
        return self.replace(
            own=put(self.own, own, cell, key),
            closed=put(self.closed, lesson.closed, lesson.cell),
            scores=lesson.scores,
            best=lax.cond(is_beaten, lambda: jnp.int32(lesson.scores.argmax()), lambda: self.best),
        )

    def left(self, priors: Priors, context: Any) -> tuple[Self, Int[Array, ""]]:
        """Put a context in its best cluster, and add its counts to the map; return the cluster.

        A new cluster takes the place of the smallest one.
        """
        places, related = jnp.arange(self.capacity + 1), ~self._is_unrelated(self.best)
        sizes = self.sizes - (places == self.cluster[context])
        is_new = related & (self.best >= self.capacity)
        cluster = jnp.where(is_new, jnp.argmin(sizes[:-1]), jnp.minimum(self.best, self.capacity))
        cluster, keys = cluster.astype(jnp.int32), at(self.keys, slice(None), self.best)
        founded = is_new & one_hot(cluster, len(self.log_prior))

        def found(held: tuple[Array, Array]) -> tuple[Array, Array]:
            fits, members = held
            fits = jnp.where(founded, at(fits, slice(None), self.best)[:, None], fits)
            return fits, jnp.where(members == cluster, NO_CLUSTER, members)

        fits = jnp.where(self.log_prior > -jnp.inf, self.scores - self.log_prior, -jnp.inf)
        fits = jnp.maximum(fits - at(fits, self.best), -_MOST_EVIDENCE)
        fits = put(self.set_aside[1], fits, context)
        fits, members = when(is_new, found, (fits, self.cluster))
        key_of_move = jnp.argmax(keys == jnp.arange(len(keys))[:, None], axis=1)
        shared = self.shared + related * self.own[:, key_of_move]
        shared *= (priors.memory / jnp.maximum(priors.memory, total(shared, 2)))[..., None]
        layout = at(self.closed, slice(None), self.best)
        return self.replace(
            shared=shared,
            keys=jnp.where(founded, keys[:, None], self.keys),
            layouts=lax.dynamic_update_index_in_dim(self.layouts, layout, cluster, 1),
            set_aside=(put(self.set_aside[0], self.own * ~related, context), fits),
            cluster=put(members, cluster, context),
            sizes=jnp.where(places == cluster, ~is_new * sizes + 1, sizes),
        ), cluster

    def entered(self, priors: Priors, context: Any) -> Self:
        """Set the priors for a context. A new cluster expects the doors that others have closed."""
        orders, used = math.factorial(len(self.keys)), self.sizes[:-1] > 0
        # With no map yet, the first context's keys name its moves.
        new = jnp.where(used.any(), priors.dynamics_concentration / orders, one_hot(0, orders))
        apart = used.any() * (self.sizes[-1] + priors.unrelated_concentration)
        prior = ops.crp_probabilities(jnp.concatenate([self.sizes[:-1], new]), apart)
        prior = jnp.where(priors.share_dynamics, prior, one_hot(len(prior) - 1, len(prior)))

        seen = total(self.layouts[:, : self.capacity] * used, 1)
        usual = once((priors.closed_prior + seen) / (1 + used.sum()))
        doubt, hypotheses = jnp.minimum(DOUBT, priors.closed_prior), np.arange(len(prior))
        closed = jnp.clip(self.layouts, doubt, 1 - DOUBT)
        closed = jnp.where(hypotheses < self.capacity, closed, usual[:, None])
        own, fits = (at(each, context) for each in self.set_aside)
        return self.replace(
            closed=jnp.where(self._is_unrelated(hypotheses), priors.closed_prior, closed),
            log_prior=jnp.log(prior),
            own=own,
            scores=jnp.log(prior) + fits,
            best=jnp.argmax(jnp.log(prior) + fits).astype(jnp.int32),
        )

    def _from_moving(
        self, priors: Priors, cell: Any, key: Any, outcome: Any, near: list[Array]
    ) -> _Lesson:
        there, weight = select(near, outcome - 1), partial(self._weight, priors, cell, key)
        likelihood = weight(outcome) * (1 - at(self.closed, there)) / weight(*range(len(near) + 1))
        counts = one_hot(outcome, len(near) + 1).astype(self.own.dtype)
        return _Lesson(counts, there, jnp.zeros_like(likelihood), self.scores + jnp.log(likelihood))

    def _from_staying(self, priors: Priors, cell: Any, key: Any, near: list[Array]) -> _Lesson:
        """Suspect the neighbour that the key most likely aims for, of those not yet entered.

        In so far as it is to blame, the step counts as a move there.
        """
        moves, outcomes = self.counts(priors, cell, key)[1:], len(near) + 1
        may_block = ((y != cell) & (self.chance_open(y) < 1) for y in near)
        aims = [jnp.where(may, count, -1) for may, count in zip(may_block, moves, strict=True)]
        aim = 1 + where_largest(aims)
        aim, there = once((aim, select(near, aim - 1)))

        weight, closed = partial(self._weight, priors, cell, key), at(self.closed, there)
        stay = weight(STAYED)
        blocked = larger(weight(aim), _LEAST_ODDS_OF_MOVING * stay) * closed * (there != cell)
        blame = once(blocked / (stay + blocked))
        share = at(blame, self.best)
        return _Lesson(
            share * one_hot(aim, outcomes) + (1 - share) * one_hot(STAYED, outcomes),
            there,
            jnp.minimum(blame + (1 - blame) * closed, 1 - DOUBT),
            self.scores + jnp.log((stay + blocked) / weight(*range(outcomes))),
        )

    def _weight(self, priors: Priors, cell: Any, key: Any, *outcomes: Any) -> Array:
        """Return the Dirichlet weight of some outcomes of a key, under each hypothesis."""
        moves = range(len(self.keys))
        shared = [sum(at(self.shared, cell, move, j) for j in outcomes) for move in moves]
        own = sum(at(self.own, cell, key, j) + priors.prior_count for j in outcomes)
        lent = priors.trust * ~self._is_unrelated(np.arange(len(self.scores)))
        return lent * select(shared, at(self.keys, key)) + own

    def _is_unrelated(self, hypothesis: Any) -> Bool[Array, "..."]:
        return hypothesis == len(self.log_prior) - 1
