"""Running trial tasks, and reducing their signals to one score for each agent."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_struct.core import Agent
from jaxrl_struct.experiments.report import OURS, Claim, mean_matches
from jaxrl_struct.running import sweep

SCORED = ("context", "stimulus", "action", "correct", "encounter")

References = Mapping[str, tuple[float, float]]
"""A mean and its standard error, by the name of a score."""


def whole_task(
    agent: Agent, task: tuple[Any, Any], seeds: int, record: Iterable[str] = SCORED, **more: Any
) -> xr.Dataset:
    """Sweep every trial of a task."""
    env, params = task
    episodes = env.num_episodes(params)
    return sweep(
        agent, *task, seeds=seeds, episodes=episodes, record=record, progress=False, **more
    )


def mean_of(values: xr.DataArray, trials: xr.DataArray) -> xr.DataArray:
    """Average each agent's values over some trials; NaN if it has none."""
    count = trials.sum("time")
    return (values * trials).sum("time") / count.where(count > 0)


def by_encounter(runs: xr.Dataset, trials: xr.DataArray, last: int) -> xr.DataArray:
    """Return each agent's accuracy on the first to `last` showing of an input."""
    showings = np.arange(1, last + 1)
    means = [mean_of(runs["correct"], trials & (runs["encounter"] == n)) for n in showings]
    return xr.concat(means, "showing").assign_coords(showing=showings).rename("accuracy")


def summary(runs: xr.Dataset, scores: Mapping[str, xr.DataArray]) -> xr.Dataset:
    """Return the scores alone, with the attributes that say how the runs were made."""
    return runs.drop_dims(["time", "episode"]).assign(scores)


def by_score(names: Iterable[str], means: Iterable[float], errors: Iterable[float]) -> References:
    """Return references from a row of means and a row of their standard errors."""
    return dict(zip(names, zip(means, errors, strict=True), strict=True))


def regressions(title: str, scores: Any, references: References) -> list[Claim]:
    """Claim that each named score matches our own reference."""
    return [
        mean_matches(
            f"{title}: {name.replace('_', ' ')}", OURS, scores[name].dropna("seed"), *reference
        )
        for name, reference in references.items()
    ]
