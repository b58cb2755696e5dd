"""Which of an agent's fields are estimated, and the unit cube in which they are searched for."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from jaxrl_struct.core import Agent
from jaxrl_struct.core.fields import checked_value, fields_of, is_static
from jaxrl_struct.core.names import require_known
from jaxrl_struct.fitting.reading.cells import label_of
from jaxrl_struct.fitting.study import Study

MAX_PARAMETERS, MAX_COMBINATIONS = 50, 256
LOG_SCALE_RATIO = 100
WIDEST_LOGIT = 10.0


@dataclasses.dataclass(frozen=True)
class Parameter:
    """One estimate: a field, in one condition or in all.

    Attributes:
        values: The ends of its range, or the list of values to try.
        applies: For a field that is split, whether this holds in each of the study's conditions.
    """

    name: str
    field: str
    values: Any
    applies: NDArray[np.bool_] | None = None


@dataclasses.dataclass(frozen=True)
class Space:
    """A model's free parameters. A point has a coordinate in [0, 1] for each of the `ranged`.

    Attributes:
        listed: Parameters whose values are tried in turn. An `option` numbers a combination.
        tied: For a field that follows another, that other.
        condition: Each step's combination of the columns that fields are split by.
        logistic: Whether coordinates are logits, rescaled, of the place in the range.
    """

    agent: Agent
    ranged: list[Parameter]
    listed: list[Parameter]
    tied: dict[str, str]
    condition: NDArray[np.int32] | None = None
    logistic: bool = False

    @property
    def names(self) -> list[str]:
        """The names of the ranged parameters, and then of the listed."""
        return [parameter.name for parameter in self.ranged + self.listed]

    @cached_property
    def options(self) -> list[tuple[Any, ...]]:
        """Every combination of the listed values."""
        return list(itertools.product(*(parameter.values for parameter in self.listed)))

    @cached_property
    def scales(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Each range's ends, and whether it spans enough to be searched on a log scale."""
        low, high = np.array([p.values for p in self.ranged], float).reshape(-1, 2).T
        return low, high, (low > 0) & (high >= LOG_SCALE_RATIO * low)

    def natural(self, points: Any, xp: Any = np) -> Any:
        """Return the values of the ranged parameters at some points."""
        low, high, is_log = self.scales
        if self.logistic:
            points = xp.exp(-xp.logaddexp(0, -to_logits(points)))
        ratio = np.divide(high, low, out=np.ones_like(low), where=is_log)
        return xp.where(is_log, low * ratio**points, low * (1 - points) + high * points)

    def located(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the points nearest to some values of the ranged parameters."""
        low, high, is_log = self.scales
        ends = low, high, np.clip(values, low, high)
        low, high, values = (np.where(is_log, np.log(np.where(is_log, x, 1)), x) for x in ends)
        points = (values - low) / (high - low)
        return from_logits(special.logit(points)).clip(0, 1) if self.logistic else points

    def statics(self, option: int) -> dict[str, Any]:
        """Return an option's values of static fields, which need code of their own."""
        pairs = zip(self.listed, self.options[option], strict=True)
        return self._with_ties({p.field: value for p, value in pairs if self._is_static(p)})

    @cached_property
    def by_statics(self) -> list[tuple[dict[str, Any], NDArray[np.intp]]]:
        """Each combination of static values, with the options that have it."""
        statics = list(map(self.statics, range(len(self.options))))
        first = np.array([statics.index(each) for each in statics])
        return [(statics[option], np.flatnonzero(first == option)) for option in np.unique(first)]

    def fields(self, values: Any, option: Any, xp: Any = np) -> dict[str, Any]:
        """Return arrays by field, with a last axis of conditions for a field that is split."""
        columns = [(p, values[..., place]) for place, p in enumerate(self.ranged)]
        for place, parameter in enumerate(self.listed):
            if not self._is_static(parameter):
                by_option = xp.asarray([each[place] for each in self.options])
                columns.append((parameter, xp.broadcast_to(by_option[option], values.shape[:-1])))
        found: dict[str, Any] = {}
        for p, column in columns:
            if p.applies is not None:
                column = xp.where(p.applies, column[..., None], found.get(p.field, 0))
            found[p.field] = column
        return self._with_ties(found)

    def present(self, study: Study) -> NDArray[np.bool_]:
        """Return whether each participant has a scored trial for each parameter."""
        scored, people = ~study.history.skipped, len(study.counts)
        steps = [
            scored if p.applies is None else scored & p.applies[self.condition]
            for p in self.ranged + self.listed
        ]
        met = [np.bincount(study.person[x], minlength=people) > 0 for x in steps]
        return np.array(met, bool).reshape(-1, people).T

    def table(self, values: NDArray[Any], option: NDArray[Any]) -> pd.DataFrame:
        """Return a column for each parameter."""
        listed = pd.DataFrame(self.options).iloc[option].reset_index(drop=True)
        return pd.concat([pd.DataFrame(values), listed], axis=1).set_axis(self.names, axis=1)

    def _is_static(self, parameter: Parameter) -> bool:
        return is_static(fields_of(self.agent)[parameter.field])

    def _with_ties(self, found: dict[str, Any]) -> dict[str, Any]:
        return found | {name: found[other] for name, other in self.tied.items() if other in found}


def to_logits(points: Any) -> Any:
    """Return the logits that the coordinates of a logistic space stand for."""
    return WIDEST_LOGIT * (2 * points - 1)


def from_logits(logits: Any) -> Any:
    """Return the coordinates of some logits."""
    return (logits / WIDEST_LOGIT + 1) / 2


def space_of(agent: Agent, study: Study, free: Any, fixed: Any, tied: Any, by: Any) -> Space:
    """Read `fit`'s arguments about parameters."""
    fields = fields_of(agent)
    fixed, tied, by = (
        _named("fixed", fixed, fields),
        _dict("tied", tied, fields),
        _dict("by", by, fields),
    )
    searched = {name: field.metadata.get("fit") for name, field in fields.items()}
    if not isinstance(free, Mapping | None):
        searched = {name: searched[name] or () for name in _named("free", free, fields)}
    searched |= {
        k: x or () for k, x in _named("free", free, fields).items() if isinstance(free, Mapping)
    }
    for name in (fixed.keys() & tied.keys()) | (
        (fixed | tied).keys() & _named("free", free, fields)
    ):
        raise ValueError(f"{name} is in two of free, fixed and tied; keep it in one")
    searched = {
        name: _searched(fields[name], values)
        for name, values in searched.items()
        if values is not None and name not in fixed | tied
    }
    if not searched and free is None and not fixed:
        raise ValueError(
            f"{type(agent).__name__} declares nothing to fit; give ranges, as in "
            f"free={{{next(iter(fields), 'rate')!r}: (0, 1)}}"
        )
    for name, other in tied.items():
        if not isinstance(other, str) or other not in searched:
            raise ValueError(f"{name} is tied to {other!r}, which is not a field that is fitted")
        _searched(fields[name], searched[other])
    for name in by:
        if name not in searched or is_static(fields[name]):
            raise ValueError(f"by splits {name}, which must be a number that is fitted")

    condition, levels = _conditions(study, by)
    parameters = [
        Parameter(name if level is None else f"{name}[{level}]", name, values, applies)
        for name, values in searched.items()
        for level, applies in levels.get(name, {None: None}).items()
    ]
    ranged, listed = ([p for p in parameters if type(p.values) is kind] for kind in (tuple, list))
    if len(ranged) > MAX_PARAMETERS or math.prod(len(p.values) for p in listed) > MAX_COMBINATIONS:
        raise ValueError(
            f"a fit takes at most {MAX_PARAMETERS} ranges and {MAX_COMBINATIONS} combinations of "
            f"listed values, but has {len(parameters)} parameters; fix some, or split fewer"
        )
    return Space(agent, ranged, listed, tied, condition)


def _named(argument: str, given: Any, fields: Iterable[str]) -> dict[str, Any]:
    names = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(names, Iterable):
        raise ValueError(f"{argument} must be a list of fields or a dict, not {given!r}")
    for name in names:
        require_known(f"field in {argument}", name, fields)
    return dict(names) if isinstance(names, Mapping) else dict.fromkeys(names)


def _dict(argument: str, given: Any, fields: Iterable[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise ValueError(f"{argument} must be a dict by field, not {given!r}")
    return _named(argument, given, fields)


def _searched(field: dataclasses.Field[Any], values: Any) -> Any:
    """Return a range as a tuple, or values to try as a list."""
    forms = f"{field.name} needs a range (low, high) or a list [...] of values, in free="
    if not isinstance(values, tuple | list | range) or not values:
        raise ValueError(forms)
    canonical = [checked_value(field, value) for value in values]
    if not is_static(field) and any(x is None or callable(x) for x in values):
        raise ValueError(f"{forms}; it can only be fitted over numbers")
    if not isinstance(values, tuple):
        return list(dict.fromkeys(canonical if is_static(field) else values))
    if len(values) != 2 or is_static(field) or np.asarray(canonical).dtype.kind != "f":
        raise ValueError(f"{forms}; whole numbers and static fields take a list")
    if not values[0] < values[1] < math.inf:
        raise ValueError(f"the range of {field.name} must be finite and rise, not {values}")
    return float(values[0]), float(values[1])


def _conditions(study: Study, by: Mapping[str, Any]) -> tuple[Any, dict[str, dict[Any, Any]]]:
    """Return each step's condition, and for each split field where each of its levels applies."""
    if not by:
        return None, {}
    table, labels = study.needs_table("by="), []
    for column in map(table.columns.named, by.values()):
        if len(np.unique(column.labels(table.kept)[table.kept])) > MAX_PARAMETERS:
            raise ValueError(
                f"by splits on {column.name!r}, which has over {MAX_PARAMETERS} values"
            )
        labels.append(
            pd.Series(column.each(label_of)).where(table.kept).iloc[table.order].ffill().bfill()
        )
    condition, combinations = pd.MultiIndex.from_arrays(labels).factorize(sort=True)
    levels = {name: combinations.get_level_values(place) for place, name in enumerate(by)}
    applies = {
        k: {level: np.asarray(x == level) for level in x.unique()} for k, x in levels.items()
    }
    return condition.astype(np.int32), applies
