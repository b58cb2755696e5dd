"""An agent with the user's word on which fields are free, and estimates of those."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_struct.core import Agent, checked
from jaxrl_struct.fitting.parameters import Space, space_of
from jaxrl_struct.fitting.reading.cells import text_of
from jaxrl_struct.fitting.study import Study
from jaxrl_struct.running.arguments import checked_agent


@dataclasses.dataclass(frozen=True)
class Model:
    """What `fit` is told besides the trials."""

    agent: Agent
    free: Any = ()
    fixed: Any = None
    tied: Any = None
    by: Any = None

    def on(self, trials: Any, **reading: Any) -> tuple[Study, Space]:
        """Return the trials ready for this model, and its parameters there."""
        values = self.fixed if isinstance(self.fixed, Mapping) else None
        agent = checked(checked_agent(self.agent), values)
        study = Study.of(agent, trials, **reading)
        return study, space_of(agent, study, self.free, self.fixed, self.tied, self.by)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Estimates:
    """A `table` with a row for each participant, and what it was estimated from."""

    table: pd.DataFrame
    model: Model
    study: Study
    space: Space

    @property
    def parameters(self) -> list[str]:
        """The columns of `table` that hold estimates."""
        return self.space.names

    @property
    def typical(self) -> pd.Series:
        """The group's value of each parameter: the median, or the commonest listed value."""
        ranged = {p.name: self.table[p.name].median() for p in self.space.ranged}
        listed = {p.name: self.table[p.name].mode()[0] for p in self.space.listed}
        return pd.Series(ranged | listed, dtype=object)

    def agent(self, participant: Any) -> Agent:
        """Return the agent with one participant's estimates."""
        if self.model.by:
            raise ValueError("fields that are split by condition do not fit in one agent")
        values, option = self.located(self.space, pd.Series([participant]))
        fields = {name: x[0] for name, x in self.space.fields(values, option).items()}
        return checked(self.space.agent, fields | self.space.statics(option[0]))

    def located(
        self, space: Space, participants: Any, group: bool = False, needed: Any = True
    ) -> tuple[Any, Any]:
        """Return these people's values of the ranged parameters, and their options."""
        for name in set(space.names) - set(self.parameters):
            raise ValueError(f"{name} was not fitted, since that condition never came")
        if group:
            rows = pd.DataFrame([self.typical] * len(participants))
        else:
            places = pd.Index(self.table["participant"].map(text_of)).get_indexer(
                participants.map(text_of)
            )
            for participant in participants[places < 0]:
                raise ValueError(f"participant {participant!r} was not fitted")
            rows = self.table.iloc[places]
            for participant in participants[needed & (rows["trials"].to_numpy() == 0)]:
                raise ValueError(f"participant {participant!r} had no trial, so has no estimates")
        # An estimate is missing only where no trial of the fit could inform it.
        rows = rows[space.names].astype(object).fillna(self.typical)
        values = np.asarray(rows[[p.name for p in space.ranged]], float)
        listed = np.asarray(rows[[p.name for p in space.listed]])
        return values, np.array([space.options.index(tuple(row)) for row in listed], int)

    def __repr__(self) -> str:
        name = type(self.space.agent).__name__
        return f"{type(self).__name__} of {name}. {self.study.table or ''}\n{self.table}"


def estimates_of(model: Any, trials: Any, **reading: Any) -> tuple[Estimates, Study, Space]:
    """Read an agent with its trials, or a fit with its own trials or with others."""
    if isinstance(model, Estimates):
        if trials is None and reading:
            raise ValueError(f"a fit keeps its trials as read; leave out {', '.join(reading)}")
        on = (model.study, model.space) if trials is None else model.model.on(trials, **reading)
        return model, *on
    study, space = Model(model).on(trials, **reading)
    return Estimates(study.counts, Model(model), study, space), study, space
