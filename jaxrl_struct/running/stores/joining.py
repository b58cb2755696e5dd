"""Writing pieces into one netCDF file, and reading them back, a block of runs at a time."""

import dataclasses
import io
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import H5NetCDFStore

from jaxrl_struct.running.failures import is_blanked
from jaxrl_struct.running.pieces import Piece, dims_of, in_order, padded_type, place
from jaxrl_struct.running.results import COUNTED_DIMS
from jaxrl_struct.running.stores.frames import STAMP, Frame, with_checksums

Source = Callable[[], Piece]
"""Reads some stored runs, whose `rows` are their keys."""

_SOURCES_KEPT = 3
GROUP = "resuming"
"""Where a file holds its stamps, out of its readers' way."""


@dataclasses.dataclass
class _Column:
    """One variable's form, wide enough for all its pieces."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def widen(self, values: NDArray[Any]) -> None:
        self.dtype = np.promote_types(self.dtype, values.dtype)
        if values.shape[1:] != self.shape:
            self.shape = tuple(map(max, self.shape, values.shape[1:], strict=True))
            self.dtype = padded_type(self.dtype)


class Joint:
    """The runs of a frame, from sources that are each read once here and again when written.

    Attributes:
        finished, failed: By row.
    """

    def __init__(self, frame: Frame, sources: Sequence[Source]) -> None:
        self.frame, self._columns, self._spans = frame, {}, []
        self.finished, self.failed = np.zeros((2, frame.count), bool)
        self._stamps = np.zeros(len(frame.seeds), np.uint64)
        for source in sources:
            piece = source()
            rows = frame.rows(piece.rows)
            if (wanted := rows >= 0).any():
                self._survey(source, piece, rows[wanted], wanted)
        if self.failed.any() or not self.finished.all():
            for name in filter(is_blanked, self._columns):
                blanked = xr.DataArray(np.zeros(1, self._columns[name].dtype)).where(False)
                self._columns[name].dtype = blanked.dtype

    def write(self, path: Path) -> None:
        """Make the file. Runs that failed or are missing are NaN."""
        frame, columns = self.frame, self._columns
        sizes = {
            d: n for each in columns.values() for d, n in zip(each.dims, each.shape, strict=True)
        }
        labels = frame.labels.assign_coords(
            {d: np.arange(sizes[d]) for d in COUNTED_DIMS if d in sizes}
        )
        per_run = sum(math.prod(each.shape) * each.dtype.itemsize for each in columns.values())
        with _PatientFile(path, "w+") as file:
            # From this version of HDF5 on, the index of a variable's chunks has checksums too.
            with h5netcdf.File(file, "w", libver=("v110", "v110")) as netcdf:
                labels.dump_to_store(H5NetCDFStore(netcdf), encoding=with_checksums(labels))
                for dim in sizes.keys() - netcdf.dimensions.keys():
                    netcdf.dimensions[dim] = sizes[dim]
                chunk = frame.block_shape(per_run)
                variables = {x: self._variable(netcdf, x, chunk) for x in in_order(columns)}
                options = {"data": self._stamps, "compression": "gzip", "shuffle": True}
                netcdf.create_group(GROUP).create_variable(STAMP, ("seed",), **options)
                for box, arrays in self._blocks(per_run):
                    shape = [side.stop - side.start for side in box]
                    for name, values in arrays.items():
                        if values.size:
                            variables[name][box] = values.reshape(*shape, *values.shape[1:])
                    file.check()
            file.check()
            os.fsync(file.fileno())

    def _survey(self, source: Source, piece: Piece, rows: NDArray[Any], wanted: Any) -> None:
        arrays = dict(piece.arrays)
        self._stamps[rows % len(self._stamps)] = arrays.pop(STAMP)[wanted]
        self.finished[rows], self.failed[rows] = True, arrays["failed"][wanted]
        for name, values in arrays.items():
            dims = dims_of(name, piece.dims.get(name, ()), values.ndim - 1)
            self._columns.setdefault(name, _Column(dims, values.shape[1:], values.dtype)).widen(
                values
            )
        points = rows // len(self._stamps)
        for point in np.split(rows, np.flatnonzero(np.diff(points)) + 1):
            self._spans.append((point.min(), point.max(), source))

    def _variable(self, netcdf: Any, name: str, chunk: tuple[int, ...]) -> Any:
        """Declare a variable as xarray would. Compression also gives each chunk a checksum."""
        column, options = self._columns[name], {}
        if math.prod(column.shape):
            options = {"chunks": chunk + column.shape, "compression": "gzip", "shuffle": True}
            options["compression_opts"] = 1
        if column.dtype.kind == "f":
            options["fillvalue"] = column.dtype.type(np.nan)
        dtype = np.int8 if column.dtype == bool else column.dtype
        variable = netcdf.create_variable(name, self.frame.dims + column.dims, dtype, **options)
        if column.dtype == bool:
            variable.attrs["dtype"] = "bool"
        return variable

    def _blocks(self, per_run: int) -> Iterator[tuple[Any, dict[str, NDArray[Any]]]]:
        blocks = list(self.frame.blocks(per_run))
        ends, sources = np.array([rows.stop for _, rows in blocks]), defaultdict(dict)
        for *span, source in self._spans:
            first, last = np.searchsorted(ends, span, "right")
            for index in range(first, last + 1):
                sources[index][source] = None
        read = lru_cache(_SOURCES_KEPT)(lambda source: source())  # most lie across two blocks
        for index, (box, rows) in enumerate(blocks):
            arrays = {
                name: np.full((len(rows), *x.shape), np.nan if x.dtype.kind == "f" else 0, x.dtype)
                for name, x in self._columns.items()
            }
            for source in sources.pop(index, ()):
                piece = read(source)
                places = self.frame.rows(piece.rows) - rows.start
                inside = (places >= 0) & (places < len(rows))
                for name, whole in arrays.items():
                    place(whole, places[inside], piece.arrays[name][inside])
            if (failed := self.failed[rows.start : rows.stop]).any():
                for name in filter(is_blanked, arrays):
                    arrays[name][failed] = np.nan
            yield box, arrays


def sources_in(runs: xr.Dataset, stamps: NDArray[Any]) -> list[Source]:
    """Return a source for each block of a file that `Joint` wrote, opened lazily."""
    frame = Frame(runs, tuple(map(str, runs["failed"].dims)))

    def read(box: tuple[slice, ...], block: range) -> Piece:
        rows, rank = np.arange(block.start, block.stop), len(box)
        arrays = {
            str(name): x.variable[box].values.reshape(len(rows), *x.shape[rank:])
            for name, x in runs.items()
        }
        dims = {str(name): x.dims[rank:] for name, x in runs.items()}
        return Piece(frame.keys(rows), arrays | {STAMP: stamps[rows % len(stamps)]}, dims)

    per_run = sum(x.nbytes for x in runs.values()) // frame.count
    return [partial(read, *block) for block in frame.blocks(per_run)]


class _PatientFile(io.FileIO):
    """A file that keeps a failure to write until `check`, since HDF5 can crash on one."""

    error: OSError | None = None

    def write(self, contents: Any) -> int:  # type: ignore[override]
        left = whole = memoryview(contents).cast("B")
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def check(self) -> None:
        if self.error:
            raise self.error
