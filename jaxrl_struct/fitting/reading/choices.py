"""Reading what was chosen, and from what."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.envs.trials.design import actions_domain
from jaxrl_struct.fitting.reading.cells import Column, Mask, is_empty, label_of
from jaxrl_struct.fitting.reading.columns import Columns

UNKNOWN = -1


@dataclasses.dataclass(frozen=True)
class Choices:
    """The declared actions, and how a table records them.

    Attributes:
        offered: The columns that name the actions on offer; by key, if choices are keys.
        missed: Further codes of a missed trial.
    """

    actions: tuple[Any, ...]
    offered: Sequence[Any] | Mapping[Any, Any]
    missed: tuple[Any, ...]

    @classmethod
    def of(cls, actions: Any, offered: Any, missed: Any) -> Choices:
        """Check the user's arguments."""
        if actions is None or np.ndim(actions) != 1 or len(actions) < 2:
            raise ValueError(
                "actions must list every possible choice as the table writes it, such as "
                f"[1, 2, 3], not {actions!r}"
            )
        if not isinstance(offered, list | tuple | Mapping | None):
            raise ValueError("offered must be a list of columns, or a dict of them by key")
        missed = tuple(missed) if isinstance(missed, list | tuple | set) else (missed,)
        choices = cls(actions_domain("actions", actions), offered or (), missed)
        if len(set(map(label_of, actions))) < len(actions):
            raise ValueError("actions repeats a label; list each once")
        for code in {*map(label_of, missed)} & {*map(label_of, choices.responses)}:
            raise ValueError(f"missed has {code}, which is also a possible choice")
        return choices

    @property
    def responses(self) -> tuple[Any, ...]:
        """What the choice column may hold: the keys if there are any, else the actions."""
        return tuple(self.offered) if isinstance(self.offered, Mapping) else self.actions

    def is_missed(self, column: Column) -> Mask:
        """Return which rows are empty, −1 or a code in `missed`, unless that is a response."""
        codes = {"-1", *(label_of(code).casefold() for code in self.missed)}
        no_choice = column.each(lambda x: is_empty(y := label_of(x)) or y.casefold() in codes, bool)
        no_choice |= _indices(column, [-1]) == 0
        return no_choice & (_indices(column, self.responses) == UNKNOWN)

    def action_in(self, column: Column, needed: Mask) -> NDArray[np.intp]:
        """Return the index of the action that each cell names."""
        found = _indices(column, self.actions)
        column.refuse(needed & (found == UNKNOWN), f"is not among the actions {list(self.actions)}")
        return found

    def on_offer(self, columns: Columns, kept: Mask) -> NDArray[np.intp]:
        """Return the action in each offered column, as [row, column]; an empty cell has none."""
        names = self.offered.values() if isinstance(self.offered, Mapping) else self.offered
        found = [
            self.action_in(column, kept & ~column.each(lambda x: is_empty(label_of(x)), bool))
            for column in map(columns.named, names)
        ]
        return np.array(found, np.intp).reshape(len(found), len(kept)).T

    def chosen(self, column: Column, offers: NDArray[np.intp], needed: Mask) -> NDArray[np.intp]:
        """Return the action that each response stands for."""
        found = _indices(column, self.responses)
        column.refuse(
            needed & (found == UNKNOWN),
            f"is not among {list(self.responses)}; add it to the actions, or to missed=",
        )
        if isinstance(self.offered, Mapping):
            found = offers[np.arange(len(found)), found]
        if self.offered:
            is_offered = (offers == found[:, None]).any(1) & (found != UNKNOWN)
            column.refuse(needed & ~is_offered, "was not on offer")
        return found

    def written(self, chosen: NDArray[Any], offers: NDArray[np.intp]) -> NDArray[Any]:
        """Return actions as the choice column would hold them."""
        if isinstance(self.offered, Mapping):
            chosen = np.argmax(offers == chosen[..., None], -1)
        mixed = len({isinstance(x, str) for x in self.responses}) > 1
        return np.array(self.responses, object if mixed else None)[chosen]


def _indices(column: Column, labels: Sequence[Any]) -> NDArray[np.intp]:
    exact = {label_of(label): index for index, label in enumerate(labels)}
    any_case = {label.casefold(): index for label, index in exact.items()}
    any_case = any_case if len(any_case) == len(exact) else {}

    def index(cell: Any) -> int:
        text = label_of(cell)
        with suppress(ValueError):  # 2.000 and 2e+00
            text = text if text in exact else label_of(float(text))
        return exact.get(text, any_case.get(text.casefold(), UNKNOWN))

    return column.each(index, np.intp)
