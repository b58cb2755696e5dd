"""The values that a field may take.

A domain is any function `(name, value) -> value` that raises a ValueError on a bad value and
returns a good one in a canonical form, so that `5` and `5.0` share one compilation.
"""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from numpy.typing import NDArray

from jaxrl_struct.core.names import require_known

Domain = Callable[[str, Any], Any]

LARGEST_INTEGER = 2**31 - 1


def float_dtype() -> np.dtype[Any]:
    """Return float32, or float64 while JAX's 64-bit mode is on."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def is_key(leaf: Any) -> bool:
    """Return whether an array, or an array's shape, holds typed random keys."""
    return hasattr(leaf, "dtype") and jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


@dataclass(frozen=True)
class Interval:
    """Finite numbers from `low` to `high`, in an array with one of the given numbers of axes."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    integer: bool = False
    ranks: tuple[int, ...] = (0,)

    def __call__(self, name: str, value: Any) -> NDArray[Any]:
        try:
            given = np.asarray(value)
        except ValueError:
            raise ValueError(f"{name} has rows of unequal length; make them equal") from None
        if given.dtype.kind not in "iuf" or given.ndim not in self.ranks:
            shapes = ("a single number", "a list of numbers", "a list of lists of numbers")
            wanted = " or ".join(shapes[min(rank, 2)] for rank in self.ranks)
            raise ValueError(f"{name} must be {wanted}, not {reprlib.repr(value)}")
        with np.errstate(over="ignore", invalid="ignore"):
            stored = given.astype(np.int32 if self.integer else float_dtype())
        # The cast may overflow or round to zero, so the stored value is checked too.
        valid = self.holds(given) & np.isfinite(stored)
        if self.open_low:
            valid &= stored > self.low
        if self.integer:
            valid &= stored == given
        if not valid.all():
            raise ValueError(f"{name} must be {self}, not {given[~valid][0]}")
        return stored

    def holds(self, x: Any) -> Any:
        """Return which entries of a NumPy or JAX array lie in the interval."""
        above = x > self.low if self.open_low else x >= self.low
        inside = above & (x <= self.high) & (abs(x) < math.inf)
        return inside & (x == x.round()) if self.integer else inside

    def __str__(self) -> str:
        limits = []
        if self.low > -math.inf:
            limits.append(f"{'above' if self.open_low else 'at least'} {self.low:.10g}")
        if (high := min(self.high, LARGEST_INTEGER if self.integer else math.inf)) < math.inf:
            limits.append(f"at most {high:.10g}")
        kind = "a whole number" if self.integer else "a finite number"
        return f"{kind} that is {' and '.join(limits)}" if limits else kind


class Choice:
    """One of a few names."""

    def __init__(self, *options: str) -> None:
        self.options = options

    def __call__(self, name: str, value: Any) -> str:
        require_known(name, value, self.options)
        return str(value)


def flag(name: str, value: Any) -> NDArray[np.bool_]:
    """The domain of True and False."""
    if np.ndim(value) or np.asarray(value).item() not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return np.asarray(value, bool)


def any_arrays(name: str, value: Any) -> Any:
    """The domain of pytrees of numbers without NaN."""

    def convert(leaf: Any) -> Any:
        if is_key(leaf):
            return leaf
        array = np.asarray(leaf)
        if array.dtype.kind not in "biuf" or np.isnan(array).any():
            raise ValueError(
                f"{name} must hold numbers other than NaN, not {reprlib.repr(leaf)}; "
                "declare a field that holds anything else with `static`"
            )
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype))

    return jax.tree.map(convert, value)


def optional(domain: Domain) -> Domain:
    """Widen a domain to take None."""
    return lambda name, value: None if value is None else domain(name, value)


def scheduled(domain: Domain) -> Domain:
    """Widen a domain to take an optax schedule: a function of the step count. See `rate_at`."""

    def convert(name: str, value: Any) -> Any:
        if not callable(value):
            return domain(name, value)
        with jax.ensure_compile_time_eval():
            domain(f"{name} at step 0", value(0))
        return value if isinstance(value, Partial) else Partial(value)

    return convert


def rate_at(rate: Any, step: Any) -> Any:
    """Return a `scheduled` field's value after `step` steps."""
    return rate(step) if callable(rate) else rate


REAL = Interval()
POSITIVE = Interval(0, open_low=True)
NON_NEGATIVE = Interval(0)
PROBABILITY = Interval(0, 1)
COUNT = Interval(1, integer=True)
RATE = scheduled(PROBABILITY)
