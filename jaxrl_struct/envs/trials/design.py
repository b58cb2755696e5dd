"""Reading a design as users write it: phases, each with a table of contexts by stimuli."""

import dataclasses
import math
import numbers
import re
import reprlib
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_struct.core import PROBABILITY, Interval
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.names import require_known

MAX_TRIALS = 1_000_000
MAX_ROWS = 10_000
TRIALS = Interval(1, MAX_TRIALS, integer=True)

Label = str | int | float | tuple[str | int | float, ...]


@dataclasses.dataclass(frozen=True)
class Row:
    """One kind of trial.

    Attributes:
        count: How often it comes in a round, the shortest run of trials with the stated shares.
        correct: The action that pays, with all actions on offer. None if there is an `offer`.
        offer: The only actions on offer, each with its chance of reward.
    """

    context: Label
    stimulus: Label
    count: int
    correct: Label | None
    offer: tuple[tuple[Label, float], ...]


@dataclasses.dataclass(frozen=True)
class Phase:
    """A stretch of trials drawn from the same rows."""

    name: Label
    trials: int
    feedback: bool
    new_block: bool
    rows: tuple[Row, ...]


@dataclasses.dataclass(frozen=True)
class Design:
    """The phases of each version of a task."""

    versions: tuple[tuple[Phase, ...], ...]


def actions_domain(name: str, value: Any) -> tuple[Label, ...]:
    """Read a list of the actions' labels, or how many there are."""
    if isinstance(value, numbers.Number):
        return tuple(range(Interval(1, MAX_ROWS, integer=True)(name, value)))
    if isinstance(value, str | Mapping | set) or not hasattr(value, "__len__") or not len(value):
        raise ValueError(f"{name} must be a list of labels or a count, not {reprlib.repr(value)}")
    labels = tuple(_label(f"an entry of {name}", label) for label in value)
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name} repeats a label; list each once")
    return labels


def phases_domain(name: str, value: Any) -> Design:
    """Read a dict of phases by name, or a list of such dicts, one for each version."""
    if isinstance(value, Design):
        return value
    if isinstance(value, Mapping) and "rules" in value and "trials" in value:
        raise ValueError(
            f"{name} must give each phase a name, as in {{'learn': {{'trials': ...}}}}"
        )
    given = value if isinstance(value, list | tuple) and value else [value]
    versions = tuple(
        tuple(_phase(*entry) for entry in _entries(name, version, "phases by name"))
        for version in given
    )
    outlines = {
        tuple(dataclasses.replace(phase, rows=()) for phase in phases) for phases in versions
    }
    if len(outlines) > 1:
        raise ValueError(
            f"{name} is a list of versions, which may differ only in their rules and shares; "
            "phases that follow each other go in one dict"
        )
    TRIALS(f"the sum of the trials in {name}", sum(phase.trials for phase in versions[0]))
    return Design(versions)


def _phase(name: Label, value: Any) -> Phase:
    where = f"phase {name!r}"
    fields = dict(_entries(where, value, "settings such as trials and rules"))
    for field in fields:
        require_known(
            f"setting of {where}", field, ("trials", "rules", "shares", "feedback", "new_block")
        )
    for field in sorted({"trials", "rules"} - fields.keys()):
        raise ValueError(f"{where} needs {field}")
    cells = _cells(where, fields["rules"])
    shares = _shares(where, fields.get("shares"), list(cells))
    weighted = [
        (context, stimulus, shares[context] / len(shown) / len(kinds), kind)
        for context, shown in cells.items()
        for stimulus, kinds in shown.items()
        for kind in kinds
    ]
    trials = int(TRIALS(f"trials of {where}", fields["trials"]))
    counts = _round([share for _, _, share, _ in weighted], trials)
    return Phase(
        name,
        trials,
        bool(flag(f"feedback of {where}", fields.get("feedback", True))),
        bool(flag(f"new_block of {where}", fields.get("new_block", False))),
        tuple(Row(c, s, n, *kind) for (c, s, _, kind), n in zip(weighted, counts, strict=True)),
    )


def _round(shares: list[Fraction], trials: int) -> list[int]:
    """Return the smallest counts with these shares, or the nearest that fit in the phase."""
    length = math.lcm(*(share.denominator for share in shares))
    length = min(length, max(trials, math.ceil(1 / min(shares))))
    counts = [int(share * length) for share in shares]
    by_remainder = sorted(range(len(shares)), key=lambda row: counts[row] - shares[row] * length)
    for row in by_remainder[: length - sum(counts)]:
        counts[row] += 1
    return counts


