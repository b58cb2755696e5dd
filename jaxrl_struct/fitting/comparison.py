"""Which model is better, for each person and in the group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy import special

from jaxrl_struct.core import Choice
from jaxrl_struct.fitting.cross_validation import cross_validate
from jaxrl_struct.fitting.estimation import Fit, require_fit

_QUANTILES = (np.arange(20_000) + 0.5) / 20_000


def compare(fits: Mapping[str, Fit], criterion: str = "bic", folds: int = 2) -> pd.DataFrame:
    """Return a row for each model, with its summed scores and `model_frequencies` by `criterion`.

    Args:
        criterion: "aic", "bic", or "cross-validation", which fits each model again to its `folds`.
    """
    require_comparable(fits, "compare")
    criterion = Choice("aic", "bic", "cross-validation")("criterion", criterion)
    tables = {name: fit.table[["nll", "aic", "bic"]] for name, fit in fits.items()}
    column, per_nat = criterion, 2
    if criterion == "cross-validation":
        column, per_nat = "held_out_nll", 1
        tables = {k: x.join(cross_validate(fits[k], folds)[column]) for k, x in tables.items()}
    evidence = pd.DataFrame({name: -x[column] / per_nat for name, x in tables.items()})
    sums = pd.DataFrame({name: table.sum() for name, table in tables.items()}).T
    return sums.join(model_frequencies(evidence)).rename_axis("model")


def require_comparable(fits: Any, purpose: str) -> None:
    """Raise a ValueError unless `fits` is a dict of fits to the same choices."""
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError(f"{purpose} takes a dict of fits by the name of the model")
    (name, first), *others = ((k, require_fit(x, purpose).study) for k, x in fits.items())

    def scored(study: Any) -> list[Any]:
        kept = ~study.history.skipped
        return [
            study.counts["participant"].astype(str),
            study.person[kept],
            study.history.steps.action[kept],
        ]

    for other, study in others:
        if not all(map(np.array_equal, scored(first), scored(study), strict=True)):
            raise ValueError(
                f"{name} and {other} were fitted to different trials; read them once with "
                "read_trials, and fit every model to that"
            )


def model_frequencies(log_evidence: pd.DataFrame) -> pd.DataFrame:
    """Estimate how common each model is, from log evidence by participant (rows) and model.

    This is the variational random-effects method of Stephan et al. (2009) under a flat Dirichlet.
    Beside the number of people that a model is `best_for`, it gives the model's `frequency`, the
    `exceedance` probability that it is the commonest, the `omnibus_risk` that all are equally
    common, and the `protected_exceedance` that allows for that (Rigoux et al. 2014).
    """
    table = pd.DataFrame(log_evidence).dropna(how="all")
    names, given = table.columns, np.asarray(table, float)
    if given.ndim != 2 or not given.size or not np.isfinite(given.max(1)).all():
        raise ValueError("log_evidence needs a row of numbers for each participant, one finite")
    given, models = np.maximum(given - given.max(1, keepdims=True), -1e300), given.shape[1]
    counts, before = np.ones(models), 0
    while np.abs(counts - before).max() > 1e-8:
        before, counts = counts, 1 + special.softmax(given + special.digamma(counts), 1).sum(0)

    expected = special.digamma(counts) - special.digamma(counts.sum())
    divergence = (
        -scipy.stats.dirichlet.entropy(counts) - special.gammaln(models) if models > 1 else 0
    )
    varied = np.sum(special.logsumexp(given + expected, 1)) - divergence
    equal = np.sum(special.logsumexp(given - np.log(models), 1))
    risk = special.expit(equal - varied)
    # A Dirichlet's largest share is the largest of independent gamma variables.
    draws = scipy.stats.gamma.ppf(_QUANTILES[:, None], counts)
    below = np.where(np.eye(models, dtype=bool), 1, scipy.stats.gamma.cdf(draws[..., None], counts))
    exceedance = below.prod(2).mean(0)
    columns = {
        "best_for": np.bincount(given.argmax(1), minlength=models),
        "frequency": counts / counts.sum(),
        "exceedance": exceedance,
        "omnibus_risk": risk,
        "protected_exceedance": (1 - risk) * exceedance + risk / models,
    }
    return pd.DataFrame(columns, names)
