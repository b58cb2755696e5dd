"""Settings and versions as JSON."""

import dataclasses
import inspect
import json
import platform
import zlib
from functools import cache
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from jaxrl_struct.core.fields import fields_of

_LONGEST_ARRAY = 100_000


def as_json(value: Any) -> str:
    """Return settings as JSON. An array too long to list is given by its shape and a checksum."""
    return json.dumps(value, default=_plain)


def described(settings: Any) -> dict[str, Any]:
    """Return a dataclass's type and fields, for the configuration."""
    fields = {name: getattr(settings, name) for name in fields_of(settings)}
    return {"type": type(settings).__name__, "fields": fields}


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return described(value)
    if "<" not in getattr(value, "__qualname__", "<") and not inspect.ismethod(value):
        return f"{value.__module__}.{value.__qualname__}"  # a repr's address differs by process
    if not isinstance(value, np.ndarray | np.generic | jax.Array):
        return repr(value)
    array = np.asarray(value)
    if array.size > _LONGEST_ARRAY:
        return {"shape": array.shape, "crc32": zlib.crc32(array.tobytes())}
    # Through text, so that a float32 0.67 reads 0.67.
    return (array.astype(str).astype(float) if array.dtype == np.float32 else array).tolist()


@cache
def versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that results depend on."""
    packages = ("jaxrl_struct", "jax", "jaxlib", "flax", "gymnax", "numpy", "xarray")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
