"""Reading the values of options."""

import ast
import runpy
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any


def value(text: str) -> Any:
    """Read a number, a truth value, a Python list, or a bare word."""
    text = text.strip()
    for read in (ast.literal_eval, float):
        with suppress(ValueError, SyntaxError):
            return read(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def values(text: str) -> list[Any]:
    """Read values separated by commas, which may themselves be lists."""
    whole = value(f"[{text}]")
    return whole if isinstance(whole, list) else [value(part) for part in text.split(",")]


def labels(text: str) -> list[str]:
    """Read labels separated by commas, each as it is typed."""
    return [label.strip() for label in text.split(",") if label.strip()]


def agent_class(name: str) -> Any:
    """Return one of our agents by its name, or a user's as FILE.py:CLASS or MODULE:CLASS."""
    from jaxrl_struct.agents import AGENTS
    from jaxrl_struct.core.names import require_known

    source, _, attribute = name.rpartition(":")
    if not source:
        require_known("agent", name, AGENTS)
        return AGENTS[name]
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(import_module(source))
    except ImportError as error:
        raise ValueError(f"cannot import {source}: {error}") from error
    require_known(
        f"class in {source}", attribute, [k for k, x in names.items() if isinstance(x, type)]
    )
    return names[attribute]


def assignments(option: str, texts: list[str] | None, read: Callable[[str], Any]) -> dict[str, Any]:
    """Read the repeats of an option of the form FIELD=VALUE."""
    found = {}
    for text in texts or ():
        field, equals, rest = text.partition("=")
        if not equals:
            raise ValueError(f"{option} takes FIELD=VALUE, such as concentration=2, not {text!r}")
        if field.strip() in found:
            raise ValueError(f"{option} gives {field} twice; give it once")
        found[field.strip()] = read(rest)
    return found
