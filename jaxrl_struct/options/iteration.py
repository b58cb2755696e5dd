"""Iterating a backup to its fixed point."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxrl_struct.core import Interval
from jaxrl_struct.options.sources import Floats

MAX_SWEEPS = 100_000
TIE = 1e-9


def checked_discount(discount: float, may_be_one: bool = True) -> float:
    """Return γ at full precision, if it is valid."""
    Interval(0, 1 if may_be_one else 0.9999, open_low=True)("discount", discount)
    return float(discount)


def sweeps(
    backup: Callable[[Floats], Floats], values: Floats, floor: float = 0.0
) -> Iterator[Floats]:
    """Yield the values after each backup, until none changes in its first 12 digits.

    The test is relative because far from a reward all values are tiny, and their order still sets
    the policy. Changes below `floor` never count.
    """
    for _ in range(MAX_SWEEPS):
        values, before = backup(values), values
        yield values
        if (np.abs(values - before) <= 1e-12 * np.abs(values) + floor).all():
            return
    raise ValueError(f"the values have not settled after {MAX_SWEEPS:,} sweeps; lower the discount")


def last(iterates: Iterator[Floats]) -> Floats:
    """Return the values at which `sweeps` settles."""
    return deque(iterates, maxlen=1).pop()


def nearly_best(values: Floats, allowed: Any = True, axis: int = 1) -> np.ndarray:
    """Return a mask of the allowed values that equal their maximum, up to rounding."""
    best = values.max(axis, keepdims=True, where=allowed, initial=-np.inf)
    return allowed & (values >= best - TIE * np.abs(best))
