"""Joining an experiment's results."""

from collections.abc import Mapping
from typing import Any

import xarray as xr


def stacked(results: Mapping[Any, Any], dim: str) -> Any:
    """Return the results along a new dimension, labelled by their keys, with NaN in any gaps."""
    return xr.concat(list(results.values()), xr.DataArray(list(results), dims=dim), join="outer")
