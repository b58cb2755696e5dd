"""A table of trials, filtered, checked and put in order."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxrl_struct.core import NON_NEGATIVE, optional
from jaxrl_struct.fitting.reading.cells import CUT_OFF, Column, Mask, plain_text_of, text_of
from jaxrl_struct.fitting.reading.choices import Choices
from jaxrl_struct.fitting.reading.columns import Columns, checked_mapping
from jaxrl_struct.fitting.reading.files import read_table
from jaxrl_struct.fitting.reading.order import ordered

MAX_ROWS = 10_000_000
NOBODY = -1
PLACING = ("choice", "block", "trial")


@dataclasses.dataclass(frozen=True)
class TrialTable:
    """What `read_trials` returns. Arrays have an entry for each row of the input.

    Attributes:
        given: The DataFrame that was read, or None for a file.
        participants: Their ids, in order of appearance.
        person: Each row's place among them.
        order: The places of the rows that a model steps through, by person and in time.
        block: For each of those, its block.
        offers: The action in each of the offered columns.
    """

    columns: Columns
    choices: Choices
    given: pd.DataFrame | None
    participants: pd.Index
    person: NDArray[np.intp]
    missed: Mask
    kept: Mask
    order: NDArray[np.intp]
    block: NDArray[np.intp]
    choice: NDArray[np.intp]
    offers: NDArray[np.intp]
    reward: NDArray[np.float64]

    @cached_property
    def counts(self) -> pd.DataFrame:
        """Each participant's `trials` that are scored, and those `missed` or `filtered` by rt."""
        kinds = {"trials": self.kept, "missed": self.missed, "filtered": ~self.kept & ~self.missed}
        known, size = self.person != NOBODY, len(self.participants)
        counts = {k: np.bincount(self.person[x & known], minlength=size) for k, x in kinds.items()}
        return pd.DataFrame({"participant": self.participants, **counts})

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The input. From a file, columns of numbers are converted and rows are counted from 0."""
        if self.given is not None:
            return self.given
        frame, ids = self.columns.frame, self.columns.used.get("participant", [])
        typed = [
            self.participants.to_series().reset_index(drop=True).reindex(self.person).to_numpy()
            if name in ids
            else _typed(Column(name, frame.iloc[:, place], self.person), self.kept)
            for place, name in enumerate(frame.columns)
        ]
        return pd.DataFrame(dict(enumerate(typed))).set_axis(frame.columns, axis=1)

    def __repr__(self) -> str:
        used = (
            f"{role} = {', '.join(names)}" for role, names in self.columns.used.items() if names
        )
        return (
            f"{len(self.participants):,} participants; {self.kept.sum():,} trials scored, "
            f"{self.missed.sum():,} missed, {(~self.kept & ~self.missed).sum():,} filtered by rt. "
            f"Columns: {'; '.join(used)}"
        )


def read_trials(
    source: pd.DataFrame | str | os.PathLike[str],
    actions: Sequence[Any] | None = None,
    *,
    columns: Mapping[str, Any] | None = None,
    offered: Sequence[str] | Mapping[Any, str] | None = None,
    phases: Sequence[Any] | None = None,
    missed: Any = (),
    min_rt: float | None = None,
    max_rt: float | None = None,
    time_passes: bool = False,
) -> TrialTable:
    """Read a DataFrame, a delimited text file or an xlsx workbook with a row for each trial.

    Args:
        actions: Every possible choice, as the table writes it.
        columns: Your names for the roles participant, block, phase, trial, context, stimulus,
            choice, reward, rt, set_size and correct_action. None says that a role is absent.
        offered: The columns that name the actions on offer. If the choice is a key that stands
            for one of those columns, give a dict from keys to columns.
        phases: The labels of the phase column in order, if trial numbers restart with each.
        missed: Codes of a missed trial, besides −1 and an empty cell.
        min_rt: Drop trials whose rt is this or less, in the unit of the rt column.
        max_rt: Drop trials whose rt is more than this.
        time_passes: Let memories fade on dropped trials too.
    """
    choices, mapping = Choices.of(actions, offered, missed), checked_mapping(columns)
    is_file = isinstance(source, str | os.PathLike)
    headings = [(mapping.get(role) or [role])[0] for role in ("choice", "reward")]
    frame = read_table(source, headings) if isinstance(source, str | os.PathLike) else source
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"trials must be a DataFrame or a file's path, not a {type(frame).__name__}"
        )
    if not 1 <= len(frame) <= MAX_ROWS:
        raise ValueError(f"the table must have 1 to {MAX_ROWS:,} trials, not {len(frame):,}")
    table = Columns(frame if is_file else _with_index_as_columns(frame), mapping)

    responses = table.one("choice", "every model")
    no_choice = choices.is_missed(responses) | (is_file & _is_note(frame))
    kept = ~no_choice & _within(table, ~no_choice, min_rt, max_rt)
    if not kept.any():
        raise ValueError(f"every row of column {responses.name!r} is missed or filtered by rt")
    participants, person = _people(table, kept, is_file)
    order, block = ordered(table, person, person != NOBODY if time_passes else kept, phases)
    offers, outcomes = choices.on_offer(table, kept), table.one("reward", "every model")
    reward = outcomes.numbers(kept)
    if np.isnan(reward[kept]).all():
        outcomes.refuse(kept, "is no reward, and no trial has one")
    choice = choices.chosen(responses, offers, kept)
    return TrialTable(
        table,
        choices,
        None if is_file else frame,
        participants,
        person,
        no_choice,
        kept,
        order,
        block,
        choice,
        offers,
        reward,
    )


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Also offer named index levels, so that people in the index are not pooled."""
    levels = [name for name in frame.index.names if isinstance(name, str) and name not in frame]
    return frame.assign(**{name: frame.index.get_level_values(name) for name in levels})


