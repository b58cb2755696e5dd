"""How well each estimate is known."""

from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy

from jaxrl_struct.core import Interval
from jaxrl_struct.fitting.density import person_likelihood
from jaxrl_struct.fitting.descent import Optima, descended
from jaxrl_struct.fitting.estimation import Fit, require_fit
from jaxrl_struct.fitting.likelihood import Array

LEVEL = Interval(0.5, 0.9999)
_AT_BOUND = 1e-5  # of a range
_FLAT = 1e-4  # the least eigenvalue of a Hessian with a unit diagonal that rounding cannot explain
_PROFILE_STEPS, _PROFILE_TOLERANCE = 30, 0.005


def standard_errors(fit: Fit, level: float = 0.95) -> pd.DataFrame:
    """Return a row for each participant and parameter, from the Hessian on the fields' own scales.

    The columns are the `estimate`, its `standard_error`, the interval from `low` to `high`, whether
    that is `valid`, and if not the `reason`. Listed parameters count as known.
    """
    space, best = require_fit(fit, "standard_errors").space, fit.optima.best()
    values, (low, high, _) = space.natural(best.points), space.scales
    absent = ~space.present(fit.study)[fit.study.scored, : len(space.ranged)]
    at_bound = np.minimum(best.points, 1 - best.points) < _AT_BOUND
    held, eye = absent | at_bound, np.eye(len(space.ranged))

    hessian = np.where(held[:, None] | held[..., None], eye, _hessians(fit, best))
    scale = np.sqrt(np.abs(np.einsum("nii->ni", hessian)))
    with np.errstate(all="ignore"):
        unit = np.nan_to_num(hessian / scale[:, None] / scale[..., None], posinf=0, neginf=0)
    curved = np.linalg.eigvalsh(unit).min(1, initial=1, keepdims=True) > _FLAT
    inverse = np.linalg.inv(np.where(curved[..., None], unit, eye))
    errors = np.sqrt(np.einsum("nii->ni", inverse)) / np.where(curved & ~held, scale, np.nan)
    margin = scipy.stats.norm.isf((1 - LEVEL("level", level)) / 2) * errors
    reasons = {
        "no trials": absent,
        "at a bound": at_bound,
        "another parameter is at a bound": (at_bound & ~absent).any(1, keepdims=True),
        "Hessian not positive definite": ~curved,
        "likelihood jumps": not space.agent.smooth_likelihood,
        "interval passes a bound": (values - margin < low) | (values + margin > high),
    }
    reason = np.select(
        [np.broadcast_to(x, values.shape) for x in reasons.values()], list(reasons), ""
    )
    columns = {"standard_error": errors, "low": values - margin, "high": values + margin}
    table = _by_parameter(fit, columns | {"reason": reason})
    table["reason"] = (
        table["reason"].fillna("takes listed values").mask(table["estimate"].isna(), "no trials")
    )
    return table.assign(valid=table["reason"] == "", reason=table.pop("reason"))


def profile_intervals(fit: Fit, level: float = 0.95) -> pd.DataFrame:
    """Return, for each participant and parameter, the values that a likelihood-ratio test keeps.

    All other parameters are fitted again at each value. An interval may end at a bound.
    """
    space, objective = require_fit(fit, "profile_intervals").space, fit.objective
    drop = scipy.stats.chi2.ppf(LEVEL("level", level), 1) / 2
    optima = descended(objective, fit.optima.problems, fit.optima.points)
    size, group = len(space.ranged), optima.problems.group
    excess = optima.values - optima.best().values[group]
    # Each option that the test keeps has a profile of its own, and the interval spans them all.
    kept = optima[excess <= drop]
    each, place, side = np.indices((len(kept.values), size, 2)).reshape(3, -1)
    ends = np.full((2, len(fit.study.scored), size), np.nan)
    if size:
        limit = (optima.values - excess + drop)[excess <= drop][each]
        found = _edges(fit, kept[each], place, side, limit)
        for end, extreme in enumerate((np.fmin, np.fmax)):
            mine = side == end
            extreme.at(ends[end], (kept.problems.group[each][mine], place[mine]), found[mine])
    listed = (
        space.table(kept.points, kept.problems.option).iloc[:, size:].groupby(kept.problems.group)
    )
    low, high = (
        np.concatenate([space.natural(x), y], 1)
        for x, y in zip(ends, (listed.min(), listed.max()), strict=True)
    )
    table = _by_parameter(fit, {"low": low, "high": high}).infer_objects()
    table.loc[table["estimate"].isna(), ["low", "high"]] = np.nan
    return table


