"""Whether fitting finds the model and the values that made the choices."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxrl_struct.core import Choice
from jaxrl_struct.fitting.comparison import require_comparable
from jaxrl_struct.fitting.estimation import Fit
from jaxrl_struct.fitting.simulation import simulated


@dataclasses.dataclass(frozen=True, eq=False)
class Recovery:
    """What `recover` returns.

    Attributes:
        table: The `true` and the `fitted` value, by model, repeat, participant and parameter.
        confusion: For each model that made the choices (rows), how often each model fitted best.
    """

    table: pd.DataFrame
    confusion: pd.DataFrame

    @property
    def inversion(self) -> pd.DataFrame:
        """For each model that fitted best (columns), how often each had made the choices."""
        return self.confusion / self.confusion.sum()

    @property
    def correlations(self) -> pd.Series:
        """The rank correlation of true and fitted values, by model and parameter."""
        groups = self._numbers.groupby(["model", "parameter"], sort=False)[["true", "fitted"]]
        return pd.Series(
            groups.apply(lambda x: x.corr("spearman").iloc[0, 1]), name="rank correlation"
        )

    @property
    def trade_offs(self) -> pd.DataFrame:
        """The rank correlation between the errors of each pair of a model's parameters."""
        table = self._numbers.assign(error=lambda x: x["fitted"] - x["true"])
        by_model = {
            model: rows.pivot(
                index=["repeat", "participant"], columns="parameter", values="error"
            ).corr("spearman")
            for model, rows in table.groupby("model", sort=False)
        }
        return pd.concat(by_model, names=["model"])

    @property
    def _numbers(self) -> pd.DataFrame:
        numbers = {x: pd.to_numeric(self.table[x], errors="coerce") for x in ("true", "fitted")}
        return self.table.assign(**numbers)


def recover(
    fits: Fit | Mapping[str, Fit],
    *,
    rewards: Any = None,
    repeats: int = 1,
    criterion: str = "bic",
    seed: int = 0,
) -> Recovery:
    """Simulate each person's trials under each model's estimates, and fit every model to that.

    Args:
        fits: One fit, or a dict of fits to the same trials by the name of the model.
        rewards: As for `simulate_trials`.
        criterion: "aic" or "bic", which decides the best model.
    """
    fits = {type(fits.space.agent).__name__: fits} if isinstance(fits, Fit) else fits
    require_comparable(fits, "recover")
    criterion, values, winners = Choice("aic", "bic")("criterion", criterion), [], {}
    for name, true in fits.items():
        winners[name] = []
        for repeat, table in enumerate(
            simulated(true, true.study, true.space, rewards, repeats, seed)
        ):
            again = {
                other: fit.again(_with_choices(fit, table)).table for other, fit in fits.items()
            }
            scores = pd.DataFrame({other: x[criterion] for other, x in again.items()})
            winners[name] += scores.dropna().idxmin(axis=1).tolist()
            made, found = (
                x.melt("participant", true.parameters, "parameter", "true")
                for x in (true.table, again[name])
            )
            values.append(made.assign(model=name, repeat=repeat, fitted=found["true"]))
    confusion = pd.DataFrame(
        {k: pd.Series(x).value_counts(normalize=True) for k, x in winners.items()}
    )
    confusion = (
        confusion.T.reindex(columns=list(fits))
        .fillna(0.0)
        .rename_axis(index="true", columns="best")
    )
    columns = ["model", "repeat", "participant", "parameter", "true", "fitted"]
    return Recovery(pd.concat(values, ignore_index=True).reindex(columns=columns), confusion)


def _with_choices(fit: Fit, source: Any) -> Any:
    """Return a fit's own table, whose columns may differ, with the choices of `source`."""
    own = fit.study.needs_table("recover")
    choice, reward = own.choice.copy(), own.reward.copy()
    mine, theirs = (x.order[x.kept[x.order]] for x in (own, source))
    choice[mine], reward[mine] = source.choice[theirs], source.reward[theirs]
    return dataclasses.replace(own, choice=choice, reward=reward)
