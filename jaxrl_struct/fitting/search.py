"""Finding the best of many optima."""

import dataclasses
from typing import Any

import numpy as np

from jaxrl_struct.core import Choice, Interval
from jaxrl_struct.fitting.descent import Optima, descended
from jaxrl_struct.fitting.evolution import evolved
from jaxrl_struct.fitting.likelihood import Array, Objective, Problems
from jaxrl_struct.fitting.parameters import Space

SAME_OPTIMUM = 0.01  # nats
_STARTS = {"descent": 20, "evolution": 10}  # shared among the options
_LEAST_STARTS = 5
_DRAWS_PER_START = 8
_ROUNDS, _CONFIRMATIONS = 3, 3
_MEMBERS_PER_PARAMETER = 8


@dataclasses.dataclass(frozen=True)
class Search:
    """How to search: by descent alone or with evolution, from how many starts, with which draws."""

    method: str
    starts: int
    seed: int

    @classmethod
    def of(cls, space: Space, method: Any, starts: Any, seed: Any) -> Search:
        """Check the user's arguments. By default a likelihood that jumps gets evolution."""
        if method is None:
            method = "descent" if space.agent.smooth_likelihood else "evolution"
        method = Choice(*_STARTS)("search", method)
        if starts is None:
            starts = max(_STARTS[method] // len(space.options), _LEAST_STARTS)
        return cls(
            method,
            int(Interval(1, 1000, integer=True)("starts", starts)),
            int(Interval(0, integer=True)("seed", seed)),
        )

    def __call__(self, objective: Objective, problems: Problems) -> tuple[Optima, Array]:
        """Return the best of each problem, and by group how many starts reached the group's best.

        A group whose best few starts reached gets a further round of them.
        """
        if not objective.space.ranged:
            found = descended(objective, problems, problems.lower)
            return found, _reached(found, found)
        to_beat = np.full(problems.group.max() + 1, np.inf)
        started = found = Optima(problems, problems.lower, to_beat[problems.group])[:0]
        unsure, reached = problems, np.zeros(len(to_beat), int)
        for number in range(_ROUNDS):
            rng = np.random.default_rng([self.seed, number])
            new = descended(objective, *self._starts(objective, unsure, rng, number == 0), to_beat)
            started, found = started + new, found + new
            mine = found[np.isin(found.problems.group, unsure.group)]
            if self.method == "evolution":
                mine = _recombined(objective, mine, rng)
                found += mine
            found += descended(objective, *_neighbours(mine.best(), unsure), to_beat)
            found, reached = found.best(by_option=True), _reached(started, found)
            unsure = problems[reached[problems.group] < min(_CONFIRMATIONS, self.starts)]
            if not len(unsure):
                break
        return found, reached

    def _starts(
        self, objective: Objective, problems: Problems, rng: np.random.Generator, first: bool
    ) -> tuple[Problems, Array]:
        """Return the best of each few random points; the very first is the agent's own."""
        points = _drawn(objective.space, self.starts * _DRAWS_PER_START, rng)
        points[: _DRAWS_PER_START * first] = given_point(objective.space)
        points = np.clip(points, problems.lower[:, None], problems.upper[:, None])
        values = objective(points, problems).reshape(-1, _DRAWS_PER_START)
        points = points.reshape(*values.shape, -1)[np.arange(len(values)), values.argmin(1)]
        return problems[np.arange(len(problems)).repeat(self.starts)], points


def _reached(started: Optima, found: Optima) -> Array:
    group = started.problems.group
    best = np.full(group.max() + 1, np.inf)
    np.minimum.at(best, found.problems.group, found.values)
    return np.bincount(group, started.values <= best[group] + SAME_OPTIMUM).astype(int)


def _recombined(objective: Objective, found: Optima, rng: np.random.Generator) -> Optima:
    """Evolve a population from each group's best few, and from points scattered around those."""
    best, size = found.best(), found.points.shape[1]
    found = found[
        found.problems.option
        == best.problems.option[np.searchsorted(best.problems.group, found.problems.group)]
    ]
    found = found[np.lexsort([found.values, found.problems.group])]
    first, end = (
        np.searchsorted(found.problems.group, best.problems.group, x) for x in ("left", "right")
    )
    count = _MEMBERS_PER_PARAMETER * max(size, 3)
    ranks = np.arange(count) % (count // 4) % (end - first)[:, None]
    scatter = rng.normal(size=(count, size)) * 10 ** rng.uniform(-2, -0.5, (count, 1))
    scatter[: count // 4] = 0
    return evolved(objective, best.problems, found.points[first[:, None] + ranks] + scatter, rng)


def given_point(space: Space) -> Array:
    """Return the point nearest to the agent's own values, or the middle where it has none."""
    values = [getattr(space.agent, parameter.field) for parameter in space.ranged]
    values = np.array([np.nan if x is None or callable(x) else x for x in values], float)
    return np.nan_to_num(space.located(values), nan=0.5)


def _drawn(space: Space, count: int, rng: np.random.Generator) -> Array:
    """Return random points.

    Each coordinate is anywhere, near the agent's own value, near 0 or the lower bound, or near the
    upper. Uniform draws alone would seldom find the small rates and biases that people have.
    """
    shape, linear = (count, len(space.ranged)), dataclasses.replace(space, logistic=False)
    anchors = [given_point(linear), linear.located(np.zeros(shape[1])), np.ones(shape[1])]
    kind = rng.choice(4, shape, p=[0.3, 0.3, 0.25, 0.15])
    offset = rng.choice([-1, 1], shape) * 10 ** rng.uniform(-2.3, -0.3, shape)
    points = np.choose(kind, [rng.random(shape), *(anchor + offset for anchor in anchors)])
    points = 1 - np.abs(1 - np.abs(points))  # reflected at both bounds
    return space.located(linear.natural(points))


def _neighbours(best: Optima, problems: Problems) -> tuple[Problems, Array]:
    """Return further starts: each group's best under every option, and moved to every bound."""
    size = best.points.shape[1]
    moved = np.tile(np.eye(size, dtype=bool), (2, 1))
    bounds = np.stack([best.problems.lower, best.problems.upper], 1).repeat(size, 1)
    at_bounds = np.where(moved, bounds, best.points[:, None]).reshape(-1, size)
    own = np.arange(len(best.values)).repeat(2 * size)
    elsewhere = np.searchsorted(best.problems.group, problems.group)
    starts = Optima(best.problems[own], at_bounds, best.values[own])
    starts += Optima(problems, best.points[elsewhere], best.values[elsewhere])
    return starts.problems, starts.points
