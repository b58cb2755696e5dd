"""Priors on the natural scale of the parameters, as a penalty."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrl_struct.core.names import require_known
from jaxrl_struct.fitting.likelihood import Array, Problems
from jaxrl_struct.fitting.parameters import Space

_MARGIN = 1e-6  # keeps a search off a bound, where a density may be 0 or infinite


@dataclasses.dataclass(frozen=True)
class Priors:
    """A distribution, or None, for each ranged parameter. `present` is by person and parameter."""

    space: Space
    distributions: list[Any]
    present: Array

    @classmethod
    def of(cls, given: Any, space: Space, present: Array) -> Priors:
        """Read a dict by field or by parameter."""
        if not isinstance(given, Mapping):
            raise ValueError(f"priors must be a dict of distributions by field, not {given!r}")
        known = dict.fromkeys(name for p in space.ranged for name in (p.field, p.name))
        for name, prior in given.items():
            require_known("fitted range in priors", name, known)
            if not hasattr(prior, "logpdf"):
                raise ValueError(
                    f"the prior of {name} needs a logpdf, as scipy.stats.beta(2, 2) has"
                )
        found = [given.get(p.name, given.get(p.field)) for p in space.ranged]
        priors = cls(space, found, np.ones_like(present))
        inside = np.linspace(_MARGIN, 1 - _MARGIN, 101)[None, :, None].repeat(len(found), 2)
        for place in np.flatnonzero(~np.isfinite(priors(inside, np.zeros(1, int))).all((0, 1))):
            parameter = space.ranged[place]
            raise ValueError(
                f"the prior of {parameter.name} is 0 in part of its range {parameter.values}; "
                "narrow the range with free="
            )
        return dataclasses.replace(priors, present=present)

    def bounded(self, problems: Problems) -> Problems:
        """Return the problems with their boxes a hair inside the ranges that have priors."""
        margin = _MARGIN * np.array([prior is not None for prior in self.distributions])
        return problems.replace(lower=problems.lower + margin, upper=problems.upper - margin)

    def __call__(self, points: Array, person: Array) -> Array:
        """Return minus the log density of each coordinate."""
        values, cost = self.space.natural(points), np.zeros_like(points)
        for place, prior in enumerate(self.distributions):
            if prior is not None:
                cost[..., place] = -np.asarray(prior.logpdf(values[..., place]))
        return np.where(self.present[person, None, : points.shape[-1]], cost, 0)
