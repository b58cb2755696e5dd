"""The log-likelihood of many points at once, for many people, on every core, device and host."""

import dataclasses
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.fitting.parameters import Space
from jaxrl_struct.fitting.study import Study
from jaxrl_struct.running.adapted_agent import with_fields
from jaxrl_struct.running.contracts import traceable
from jaxrl_struct.running.describing import digest
from jaxrl_struct.running.devices import Mode, worker_count
from jaxrl_struct.running.hosts import exchanged, host_count, host_index, require_same
from jaxrl_struct.running.pieces import Piece
from jaxrl_struct.running.scoring import Scorer

Array = NDArray[Any]
Penalty = Callable[[Array, Array], Array]
"""From points [problem, point, parameter] and each problem's person to a cost for each entry."""

NO_FOLD = -1
_STEPS_PER_TASK = 2**20


@dataclasses.dataclass(frozen=True)
class Problems:
    """Searches, each over some of one person's steps, with one option and within a box.

    Attributes:
        group: Problems with the same number compete for one estimate.
        length: How many of the person's first steps count.
        held_out: The fold whose steps are not scored.
    """

    group: Array
    person: Array
    option: Array
    length: Array
    held_out: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, study: Study, space: Space, people: Array) -> Problems:
        """Return a group for each of `people`, with a problem for each option."""
        group, option = np.divmod(np.arange(len(people) * len(space.options)), len(space.options))
        person, ones = people[group], np.ones((len(group), len(space.ranged)))
        whole = np.full(len(group), NO_FOLD)
        return cls(group, person, option, study.lengths[person], whole, 0 * ones, ones)

    def __len__(self) -> int:
        return len(self.group)

    def __getitem__(self, index: Any) -> Problems:
        return Problems(*(array[index] for array in vars(self).values()))

    def replace(self, **changes: Array) -> Problems:
        """Return these problems with some arrays changed."""
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass
class Objective:
    """Minus the log-likelihood, plus any penalty. It is +∞ wherever a model breaks down.

    Attributes:
        folds: Each step's fold, for problems that hold one out.
    """

    study: Study
    space: Space
    penalty: Penalty | None = None
    folds: Array | None = None

    def __post_init__(self) -> None:
        study, space = self.study, self.space
        self._mode = Mode.current()
        self._hosts, self._host = host_count(), host_index()
        if self._hosts > 1:
            trials = map(np.asarray, jax.tree.leaves((study.history, study.agent)))
            require_same(digest((), trials), "their trials or their model")
        example = space.fields(np.zeros((1, len(space.ranged))), 0)
        steps, self._starts = (study.history, space.condition, example), study.starts
        with traceable(type(space.agent).__name__):
            self._scorers = [
                (Scorer(with_fields(study.agent, statics), *steps, study.lengths.max()), options)
                for statics, options in space.by_statics
            ]

    def penalties(self, points: Array, problems: Problems) -> Array:
        """Return the penalty of each coordinate of points [problem, point, parameter]."""
        return self.penalty(points, problems.person) if self.penalty else np.zeros_like(points)

    def __call__(self, points: Array, problems: Problems) -> Array:
        """Return the objective at points [problem, point, parameter]."""
        return self.losses(points, problems) + self.penalties(points, problems).sum(-1)

    def losses(self, points: Array, problems: Problems) -> Array:
        """Return minus the log-likelihood alone."""
        return self.reduced(points, problems, lambda _, scores: [summed_loss(scores)])[0]

    def reduced(
        self, points: Array, problems: Problems, reduce: Callable[[Array, Array], list[Array]]
    ) -> list[Array]:
        """Return `reduce(places, scores)`, joined over batches of the problems.

        The scores are log-likelihoods [problem, point, step], and are 0 on steps that do not count.
        """
        if self._hosts == 1:
            found = self._own_share(points, problems, reduce)
        else:
            require_same(digest((), [points, problems.person]), "the points that they search")
            found = _from_all_hosts(self._own_share(points, problems, reduce))
        back = np.argsort(np.concatenate([places for places, _ in found]))
        return [np.concatenate(parts)[back] for parts in zip(*(x for _, x in found), strict=True)]

    def _own_share(self, points: Array, problems: Problems, reduce: Any) -> list[tuple[Array, Any]]:
        """Return the places and results of each batch that falls to this host."""
        workers, per_problem = worker_count(), points.shape[1]
        batches = []
        for scorer, options in self._scorers:
            # Neighbours share lanes, so those of a length go together.
            places = np.flatnonzero(np.isin(problems.option, options))
            places = places[np.argsort(problems.length[places], kind="stable")]
            places = places[self._host :: self._hosts]
            calls = math.ceil(len(places) * per_problem / scorer.lanes)
            turns = math.ceil(calls * scorer.lanes * scorer.longest / (workers * _STEPS_PER_TASK))
            if count := min(workers * turns, calls, len(places)):
                batches += [(scorer, part) for part in np.array_split(places, count)]

        def run(batch: tuple[Scorer, Array]) -> tuple[Array, Any]:
            scorer, places = batch
            with self._mode.entered(), np.errstate(all="ignore"):
                scores = self._scores(scorer, points[places], problems[places])
                return places, reduce(places, scores)

        pool = ThreadPoolExecutor(workers)
        try:
            return list(pool.map(run, batches))
        finally:
            pool.shutdown(cancel_futures=True)

    def _scores(self, scorer: Scorer, points: Array, problems: Problems) -> Array:
        count, each, size = points.shape
        values = self.space.natural(points.reshape(count * each, size))
        fields = self.space.fields(values, problems.option.repeat(each))
        first = self._starts[problems.person]
        scores = scorer(fields, first.repeat(each), problems.length.repeat(each))
        scores = scores.reshape(count, each, -1)
        if self.folds is None:
            return scores
        folds = self.folds.take(first[:, None] + np.arange(scores.shape[-1]), mode="clip")
        return np.where((folds == problems.held_out[:, None])[:, None], 0, scores)


def _from_all_hosts(found: list[tuple[Array, Any]]) -> list[tuple[Array, Any]]:
    message = b""
    if found:
        places, results = jax.tree.map(lambda *parts: np.concatenate(parts), *found)
        message = Piece(places, {str(i): x for i, x in enumerate(results)}).packed()
    pieces = map(Piece.unpacked, filter(None, exchanged(message)))
    return [(piece.rows, list(piece.arrays.values())) for piece in pieces]


def summed_loss(scores: Array) -> Array:
    """Return minus the sum over steps, with +∞ in place of NaN."""
    loss = -scores.sum(-1, dtype=float)
    return np.where(np.isfinite(loss), loss, np.inf)
