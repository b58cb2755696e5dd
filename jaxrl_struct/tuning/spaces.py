"""The ranges that settings are searched over. A strategy sees each as the interval [0, 1)."""

import dataclasses
import math
from collections.abc import Mapping, Sequence, Set, Sized
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxrl_struct.core import POSITIVE, Interval


@dataclasses.dataclass(frozen=True)
class Uniform:
    """Any number from `low` to `high`."""

    low: float
    high: float

    levels = 0
    """How many values there are, or 0 for a continuum."""
    is_ordered = True
    static = False

    def __post_init__(self) -> None:
        Interval(float(Interval()("low", self.low)), open_low=True)("high", self.high)

    def at(self, place: float) -> Any:
        """Return the value at a place in [0, 1)."""
        return self.low + place * (self.high - self.low)


@dataclasses.dataclass(frozen=True)
class LogUniform(Uniform):
    """Any number from `low` to `high`, evenly in the logarithm."""

    def __post_init__(self) -> None:
        POSITIVE("low", self.low)
        super().__post_init__()

    def at(self, place: float) -> Any:
        """Return the value at a place in [0, 1)."""
        return min(self.low * math.exp(place * math.log(self.high / self.low)), self.high)


@dataclasses.dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included.

    Attributes:
        static: Give it to a function as a Python number, which may set a shape. Each value then
            compiles anew.
    """

    low: int
    high: int
    static: bool = False

    is_ordered = True

    def __post_init__(self) -> None:
        low = int(Interval(integer=True)("low", self.low))
        Interval(low, low + 10**6, integer=True)("high", self.high)

    @property
    def levels(self) -> int:
        """How many values there are."""
        return int(self.high - self.low) + 1

    def at(self, place: float) -> Any:
        """Return the value at a place in [0, 1)."""
        return int(self.low) + int(place * self.levels)


@dataclasses.dataclass(frozen=True)
class OneOf:
    """One of some values, in no order.

    Attributes:
        static: As for `Integer`. Values are always given so unless float32 can hold them all.
    """

    values: Sequence[Any]
    static: bool = False

    is_ordered = False

    def __post_init__(self) -> None:
        if (
            isinstance(self.values, str | Set)
            or not isinstance(self.values, Sized)
            or not len(self.values)
        ):
            raise ValueError(f"OneOf takes a list of values, not {self.values!r}")
        values = tuple(x.item() if isinstance(x, np.generic) else x for x in self.values)
        are_numbers = all(
            isinstance(x, float) or (isinstance(x, int) and abs(x) < 2**24) for x in values
        )
        vars(self).update(values=values, static=self.static or not are_numbers)

    @property
    def levels(self) -> int:
        """How many values there are."""
        return len(self.values)

    def at(self, place: float) -> Any:
        """Return the value at a place in [0, 1)."""
        return self.values[int(place * self.levels)]


Entry = Uniform | Integer | OneOf


@dataclasses.dataclass(frozen=True)
class Cube:
    """What a strategy knows of a space: by entry, its name, its levels, and if it has an order."""

    names: tuple[str, ...]
    levels: tuple[int, ...]
    ordered: tuple[bool, ...]

    @classmethod
    def of(cls, space: Any) -> Cube:
        """Check a user's space."""
        if not isinstance(space, Mapping) or not 0 < len(space) <= 1000:
            raise ValueError(
                "space must be a dict of 1 to 1,000 entries, such as {'x': Uniform(0, 1)}"
            )
        for name, entry in space.items():
            if not isinstance(name, str) or not isinstance(entry, Entry):
                raise ValueError(
                    f"space must map names to Uniform, LogUniform, Integer or OneOf from "
                    f"jrs.tuning, not {name!r} to {entry!r}"
                )
        levels, ordered = zip(*((x.levels, x.is_ordered) for x in space.values()), strict=True)
        return cls(tuple(space), levels, ordered)

    def snapped(self, points: Float[Array, "... entries"]) -> Array:
        """Move points into the cube, and to the middle of any level that they are in."""
        levels, points = np.array(self.levels), jnp.clip(points, 0, 1)
        middles = (jnp.minimum(jnp.floor(points * levels), levels - 1) + 0.5) / np.maximum(
            levels, 1
        )
        return jnp.where(levels > 0, middles, points)
