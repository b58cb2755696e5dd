"""Empirical Bayes: a Gaussian group prior, found by EM with Laplace approximations.

The prior is on the logit of each value's place in its range. Each person's posterior is taken as a
Gaussian at its mode, with the outer products of the trials' slopes as the likelihood's curvature.
"""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy import special

from jaxrl_struct.core import Agent
from jaxrl_struct.fitting.covariates import design_matrix
from jaxrl_struct.fitting.descent import Optima, descended, shape_at, spacing_for
from jaxrl_struct.fitting.estimation import by_participant
from jaxrl_struct.fitting.likelihood import Array, Objective, Problems
from jaxrl_struct.fitting.model import Estimates, Model
from jaxrl_struct.fitting.parameters import WIDEST_LOGIT, Space, from_logits, to_logits
from jaxrl_struct.fitting.search import Search, given_point

MAX_ROUNDS = 500
TOLERANCE = 3e-3  # in spreads: the most that a mean or a spread may still move in a round
_FIRST_SPREAD, _LEAST_SPREAD, _FIRST_LOGIT = 2.0, 0.001, 3.0


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class HierarchicalFit(Estimates):
    """What `fit_hierarchical` returns.

    Attributes:
        table: Each participant's posterior mode, with its `nll` and the `log_evidence`.
        group: By parameter, the group's `value`, and the `low` and `high` that hold 95% of people,
            all on the field's own scale; then the prior's `logit_mean` and `logit_spread`.
        shares: The group's share of each combination of listed values.
        effects: By parameter and covariate, the change in the logit for one unit of the covariate.
    """

    group: pd.DataFrame
    shares: pd.DataFrame
    effects: pd.DataFrame

    @property
    def integrated_bic(self) -> float:
        """−2 Σ `log_evidence`, plus ln(all trials) for each parameter of the group's prior."""
        size = 2 * len(self.group) + len(self.effects) + len(self.shares) - 1
        totals: Any = self.table[["trials", "log_evidence"]].sum()
        return float(size * np.log(totals["trials"]) - 2 * totals["log_evidence"])

    @property
    def typical(self) -> pd.Series:
        """The group's value of each parameter."""
        commonest = self.shares.astype(object).iloc[self.shares["share"].argmax()].drop("share")
        return pd.Series({**self.group["value"], **commonest}, dtype=object)


@dataclasses.dataclass
class _Prior:
    """Means `design @ weights`, where `design` has a row for everybody, and option `shares`."""

    design: Array
    weights: Array
    spread: Array
    shares: Array

    def __call__(self, points: Array, person: Array) -> Array:
        distance = (to_logits(points) - (self.design[person] @ self.weights)[:, None]) / self.spread
        return 0.5 * distance**2 + np.log(self.spread)


@dataclasses.dataclass(frozen=True)
class _Posterior:
    """Modes by person and option, each with its covariance of logits and its option's chance."""

    modes: Optima
    covariance: Array
    chance: Array
    log_evidence: Array


