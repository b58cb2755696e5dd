"""Models of people in trial tasks: task-sets, corticostriatal circuits and working memory."""

from jaxrl_struct.agents.tasksets.cts import CTS, FlatCTS, ObservingCTS
from jaxrl_struct.agents.tasksets.delta_rule import DeltaRule
from jaxrl_struct.agents.tasksets.experts import MixtureOfExperts
from jaxrl_struct.agents.tasksets.generalised import GeneralisedCTS
from jaxrl_struct.agents.tasksets.network import CorticostriatalNetwork
from jaxrl_struct.agents.tasksets.opal import OpAL, OpALStar
from jaxrl_struct.agents.tasksets.rlwm import RLWM
from jaxrl_struct.agents.tasksets.trial_agent import TrialAgent

__all__ = [
    "CTS",
    "RLWM",
    "CorticostriatalNetwork",
    "DeltaRule",
    "FlatCTS",
    "GeneralisedCTS",
    "MixtureOfExperts",
    "ObservingCTS",
    "OpAL",
    "OpALStar",
    "TrialAgent",
]
