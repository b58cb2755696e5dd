"""Importing gymnax without the libraries that only its `render` methods use.

They would take a third of the time to import this package. gymnax gets stand-ins that import them
on first use, and all other code imports them as usual.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

_ONLY_TO_DRAW = ("seaborn", "matplotlib.pyplot")


def _forwarded(module: str, name: str) -> Any:
    if name.startswith("__"):  # `inspect` looks for `__file__` in every module
        raise AttributeError(name)
    return getattr(import_module(module), name)


def _import_gymnax() -> None:
    absent = [name for name in _ONLY_TO_DRAW if name not in sys.modules]
    for name in absent:
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name])["__getattr__"] = partial(_forwarded, name)
    try:
        import_module("gymnax")
    finally:
        for name in absent:
            del sys.modules[name]


_import_gymnax()
