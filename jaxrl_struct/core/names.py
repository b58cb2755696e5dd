"""Errors for names that do not exist."""

from collections.abc import Iterable
from difflib import get_close_matches


def require_known(kind: str, name: object, known: Iterable[str]) -> None:
    """Raise a ValueError that suggests the nearest name, unless `name` is known."""
    known = list(known)
    if isinstance(name, str) and name in known:
        return
    by_lower_case = {option.lower(): option for option in known}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    suggestion = f"; did you mean {by_lower_case[nearest[0]]!r}?" if nearest else "."
    choices = f"Choose from: {', '.join(known)}" if known else "There are none to choose from"
    raise ValueError(f"unknown {kind} {name!r}{suggestion} {choices}")
