"""Designs in which contexts share rules."""

import dataclasses
from typing import Any

from jaxrl_struct.core import Choice, Interval, static
from jaxrl_struct.envs.trials.design import MAX_TRIALS, TRIALS
from jaxrl_struct.envs.trials.task import TrialParams, TrialTask

ACTIONS = ("A1", "A2", "A3", "A4")


def lengths(phases: int) -> Any:
    """Return the domain of a trial count for each phase."""

    def read(name: str, value: Any) -> Any:
        counts = Interval(1, MAX_TRIALS, integer=True, ranks=(1,))(name, value)
        if len(counts) != phases:
            raise ValueError(f"{name} must list {phases} counts, one for each phase, not {value!r}")
        return counts

    return read


class ThreePhaseParams(TrialParams):
    """The number of `trials` in phases A, B and C."""

    trials: tuple[int, int, int] = static((120, 120, 80), lengths(3))


@dataclasses.dataclass(frozen=True)
class ThreePhaseTransfer(TrialTask):
    """Two task-sets meet new stimuli, and then new contexts (Collins & Frank 2016).

    C0 and C1 share a task-set, and together come as often as C2. C3 reuses the task-set of C0 in
    version 0 and that of C2 in version 1. C4 takes one action from each.
    """

    defaults = ThreePhaseParams()

    def design(self, params: ThreePhaseParams) -> dict[str, Any]:
        def training(trials: int, shared: Any, single: Any) -> dict[str, Any]:
            rules = {"C0": dict(shared), "C1": dict(shared), "C2": dict(single)}
            return {"trials": trials, "rules": rules, "shares": {"C0": 0.25, "C1": 0.25, "C2": 0.5}}

        a, b, c = params.trials
        shared, single = {"S3": "A1", "S4": "A4"}, {"S3": "A3", "S4": "A2"}
        versions = [
            {
                "A": training(a, {"S1": "A1", "S2": "A2"}, {"S1": "A3", "S2": "A4"}),
                "B": training(b, shared, single),
                "C": {"trials": c, "rules": {"C3": dict(old), "C4": {"S3": "A1", "S4": "A2"}}},
            }
            for old in (shared, single)
        ]
        return {"actions": ACTIONS, "phases": versions}


class TwoPhaseParams(TrialParams):
    """The number of `trials` in training and in the test."""

    trials: tuple[int, int] = static((120, 80), lengths(2))


@dataclasses.dataclass(frozen=True)
class TwoPhaseTransfer(TrialTask):
    """One new context reuses a task-set, and another mixes two (Collins & Frank 2013)."""

    defaults = TwoPhaseParams()

    def design(self, params: TwoPhaseParams) -> dict[str, Any]:
        training = {"C1": {"S1": "A1", "S2": "A2"}, "C2": {"S1": "A3", "S2": "A4"}}
        test = {"C3": dict(training["C1"]), "C4": {"S1": "A1", "S2": "A4"}}
        phases = {
            "training": {"trials": params.trials[0], "rules": training},
            "test": {"trials": params.trials[1], "rules": test},
        }
        return {"actions": ACTIONS, "phases": phases}


class SixteenContextsParams(TrialParams):
    """The number of `trials`."""

    trials: int = static(240, TRIALS)


@dataclasses.dataclass(frozen=True)
class SixteenContexts(TrialTask):
    """Sixteen contexts that share two task-sets (Collins & Frank 2013)."""

    defaults = SixteenContextsParams()

    def design(self, params: SixteenContextsParams) -> dict[str, Any]:
        rules = {c: {s: s + 3 * (c >= 8) for s in range(3)} for c in range(16)}
        return {"actions": 6, "phases": {"learning": {"trials": params.trials, "rules": rules}}}


class RuleLearningParams(TrialParams):
    """The number of `trials`, and the `rule`.

    Under the hierarchical rule, shape s gives the action in one colour and orientation o in the
    other. Under the flat rule the action is (s + o) mod 3 in one, and (s + 2o) mod 3 in the other.
    """

    rule: str = static("hierarchical", Choice("hierarchical", "flat"))
    trials: int = static(360, TRIALS)


@dataclasses.dataclass(frozen=True)
class RuleLearning(TrialTask):
    """Colour, shape and orientation under a hierarchical or a flat rule (Badre et al. 2010)."""

    defaults = RuleLearningParams()

    def design(self, params: RuleLearningParams) -> dict[str, Any]:
        def action(colour: int, shape: int, orientation: int) -> int:
            if params.rule == "hierarchical":
                return orientation if colour else shape
            return (shape + (1 + colour) * orientation) % 3

        stimuli = [(shape, orientation) for shape in range(3) for orientation in range(3)]
        rules = {colour: {s: action(colour, *s) for s in stimuli} for colour in range(2)}
        return {"actions": 3, "phases": {"learning": {"trials": params.trials, "rules": rules}}}


class InfantWordsParams(TrialParams):
    """The number of `showings` of each pairing before the test."""

    showings: int = static(8, Interval(1, 100_000, integer=True))


@dataclasses.dataclass(frozen=True)
class InfantWords(TrialTask):
    """Speakers name toys for an infant who only watches (after Werchan et al. 2016).

    The one action on offer is the word that is spoken. Speaker 3 uses speaker 1's words, and names
    a new toy. In the test, which teaches nothing, speakers 1 and 2 each use that name.
    """

    defaults = InfantWordsParams()

    def design(self, params: InfantWordsParams) -> dict[str, Any]:
        def phase(showings: int, words: dict[int, dict[int, int]]) -> dict[str, Any]:
            rules = {who: {toy: {w: 1} for toy, w in said.items()} for who, said in words.items()}
            return {"trials": showings * sum(map(len, words.values())), "rules": rules}

        phases = {
            "learning": phase(params.showings, {1: {1: 1, 2: 2}, 2: {1: 3, 2: 4}}),
            "generalisation": phase(params.showings, {3: {1: 1, 2: 2, 3: 5}}),
            "test": phase(1, {1: {3: 5}, 2: {3: 5}}) | {"feedback": False},
        }
        return {"actions": (1, 2, 3, 4, 5), "phases": phases}
