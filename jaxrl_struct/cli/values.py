"""Reading the values of options."""

import ast
from collections.abc import Callable
from contextlib import suppress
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
