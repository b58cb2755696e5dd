"""Differential evolution within a box, for likelihoods that jump.

Each member is crossed with a step towards one of the best, plus the difference of two others
(Zhang & Sanderson 2009). All problems share their random draws, so that nobody's fit depends on
who else is in the table.
"""

import numpy as np

from jaxrl_struct.fitting.descent import Optima
from jaxrl_struct.fitting.likelihood import Array, Objective, Problems

MAX_GENERATIONS = 150
SETTLED = 0.01  # nats between a population's best member and its median
_ELITE, _CROSSOVER = 0.25, 0.9


def evolved(
    objective: Objective, problems: Problems, members: Array, rng: np.random.Generator
) -> Optima:
    """Return the best that each population [problem, member, parameter] reaches."""
    _, count, size = members.shape
    lower, upper = problems.lower[:, None], problems.upper[:, None]
    members = np.clip(members, lower, upper)
    values, going = objective(members, problems), np.arange(len(problems))
    for _ in range(MAX_GENERATIONS):
        order = np.argsort(values[going], kind="stable")
        values[going], members[going] = (x[going[:, None], order] for x in (values, members))
        going = going[values[going, count // 2] > values[going, 0] + SETTLED]
        if not len(going):
            break
        old, elite = members[going], rng.integers(max(int(_ELITE * count), 1), size=count)
        one = rng.permutation(count)
        pull = old[:, elite] - old + old[:, one] - old[:, np.roll(one, 1)]
        crossed = rng.random((count, size)) < _CROSSOVER
        crossed[np.arange(count), rng.integers(size, size=count)] = True
        new = old + crossed * rng.uniform(0.3, 1, (count, 1)) * pull
        # Going halfway to a bound that was passed keeps the population from piling up on it.
        inside = np.clip(new, lower[going], upper[going])
        new = np.where(inside == new, new, (old + inside) / 2)
        scores = objective(new, problems[going])
        better = scores <= values[going]
        members[going], values[going] = (
            np.where(better[..., None], new, old),
            np.minimum(scores, values[going]),
        )
    best = np.arange(len(problems)), values.argmin(1)
    return Optima(problems, members[best], values[best])