def _edges(fit: Fit, inner: Optima, place: Array, side: Array, limit: Array) -> Array:
    """Return how far coordinate `place` can go to one side before the profile passes `limit`."""
    problems, points, count = inner.problems, inner.points.copy(), len(place)
    pinned, everyone = np.eye(points.shape[1], dtype=bool)[place], np.arange(count)
    room = np.maximum(limit - inner.values, 1e-9)
    inside, outside = (
        points[everyone, place],
        np.where(side, *(x[everyone, place] for x in (problems.upper, problems.lower))),
    )
    # The root of the rise is nearly linear in the coordinate, and 1 at the edge.
    low, high, going = np.zeros(count), np.full(count, np.inf), everyone
    for attempt in range(_PROFILE_STEPS):
        share = np.clip((1 - low[going]) / (high[going] - low[going]), 0.1, 0.9)
        share = np.where(np.isinf(high[going]), 0.5 if attempt else 1, share)
        tried = inside[going] + share * (outside[going] - inside[going])
        box = {
            k: np.where(pinned[going], tried[:, None], getattr(problems, k)[going])
            for k in ("lower", "upper")
        }
        found = descended(fit.objective, problems[going].replace(**box), points[going])
        rise = np.sqrt(np.maximum(found.values - inner.values[going], 0) / room[going])
        within = rise < 1 + _PROFILE_TOLERANCE
        inside[going[within]], low[going[within]] = tried[within], rise[within]
        outside[going[~within]], high[going[~within]] = tried[~within], rise[~within]
        points[going[within]] = found.points[within]
        going = going[(low[going] < 1 - _PROFILE_TOLERANCE) & (inside[going] != outside[going])]
        if not len(going):
            break
    return inside


def _hessians(fit: Fit, best: Optima) -> Array:
    """Return the Hessian of minus the log posterior for each participant."""
    space, problems, values = fit.space, best.problems, fit.space.natural(best.points)
    hessians = np.zeros((*values.shape, values.shape[1]))
    for statics, options in space.by_statics:
        if (mine := np.isin(problems.option, options)).any() and values.size:
            second = jax.jacfwd(jax.jacfwd(person_likelihood(fit.study, space, statics)))
            hessians[mine] -= jax.jit(jax.vmap(second))(
                values[mine], problems.option[mine], problems.person[mine]
            )
    low, high, _ = space.scales
    step = 1e-3 * np.minimum(values - low, high - values).clip(1e-12)
    around = space.located(values[:, None] + step[:, None] * [[-1], [0], [1]])
    bend = np.diff(fit.objective.penalties(around, problems), 2, axis=1) / step[:, None] ** 2
    return hessians + np.nan_to_num(bend) * np.eye(values.shape[1])


def _by_parameter(fit: Fit, columns: dict[str, Any]) -> pd.DataFrame:
    """Return a long table, from arrays by scored participant and by the first parameters."""
    people, names = np.arange(len(fit.table)), fit.parameters
    table = {
        "participant": fit.table["participant"].repeat(len(names)).to_numpy(),
        "parameter": names * len(people),
        "estimate": fit.table[names].to_numpy().ravel(),
    }
    for name, values in columns.items():
        whole = pd.DataFrame(values, fit.study.scored).reindex(
            index=people, columns=range(len(names))
        )
        table[name] = whole.to_numpy().ravel()
    return pd.DataFrame(table)
