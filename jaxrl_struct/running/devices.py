"""The devices of this process, and sharding a call over them."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxrl_struct.core.domains import is_key
from jaxrl_struct.core.staging import on_cpu
from jaxrl_struct.running.packing import Packed

_SPLIT, _WHOLE = PartitionSpec("device"), PartitionSpec()
_UNREPORTED_BYTES = 2**33


class Mode(NamedTuple):
    """The settings of JAX that belong to a thread, and so must be handed to another."""

    x64: bool
    device: Any
    precision: Any

    @classmethod
    def current(cls) -> Mode:
        """Return this thread's."""
        settings = jax.enable_x64, jax.default_device, jax.default_matmul_precision
        return cls(*(each.value for each in settings))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Take on these settings."""
        with (
            jax.enable_x64(self.x64),
            jax.default_device(self.device),
            jax.default_matmul_precision(self.precision),
        ):
            yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Unless the user chose a precision, keep an accelerator from rounding matrices' entries."""
    chosen = jax.default_matmul_precision.value
    with jax.default_matmul_precision(chosen or (None if on_cpu() else "highest")):
        yield


@dataclasses.dataclass(frozen=True)
class Devices:
    """Devices that each take a share of a call. One alone is JAX's default, and is not sharded."""

    count: int = 1

    @classmethod
    def visible(cls) -> Self:
        """Return all of this process's, or the one that `jax.default_device` names."""
        return cls(jax.local_device_count() if jax.default_device.value is None else 1)

    @cached_property
    def mesh(self) -> Mesh:
        """No other host's devices are in it, so hosts never wait for each other's steps."""
        return Mesh(np.array(jax.local_devices()[: self.count]), ("device",))

    def by_rows(self, function: Callable[..., Any], shared: Sequence[int] = ()) -> Any:
        """Give each device some rows of the arguments, and the whole of the `shared` ones."""

        def on_a_device(*packed: Packed) -> Packed:
            parts = (
                x.unpacked(over=1 if i in shared else self.count) for i, x in enumerate(packed)
            )
            return Packed.of(function(*parts))

        def sharded(*arguments: Any) -> Any:
            specs = tuple(_WHOLE if i in shared else _SPLIT for i in range(len(arguments)))
            options = {"mesh": self.mesh, "in_specs": specs, "out_specs": _SPLIT}
            call = jax.shard_map(on_a_device, **options, check_vma=False)
            return call(*map(Packed.of, arguments)).unpacked(times=self.count)

        return function if self.count == 1 else sharded

    def on_each(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Lift a function of one device's arguments to those that `put` joins."""
        return function if self.count == 1 else self.by_rows(on_only_row(function))

    def shapes(self, tree: Any) -> Any:
        """Return the shapes of what `put` makes of trees like this."""
        if self.count == 1:
            return tree
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((self.count, *x.shape), x.dtype, sharding=self._rows),
            tree,
        )

    def put(self, trees: Sequence[Any]) -> Any:
        """Place one tree on each device."""
        if self.count == 1:
            return jax.device_put(trees[0])
        stacked = jax.tree.map(lambda *x: (jnp if is_key(x[0]) else np).stack(x), *trees)
        return jax.device_put(stacked, self._rows)

    def number(self, value: Any) -> Any:
        """Return an argument that is this number on each device."""
        return value if self.count == 1 else np.full(self.count, value)

    def spread(self, tree: Any) -> Any:
        """Place some of a tree's rows on each device."""
        return jax.device_put(tree, None if self.count == 1 else self._rows)

    def copied(self, tree: Any) -> Any:
        """Place a whole tree on each device."""
        return jax.device_put(tree, None if self.count == 1 else NamedSharding(self.mesh, _WHOLE))

    def zeros(self, tree: Any) -> Any:
        """Return what `put` makes of zeros with these shapes."""

        def blank(shape: Any) -> Any:
            if is_key(shape):
                data = blank(jax.eval_shape(jax.random.key_data, shape))
                return jax.random.wrap_key_data(data, dtype=shape.dtype)
            if on_cpu():  # where this compiles nothing, and a call takes NumPy faster than `spread`
                zeros = np.zeros(shape.shape, shape.dtype)
                return zeros if self.count == 1 else self.spread(zeros)
            return jnp.zeros(
                shape.shape, shape.dtype, device=self._rows if self.count > 1 else None
            )

        return jax.tree.map(blank, self.shapes(tree))

    def fetched(self, tree: Any) -> list[Any]:
        """Return each device's part of a tree, in NumPy."""
        tree = jax.tree.map(np.asarray, tree) if on_cpu() else jax.device_get(tree)
        if self.count == 1:
            return [tree]
        return [jax.tree.map(lambda x, at=at: x[at], tree) for at in range(self.count)]

    @property
    def _rows(self) -> NamedSharding:
        return NamedSharding(self.mesh, _SPLIT)


def on_only_row(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lift a function to arguments and results with a leading axis of length 1."""

    def lifted(*arguments: Any) -> Any:
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], arguments)))

    return lifted


def first_device() -> Any:
    """Return the device that new arrays go to."""
    chosen = jax.default_device.value
    return chosen if hasattr(chosen, "platform") else jax.local_devices(backend=chosen)[0]


def device_bytes() -> int:
    """Return how much memory JAX may use on an accelerator."""
    return (first_device().memory_stats() or {}).get("bytes_limit", _UNREPORTED_BYTES)


def core_count() -> int:
    """Return how many cores this process may use."""
    return os.process_cpu_count() or 1


def worker_count() -> int:
    """Return how many calls to run at once, so that each core has one device's share of one."""
    return max(core_count() // Devices.visible().count, 1) if on_cpu() else 1


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Refuse at once what would not fit in this machine's memory."""
    _require(needed, psutil.virtual_memory().total, "this machine", what, remedy)


def require_device_memory(needed: int, what: str, remedy: str) -> None:
    """Likewise for what each device holds, for each call that runs at once."""
    if on_cpu():
        require_memory(needed * Devices.visible().count, what, remedy)
    else:
        _require(needed, device_bytes(), "a device", what, remedy)


def _require(needed: int, room: int, place: str, what: str, remedy: str) -> None:
    if needed > room:
        raise ValueError(
            f"{what} would take {needed / 1e9:,.1f} GB, "
            f"but {place} has {room / 1e9:.1f} GB; {remedy}"
        )
