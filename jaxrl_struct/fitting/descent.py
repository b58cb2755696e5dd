"""Second-order descent within a box, for many problems at once.

Slopes come from a parabola through three points along each coordinate. One compiled likelihood then
serves every purpose, which saves more in compiling than automatic derivatives save in running. The
outer products of the trials' slopes give the curvature for nothing (Berndt, Hall, Hall & Hausman
1974). Near an optimum BFGS updates correct it, and Levenberg-Marquardt damping guards each step.
"""

import dataclasses

import numpy as np

from jaxrl_struct.fitting.likelihood import Array, Objective, Problems, summed_loss

MAX_STEPS = 200
TOLERANCE = 1e-4  # nats that a step must promise
HOPELESS = 2.0  # nats behind its group's best, which a search must look able to make up
_SPACING = 0.05  # of a parabola's points, in standard errors
_NEAR = 0.5  # nats gained by a step, under which BFGS takes over


@dataclasses.dataclass
class Optima:
    """A point for each problem, and the objective there."""

    problems: Problems
    points: Array
    values: Array

    def __getitem__(self, index: object) -> Optima:
        return Optima(self.problems[index], self.points[index], self.values[index])  # type: ignore[index]

    def __add__(self, other: Optima) -> Optima:
        mine, theirs = ([*vars(x.problems).values(), x.points, x.values] for x in (self, other))
        *problems, points, values = map(np.concatenate, zip(mine, theirs, strict=True))
        return Optima(Problems(*problems), points, values)

    def best(self, by_option: bool = False) -> Optima:
        """Return the best of each group, or of each of its options, in their order."""
        keys = np.stack([self.problems.group, self.problems.option * by_option])
        order = np.lexsort([self.values, *keys[::-1]])
        return self[order[np.diff(keys[:, order], prepend=-1).any(0)]]


def shape_at(
    objective: Objective, points: Array, problems: Problems, spacing: Array
) -> list[Array]:
    """Return the objective, its gradient, and a curvature that is never negative."""
    count, size = points.shape
    # Beside a bound, both further points go on the open side.
    near = np.where(points + spacing <= 1, spacing, -spacing)
    far = np.where((points - near >= 0) & (points - near <= 1), -near, 2 * near)
    eye = np.eye(size)
    offsets = np.concatenate(
        [np.zeros((count, 1, size)), near[:, None] * eye, far[:, None] * eye], 1
    )
    weights = np.concatenate([x[:, None] * eye for x in (far / near, -near / far)], 2)
    weights /= (far - near)[..., None]

    def reduce(places: Array, scores: Array) -> list[Array]:
        slopes = weights[places].astype(scores.dtype) @ (scores[:, :1] - scores[:, 1:])
        if not np.isfinite(slopes.sum()):
            slopes = np.nan_to_num(slopes, posinf=0, neginf=0)
        slopes = slopes.astype(float)
        return [summed_loss(scores[:, 0]), slopes.sum(-1), slopes @ slopes.mT]

    value, gradient, curvature = objective.reduced(points[:, None] + offsets, problems, reduce)
    if objective.penalty:
        step = 1e-3 * np.minimum(points, 1 - points).clip(1e-6)
        below, here, above = np.moveaxis(
            objective.penalties(points[:, None] + step[:, None] * [[-1], [0], [1]], problems), 1, 0
        )
        with np.errstate(invalid="ignore"):
            slope, bend = (above - below) / (2 * step), (above - 2 * here + below) / step**2
        value, gradient = value + here.sum(-1), gradient + np.nan_to_num(slope, posinf=0, neginf=0)
        curvature = curvature + np.nan_to_num(bend, posinf=0).clip(0)[:, None] * eye
    return [value, gradient, curvature]


def spacing_for(curvature: Array) -> Array:
    """Return how far apart a parabola's points should be, to stand well above rounding."""
    return np.clip(_SPACING / np.sqrt(1 + np.einsum("nii->ni", curvature).clip(0)), 1e-5, 1e-2)


