"""Gathering chunks into one labelled Dataset that says how it was made."""

import math
import threading
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from jaxrl_struct.core.domains import float_dtype
from jaxrl_struct.running.chunks import require_memory
from jaxrl_struct.running.describing import as_json, versions
from jaxrl_struct.running.plan import Plan

FORMAT_VERSION = 1


class Results:
    """Arrays with a row for each run, filled by chunks in any order and from any thread."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._runs = plan, math.prod(plan.shape)
        self._dims: dict[str, tuple[str, ...]] = {}
        self._arrays: dict[str, NDArray[Any]] = {}
        self._ragged: dict[str, list[tuple[NDArray[Any], NDArray[Any]]]] = {}
        self._lock = threading.Lock()

    def require_room(self, bytes_per_run: int) -> None:
        """Refuse results that cannot fit in memory."""
        remedy = "ask for fewer seeds, grid values or episodes, or record less"
        require_memory(self._runs * bytes_per_run, "the results", remedy)

    def require_free(self, names: Any) -> None:
        """Refuse a varied field that is named like a result."""
        for axis in self._plan.axes + self._plan.seed_axes:
            if axis.key in names or axis.key == "seed":
                raise ValueError(f"{axis.key} also names a result; write {axis.owner}.{axis.key}")

    def write(self, name: str, dims: tuple[str, ...], rows: NDArray[Any], values: Any) -> None:
        """Store a variable of fixed shape. Axes past `dims` are named after the variable."""
        with self._lock:
            if name not in self._arrays:
                self._dims[name] = dims
                self._arrays[name] = np.empty((self._runs, *values.shape[1:]), values.dtype)
        self._arrays[name][rows] = values

    def write_ragged(
        self, name: str, dims: tuple[str, ...], rows: NDArray[Any], values: Any
    ) -> None:
        """Store a variable whose shape may differ between chunks, to be padded with NaN."""
        with self._lock:
            self._dims[name] = dims
            self._ragged.setdefault(name, []).append((rows, values))

    def dataset(self, coords: Mapping[str, Any], config: Mapping[str, Any]) -> xr.Dataset:
        """Return everything written, with `config` and the plan described in the attributes."""
        plan, arrays = self._plan, self._arrays
        while self._ragged:
            name, pieces = self._ragged.popitem()
            arrays[name] = self._padded(pieces)
        variables = {}
        for name, array in sorted(arrays.items(), key=lambda item: ("." in item[0], item[0])):
            dims = self._dims[name]
            dims += tuple(f"{name}_{axis}" for axis in range(array.ndim - 1 - len(dims)))
            variables[name] = (plan.dims + dims, array.reshape(plan.shape + array.shape[1:]))
        counted = np.array_equal(plan.seeds, np.arange(len(plan.seeds)))
        config = {
            **config,
            "seeds": len(plan.seeds) if counted else plan.seeds,
            "grid": {axis.key: axis.given for axis in plan.axes},
            "per_seed": [axis.key for axis in plan.seed_axes],
            "precision": float_dtype().name,
        }
        attrs = {
            "format_version": FORMAT_VERSION,
            "config": as_json(config),
            "versions": as_json(versions() | {"backend": jax.default_backend()}),
        }
        return xr.Dataset(variables, plan.coords | dict(coords), attrs)

    def _padded(self, pieces: list[tuple[NDArray[Any], NDArray[Any]]]) -> NDArray[Any]:
        shapes, dtype = {values.shape[1:] for _, values in pieces}, pieces[0][1].dtype
        shape = (self._runs, *np.max(list(shapes), axis=0).astype(int))
        whole = np.empty(shape, dtype) if len(shapes) == 1 else nan_filled(shape, dtype)
        while pieces:
            rows, values = pieces.pop()
            whole[(rows, *map(slice, values.shape[1:]))] = values
        return whole


def nan_filled(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return NaNs in a float type that holds every value of `dtype` exactly."""
    return np.full(shape, np.nan, np.promote_types(dtype, np.float32))
