"""The results of some runs, as they pass from a worker to memory, a file or another host."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

DAMAGE = (ValueError, KeyError, EOFError, OSError, RuntimeError, zipfile.BadZipFile)
"""What reading a damaged file can raise."""


@dataclasses.dataclass(frozen=True)
class Piece:
    """Arrays with a row for each of some runs.

    Attributes:
        dims: By array, the names of its first axes after the rows. Others are named after it.
    """

    rows: NDArray[Any]
    arrays: Mapping[str, NDArray[Any]]
    dims: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def split(self, most_bytes: int) -> Iterator[Piece]:
        """Yield the runs in pieces of about this size at most, but no less than a run."""
        size = max(most_bytes // sum(x[:1].nbytes for x in self.arrays.values()), 1)
        for first in range(0, len(self.rows), size):
            yield self.only(slice(first, first + size))

    def only(self, index: Any) -> Piece:
        """Return some of the runs."""
        return Piece(self.rows[index], {k: x[index] for k, x in self.arrays.items()}, self.dims)

    def packed(self) -> bytes:
        """Return a NumPy archive, which has a checksum of every array."""
        file, header = io.BytesIO(), json.dumps([list(self.arrays), self.dims]).encode()
        np.savez(file, header, self.rows, *self.arrays.values(), allow_pickle=False)
        return file.getvalue()

    @classmethod
    def unpacked(cls, contents: bytes) -> Self:
        """Undo `packed`, or raise one of `DAMAGE`."""
        with zipfile.ZipFile(io.BytesIO(contents)) as archive:
            # A member is read whole, since only then is its checksum compared.
            members = [archive.read(f"arr_{i}.npy") for i in range(len(archive.namelist()))]
        header, rows, *arrays = (np.load(io.BytesIO(x), allow_pickle=False) for x in members)
        names, dims = json.loads(header.item())
        return cls(rows, dict(zip(names, arrays, strict=True)), dims)


def dims_of(name: str, named: Any, rank: int) -> tuple[str, ...]:
    """Return the names of all `rank` axes of one run's array."""
    return (*named, *(f"{name}_{axis}" for axis in range(rank - len(named))))


def in_order(names: Any) -> list[str]:
    """Return the names of variables as a Dataset lists them: sorted, with states last."""
    return sorted(names, key=lambda name: ("." in name, name))


def padded_type(dtype: Any) -> np.dtype[Any]:
    """Return a type that holds NaN, and every value of `dtype` exactly."""
    return np.promote_types(dtype, np.float32)


def nan_filled(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return NaNs in that type."""
    return np.full(shape, np.nan, padded_type(dtype))


def place(whole: NDArray[Any], rows: Any, values: NDArray[Any]) -> None:
    """Write values into the first entries of some rows, which may be larger."""
    whole[(rows, *map(slice, values.shape[1:]))] = values