def descended(
    objective: Objective, problems: Problems, points: Array, to_beat: Array | None = None
) -> Optima:
    """Go downhill from each point. Given each group's value `to_beat`, give up on hopeless ones."""
    points = np.clip(points, problems.lower, problems.upper)
    if points.shape[1] == 0:
        return Optima(problems, points, objective(points[:, None], problems)[:, 0])
    value, gradient, curvature = shape_at(objective, points, problems, np.full(points.shape, 1e-3))
    damping, going = np.full(len(points), 0.1), np.flatnonzero(np.isfinite(value))
    recent = np.full(len(points), np.inf)
    for _ in range(MAX_STEPS):
        box = problems.lower[going] - points[going], problems.upper[going] - points[going]
        shape = gradient[going], curvature[going]
        step = _step(*shape, damping[going], *box)
        promised = _gain(*shape, step)
        at_most = _gain(*shape, _step(*shape, np.full(len(going), 1e-6), *box))
        unfinished = (np.maximum(at_most, promised) > TOLERANCE) & (damping[going] < 1e4)
        if to_beat is not None:
            np.minimum.at(to_beat, problems.group, value)
            hope = HOPELESS + 5 * np.maximum(at_most, recent[going])
            unfinished &= value[going] - hope < to_beat[problems.group[going]]
        going, step, promised = going[unfinished], step[unfinished], promised[unfinished]
        if not len(going):
            break

        tried = np.clip(points[going] + step, problems.lower[going], problems.upper[going])
        new = shape_at(objective, tried, problems[going], spacing_for(curvature[going]))
        gained = value[going] - new[0]
        ratio = np.where(promised > 0, gained / promised.clip(1e-300), -1)
        damping[going] = np.where(
            gained > 0,
            damping[going] * np.where(ratio > 0.5, 0.2, np.where(ratio > 0.2, 1, 2)),
            np.maximum(damping[going], 1e-3) * 8,
        )
        moved, better = going[gained > 0], gained > 0
        change = new[1][better] - gradient[moved]
        corrected = _corrected(curvature[moved], step[better], change)
        curvature[moved] = np.where(gained[better, None, None] < _NEAR, corrected, new[2][better])
        points[moved], value[moved], gradient[moved] = tried[better], new[0][better], new[1][better]
        recent[moved] = gained[better]
    return Optima(problems, points, value)


def _gain(gradient: Array, curvature: Array, step: Array) -> Array:
    return -np.einsum("ni,ni->n", gradient + 0.5 * np.einsum("nij,nj->ni", curvature, step), step)


def _step(gradient: Array, curvature: Array, damping: Array, low: Array, high: Array) -> Array:
    """Return the damped Newton step, solved again each time that a coordinate meets the box."""
    eye = np.eye(gradient.shape[1])
    matrix = curvature + (damping[:, None, None] + 1e-9) * (curvature + 1) * eye
    held = ((low >= 0) & (gradient > 0)) | ((high <= 0) & (gradient < 0)) | (low == high)
    step = np.zeros_like(gradient)
    for _ in eye:
        system = np.where(held[..., None], eye, matrix)
        wanted = np.linalg.solve(system, np.where(held, step, -gradient)[..., None])[..., 0]
        wanted = np.where(held, step, wanted)
        allowed = np.clip(wanted, low, high)
        if not (blocked := allowed != wanted).any():
            return allowed
        # Go as far as the first bound, so that the model's value can only fall.
        share = np.divide(allowed - step, wanted - step, out=np.ones_like(step), where=blocked)
        first = share.min(1, keepdims=True)
        stops = blocked & (share == first)
        step, held = np.where(stops, allowed, step + first * (wanted - step)), held | stops
        step = np.clip(step, low, high)
    return step


def _corrected(curvature: Array, step: Array, change: Array) -> Array:
    """Return the BFGS update, with Powell's damping to keep it positive."""
    expected = np.einsum("nij,nj->ni", curvature, step)
    modelled, seen = (np.einsum("ni,ni->n", x, step)[:, None] for x in (expected, change))
    usable = modelled > 1e-6 * np.einsum("nii,ni->n", curvature, step**2)[:, None] + 1e-9
    with np.errstate(all="ignore"):
        share = np.where(seen < 0.2 * modelled, 0.8 * modelled / (modelled - seen), 1)
        change, seen = share * change + (1 - share) * expected, np.maximum(seen, 0.2 * modelled)
        update = _outer(change, change / seen) - _outer(expected, expected / modelled)
    return curvature + np.where(usable[..., None], update, 0)


def _outer(one: Array, other: Array) -> Array:
    return one[:, None] * other[..., None]
