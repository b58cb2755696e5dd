"""Training in stages, with a test after each."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_struct.running import sweep


def scored_in_stages(
    agent: Any,
    task: tuple[Any, Any],
    score: Callable[[xr.Dataset], xr.DataArray],
    *,
    seeds: int,
    stages: int,
    test_episodes: int,
    **stage: Any,
) -> xr.DataArray:
    """Return the mean `score` of test episodes along `trained`.

    `stage` gives one stage's `steps` or `episodes`. Each stage and test has new seed numbers, as a
    sweep that goes on with the same ones would meet the same tasks again.
    """
    runs, scores, (size,) = None, [], stage.values()
    for number in range(stages):
        numbers = np.arange(seeds) + 2 * seeds * number
        runs = sweep(
            agent,
            *task,
            seeds=numbers.tolist(),
            start=runs,
            final_states=True,
            progress=False,
            **stage,
        )
        tests = sweep(
            agent,
            *task,
            seeds=(numbers + seeds).tolist(),
            episodes=test_episodes,
            start=runs,
            learn=False,
            progress=False,
        )
        scores.append(score(tests).mean("episode").assign_coords(seed=np.arange(seeds)))
    trained = xr.DataArray(size * np.arange(1, stages + 1), dims="trained", name="trained")
    return xr.concat(scores, trained)  # type: ignore[return-value]
