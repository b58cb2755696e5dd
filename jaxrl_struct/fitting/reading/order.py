"""Putting each person's rows in the order in which they happened."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxrl_struct.fitting.reading.cells import Column, Mask, label_of
from jaxrl_struct.fitting.reading.columns import Columns


def ordered(
    columns: Columns, person: NDArray[np.intp], used: Mask, phases: Sequence[Any] | None
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the places of the `used` rows in order, and the number of each one's block.

    Blocks are numbered through the whole table, so that no two people share one.
    """
    places, block_columns = np.flatnonzero(used), columns.playing("block")
    blocks = [person, *(_ranks(column, used) for column in block_columns)]
    within: list[NDArray[Any]] = []
    if phases is not None:
        within.append(_phase(columns.one("phase", "phases="), phases, used))
    trials = columns.playing("trial")
    if trials:
        within.append(trials[0].numbers(used))
        trials[0].refuse(used & np.isnan(within[-1]), "is not a trial number")
    in_block = pd.DataFrame(np.stack([*blocks, *within], 1)[used])
    in_person = in_block.drop(columns=range(1, len(blocks)))

    if trials:
        repeated = np.zeros_like(used)
        repeated[used] = in_block.duplicated()
        trials[0].refuse(
            repeated,
            "comes twice for one participant and block; remove the copy or, if trial numbers "
            "restart, name the column that tells them apart as block or, with phases=, as phase",
        )
    # Unless trial numbers restart they give the order alone, as the file does without them.
    keys = in_block if trials and _restarts(trials[0], person, block_columns, used) else in_person
    places = places[np.lexsort(keys.to_numpy().T[::-1])]

    labels = np.stack(blocks, 1)[places]
    begins = np.r_[True, (labels[1:] != labels[:-1]).any(1)]
    comes_back = np.zeros_like(used)
    comes_back[places[begins]] = pd.DataFrame(labels[begins]).duplicated()
    if block_columns:
        block_columns[-1].refuse(
            comes_back, "comes back after another block; number every block, and its trials"
        )
    return places, np.cumsum(begins) - 1


def _restarts(trial: Column, person: NDArray[np.intp], blocks: list[Column], used: Mask) -> bool:
    """Return whether somebody has one trial number in two blocks, dropped rows included."""
    labels = [column.labels(used) for column in blocks]
    rows = pd.DataFrame(np.stack([person, trial.parsed(used), *labels], 1))
    is_labelled = np.all([np.isin(x, x[used]) for x in labels], axis=0)
    rows = rows.loc[np.isfinite(rows[1]) & is_labelled].drop_duplicates()
    return bool(rows.duplicated([0, 1]).any())


def _ranks(column: Column, used: Mask) -> NDArray[Any]:
    """Order numbers by size, and other labels as they first appear."""
    labels, numbers = column.labels(used), column.parsed(used)
    return numbers if np.isfinite(numbers[used]).all() else labels


def _phase(column: Column, phases: Sequence[Any], used: Mask) -> NDArray[np.intp]:
    if np.ndim(phases) != 1:
        raise ValueError(f"phases must list the phases in order, not {phases!r}")
    ranks = {label_of(phase).casefold(): rank for rank, phase in enumerate(phases)}
    found = column.each(lambda cell: ranks.get(label_of(cell).casefold(), -1), np.intp)
    column.refuse(used & (found < 0), f"is not among the phases {list(phases)}")
    return found
