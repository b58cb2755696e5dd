"""Which runs a sweep holds: the product of a grid's axes and the seeds."""

import dataclasses
import itertools
import math
import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.core import Interval, checked
from jaxrl_struct.core.fields import checked_value, fields_of, is_static
from jaxrl_struct.core.names import require_known
from jaxrl_struct.running.describing import as_json

MAX_SEEDS = 10**8
MAX_GROUPS = 100_000


@dataclasses.dataclass(frozen=True)
class Axis:
    """One varied field: its key as the user typed it, and its values as given and as checked."""

    key: str
    owner: str
    field: str
    given: list[Any]
    values: list[Any] | NDArray[Any]
    names: list[Any] | None = None

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The user's own names or numbers, so that `.sel` finds them; otherwise short texts."""
        labels = self.names or self.given
        for kind in (str, int | float):
            if all(isinstance(label, kind) for label in labels):
                return np.asarray(labels)
        texts = [as_json(label).replace(" ", "") for label in labels]
        return np.array(
            [x if len(x) <= 60 else f"{x[:40]}~{zlib.crc32(x.encode()):x}" for x in texts]
        )


@dataclasses.dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed and in single numbers of the first owner."""

    settings: dict[str, Any]
    position: dict[str, int]


class Plan:
    """The checked settings of every run. Run i is row i of results shaped `shape`, flattened.

    `owners` are the dataclasses whose fields may vary, by the prefix that settles a clash.
    """

    def __init__(
        self,
        owners: Mapping[str, Any],
        seeds: Any,
        grid: Mapping[str, Any] | None,
        per_seed: Mapping[str, Any] | None,
    ) -> None:
        for name, settings in owners.items():
            if not dataclasses.is_dataclass(settings):
                raise ValueError(f"{name} must be a flax dataclass, not {type(settings).__name__}")
        self.owners = {name: checked(settings) for name, settings in owners.items()}
        self.seeds = read_seeds(seeds)
        self.axes = [self._grid_axis(*entry) for entry in _entries("grid", grid)]
        self.seed_axes = [self._seed_axis(*entry) for entry in _entries("per_seed", per_seed)]
        for one, other in itertools.combinations(self.axes + self.seed_axes, 2):
            if (one.owner, one.field) == (other.owner, other.field):
                raise ValueError(f"{one.key} and {other.key} vary the same field; keep one of them")
        self.dims = (*(axis.key for axis in self.axes), "seed")
        self.shape = (*(len(axis.given) for axis in self.axes), len(self.seeds))
        self._batched = [axis for axis in self.axes if isinstance(axis.values, np.ndarray)]
        self._grouping = [axis for axis in self.axes if isinstance(axis.values, list)]
        self.group_size = len(self.seeds) * math.prod(len(axis.given) for axis in self._batched)
        if (groups := math.prod(self.shape) // self.group_size) > MAX_GROUPS:
            raise ValueError(
                f"grid has {groups:,} combinations of environment or static fields; "
                f"the limit is {MAX_GROUPS:,}"
            )

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of the grid's axes and of the seeds."""
        coords: dict[str, Any] = {axis.key: axis.labels for axis in self.axes}
        coords |= {axis.key: ("seed", np.asarray(axis.given)) for axis in self.seed_axes}
        return coords | {"seed": self.seeds}

    def groups(self) -> Iterator[Group]:
        """Yield the groups, which together hold every run once."""
        for indices in np.ndindex(*(len(axis.given) for axis in self._grouping)):
            settings = dict(self.owners)
            for axis, index in zip(self._grouping, indices, strict=True):
                change = {axis.field: axis.values[index]}
                settings[axis.owner] = dataclasses.replace(settings[axis.owner], **change)
            yield Group(settings, {a.key: i for a, i in zip(self._grouping, indices, strict=True)})

    def indices(self, group: Group, runs: NDArray[Any]) -> dict[str, Any]:
        """Return the index along each dimension of some of a group's runs."""
        dims = [*(axis.key for axis in self._batched), "seed"]
        inner = np.unravel_index(runs, [self.shape[self.dims.index(dim)] for dim in dims])
        outer = {key: np.full(len(runs), index) for key, index in group.position.items()}
        return outer | dict(zip(dims, inner, strict=True))

    def rows(self, indices: Mapping[str, Any]) -> NDArray[Any]:
        """Return those runs' rows in the flattened results."""
        return np.asarray(np.ravel_multi_index([indices[dim] for dim in self.dims], self.shape))

    def batch(self, group: Group, indices: Mapping[str, Any]) -> tuple[NDArray[Any], Any, Any]:
        """Return those runs' seeds, their first owner's numbers by run, and its shared arrays."""
        seeds = self.seeds[indices["seed"]].astype(np.uint32)
        changes = {axis.field: axis.values[indices[axis.key]] for axis in self._batched}
        changes |= {axis.field: axis.values[indices["seed"]] for axis in self.seed_axes}
        first = next(iter(group.settings.values()))
        zeros = dict.fromkeys(changes, np.zeros(()))
        numbers, shared = split_numbers(dataclasses.replace(first, **zeros))
        numbers = jax.tree.map(lambda x: np.broadcast_to(x, seeds.shape), numbers)
        return seeds, dataclasses.replace(numbers, **changes), shared

    def _can_batch(self, owner: str, field: dataclasses.Field[Any], values: list[Any]) -> bool:
        numbers = all(isinstance(value, np.ndarray) and value.ndim == 0 for value in values)
        return owner == next(iter(self.owners)) and not is_static(field) and numbers

    def _grid_axis(self, key: str, given: Any) -> Axis:
        owner, field = find_field(self.owners, "grid", key)
        names = list(given) if isinstance(given, Mapping) else None
        given = _as_list(f"grid[{key!r}]", given.values() if names is not None else given)
        values = [checked_value(field, value) for value in given]
        batched = self._can_batch(owner, field, values)
        axis = Axis(key, owner, field.name, given, np.stack(values) if batched else values, names)
        if len(np.unique(axis.labels)) < len(given):
            raise ValueError(f"grid[{key!r}] repeats a value; list each once")
        return axis

    def _seed_axis(self, key: str, given: Any) -> Axis:
        owner, field = find_field(self.owners, "per_seed", key)
        if callable(given):
            # A stream of the field's own, far from the counters that start a run.
            stream = np.uint32(zlib.crc32(field.name.encode()) | 2**31)
            keys = jax.vmap(jax.random.key)(self.seeds.astype(np.uint32))
            given = jax.vmap(given)(jax.vmap(jax.random.fold_in, (0, None))(keys, stream))
        given = _as_list(f"per_seed[{key!r}]", given)
        if len(given) != len(self.seeds):
            raise ValueError(
                f"per_seed[{key!r}] has {len(given)} values for {len(self.seeds)} seeds; "
                "give one for each"
            )
        values = [checked_value(field, value) for value in given]
        if not self._can_batch(owner, field, values):
            raise ValueError(
                f"per_seed varies single numbers of the {next(iter(self.owners))} that are not "
                f"static; put {key} in grid"
            )
        return Axis(key, owner, field.name, given, np.stack(values))


