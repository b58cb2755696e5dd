"""Planning over option models."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from jaxrl_struct.core import Options
from jaxrl_struct.options.iteration import TIE, last, nearly_best, sweeps
from jaxrl_struct.options.models import OptionModels, factorised
from jaxrl_struct.options.sources import Floats, as_model

MAX_DIFFUSION_STATES = 2000
_HASTE = 0.95  # a discount for each decision, to break ties


@dataclasses.dataclass(frozen=True)
class Plan:
    """A policy over options, with its exact values.

    Attributes:
        values: V [state].
        q: Q [state, option], NaN where an option cannot be running.
        policy: The probability [state, option] of starting each option.
    """

    values: Floats
    q: Floats
    policy: Floats


def value_sweeps(models: OptionModels) -> Iterator[Floats]:
    """Yield V after each sweep of SMDP value iteration, V ← maxₒ (Rₒ + Pₒ V), from V = 0."""
    backup = _best_backup(models, models.available, models.step_rewards)
    return sweeps(backup, np.zeros(len(models.available)), _floor(models))


def value_iteration(models: OptionModels) -> Plan:
    """Return the best plan. Of options with equal values, it takes the first that ends soonest."""
    values = last(value_sweeps(models))
    q = models.backup(values)
    best = nearly_best(q, models.available)
    if models.discount == 1 or models.step_rewards.min() < 0:
        # Then dawdling can cost nothing, or less than rounding, and a tied option never arrive.
        haste = _best_backup(models, best, models.ends)
        soon = _HASTE * last(sweeps(lambda soon: haste(_HASTE * soon), np.zeros_like(values)))
        best = nearly_best(models.by_state(models.solve(models.ends + models.stops @ soon)), best)
    return Plan(values, q, 1.0 * best * (best.cumsum(1) == 1))


def evaluate(models: OptionModels, policy: Any = None) -> Plan:
    """Return the values of a policy [state, option]; by default, uniform over what is available."""
    choosing = _choosing(models, policy)
    factors = factorised(models.goes_on + models.stops @ choosing, models.discount)
    q = factors.solve(models.step_rewards)
    return Plan(choosing @ q, models.by_state(q), np.nan_to_num(models.by_state(choosing.sum(0))))


def interrupted(options: Options, plan: Plan) -> Options:
    """Return the options, made to stop also wherever going on is worth less than choosing anew."""
    if plan.q.shape != options.initiation.shape:
        raise ValueError("the plan was made for other options; pass those of its models")
    values = plan.values[:, None]
    is_beaten = plan.q < values - TIE * np.abs(values)
    return options.replace(termination=np.where(is_beaten, 1.0, options.termination))


def diffusion_time(source: Any, options: Options) -> float:
    """Return the expected number of random decisions until one ends on a target.

    Each is uniform over the available options; the mean is over all starts and other targets, and
    terminal states are ordinary ones. This needs a dense matrix, so it takes up to 2,000 states.
    """
    model = as_model(source)
    if (states := len(model.terminal)) > MAX_DIFFUSION_STATES:
        raise ValueError(
            f"diffusion_time takes up to {MAX_DIFFUSION_STATES:,} states, not {states:,}"
        )
    models = OptionModels(model.replace(terminal=np.zeros(states, bool)), options, 1.0)
    choosing, columns = _choosing(models, None), models.stops.tocsc()
    blocks = (columns[:, first : first + 64].toarray() for first in range(0, states, 64))
    walk = np.hstack([choosing @ models.solve(block) for block in blocks])
    if connected_components(csr_array(walk > 0), connection="strong")[0] > 1:
        return np.inf
    # Mean first passage times, from a generalised inverse of I − P (Kemeny & Snell).
    fundamental = np.linalg.inv(np.eye(states) - walk + 1 / states)
    passage = (fundamental.diagonal() - fundamental) / fundamental.mean(0)
    return float(passage.sum() / (states * (states - 1)))


def _best_backup(models: OptionModels, allowed: Any, rewards: Floats) -> Callable[[Floats], Floats]:
    starts = np.flatnonzero(allowed[models.states, models.choices])
    where, nothing = models.states[starts], np.where(models.model.terminal, 0, -np.inf)

    def backup(values: Floats) -> Floats:
        best = nothing.copy()
        np.maximum.at(best, where, models.solve(rewards + models.stops @ values)[starts])
        return best

    return backup


def _floor(models: OptionModels) -> float:
    """Where rewards of both signs cancel, rounding keeps a value near 0 from settling."""
    rewards = models.step_rewards
    return 1e-13 * np.abs(rewards).max() if rewards.min() < 0 < rewards.max() else 0.0


def _choosing(models: OptionModels, policy: Any) -> csr_array:
    """Return a policy as the probabilities [state, pair] of starting each pair."""
    available, live = models.available, ~np.asarray(models.model.terminal)
    if policy is None:
        policy = available / np.maximum(available.sum(1, keepdims=True), 1)
    policy = np.asarray(policy, float)
    if policy.shape != available.shape:
        raise ValueError(f"policy must have the shape {available.shape}, not {policy.shape}")
    sound = (
        (policy >= 0).all(1) & (np.abs(policy.sum(1) - 1) < 1e-5) & ~(policy * ~available).any(1)
    )
    for state in np.flatnonzero(live & ~sound):
        raise ValueError(f"policy must spread probability 1 over the options available in {state}")
    pairs = np.arange(len(models.states))
    chances = policy[models.states, models.choices]
    choosing = csr_array((chances, (models.states, pairs)), (len(live), len(pairs)))
    choosing.eliminate_zeros()
    return choosing
