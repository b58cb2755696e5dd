"""Designs with a single context: bandits, probabilistic selection and set sizes."""

import dataclasses
from itertools import combinations
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxrl_struct.core import PROBABILITY, Interval, Scalar, param, static
from jaxrl_struct.envs.trials.design import TRIALS
from jaxrl_struct.envs.trials.task import TrialParams, TrialTask
from jaxrl_struct.envs.trials.transfer import lengths

SYMBOLS = {"A": 0.8, "B": 0.2, "C": 0.7, "D": 0.3, "E": 0.6, "F": 0.4}


class BanditParams(TrialParams):
    """Arm 0 pays with `best_chance`, and each of the other `arms` with `other_chance`."""

    arms: int = static(2, Interval(2, 1000, integer=True))
    trials: int = static(250, TRIALS)
    best_chance: Scalar = param(0.8, PROBABILITY)
    other_chance: Scalar = param(0.7, PROBABILITY)


@dataclasses.dataclass(frozen=True)
class RichBandit(TrialTask):
    """A bandit whose arms all pay often, one a little more so (Jaskir & Frank 2023)."""

    defaults = BanditParams()

    def design(self, params: BanditParams) -> dict[str, Any]:
        offer = dict.fromkeys(range(params.arms), params.other_chance) | {0: params.best_chance}
        phase = {"trials": params.trials, "rules": {0: {0: offer}}}
        return {"actions": params.arms, "phases": {"learning": phase}}

    def chances(self, params: BanditParams) -> Array:
        """Read the chances at run time, so that new ones compile nothing."""
        is_best = jnp.arange(params.arms) == 0
        return jnp.where(is_best, params.best_chance, params.other_chance)[None, None]


@dataclasses.dataclass(frozen=True)
class LeanBandit(RichBandit):
    """A bandit whose arms all pay seldom, one a little less so (Jaskir & Frank 2023)."""

    defaults = BanditParams(best_chance=0.3, other_chance=0.2)


class ProbabilisticSelectionParams(TrialParams):
    """The number of `trials` in training and in the test."""

    trials: tuple[int, int] = static((360, 90), lengths(2))


@dataclasses.dataclass(frozen=True)
class ProbabilisticSelection(TrialTask):
    """Learn three pairs of symbols, then choose among all pairs (Frank et al. 2004).

    The actions are the symbols A to F, which pay 80, 20, 70, 30, 60 and 40% of the time. Training
    offers AB, CD and EF. The test offers all 15 pairs, without feedback.
    """

    defaults = ProbabilisticSelectionParams()

    def design(self, params: ProbabilisticSelectionParams) -> dict[str, Any]:
        def phase(trials: int, pairs: Any) -> dict[str, Any]:
            offers = [{symbol: SYMBOLS[symbol] for symbol in pair} for pair in pairs]
            return {"trials": trials, "rules": {0: {0: offers}}}

        phases = {
            "training": phase(params.trials[0], ("AB", "CD", "EF")),
            "test": phase(params.trials[1], combinations(SYMBOLS, 2)) | {"feedback": False},
        }
        return {"actions": tuple(SYMBOLS), "phases": phases}


def _set_sizes(name: str, value: Any) -> list[int]:
    sizes = Interval(1, 1000, integer=True, ranks=(0, 1))(name, value).reshape(-1)
    if not 1 <= len(sizes) <= 1000:
        raise ValueError(f"{name} must list 1 to 1,000 blocks, not {len(sizes):,}")
    return sizes.tolist()


class SetSizeParams(TrialParams):
    """A block for each of `set_sizes`, in which each stimulus has this many `showings`."""

    set_sizes: tuple[int, ...] = static((2, 3, 4, 5, 6), _set_sizes)
    showings: int = static(12, TRIALS)


@dataclasses.dataclass(frozen=True)
class SetSize(TrialTask):
    """Blocks of 2 to 6 new stimuli, each with one correct action of 3 (Collins & Frank 2012)."""

    defaults = SetSizeParams()

    def design(self, params: SetSizeParams) -> dict[str, Any]:
        phases = {
            block: {
                "trials": size * params.showings,
                "rules": {0: {s: (s + block) % 3 for s in range(size)}},
                "new_block": True,
            }
            for block, size in enumerate(params.set_sizes)
        }
        return {"actions": 3, "phases": phases}