def _is_note(frame: pd.DataFrame) -> Mask:
    """Return the lines of one cell, such as a remark below the table."""
    return np.fromiter((cell is CUT_OFF for cell in frame.iloc[:, 1]), bool)


def _within(table: Columns, answered: Mask, min_rt: Any, max_rt: Any) -> Mask:
    limits = {"min_rt": min_rt, "max_rt": max_rt}
    limits = {k: x for k, x in limits.items() if optional(NON_NEGATIVE)(k, x) is not None}
    if not limits or not answered.any():
        return answered
    column = table.one("rt", " and ".join(limits))
    rt = column.numbers(answered)
    column.refuse(answered & np.isnan(rt), "is no reaction time, but the row has a choice")
    usual = np.median(rt[answered])
    for name, limit in limits.items():
        if limit and not usual / 100 < limit < usual * 100:
            raise ValueError(
                f"{name} is {limit:g}, but the median of column {column.name!r} is {usual:g}; "
                "give it in that column's unit, seconds or milliseconds"
            )
    # A float32 column holds 0.15 as a little more than that.
    rt = rt.astype(np.float32)
    return (rt > np.float32(limits.get("min_rt", -np.inf))) & (
        rt <= np.float32(limits.get("max_rt", np.inf))
    )


def _people(table: Columns, kept: Mask, is_file: bool) -> tuple[pd.Index, NDArray[np.intp]]:
    columns = table.playing("participant")
    if not columns:
        return pd.Index([1]), np.zeros(len(kept), np.intp)
    column = columns[0]
    labels = column.labels(kept, plain_text_of)
    # A remark or a line of means, with no choice and no place in the study, is no person.
    has_more = np.any(
        [~np.isin(x.each(text_of), ["", CUT_OFF]) for role in PLACING for x in table.playing(role)],
        0,
    )
    real = np.unique(labels[(kept | has_more) & (column.each(text_of) != "")])
    person = np.where(np.isin(labels, real), np.searchsorted(real, labels), NOBODY)
    ids = column.cells.iloc[np.unique(labels, return_index=True)[1][real]]
    if not is_file:
        return pd.Index(ids).rename(None), person
    texts = list(map(text_of, ids))
    are_numbers = all(re.fullmatch(r"0|-?[1-9]\d{0,14}", text) for text in texts)
    return pd.Index(list(map(int, texts)) if are_numbers else texts), person


def _typed(column: Column, kept: Mask) -> NDArray[Any]:
    numbers = column.parsed(kept)
    if np.isinf(numbers[kept]).any():
        return column.each(lambda cell: None if cell is CUT_OFF else text_of(cell) or None)
    numbers = np.where(np.isinf(numbers), np.nan, numbers)
    is_whole = (numbers == numbers.round()).all() and np.abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if is_whole else numbers
