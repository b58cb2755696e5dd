"""Gathering pieces in memory, into one labelled Dataset that says how it was made."""

import json
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from jaxrl_struct.core.domains import float_dtype
from jaxrl_struct.running.describing import as_json, digest, versions
from jaxrl_struct.running.devices import require_memory
from jaxrl_struct.running.failures import marked
from jaxrl_struct.running.hosts import exchanged, host_count, host_index, require_same
from jaxrl_struct.running.pieces import Piece, dims_of, in_order, nan_filled, place
from jaxrl_struct.running.plan import Group, Plan
from jaxrl_struct.running.stamps import Origins

FORMAT_VERSION = 1
COUNTED_DIMS = ("time", "option_index")
_MESSAGE_BYTES = 2**24


class Results:
    """Arrays with a row for each run, filled in any order, from any thread and on any host.

    `config` describes the call. `coords` returns the labels of one run's results, and is not called
    before they are known to fit.
    """

    seconds_between = math.inf
    """How long a worker may hold on to runs that it has finished."""

    def __init__(self, plan: Plan, coords: Callable[[], Any], config: Mapping[str, Any]) -> None:
        self.plan, self.coords, self.count = plan, coords, math.prod(plan.shape)
        self.config = {
            **config,
            "seeds": _seeds_entry(plan.seeds),
            "grid": {axis.key: axis.given for axis in plan.axes},
            "per_seed": [axis.key for axis in plan.seed_axes],
            "precision": float_dtype().name,
        }
        self.origins = Origins()
        self._dims: dict[str, Any] = {}
        self._arrays: dict[str, NDArray[Any]] = {}
        self._ragged: dict[str, list[tuple[NDArray[Any], NDArray[Any]]]] = {}
        self._unsent: list[Piece] = []
        self._lock, self._is_shared = threading.Lock(), host_count() > 1

    def require_room(self, bytes_per_run: int) -> None:
        """Refuse results that cannot fit in memory."""
        remedy = "store a sweep with out=, ask for fewer runs or episodes, or record less"
        require_memory(self.count * bytes_per_run, "the results", remedy)

    def require_free(self, names: Any) -> None:
        """Refuse a varied field that is named like a result."""
        for axis in self.plan.axes + self.plan.seed_axes:
            if axis.key in names or axis.key == "seed":
                raise ValueError(f"{axis.key} also names a result; write {axis.owner}.{axis.key}")

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Get ready for `missing`, `write` and `dataset`."""
        if self._is_shared:
            stamps = self.origins.stamps(self.plan, self.config)
            require_same(digest((), [self.plan.seeds, stamps]), "their settings, starts or code")
        yield

    def missing(self, group: Group) -> Any:
        """Return the numbers, within their group, of the runs that are still to do."""
        return range(self.plan.group_size)

    def write(self, piece: Piece) -> None:
        """Take all the results of some runs. Where shapes differ, NaN will pad the smaller."""
        if self._is_shared:
            self._unsent.extend(piece.split(_MESSAGE_BYTES))
        self._keep(piece)

    def dataset(self, keep_failed: bool) -> xr.Dataset:
        """Return everything that was written, here and on other hosts."""
        while any(messages := exchanged(self._unsent.pop().packed() if self._unsent else b"")):
            for index, message in enumerate(messages):
                if message and index != host_index():
                    self._keep(Piece.unpacked(message))
        variables, coords = {}, {}
        for name in in_order(self._dims):
            array = self._padded(name)
            dims = dims_of(name, self._dims[name], array.ndim - 1)
            variables[name] = (
                self.plan.dims + dims,
                array.reshape(self.plan.shape + array.shape[1:]),
            )
            sizes = zip(dims, array.shape[1:], strict=True)
            coords |= {dim: np.arange(size) for dim, size in sizes if dim in COUNTED_DIMS}
        return marked(self.labelled(variables, coords), keep_failed)

    def labelled(self, variables: Any = None, coords: Any = None) -> xr.Dataset:
        """Return a Dataset with the plan's labels and the attributes."""
        attrs = {
            "format_version": FORMAT_VERSION,
            "config": as_json(self.config),
            "versions": as_json(versions() | {"backend": jax.default_backend()}),
        }
        return xr.Dataset(variables, self.plan.coords | self.coords() | (coords or {}), attrs)

    def _keep(self, piece: Piece) -> None:
        """Fill in an array of the first piece's shape, and put off whatever may not fit it."""
        for name, values in piece.arrays.items():
            with self._lock:
                if name not in self._dims:
                    self._dims[name], self._ragged[name] = piece.dims.get(name, ()), []
                    if "time" not in self._dims[name]:
                        self._arrays[name] = np.empty((self.count, *values.shape[1:]), values.dtype)
            if name in self._arrays and self._arrays[name].shape[1:] == values.shape[1:]:
                self._arrays[name][piece.rows] = values
            else:
                self._ragged[name].append((piece.rows, values))

    def _padded(self, name: str) -> NDArray[Any]:
        pieces = self._ragged.pop(name)
        if name in self._arrays:
            if not pieces:
                return self._arrays.pop(name)
            usual = np.delete(np.arange(self.count), np.concatenate([rows for rows, _ in pieces]))
            pieces.append((usual, self._arrays.pop(name)[usual]))
        shapes, dtype = {values.shape[1:] for _, values in pieces}, pieces[0][1].dtype
        shape = (self.count, *map(max, zip(*shapes, strict=True)))
        whole = np.empty(shape, dtype) if len(shapes) == 1 else nan_filled(shape, dtype)
        while pieces:
            place(whole, *pieces.pop())
        return whole


def with_own_seeds(runs: xr.Dataset) -> xr.Dataset:
    """Return the runs, with a configuration that names the seeds that they have."""
    config = json.loads(runs.attrs["config"]) | {"seeds": _seeds_entry(runs["seed"].values)}
    return runs.assign_attrs(config=as_json(config))


def _seeds_entry(seeds: NDArray[Any]) -> Any:
    return len(seeds) if np.array_equal(seeds, np.arange(len(seeds), dtype=np.int32)) else seeds
