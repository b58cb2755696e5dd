"""Runs that turn non-finite are reported, never averaged in."""

from typing import Any

import numpy as np
import xarray as xr

CAUSES = (
    "NaN or infinity in a state, policy or reward, an invalid action, a start from another "
    "network, or a broken one_step_episodes"
)


class FailedRunsError(FloatingPointError):
    """Some runs failed. `runs` holds all the results, so that nothing is lost."""

    def __init__(self, message: str, runs: Any = None) -> None:
        super().__init__(message)
        self.runs = runs


def marked(runs: xr.Dataset, keep_failed: bool) -> xr.Dataset:
    """Blank the results of failed runs with NaN, and raise unless the caller asked to keep them.

    Blanking alone is not safe, because xarray sums NaNs to 0.
    """
    failed = runs["failed"]
    if not failed.values.any():
        return runs
    results = [name for name in runs if name != "failed" and not str(name).startswith("state.")]
    runs = runs.assign(runs[results].where(~failed))
    if keep_failed:
        return runs
    first = failed[tuple(np.argwhere(failed.values)[0])]
    where = ", ".join(f"{dim}={first[dim].item()}" for dim in failed.dims)
    raise FailedRunsError(
        f"{int(failed.sum())} of {failed.size} runs failed ({CAUSES}), the first at {where}; "
        "keep_failed=True returns all runs, with those marked in `failed`",
        runs,
    )