def split_numbers(tree: Any) -> tuple[Any, Any]:
    """Return a tree's single numbers and its larger arrays, each with None for the others."""
    return (
        jax.tree.map(lambda x: x if x.ndim == 0 else None, tree),
        jax.tree.map(lambda x: None if x.ndim == 0 else x, tree),
    )


def joined(numbers: Any, shared: Any) -> Any:
    """Undo `split_numbers`."""
    return jax.tree.map(
        lambda x, y: y if x is None else x, numbers, shared, is_leaf=lambda x: x is None
    )


def find_field(
    owners: Mapping[str, Any], kind: str, key: str
) -> tuple[str, dataclasses.Field[Any]]:
    """Return the owner and the field that `key` names, with or without the owner in front."""
    fields = {
        f"{owner}.{name}": (owner, field)
        for owner, settings in owners.items()
        for name, field in fields_of(settings).items()
    }
    matches = [full for full, (_, field) in fields.items() if key in (full, field.name)]
    if len(matches) > 1:
        raise ValueError(f"{kind} key {key!r} is ambiguous; write {' or '.join(matches)}")
    if not matches:
        names = dict.fromkeys(field.name for _, field in fields.values())
        require_known(f"{kind} key", key, fields if "." in str(key) else names)
    return fields[matches[0]]


def _entries(name: str, mapping: Any) -> Any:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise ValueError(f"{name} must be a dict from field names to values, not {mapping!r}")
    return (mapping or {}).items()


def _as_list(name: str, values: Any) -> list[Any]:
    if hasattr(values, "__array__"):
        values = np.asarray(values).tolist()
    if isinstance(values, str | Mapping) or not hasattr(values, "__iter__"):
        raise ValueError(f"{name} must be a list of values, such as [{values!r}]")
    if not (values := list(values)):
        raise ValueError(f"{name} is empty; give it at least one value")
    return [v.item() if getattr(v, "shape", None) == () else v for v in values]


def read_seeds(seeds: Any) -> NDArray[np.int32]:
    """Return the seeds' numbers, given a count or a list."""
    if not hasattr(seeds, "__len__") or getattr(seeds, "shape", None) == ():
        return np.arange(int(Interval(1, MAX_SEEDS, integer=True)("seeds", seeds)), dtype=np.int32)
    if not 1 <= len(seeds) <= MAX_SEEDS:
        raise ValueError(f"seeds must list 1 to {MAX_SEEDS:,} seed numbers, not {len(seeds):,}")
    numbers = Interval(0, integer=True, ranks=(1,))("seeds", seeds)
    if len(np.unique(numbers)) < len(numbers):
        raise ValueError("seeds repeats a number, which would count one run twice; list each once")
    return numbers
