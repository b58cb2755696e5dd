"""Which of a table's columns plays which role."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_struct.core.names import require_known
from jaxrl_struct.fitting.reading.cells import Column, heading_of, text_of

ROLES = {
    "participant": (
        "subject",
        "subj",
        "sub",
        "sid",
        "pid",
        "id",
        "ppt",
        "person",
        "worker",
        "user",
        "animal",
    ),
    "block": ("blk", "run", "session"),
    "phase": (),
    "trial": ("trl",),
    "context": ("ctx",),
    "stimulus": ("stim", "stimuli", "state", "cue", "image", "picture"),
    "choice": (),
    "reward": (),
    "rt": (),
    "set_size": (),
    "correct_action": (),
}
"""The roles, each with other names that hint that a table has it."""
SEVERAL = ("block", "context", "stimulus")
_SUFFIXES = ("", "s", "id", "no", "nr", "num", "number", "n", "index", "idx", "code", "name")


def checked_mapping(columns: Any) -> dict[str, list[Any]]:
    """Return the user's columns for some roles. None says that a role is absent."""
    if not isinstance(columns, Mapping | None):
        raise ValueError(f"columns must be a dict such as {{'choice': 'key'}}, not {columns!r}")
    mapping = {}
    for role, names in (columns or {}).items():
        if role not in ROLES and isinstance(names, str) and names in ROLES:
            raise ValueError(
                f"columns goes from roles to your names; write {{{names!r}: {role!r}}}"
            )
        require_known("role in columns", role, ROLES)
        mapping[role] = (
            list(names) if isinstance(names, list | tuple) else [names] * (names is not None)
        )
        if len(mapping[role]) > 1 and role not in SEVERAL:
            raise ValueError(f"columns gives {role} several columns; it takes one")
    return mapping


@dataclasses.dataclass
class Columns:
    """A table, the user's mapping, and the columns that have been read for each role."""

    frame: pd.DataFrame
    mapping: dict[str, list[Any]]
    used: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def named(self, name: Any) -> Column:
        """Return a column, whatever the case and spacing of its heading."""
        places = self._places(name)
        if not places:
            require_known("column", str(name), map(str, self.frame.columns))
        if len(places) > 1:
            raise ValueError(f"the table has {len(places)} columns named {name!r}; keep one")
        cells = self.frame.iloc[:, places[0]]
        return Column(str(cells.name), cells, np.asarray(self.frame.index))

    def playing(self, role: str, needed_by: str | None = None) -> list[Column]:
        """Return a role's columns. There may be none, unless something is `needed_by`."""
        if role not in self.mapping and not self._places(role):
            self._require_absent(role, needed_by)
            return []
        columns = [self.named(name) for name in self.mapping.get(role, [role])]
        if not needed_by and role in ("context", "stimulus", "block"):
            columns = [column for column in columns if column.each(text_of).any()]
        self.used[role] = [column.name for column in columns]
        return columns

    def one(self, role: str, needed_by: str) -> Column:
        """Return the column of a role that cannot be done without."""
        columns = self.playing(role, needed_by)
        if not columns:
            raise ValueError(f"{needed_by} needs a column for {role}, but columns gives None")
        return columns[0]

    def _places(self, name: Any) -> list[int]:
        exact = [place for place, x in enumerate(self.frame.columns) if x == name]
        headings = map(heading_of, self.frame.columns)
        return exact or [place for place, x in enumerate(headings) if x == heading_of(name)]

    def _require_absent(self, role: str, needed_by: str | None) -> None:
        """Pooling people or blocks because of a heading would go unnoticed, so ask."""
        stems = heading_of(role), *ROLES[role]
        hints = {stem + suffix for stem in stems for suffix in _SUFFIXES}
        taken = {heading_of(name) for names in self.mapping.values() for name in names}
        taken |= {heading_of(other) for other in ROLES if other not in self.mapping}
        for name in self.frame.columns:
            words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))
            if heading_of(name) not in taken and hints & set(map(heading_of, (name, *words))):
                raise ValueError(
                    f"the table has no column {role!r}, but has {name!r}; pass "
                    f"columns={{{role!r}: {name!r}}}, or {{{role!r}: None}} if it is something else"
                )
        if needed_by:
            raise ValueError(
                f"{needed_by} needs a column {role!r}; name yours with columns={{{role!r}: ...}}. "
                f"The table has {', '.join(map(str, self.frame.columns[:30]))}"
            )
