"""People's choices, ready for one agent."""

import dataclasses
import inspect
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxrl_struct.core import Agent
from jaxrl_struct.core.names import require_known
from jaxrl_struct.fitting.reading.encoding import history_of
from jaxrl_struct.fitting.reading.trial_table import TrialTable, read_trials
from jaxrl_struct.running import History
from jaxrl_struct.running.adapted_agent import for_history
from jaxrl_struct.running.replaying import require_learnable, require_likelihood


@dataclasses.dataclass(frozen=True)
class Study:
    """Everybody's steps end to end, so that unequal lengths need no padding.

    Attributes:
        agent: The agent in the form that replays `history`.
        counts: A row for each participant, with the id and the numbers of trials.
        person: Each step's participant.
        block: Each step's block, numbered through the whole study.
        table: Where the steps came from, unless that was a History.
    """

    agent: Agent
    history: History
    counts: pd.DataFrame
    person: NDArray[np.intp]
    block: NDArray[np.intp]
    table: TrialTable | None = None

    @classmethod
    def of(cls, agent: Agent, trials: Any, **reading: Any) -> Study:
        """Read a file, a DataFrame, a TrialTable, or a History with a leading axis of people."""
        require_likelihood(agent)
        for name in reading:
            require_known("argument", name, list(inspect.signature(read_trials).parameters)[1:])
        if isinstance(trials, TrialTable | History) and reading:
            raise ValueError(f"these trials are already read; leave out {', '.join(reading)}")
        if isinstance(trials, History):
            require_learnable(agent, trials)
            history, counts, person, block = _end_to_end(trials)
            return cls(for_history(agent, history), history, counts, person, block)
        table = trials if isinstance(trials, TrialTable) else read_trials(trials, **reading)
        history, person = history_of(table, agent), table.person[table.order]
        return cls(for_history(agent, history), history, table.counts, person, table.block, table)

    @property
    def lengths(self) -> NDArray[np.intp]:
        """Each participant's number of steps."""
        return np.bincount(self.person, minlength=len(self.counts))

    @property
    def starts(self) -> NDArray[np.intp]:
        """Each participant's first step."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def scored(self) -> NDArray[np.intp]:
        """The participants who have a trial to score."""
        return np.flatnonzero(self.counts["trials"] > 0)

    def needs_table(self, purpose: str) -> TrialTable:
        """Return the table, or raise a ValueError if the steps came from a History."""
        if self.table is None:
            raise ValueError(f"{purpose} needs a table of trials, not a History")
        return self.table


def _end_to_end(history: History) -> tuple[History, pd.DataFrame, NDArray[Any], NDArray[Any]]:
    shape = history.skipped.shape
    if len(shape) > 2:
        raise ValueError(f"history must have the axes [participant, step], not shape {shape}")
    skipped = np.atleast_2d(history.skipped)

    def flat(x: Any) -> Any:
        x = np.asarray(x) if np.ndim(x) else np.broadcast_to(x, shape)
        return x.reshape(*skipped.shape, *x.shape[len(shape) :])[~skipped]

    if skipped.all():
        raise ValueError("every step of history is missed")
    steps = jax.tree.map(flat, history.replace(spec=None)).replace(spec=history.spec)
    person = np.nonzero(~skipped)[0]
    begins = np.diff(person, prepend=-1) > 0
    begins |= False if steps.begins_block is None else steps.begins_block
    counts = {"trials": (~skipped).sum(1), "missed": skipped.sum(1), "filtered": 0}
    counts = pd.DataFrame({"participant": np.arange(len(skipped)), **counts})
    return steps, counts, person, np.cumsum(begins) - 1