def _cells(where: str, rules: Any) -> dict[Label, dict[Label, list[Any]]]:
    """Return the kinds of trial in each cell that is shown, by context and stimulus."""
    if isinstance(rules, pd.DataFrame) and "context" in rules.columns.astype(str).str.lower():
        raise ValueError(
            f"rules of {where} has a column of contexts, but they must be its index, with a column "
            "for each stimulus; use set_index, or pivot if it has a row for each cell"
        )
    table = {
        context: dict(_entries(f"context {context!r} of {where}", row, "cells by stimulus"))
        for context, row in _entries(f"rules of {where}", rules, "rows by context")
    }
    stimuli = dict.fromkeys(stimulus for row in table.values() for stimulus in row)
    if len(table) * len(stimuli) > MAX_ROWS:
        raise ValueError(f"rules of {where} has over {MAX_ROWS:,} cells")
    cells = {}
    for context, row in table.items():
        kinds = {
            s: _kinds(f"the cell ({context!r}, {s!r}) of {where}", row.get(s)) for s in stimuli
        }
        cells[context] = {stimulus: each for stimulus, each in kinds.items() if each}
        if not cells[context]:
            raise ValueError(f"context {context!r} of {where} has no trials; remove it")
    return cells


def _kinds(where: str, cell: Any) -> list[tuple[Label | None, tuple[tuple[Label, float], ...]]]:
    if isinstance(cell, str) and cell.strip() == "{}":
        return []
    if isinstance(cell, list):
        if not all(isinstance(offer, Mapping) for offer in cell):
            raise ValueError(f"{where} is a list, so it must hold offers such as {{'A1': 0.8}}")
        return [kind for offer in cell for kind in _kinds(where, offer)]
    if isinstance(cell, Mapping):
        offer = tuple((_label(where, action), chance) for action, chance in cell.items())
        for action, chance in offer:
            PROBABILITY(f"the chance of {action!r} in {where}", chance)
        return [(None, tuple((action, float(x)) for action, x in offer))] if offer else []
    if _is_blank(cell):
        raise ValueError(f"{where} is missing; give its action, or {{}} if it is never shown")
    return [(_label(where, cell), ())]


def _shares(where: str, given: Any, contexts: list[Label]) -> dict[Label, Fraction]:
    if given is None:
        return dict.fromkeys(contexts, Fraction(1, len(contexts)))
    shares = dict(_entries(f"shares of {where}", given, "shares by context"))
    for context in shares.keys() - contexts:
        raise ValueError(f"shares of {where} names {context!r}, which is not in its rules")
    for context in contexts:
        if context not in shares:
            raise ValueError(f"shares of {where} lacks context {context!r}")
        Interval(1e-3, 1)(f"the share of {context!r} in {where}", shares[context])
    if abs((summed := sum(shares.values())) - 1) > 0.002:
        raise ValueError(f"shares of {where} add up to {summed:.6g}; make them add up to 1")
    exact = {context: Fraction(float(x)).limit_denominator(10_000) for context, x in shares.items()}
    whole = sum(exact.values())
    return {context: share / whole for context, share in exact.items()}


def _entries(where: str, value: Any, wanted: str) -> list[tuple[Label, Any]]:
    if isinstance(value, pd.DataFrame):
        items = list(value.astype(object).iterrows())
    else:
        items = list(value.items()) if isinstance(value, Mapping | pd.Series) else []
    if not items:
        raise ValueError(f"{where} must be a dict of {wanted}, not {reprlib.repr(value)}")
    entries = [(_label(f"a label in {where}", key), entry) for key, entry in items]
    if len(dict(entries)) < len(entries):
        raise ValueError(f"{where} repeats a label; list each once")
    return entries


def _label(where: str, value: Any) -> Any:
    if isinstance(value, tuple) and value:
        return tuple(_label(where, part) for part in value)
    value = value.item() if isinstance(value, np.generic) else value
    if _is_blank(value) or not isinstance(value, str | int | float):
        raise ValueError(f"{where} must be a name or a number, not {reprlib.repr(value)}")
    if not isinstance(value, str):
        return value
    # A file's headings are text, where the same labels in its cells are numbers.
    return int(value) if re.fullmatch(r"\s*(0|-?[1-9]\d{0,17})\s*", value) else value.strip()


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True
