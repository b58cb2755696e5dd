"""Maximum-likelihood and maximum-a-posteriori estimates for each participant."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_struct.core import Agent
from jaxrl_struct.fitting.descent import Optima
from jaxrl_struct.fitting.likelihood import Array, Objective, Problems
from jaxrl_struct.fitting.model import Estimates, Model
from jaxrl_struct.fitting.parameters import Space
from jaxrl_struct.fitting.priors import Priors
from jaxrl_struct.fitting.search import Search
from jaxrl_struct.fitting.study import Study


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Fit(Estimates):
    """What `fit` returns. Most uses need only `table`, or pass the whole on."""

    priors: Any
    search: Search
    objective: Objective
    optima: Optima
    """The best for each scored participant under each option."""

    def again(self, trials: Any) -> Fit:
        """Fit the same model in the same way to other trials that are already read."""
        return _fitted(self.model, *self.model.on(trials), self.priors, self.search)


def fit(
    agent: Agent,
    trials: Any,
    *,
    free: Sequence[str] | Mapping[str, Any] | None = None,
    fixed: Sequence[str] | Mapping[str, Any] | None = None,
    tied: Mapping[str, str] | None = None,
    by: Mapping[str, str] | None = None,
    priors: Mapping[str, Any] | None = None,
    search: str | None = None,
    starts: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> Fit:
    """Estimate the fields that the agent declares with `fit=`, for each participant.

    Args:
        trials: A DataFrame or a file, with `actions=` and any other arguments of
            `fitting.read_trials`; or what that returns; or a History of people by steps.
        free: A list of the only fields to fit. Or a dict that adds fields or changes their
            search: a tuple (low, high) is a range, and a list holds values to try.
        fixed: A list of fields to keep at the agent's values, or a dict of values.
        tied: For a field, another whose estimate it takes.
        by: For a field, a column with each of whose values it gets an estimate of its own.
        priors: For a field, a distribution with `logpdf` on the field's own scale.
        search: "descent" or "evolution"; by default the latter if the likelihood jumps.
        starts: How many searches to begin for each combination of listed values.
        seed: For the starts.
    """
    model = Model(agent, free, fixed, tied, by)
    study, space = model.on(trials, **reading)
    return _fitted(model, study, space, priors, Search.of(space, search, starts, seed))


def _fitted(model: Model, study: Study, space: Space, priors: Any, search: Search) -> Fit:
    present, problems = space.present(study), Problems.of(study, space, study.scored)
    penalty = None if priors is None else Priors.of(priors, space, present)
    objective = Objective(study, space, penalty)
    found, reached = search(objective, penalty.bounded(problems) if penalty else problems)
    best = found.best()
    nll, counted = (
        objective.losses(best.points[:, None], best.problems)[:, 0],
        present[study.scored],
    )
    trials, size = study.counts["trials"].to_numpy()[study.scored], counted.sum(1)
    scores = {"nll": nll, "aic": 2 * nll + 2 * size, "bic": 2 * nll + size * np.log(trials)}
    if penalty:
        scores["log_prior"] = -penalty(best.points[:, None], best.problems.person).sum((1, 2))
    estimates = space.table(space.natural(best.points), best.problems.option).where(counted)
    more = {"parameters": size, "starts_at_best": reached}
    table = by_participant(study, scores, estimates, more)
    return Fit(table, model, study, space, priors, search, objective, found)


def by_participant(
    study: Study, scores: dict[str, Array], estimates: pd.DataFrame, more: dict[str, Array]
) -> pd.DataFrame:
    """Return a row for everybody, from columns for those who have a trial to score."""
    ids, scored = study.counts["participant"], study.scored
    for broken in ids.iloc[scored[~np.isfinite(scores["nll"])]]:
        raise ValueError(
            f"no values that were tried make all choices of participant {broken!r} possible; "
            "give the model a lapse rate, or check its ranges and fixed values"
        )
    for name in set(estimates) & {*study.counts, *scores, *more}:
        raise ValueError(f"a fitted field cannot be named {name!r}, as a column of the results is")
    if len(scored) < len(ids):
        empty = ids.drop(ids.index[scored]).tolist()
        warnings.warn(f"participants {empty[:20]} have no trial to score, so get NaN", stacklevel=4)
    first, last = (
        pd.concat(parts, axis=1).set_axis(scored).reindex(ids.index)
        for parts in ([pd.DataFrame(scores), estimates], [pd.DataFrame(more, estimates.index)])
    )
    return pd.concat([ids, first, study.counts.drop(columns="participant"), last], axis=1)


def require_fit(given: Any, purpose: str) -> Fit:
    """Return `given` if `fit` made it."""
    if not isinstance(given, Fit):
        raise ValueError(f"{purpose} takes what jrs.fit returns, not a {type(given).__name__}")
    return given
