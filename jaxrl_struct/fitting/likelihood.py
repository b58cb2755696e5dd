"""The log-likelihood of many points at once, for many people, on every core."""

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
from jaxrl_struct.running.chunks import worker_count
from jaxrl_struct.running.contracts import traceable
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
    def of(cls, study: Study, space: Space, people: Array) -> "Problems":
        """Return a group for each of `people`, with a problem for each option."""
        group, option = np.divmod(np.arange(len(people) * len(space.options)), len(space.options))
        person, ones = people[group], np.ones((len(group), len(space.ranged)))
        whole = np.full(len(group), NO_FOLD)
        return cls(group, person, option, study.lengths[person], whole, 0 * ones, ones)

    def __len__(self) -> int:
        return len(self.group)

    def __getitem__(self, index: Any) -> "Problems":
        return Problems(*(array[index] for array in vars(self).values()))

    def replace(self, **changes: Array) -> "Problems":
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
        self._mode = jax.enable_x64.value, jax.default_device.value  # both belong to a thread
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
        workers, per_problem = worker_count(), points.shape[1]
        batches = []
        for scorer, options in self._scorers:
            # Neighbours share lanes, so those of a length go together.
            places = np.flatnonzero(np.isin(problems.option, options))
            places = places[np.argsort(problems.length[places], kind="stable")]
            calls = math.ceil(len(places) * per_problem / scorer.lanes)
            turns = math.ceil(calls * scorer.lanes * scorer.longest / (workers * _STEPS_PER_TASK))
            if count := min(workers * turns, calls, len(places)):
                batches += [(scorer, part) for part in np.array_split(places, count)]
        x64, device = self._mode

        def run(batch: tuple[Scorer, Array]) -> list[Array]:
            scorer, places = batch
            with jax.enable_x64(x64), jax.default_device(device), np.errstate(all="ignore"):
                return reduce(places, self._scores(scorer, points[places], problems[places]))

        pool = ThreadPoolExecutor(workers)
        try:
            results = list(pool.map(run, batches))
        finally:
            pool.shutdown(cancel_futures=True)
        back = np.argsort(np.concatenate([places for _, places in batches]))
        return [np.concatenate(parts)[back] for parts in zip(*results, strict=True)]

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


def summed_loss(scores: Array) -> Array:
    """Return minus the sum over steps, with +∞ in place of NaN."""
    loss = -scores.sum(-1, dtype=float)
    return np.where(np.isfinite(loss), loss, np.inf)
