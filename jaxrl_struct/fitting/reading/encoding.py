"""A table of trials as the indices that one agent needs."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxrl_struct.core import COUNT, Agent
from jaxrl_struct.fitting.reading.cells import Column, label_of
from jaxrl_struct.fitting.reading.choices import UNKNOWN
from jaxrl_struct.fitting.reading.trial_table import TrialTable
from jaxrl_struct.running import History


def history_of(table: TrialTable, agent: Agent) -> History:
    """Return everybody's steps along one axis."""
    name, needs = type(agent).__name__, getattr(agent, "needs", ())
    kept, order, actions = table.kept, table.order, len(table.choices.actions)
    wrong = kept & ~np.isnan(table.reward) & ~agent.reward_domain().holds(table.reward)
    table.columns.one("reward", name).refuse(
        wrong, f"is no reward for {name}, which takes {agent.reward_domain()}"
    )
    codes = {
        role: [_codes(table, agent, x) for x in _inputs(table, agent, role)]
        for role in ("context", "stimulus")
    }
    context = codes["context"] or [np.zeros(len(order), int)]
    if len(context) > 1:
        context = [
            _recoded(table, agent, np.unique(context, axis=1, return_inverse=True)[1].ravel())
        ]

    set_size = None
    for column in table.columns.playing("set_size", name) if "set_size" in needs else ():
        set_size = column.numbers(kept)
        column.refuse(kept & ~COUNT.holds(set_size), f"is no set size, which is {COUNT}")
        set_size = set_size[order]
    available = None
    if table.choices.offered:
        available = np.zeros((len(order), actions + 1), bool)
        np.put_along_axis(available, table.offers[order], True, axis=1)
        available = np.delete(available, UNKNOWN, axis=1)
    history = History.of_trials(
        np.where(kept, table.choice, -1)[order],
        table.reward[order],
        num_actions=actions,
        context=context[0],
        features=codes["stimulus"] or None,
        block=table.block,
        set_size=set_size,
        available=available,
    )
    return dataclasses.replace(history, time_passes=not kept[order].all())


def codebook(table: TrialTable, agent: Agent) -> pd.DataFrame:
    """Return the `code` that stands for each `label` of a context or stimulus `column`."""
    order, parts = table.order, []
    who = {"participant": table.participants[table.person[order]]}
    who |= {x.name: table.frame[x.name].to_numpy()[order] for x in table.columns.playing("block")}
    for column in (*_inputs(table, agent, "context"), *_inputs(table, agent, "stimulus")):
        entry = {"column": column.name, "label": column.each(label_of)[order]}
        parts.append(
            pd.DataFrame(who | entry | {"code": _codes(table, agent, column)})[table.kept[order]]
        )
    whole = pd.concat(parts) if parts else pd.DataFrame(columns=[*who, "column", "label", "code"])
    return whole.drop_duplicates(ignore_index=True)


def _inputs(table: TrialTable, agent: Agent, role: str) -> list[Column]:
    is_needed = role in getattr(agent, "needs", ())
    return table.columns.playing(role, type(agent).__name__ if is_needed else None)


def _codes(table: TrialTable, agent: Agent, column: Column) -> NDArray[Any]:
    return _recoded(table, agent, column.labels(table.kept)[table.order])


def _recoded(table: TrialTable, agent: Agent, labels: NDArray[Any]) -> NDArray[Any]:
    """Number labels as they appear in each block, or for each person if learning may carry over."""
    starts_afresh = type(agent).begin_block is Agent.begin_block
    unit, kept = (
        table.block if starts_afresh else table.person[table.order],
        table.kept[table.order],
    )
    pairs = pd.factorize((unit * (labels.max() + 1) + labels)[kept])[0]
    codes = np.zeros(len(labels), int)
    codes[kept] = pairs - pd.Series(pairs).groupby(unit[kept]).transform("min")
    return codes
