"""Letting a model choose for itself, on the trials that each person met."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxrl_struct.core import PROBABILITY, Interval
from jaxrl_struct.fitting.model import Estimates, estimates_of
from jaxrl_struct.fitting.parameters import Space
from jaxrl_struct.fitting.reading.cells import label_of
from jaxrl_struct.fitting.reading.trial_table import TrialTable
from jaxrl_struct.fitting.signals import walked
from jaxrl_struct.fitting.study import Study
from jaxrl_struct.running.walking import Choosing

REPEATS = Interval(1, 10_000, integer=True)
_STEPS_AT_ONCE, _REPEATS_AT_ONCE = 2**22, 50


def simulate_trials(
    model: Any, trials: Any = None, *, rewards: Any = None, seed: int = 0, **reading: Any
) -> pd.DataFrame:
    """Return the scored rows of the input, with the model's choices and their rewards.

    Args:
        model: An agent with `trials`, or a fit.
        rewards: What each action would have paid. The name of a column with the correct action,
            by default correct_action; or a dict with each action's chance of reward; or a list
            of columns that hold those chances, one for each action.
    """
    estimates, study, space = estimates_of(model, trials, **reading)
    is_real = isinstance(model, Estimates)  # for an agent, the trials may be a mere plan
    return _frame(next(simulated(estimates, study, space, rewards, 1, seed, is_real)))


def predictive_check(
    model: Any,
    summary: Callable[[pd.DataFrame], Any],
    trials: Any = None,
    *,
    rewards: Any = None,
    repeats: int = 100,
    seed: int = 0,
    **reading: Any,
) -> pd.DataFrame:
    """Compare a summary of the real trials with the same summary of simulated ones.

    Args:
        summary: From a table like the input's scored rows to a number or a Series.

    Returns:
        For each entry of the summary: the `observed` value, the `predicted` mean, the `low` and
        `high` that hold 95% of the simulations, and the share of those `above` the observed.
    """
    if not callable(summary):
        raise ValueError("summary must be a function of a table, such as lambda x: x.reward.mean()")
    estimates, study, space = estimates_of(model, trials, **reading)

    def summarised(table: TrialTable) -> pd.Series:
        result = summary(_frame(table))
        return pd.Series(
            result.stack() if isinstance(result, pd.DataFrame) else result, dtype=float
        )

    observed = summarised(study.needs_table("predictive_check"))
    tables = simulated(estimates, study, space, rewards, repeats, seed)
    draws = pd.concat(
        [summarised(x).reindex(observed.index) for x in tables], axis=1, ignore_index=True
    )
    low, high = (draws.quantile(share, axis=1) for share in (0.025, 0.975))
    signs: Any = np.sign(draws.sub(observed, axis=0))
    above = (signs.mean(axis=1) + 1) / 2
    columns = {"observed": observed, "predicted": draws.mean(axis=1), "low": low, "high": high}
    return pd.DataFrame(columns | {"above": above})


def simulated(
    estimates: Estimates,
    study: Study,
    space: Space,
    rewards: Any,
    repeats: Any,
    seed: Any,
    is_real: bool = True,
) -> Iterator[TrialTable]:
    """Yield copies of the study's table, each with new choices and rewards."""
    table, repeats = study.needs_table("simulating"), int(REPEATS("repeats", repeats))
    key = jax.random.key(int(Interval(0, integer=True)("seed", seed)))
    chances, order = _chances(table, rewards), table.order
    outcomes = np.unique(table.reward[table.kept & ~np.isnan(table.reward)])
    if len(outcomes := np.array([0.0, 1.0]) if set(outcomes) <= {0, 1} else outcomes) != 2:
        raise ValueError(f"simulating needs rewards of two sizes, but these take {len(outcomes)}")
    if rewards is None and is_real:
        paid = outcomes[chances[np.arange(len(chances)), table.choice].astype(int)]
        table.columns.one("reward", "simulating").refuse(
            table.kept & ~np.isnan(table.reward) & (table.reward != paid),
            "does not follow from the correct action; give each action's chance with rewards=",
        )
    batch = min(repeats, _REPEATS_AT_ONCE, max(_STEPS_AT_ONCE // len(order), 1))
    for first in range(0, repeats, batch):
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first + np.arange(batch))
        drawn = walked(estimates, study, space, False, Choosing(keys, chances[order], outcomes))
        for repeat in range(min(batch, repeats - first)):
            choice, reward = table.choice.copy(), table.reward.copy()
            choice[order] = drawn["action"][:, repeat]
            reward[order] = np.where(
                np.isnan(reward[order]), np.nan, outcomes[drawn["paid"][:, repeat]]
            )
            copy = dataclasses.replace(table, choice=choice, reward=reward)
            vars(copy)["frame"] = table.frame  # converted once
            yield copy


def _chances(table: TrialTable, rewards: Any) -> Any:
    """Return each action's chance of the larger reward, on every row."""
    actions, kept = table.choices.actions, table.kept
    if isinstance(rewards, Mapping):
        given = {label_of(action): chance for action, chance in rewards.items()}
        if given.keys() != set(map(label_of, actions)):
            raise ValueError(
                f"rewards must give a chance for each of {list(actions)}, and no other"
            )
        chances = [PROBABILITY(f"the chance of {x!r}", given[label_of(x)]) for x in actions]
        return np.tile(chances, (len(kept), 1))
    if isinstance(rewards, list | tuple):
        if len(rewards) != len(actions):
            raise ValueError(f"rewards must list a column for each of {list(actions)}")
        columns = list(map(table.columns.named, rewards))
        for column in columns:
            column.refuse(kept & ~PROBABILITY.holds(column.numbers(kept)), "is not from 0 to 1")
        return np.nan_to_num(np.stack([column.numbers(kept) for column in columns], 1))
    needs = "simulating, without rewards=,"
    column = (
        table.columns.one("correct_action", needs)
        if rewards is None
        else table.columns.named(rewards)
    )
    shown = kept & ~np.isnan(table.reward)
    return 1.0 * (
        table.choices.chosen(column, table.offers, shown)[:, None] == np.arange(len(actions))
    )


def _frame(table: TrialTable) -> pd.DataFrame:
    """Return the scored rows, with the choices and rewards as the table holds them."""
    frame, kept = table.frame.loc[table.kept].copy(), table.kept
    choice, reward = (table.columns.one(role, "").cells.name for role in ("choice", "reward"))
    frame[choice] = table.choices.written(table.choice[kept], table.offers[kept])
    frame[reward] = table.reward[kept]
    return frame