def fit_hierarchical(
    agent: Agent,
    trials: Any,
    *,
    covariates: Sequence[str] | pd.DataFrame = (),
    free: Any = None,
    fixed: Any = None,
    tied: Any = None,
    by: Any = None,
    search: str | None = None,
    starts: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> HierarchicalFit:
    """Fit everybody together, so that each person's estimates lean on the group's.

    Args:
        covariates: What the group's means may depend on: columns of the trials that are constant
            for each person, or a DataFrame with a participant column. The other arguments are
            those of `fit`.
    """
    model = Model(agent, free, fixed, tied, by)
    study, space = model.on(trials, **reading)
    space, design = dataclasses.replace(space, logistic=True), design_matrix(study, covariates)
    if not space.ranged or len(study.scored) < design.shape[1] + 2:
        raise ValueError(
            f"a hierarchical fit needs a range to fit and at least {design.shape[1] + 2} "
            f"participants; there are {len(study.scored)}"
        )
    weights = np.zeros((design.shape[1], len(space.ranged)))
    weights[0] = to_logits(given_point(space)).clip(-_FIRST_LOGIT, _FIRST_LOGIT)
    shares = np.full(len(space.options), 1 / len(space.options))
    prior = _Prior(design.to_numpy(), weights, np.full(len(space.ranged), _FIRST_SPREAD), shares)
    objective, problems = Objective(study, space, prior), Problems.of(study, space, study.scored)
    searched = Search.of(space, search, starts, seed)

    posterior = _maximised(objective, prior, searched(objective, problems)[0])
    # The group's prior may have made another of a person's modes the best.
    modes = (searched(objective, problems)[0] + posterior.modes).best(by_option=True)
    posterior = _maximised(objective, prior, modes)

    best = posterior.modes[posterior.chance.argmax(1) + len(shares) * np.arange(len(study.scored))]
    nll = objective.losses(best.points[:, None], best.problems)[:, 0]
    scores = {"nll": nll, "log_evidence": posterior.log_evidence}
    estimates = space.table(space.natural(best.points), best.problems.option)
    listed = pd.DataFrame(space.options, columns=space.names[len(space.ranged) :])
    return HierarchicalFit(
        *(by_participant(study, scores, estimates, {}), model, study, space),
        group=_group(space, prior),
        shares=listed.assign(share=prior.shares),
        effects=_effects(space, prior, posterior, list(design)),
    )


def _maximised(objective: Objective, prior: _Prior, modes: Optima) -> _Posterior:
    """Alternate between the people's posteriors and the group's prior, which changes in place."""
    design, spacing = prior.design[objective.study.scored], np.full(modes.points.shape, 1e-3)
    posterior, spacing = _expected(objective, prior, modes, spacing)
    for _ in range(MAX_ROUNDS):
        chance, before = posterior.chance[..., None], np.stack([prior.weights[0], prior.spread])
        logits = to_logits(posterior.modes.points).reshape(*posterior.chance.shape, -1)
        prior.weights = np.linalg.lstsq(design, (chance * logits).sum(1))[0]
        squares = (logits - (design @ prior.weights)[:, None]) ** 2
        squares += np.einsum("poii->poi", posterior.covariance)
        prior.spread = np.sqrt((chance * squares).sum(1).mean(0)).clip(_LEAST_SPREAD)
        prior.shares = posterior.chance.mean(0).clip(1e-12)
        posterior, spacing = _expected(objective, prior, posterior.modes, spacing)
        if (np.abs([prior.weights[0], prior.spread] - before) < TOLERANCE * prior.spread).all():
            return posterior
    warnings.warn(f"the group's prior was still moving after {MAX_ROUNDS} rounds", stacklevel=3)
    return posterior


def _expected(
    objective: Objective, prior: _Prior, modes: Optima, spacing: Array
) -> tuple[_Posterior, Array]:
    modes = descended(objective, modes.problems, modes.points)
    curvature = shape_at(objective, modes.points, modes.problems, spacing)[2]
    shape = -1, len(prior.shares)
    precision = curvature.reshape(*shape, *curvature.shape[1:]) / (2 * WIDEST_LOGIT) ** 2
    joint = np.log(prior.shares) - modes.values.reshape(shape) - np.linalg.slogdet(precision)[1] / 2
    chance, log_evidence = special.softmax(joint, 1), np.asarray(special.logsumexp(joint, 1))
    return _Posterior(modes, np.linalg.inv(precision), chance, log_evidence), spacing_for(curvature)


def _group(space: Space, prior: _Prior) -> pd.DataFrame:
    mean, reach = prior.weights[0], scipy.stats.norm.ppf(0.975) * prior.spread
    logits = {"value": mean, "low": mean - reach, "high": mean + reach}
    columns = {name: space.natural(from_logits(x)) for name, x in logits.items()}
    names = pd.Index([p.name for p in space.ranged], name="parameter")
    return pd.DataFrame(columns | {"logit_mean": mean, "logit_spread": prior.spread}, names)


def _effects(space: Space, prior: _Prior, posterior: _Posterior, terms: list[Any]) -> pd.DataFrame:
    """Return the covariates' weights, with errors that allow for each person's uncertainty."""
    design = prior.design[posterior.modes.problems.person[:: len(prior.shares)]]
    covariance = np.einsum("po,poij->pij", posterior.chance, posterior.covariance)
    precision = np.diag(prior.spread**-2)
    information = np.einsum(
        "pa,pij,pb->aibj", design, precision - precision @ covariance @ precision, design
    )
    size = prior.weights.size
    errors = np.sqrt(np.diag(np.linalg.inv(information.reshape(size, size) + 1e-9 * np.eye(size))))
    index = pd.MultiIndex.from_product(
        [terms, space.names[: len(space.ranged)]], names=["covariate", "parameter"]
    )
    table = pd.DataFrame({"effect": prior.weights.ravel(), "standard_error": errors}, index)
    table["p"] = 2 * scipy.stats.norm.sf(np.abs(table["effect"] / errors))
    return table.iloc[len(space.ranged) :].reset_index()
