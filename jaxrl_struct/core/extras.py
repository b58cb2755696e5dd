"""Libraries that only some users install."""

from importlib import import_module
from typing import Any


def from_extra(module: str, extra: str) -> Any:
    """Import a module, or raise a ValueError that says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ValueError(
            f"this needs {error.name}; in a clone of jaxrl_struct, run pip install '.[{extra}]'"
        ) from error
