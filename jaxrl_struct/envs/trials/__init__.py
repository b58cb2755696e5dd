"""Tasks made of single trials, all driven by one design table."""

from jaxrl_struct.envs.trials.bandits import LeanBandit, ProbabilisticSelection, RichBandit, SetSize
from jaxrl_struct.envs.trials.observation import Trial, TrialSpec
from jaxrl_struct.envs.trials.task import Trials
from jaxrl_struct.envs.trials.transfer import (
    InfantWords,
    RuleLearning,
    SixteenContexts,
    ThreePhaseTransfer,
    TwoPhaseTransfer,
)

TASKS = (
    *(Trials, TwoPhaseTransfer, ThreePhaseTransfer, SixteenContexts, RuleLearning, InfantWords),
    *(RichBandit, LeanBandit, ProbabilisticSelection, SetSize),
)

__all__ = [
    "TASKS",
    "InfantWords",
    "LeanBandit",
    "ProbabilisticSelection",
    "RichBandit",
    "RuleLearning",
    "SetSize",
    "SixteenContexts",
    "ThreePhaseTransfer",
    "Trial",
    "TrialSpec",
    "Trials",
    "TwoPhaseTransfer",
]
